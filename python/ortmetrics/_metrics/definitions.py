"""Every metric: the per-row facts it needs, how they are summed, and how sums become a value."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ortmetrics._errors import OptionError, listing
from ortmetrics._metrics.rows import Array, Rows
from ortmetrics.reference import BAD_LABEL_RANK, NAN_RANK

CALIBRATION_BINS = 15
CURVE_LENGTH = 20
LARGEST_K = 2**32

Sums = Mapping[str, Array]


@dataclasses.dataclass(frozen=True)
class Term:
    """One number, summed over the rows."""

    name: str
    of: Callable[[Rows], Array] = dataclasses.field(compare=False)
    facts: tuple[str, ...] = ()  # beyond the rank
    weighted: bool = True


@dataclasses.dataclass(frozen=True)
class Table:
    """Terms summed by an index that each row has."""

    columns: tuple[Term, ...]
    index: Callable[[Rows], Array] = dataclasses.field(compare=False)
    size: Callable[[Rows], Any] = dataclasses.field(compare=False)
    facts: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Metric:
    name: str
    sums: tuple[Term | Table, ...]
    value: Callable[[Sums, Any], Array]
    higher_is_better: bool = True
    scalar: bool = True
    # For a function of one term's mean over the rows, which is what has an interval.
    mean_of: Term | None = None
    from_mean: Callable[[Array, Any], Array] = lambda mean, xp: mean
    k: int | None = None  # for topK and errorK
    needs_ranking: bool = False  # it looks past the top prediction

    @property
    def facts(self) -> set[str]:
        return facts_of(self.sums)

    @property
    def needs_probabilities(self) -> bool:
        return not self.facts.isdisjoint({"nll", "confidence"})


def facts_of(sums: Iterable[Term | Table]) -> set[str]:
    parts = [part for item in sums for part in (item, *getattr(item, "columns", ()))]
    return {"rank", *(fact for part in parts for fact in part.facts)}


ROWS = Term("rows", lambda r: r.scored)
NAN_ROWS = Term("nan_rows", lambda r: r.facts["rank"] == NAN_RANK, weighted=False)
BAD_LABELS = Term("bad_labels", lambda r: r.facts["rank"] == BAD_LABEL_RANK, weighted=False)
NLL = Term("nll", lambda r: r.real("nll"), ("nll",))
IMPOSSIBLE_ROWS = Term(
    "impossible_rows", lambda r: r.facts["nll"] > np.finfo(np.float32).max, ("nll",), weighted=False
)
OVERRULED_ROWS = Term(
    "overruled_rows",
    lambda r: r.usable & (r.facts["above_prediction"] > 0),
    ("above_prediction",),
    weighted=False,
)


def hits(k: int) -> Term:
    return Term(f"hits@{k}", lambda r: r.hit(k))


def tied(k: int) -> Term:
    return Term(f"tied@{k}", lambda r: r.tie_decided(k), ("above", "ties"), weighted=False)


def _calibration_bin(r: Rows) -> Array:
    """Equal bins, open below and closed above. Rows with no confidence go to the first."""
    doubt = r.xp.where(r.real("confidence") > 1e-9, 1 - r.real("confidence"), 1 - 1e-9)
    return (CALIBRATION_BINS - 1) - (doubt * CALIBRATION_BINS).astype(np.int64)


BY_LABEL = Table(
    (Term("support", lambda r: r.scored), Term("true_positives", lambda r: r.hit(1))),
    index=lambda r: r.label,
    size=lambda r: r.classes,
)
BY_PREDICTION = Table(
    (Term("predicted", lambda r: r.usable),),
    index=lambda r: r.prediction,
    size=lambda r: r.classes,
    facts=("prediction",),
)
CONFUSION = Table(
    (Term("confusion", lambda r: r.usable),),
    index=lambda r: r.label * r.classes + r.prediction,
    size=lambda r: r.classes * r.classes,
    facts=("prediction",),
)
CALIBRATION = Table(
    (
        Term("bin_rows", lambda r: r.scored),
        Term("bin_hits", lambda r: r.likeliest_is_right, ("probability_rank",)),
        Term("bin_confidence", lambda r: r.real("confidence")),
    ),
    index=_calibration_bin,
    size=lambda r: CALIBRATION_BINS,
    facts=("confidence",),
)
BY_RANK = Table(
    (Term("rank_rows", lambda r: r.hit(CURVE_LENGTH)),),
    index=lambda r: r.xp.where(r.hit(CURVE_LENGTH), r.facts["rank"], 0),
    size=lambda r: CURVE_LENGTH,
)


def _mean(name: str, term: Term, *more: Term, **fields: Any) -> Metric:
    def value(s: Sums, xp: Any) -> Array:
        return metric.from_mean(s[term.name] / s["rows"], xp)

    metric = Metric(name, (term, *more), value, mean_of=term, **fields)
    return metric


def _top(k: int) -> Metric:
    return _mean(f"top{k}", hits(k), tied(k), k=k, needs_ranking=k > 1)


def _error(k: int) -> Metric:
    return _mean(
        f"error{k}",
        hits(k),
        tied(k),
        k=k,
        needs_ranking=k > 1,
        higher_is_better=False,
        from_mean=lambda m, xp: 1 - m,
    )


def _ndcg(k: int) -> Metric:
    def gain(r: Rows) -> Array:
        return r.xp.where(r.hit(k), math.log(2) / r.xp.log(r.place + 1), 0)

    return _mean(f"ndcg{k}", Term(f"gain@{k}", gain), tied(1), needs_ranking=True)


def _macro(xp: Any, numerator: Array, denominator: Array) -> Array:
    """The mean ratio over the classes that occur."""
    present = denominator > 0
    return xp.where(present, numerator / denominator, 0).sum() / present.astype(np.float64).sum()


def _f1_parts(s: Sums) -> tuple[Array, Array]:
    return 2 * s["true_positives"], s["support"] + s["predicted"]


def _iou_parts(s: Sums) -> tuple[Array, Array]:
    return s["true_positives"], s["support"] + s["predicted"] - s["true_positives"]


def _per_class(s: Sums, xp: Any) -> dict[str, Array]:
    return {
        "support": s["support"],
        "precision": s["true_positives"] / s["predicted"],
        "recall": s["true_positives"] / s["support"],
        "f1": np.divide(*_f1_parts(s)),
        "iou": np.divide(*_iou_parts(s)),
    }


_BY_CLASS = (BY_LABEL, BY_PREDICTION, tied(1))
_FAMILIES = {"top": _top, "error": _error, "ndcg": _ndcg}
_NAMED = {
    metric.name: metric
    for metric in (
        _mean("mrr", Term("reciprocal_rank", lambda r: 1 / r.place), tied(1), needs_ranking=True),
        _mean("nll", NLL, IMPOSSIBLE_ROWS, higher_is_better=False),
        _mean(
            "perplexity",
            NLL,
            IMPOSSIBLE_ROWS,
            higher_is_better=False,
            from_mean=lambda mean, xp: xp.exp(mean),
        ),
        Metric(
            "ece",
            (CALIBRATION, tied(1)),
            lambda s, xp: abs(s["bin_hits"] - s["bin_confidence"]).sum() / s["rows"],
            higher_is_better=False,
        ),
        Metric(
            "balanced_accuracy",
            (BY_LABEL, tied(1)),
            lambda s, xp: _macro(xp, s["true_positives"], s["support"]),
        ),
        Metric("f1", _BY_CLASS, lambda s, xp: _macro(xp, *_f1_parts(s))),
        Metric("miou", _BY_CLASS, lambda s, xp: _macro(xp, *_iou_parts(s))),
        Metric("per_class", _BY_CLASS, _per_class, scalar=False),
        Metric(
            "confusion", (BY_LABEL, CONFUSION, tied(1)), lambda s, xp: s["confusion"], scalar=False
        ),
        Metric(
            "curve",
            (BY_RANK,),
            lambda s, xp: s["rank_rows"].cumsum() / s["rows"],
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


def sums_for(metrics: Iterable[Metric]) -> list[Term | Table]:
    """Each once, with the row count first."""
    return list(dict.fromkeys([ROWS, NAN_ROWS, *(item for m in metrics for item in m.sums)]))
