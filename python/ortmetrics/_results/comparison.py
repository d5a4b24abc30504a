"""The result of running two models on the same rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ortmetrics._errors import OptionError
from ortmetrics._files import read_json
from ortmetrics._metrics.definitions import metric_named
from ortmetrics._metrics.intervals import Interval, mcnemar, mean_interval, share_interval
from ortmetrics._metrics.sums import SIDES, Groups, Sums, add_sums, with_prefix
from ortmetrics._options import PathLike
from ortmetrics._results import storage, stored_sums
from ortmetrics._results.report import Report, Run, Score, count, merged_run
from ortmetrics._typed_json import typed_fields

_ROUNDING = 1 - 1e-12  # so that exactly the ratio passes


@dataclasses.dataclass(frozen=True)
class Difference:
    """The candidate against the reference, on one metric. The intervals are paired."""

    reference: Score
    candidate: Score
    difference: float
    ratio: float
    interval: Interval | None = None
    ratio_interval: Interval | None = None
    lost: int | None = None  # rows that only the reference gets right
    gained: int | None = None
    p_value: float | None = None  # McNemar's exact test

    def to_dict(self) -> dict[str, Any]:
        scores = {"reference": vars(self.reference), "candidate": vars(self.candidate)}
        return storage.plain(vars(self) | scores)


class Comparison(Mapping[str, Difference]):
    """Maps each scalar metric's name to its `Difference`. Comparisons of the same pair add up.

    `compare` makes one, and `Comparison.load` reads one that was saved. `reference` and
    `candidate` are each model's own `Report`.

    Raises:
        DataError: From `load`, for a file that is no comparison. From `+`, for other models or
            other settings.

    Example:
        >>> model = "models/digits.onnx"
        >>> om.compare(model, model, "models/digits_test.npz").agreement.value
        1.0
    """

    def __init__(
        self,
        metrics: Sequence[str],
        runs: tuple[Run, Run],
        sums: Sums,
        groups: Mapping[str, Sums],
    ) -> None:
        self._metrics, self._runs, self._sums = list(metrics), runs, sums
        self._groups = Groups.of(groups)
        self.reference, self.candidate = (
            Report(
                metrics,
                run,
                with_prefix(sums, side),
                groups and self._groups.with_columns(with_prefix(self._groups.columns, side)),
            )
            for run, side in zip(runs, SIDES, strict=True)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Comparison, (self._metrics, self._runs, self._sums, self._groups)

    @np.errstate(all="ignore")
    def __getitem__(self, name: str) -> Difference:
        if name not in self.reference.scalars:
            raise KeyError(name)
        metric = self.reference._metrics[name]
        before, after = self.reference[name], self.candidate[name]
        base = np.float64(before.value)
        fields: dict[str, Any] = {}
        if (term := metric.mean_of) and (
            changes := mean_interval(self._sums, f"change:{term.name}")
        ):
            mean = self.reference.sums[term.name] / self._sums["rows"]
            ends = np.sort([metric.from_mean(mean + change, np) for change in changes])
            fields |= {
                "interval": tuple((ends - base).tolist()),
                "ratio_interval": tuple((ends / base).tolist()),
            }
        if metric.k:
            lost, gained = (int(self._sums[f"{way}@{metric.k}"]) for way in ("lost", "gained"))
            fields |= {"lost": lost, "gained": gained, "p_value": mcnemar(lost, gained)}
        return Difference(
            before, after, float(after.value - base), float(after.value / base), **fields
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.reference.scalars)

    def __len__(self) -> int:
        return len(self.reference.scalars)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Comparison) and self.to_dict() == other.to_dict()

    def __add__(self, other: Comparison) -> Comparison:
        if not isinstance(other, Comparison):
            return NotImplemented
        runs = (
            merged_run(self.reference, other.reference),
            merged_run(self.candidate, other.candidate),
        )
        sums = add_sums(self._sums, other._sums)
        return Comparison(self._metrics, runs, sums, self._groups + other._groups)

    def __radd__(self, other: int) -> Comparison:
        return self if other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        from ortmetrics._results.terminal import comparison_text

        return comparison_text(self)

    @property
    def agreement(self) -> Score:
        """The share of rows where both models predict the same class."""
        sums = self._sums
        return Score(
            self._mean("agree"),
            count(sums, sums["rows"]),
            count(sums, sums["agree"]),
            share_interval(sums, "agree"),
        )

    @property
    def kl(self) -> Score | None:
        """The mean KL(reference || candidate), in nats. None when the kind of scores is unknown."""
        if "kl" not in self._sums:
            return None
        bounds = mean_interval(self._sums, "kl")
        interval = bounds and (max(bounds[0], 0.0), bounds[1])
        return Score(self._mean("kl"), count(self._sums, self._sums["rows"]), None, interval)

    @property
    def groups(self) -> Mapping[str, Comparison]:
        return storage.OnDemand(self._groups, self._group)

    @property
    def partial(self) -> bool:
        return self.reference.partial

    def failures(self, min_ratio: float) -> list[str]:
        """The metrics on which the candidate falls below `min_ratio` of the reference.

        Where lower is better, that is reference / candidate. Equal values have a ratio of 1, even
        when they are infinite. An undefined value fails.
        """
        if not self or not 0 < min_ratio < np.inf:
            raise OptionError("min_ratio must be above 0, and needs labels and a scalar metric")

        def holds(name: str, pair: Difference) -> bool:
            good, bad = pair.candidate.value, pair.reference.value
            if not metric_named(name).higher_is_better:
                good, bad = bad, good
            if good == bad and min_ratio <= 1:
                return True
            return np.isfinite(bad) and good >= min_ratio * bad * _ROUNDING

        return [name for name, pair in self.items() if not holds(name, pair)]

    def headline(self) -> str:
        return f"agreement {self.agreement.value:.4f}"

    def to_dict(self) -> dict[str, Any]:
        return storage.whole(self.content())

    def content(self) -> dict[str, Any]:
        """As `to_dict`, but each group is made only when it is read."""

        def group(name: str) -> dict[str, Any]:
            return {"samples": self._groups.samples_of(name)} | self._group(name)._results()

        return (
            storage.header("comparison")
            | self._results()
            | {"reference": self.reference.content(), "candidate": self.candidate.content()}
            | {"groups": storage.OnDemand(self._groups, group)}
        )

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Comparison:
        with storage.reading(content, "comparison"):
            typed_fields(content, dict.fromkeys(["sums", "groups"], dict))
            a, b = (Report.from_dict(content[side]) for side in ("reference", "candidate"))
            shared = stored_sums.sums_from(content["sums"])
            stored_sums.check_complete(shared, [], _shared_terms(list(a)))
            groups = stored_sums.groups_from(content["groups"], shared, content["format"])
            if set(a) != set(b) or not list(groups) == list(a.groups) == list(b.groups):
                raise ValueError("its two reports differ in their metrics or groups")
            columns = _joined(groups.columns, a._groups.columns, b._groups.columns)
            sums = _joined(shared, a.sums, b.sums)
            return cls(list(a), (a.run, b.run), sums, groups.with_columns(columns))

    def save(self, path: PathLike) -> None:
        reads = self.reference.run.reads | self.candidate.run.reads
        storage.write_text(path, storage.json_pieces(self.content()), reads)

    @classmethod
    def load(cls, path: PathLike) -> Comparison:
        return cls.from_dict(read_json(Path(path)))

    @np.errstate(all="ignore")
    def _mean(self, term: str) -> float:
        return float(self._sums[term] / self._sums["rows"])

    def _group(self, name: str) -> Comparison:
        samples = self._groups.samples_of(name)
        a, b = (dataclasses.replace(run, samples=samples) for run in self._runs)
        return Comparison(list(self), (a, b), self._groups[name], {})

    def _results(self) -> dict[str, Any]:
        kl = self.kl
        return {
            "metrics": {name: pair.to_dict() for name, pair in self.items()},
            "agreement": self.agreement.to_dict(),
            "kl": kl and kl.to_dict(),
            "sums": storage.plain({name: v for name, v in self._sums.items() if "/" not in name}),
        }


def _shared_terms(metrics: Sequence[str]) -> Iterator[str]:
    """Those that a comparison sums for the pair, beside each side's own."""
    yield "agree"
    for metric in map(metric_named, metrics):
        if metric.mean_of:
            yield f"change:{metric.mean_of.name}"
        if metric.k:
            yield from (f"lost@{metric.k}", f"gained@{metric.k}")


def _joined(shared: Sums, *sides: Sums) -> Sums:
    joined = dict(shared)
    for prefix, sums in zip(SIDES, sides, strict=True):
        joined |= {prefix + name: value for name, value in sums.items() if name not in shared}
    return joined
