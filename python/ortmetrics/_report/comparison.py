"""The result of running two models on the same rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ortmetrics._errors import DataError, OptionError
from ortmetrics._files import read_json
from ortmetrics._metrics.definitions import metric_named
from ortmetrics._metrics.intervals import Interval, mcnemar, mean_interval, share_interval
from ortmetrics._metrics.sums import SIDES, Sums, add_groups, add_sums, with_prefix
from ortmetrics._options import PathLike
from ortmetrics._report import storage
from ortmetrics._report.report import Report, Run, Score, count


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
        return storage.plain(dataclasses.asdict(self))


class Comparison(Mapping[str, Difference]):
    """Maps each scalar metric's name to its `Difference`. Comparisons of the same pair add up."""

    def __init__(
        self, metrics: Sequence[str], runs: tuple[Run, Run], sums: Sums, groups: Mapping[str, Sums]
    ) -> None:
        self._metrics, self._runs, self._sums, self._groups = list(metrics), runs, sums, groups
        self.reference, self.candidate = (
            Report(
                metrics,
                run,
                with_prefix(sums, side),
                {g: with_prefix(s, side) for g, s in groups.items()},
            )
            for run, side in zip(runs, SIDES, strict=True)
        )

    @np.errstate(all="ignore")
    def __getitem__(self, name: str) -> Difference:
        if name not in self.reference.scalars:
            raise KeyError(name)
        metric, before, after = metric_named(name), self.reference[name], self.candidate[name]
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
        if set(self._metrics) != set(other._metrics):
            raise DataError("cannot merge comparisons with different metrics")
        runs = (self._runs[0] + other._runs[0], self._runs[1] + other._runs[1])
        return Comparison(
            self._metrics,
            runs,
            add_sums(self._sums, other._sums),
            add_groups(self._groups, other._groups),
        )

    def __repr__(self) -> str:
        from ortmetrics._report.terminal import as_text

        return as_text(self)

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
    def groups(self) -> dict[str, Comparison]:
        return {
            name: Comparison(list(self), self._runs, self._groups[name], {})
            for name in sorted(self._groups)
        }

    @property
    def partial(self) -> bool:
        return self.reference.partial

    def failures(self, min_ratio: float) -> list[str]:
        """The metrics on which the candidate falls below `min_ratio` of the reference.

        Where lower is better, that is reference / candidate. An undefined value fails.
        """
        if not self or not 0 < min_ratio < np.inf:
            raise OptionError("min_ratio must be above 0, and needs labels and a scalar metric")

        def holds(name: str, pair: Difference) -> bool:
            good, bad = pair.candidate.value, pair.reference.value
            if not metric_named(name).higher_is_better:
                good, bad = bad, good
            return np.isfinite(bad) and good >= min_ratio * bad * (
                1 - 1e-12
            )  # exactly the ratio passes

        return [name for name, pair in self.items() if not holds(name, pair)]

    def headline(self) -> str:
        return f"agreement {self.agreement.value:.4f}"

    def to_dict(self) -> dict[str, Any]:
        def results(part: Comparison) -> dict[str, Any]:
            return {
                "metrics": {name: pair.to_dict() for name, pair in part.items()},
                "agreement": part.agreement.to_dict(),
                "kl": part.kl and part.kl.to_dict(),
                "sums": storage.plain(
                    {name: v for name, v in part._sums.items() if "/" not in name}
                ),
            }

        reports = {"reference": self.reference.to_dict(), "candidate": self.candidate.to_dict()}
        groups = {name: results(group) for name, group in self.groups.items()}
        return storage.header("comparison") | results(self) | reports | {"groups": groups}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Comparison:
        def joined(shared: Mapping[str, Any], reports: Sequence[Report]) -> Sums:
            sums = storage.sums_from(shared["sums"])
            sides = zip(SIDES, reports, strict=True)
            return sums | {
                side + n: v for side, r in sides for n, v in r.sums.items() if n not in sums
            }

        with storage.reading(content, "comparison"):
            a, b = (Report.from_dict(content[side]) for side in ("reference", "candidate"))
            groups = {
                n: joined(group, [a.groups[n], b.groups[n]])
                for n, group in content["groups"].items()
            }
            return cls(list(a), (a.run, b.run), joined(content, [a, b]), groups)

    def save(self, path: PathLike) -> None:
        storage.write_text(path, storage.to_json(self.to_dict()))

    @classmethod
    def load(cls, path: PathLike) -> Comparison:
        return cls.from_dict(read_json(Path(path)))

    @np.errstate(all="ignore")
    def _mean(self, term: str) -> float:
        return float(self._sums[term] / self._sums["rows"])
