"""Every metric: the sums that it needs, and how they become its value."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ortmetrics._errors import OptionError, listing
from ortmetrics._metrics import sums
from ortmetrics._metrics.rows import Array
from ortmetrics._metrics.sums import PREDICTED, ROWS, SUPPORT, TRUE_POSITIVES, Sum, Sums
from ortmetrics._metrics.terms import facts_for

LARGEST_K = 2**32


@dataclasses.dataclass(frozen=True)
class Metric:
    name: str
    sums: tuple[Sum, ...]
    value: Callable[[Sums, Any], Array]
    higher_is_better: bool = True
    scalar: bool = True
    # For a function of one sum's mean over the rows, which is what has an interval.
    mean_of: Sum | None = None
    from_mean: Callable[[Array, Any], Array] = lambda mean, xp: mean
    least_mean: float = 0  # below which no interval reaches
    k: int | None = None  # for topK and errorK
    needs_ranking: bool = False  # it looks past the top prediction

    @property
    def facts(self) -> set[str]:
        return facts_for(self.sums)

    @property
    def needs_probabilities(self) -> bool:
        return not self.facts.isdisjoint({"nll", "confidence"})


def _mean(name: str, key: Sum, *more: Sum, **fields: Any) -> Metric:
    def value(s: Sums, xp: Any) -> Array:
        return metric.from_mean(s[key] / s[ROWS], xp)

    metric = Metric(name, (key, *more), value, mean_of=key, **fields)
    return metric


@functools.lru_cache
def _top(k: int) -> Metric:
    return _mean(f"top{k}", sums.HITS.at(k), sums.TIED.at(k), k=k, needs_ranking=k > 1)


@functools.lru_cache
def _error(k: int) -> Metric:
    return _mean(
        f"error{k}",
        *_top(k).sums,
        k=k,
        needs_ranking=k > 1,
        higher_is_better=False,
        from_mean=lambda mean, xp: 1 - mean,
    )


@functools.lru_cache
def _ndcg(k: int) -> Metric:
    return _mean(f"ndcg{k}", sums.GAIN.at(k), _TIED_FIRST, needs_ranking=True)


def _macro(xp: Any, numerator: Array, denominator: Array) -> Array:
    """The mean ratio over the classes that occur."""
    present = denominator > 0
    return xp.where(present, numerator / denominator, 0).sum() / present.astype(np.float64).sum()


def _f1_parts(s: Sums) -> tuple[Array, Array]:
    return 2 * s[TRUE_POSITIVES], s[SUPPORT] + s[PREDICTED]


def _iou_parts(s: Sums) -> tuple[Array, Array]:
    return s[TRUE_POSITIVES], s[SUPPORT] + s[PREDICTED] - s[TRUE_POSITIVES]


def _per_class(s: Sums, xp: Any) -> dict[str, Array]:
    return {
        "support": s[SUPPORT],
        "precision": s[TRUE_POSITIVES] / s[PREDICTED],
        "recall": s[TRUE_POSITIVES] / s[SUPPORT],
        "f1": np.divide(*_f1_parts(s)),
        "iou": np.divide(*_iou_parts(s)),
    }


_TIED_FIRST = sums.TIED.at(1)
_BY_CLASS = (SUPPORT, TRUE_POSITIVES, PREDICTED, _TIED_FIRST)
_FAMILIES = {"top": _top, "error": _error, "ndcg": _ndcg}
_NAMED = {
    metric.name: metric
    for metric in (
        _mean("mrr", sums.RECIPROCAL_RANK, _TIED_FIRST, needs_ranking=True),
        _mean("nll", sums.NLL, sums.IMPOSSIBLE_ROWS, higher_is_better=False),
        _mean(
            "perplexity",
            sums.NLL,
            sums.IMPOSSIBLE_ROWS,
            higher_is_better=False,
            from_mean=lambda mean, xp: xp.exp(mean),
        ),
        Metric(
            "ece",
            (sums.BIN_ROWS, sums.BIN_HITS, sums.BIN_CONFIDENCE, _TIED_FIRST),
            lambda s, xp: abs(s[sums.BIN_HITS] - s[sums.BIN_CONFIDENCE]).sum() / s[ROWS],
            higher_is_better=False,
        ),
        Metric(
            "balanced_accuracy",
            (SUPPORT, TRUE_POSITIVES, _TIED_FIRST),
            lambda s, xp: _macro(xp, s[TRUE_POSITIVES], s[SUPPORT]),
        ),
        Metric("f1", _BY_CLASS, lambda s, xp: _macro(xp, *_f1_parts(s))),
        Metric("miou", _BY_CLASS, lambda s, xp: _macro(xp, *_iou_parts(s))),
        Metric("per_class", _BY_CLASS, _per_class, scalar=False),
        Metric(
            "confusion",
            (SUPPORT, TRUE_POSITIVES, sums.CONFUSION, _TIED_FIRST),
            lambda s, xp: s[sums.CONFUSION],
            scalar=False,
        ),
        Metric(
            "curve",
            (sums.RANK_ROWS,),
            lambda s, xp: s[sums.RANK_ROWS].cumsum() / s[ROWS],
            scalar=False,
            needs_ranking=True,
        ),
    )
}


def metric_named(name: str) -> Metric:
    if isinstance(name, str):
        if name in _NAMED:
            return _NAMED[name]
        match = re.fullmatch(r"([a-z]+)([1-9][0-9]{0,9})", name)
        if match and match[1] in _FAMILIES and int(match[2]) <= LARGEST_K:
            return _FAMILIES[match[1]](int(match[2]))
    choices = listing([*(f"{family}K" for family in _FAMILIES), *_NAMED], 99)
    raise OptionError(f"unknown metric {name!r}; the choices are {choices}, with K from 1")


def metrics_named(names: str | Iterable[str]) -> list[Metric]:
    metrics = [metric_named(name) for name in ([names] if isinstance(names, str) else names)]
    if not metrics:
        raise OptionError("name at least one metric, such as 'top1'")
    return list({metric.name: metric for metric in metrics}.values())


def sums_for(metrics: Iterable[Metric]) -> list[Sum]:
    """Each once, with the row count first."""
    return list(dict.fromkeys([ROWS, sums.NAN_ROWS, *(key for m in metrics for key in m.sums)]))
