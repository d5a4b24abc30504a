"""Two models' results on the same rows, as plain data."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ortmetrics._errors import OptionError
from ortmetrics._metrics.definitions import metric_named
from ortmetrics._metrics.groups import Groups
from ortmetrics._metrics.intervals import Interval, mcnemar, mean_interval, share_interval
from ortmetrics._metrics.sums import AGREE, GAINED, KL, LOST, ROWS, Sum, Sums
from ortmetrics._results.on_demand import OnDemand
from ortmetrics._results.scorecard import Score, Scorecard, count

_ROUNDING = 1 - 1e-12  # so that exactly the ratio passes
_Side = TypeVar("_Side", bound=Scorecard, covariant=True)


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


@dataclasses.dataclass(eq=False, repr=False)
class Pairing(Mapping[str, Difference], Generic[_Side]):
    reference: _Side
    candidate: _Side
    sums: Sums  # the pair's own
    group_sums: Groups = dataclasses.field(default_factory=Groups)

    @np.errstate(all="ignore")
    def __getitem__(self, name: str) -> Difference:
        if name not in self.reference.scalars:
            raise KeyError(name)
        metric = metric_named(name)
        before, after = self.reference[name], self.candidate[name]
        base = np.float64(before.value)
        fields: dict[str, Any] = {}
        if (key := metric.mean_of) and (changes := mean_interval(self.sums, key.change)):
            mean = self.reference.sums[key] / self.sums[ROWS]
            ends = np.sort([metric.from_mean(mean + change, np) for change in changes])
            fields |= {
                "interval": tuple((ends - base).tolist()),
                "ratio_interval": tuple((ends / base).tolist()),
            }
        if metric.k:
            lost, gained = (int(self.sums[way.at(metric.k)]) for way in (LOST, GAINED))
            fields |= {"lost": lost, "gained": gained, "p_value": mcnemar(lost, gained)}
        return Difference(
            before, after, float(after.value - base), float(after.value / base), **fields
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self.reference.scalars)

    def __len__(self) -> int:
        return len(self.reference.scalars)

    @property
    def agreement(self) -> Score | None:
        """The share of rows where both models predict the same class, if they predict classes."""
        if AGREE not in (sums := self.sums):
            return None
        return Score(
            self._mean(AGREE),
            count(sums, sums[ROWS]),
            count(sums, sums[AGREE]),
            share_interval(sums, AGREE),
        )

    @property
    def kl(self) -> Score | None:
        """The mean KL(reference || candidate), in nats. None when the kind of scores is unknown."""
        if KL not in self.sums:
            return None
        bounds = mean_interval(self.sums, KL)
        interval = bounds and (max(bounds[0], 0.0), bounds[1])
        return Score(self._mean(KL), count(self.sums, self.sums[ROWS]), None, interval)

    @property
    def groups(self) -> Mapping[str, Self]:
        return OnDemand(self.group_sums, self._group)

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
        agreement = self.agreement
        return f"agreement {agreement.value:.4f}" if agreement else self.candidate.headline()

    @np.errstate(all="ignore")
    def _mean(self, key: Sum) -> float:
        return float(self.sums[key] / self.sums[ROWS])

    def _group(self, name: str) -> Self:
        sides = self.reference.groups[name], self.candidate.groups[name]
        return type(self)(*sides, self.group_sums[name])
