"""One model's result as plain data: its sums, and the values that follow from them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from ortmetrics._metrics.definitions import Metric, metric_named
from ortmetrics._metrics.groups import Groups
from ortmetrics._metrics.intervals import Interval, mean_interval, share_interval
from ortmetrics._metrics.sums import (
    IMPOSSIBLE_ROWS,
    NAN_ROWS,
    OVERRULED_ROWS,
    ROWS,
    TIED,
    UNWEIGHTED_ROWS,
    Sums,
)
from ortmetrics._results.on_demand import OnDemand
from ortmetrics._results.run import Run

LARGEST_DENSE_CONFUSION = 2048  # classes


@dataclasses.dataclass(frozen=True)
class Score:
    """One metric. Counts are integers, unless the samples had weights."""

    value: Any
    total: int | float
    correct: int | float | None = None  # for topK and errorK
    interval: Interval | None = None
    tied: int = 0  # the rows that a tie decided


def count(sums: Sums, value: Any) -> Any:
    if UNWEIGHTED_ROWS in sums:
        return value if value.ndim else float(value)
    return value.astype(np.int64) if value.ndim else int(value)


@np.errstate(all="ignore")
def score_of(metric: Metric, sums: Sums) -> Score:
    value = metric.value(sums, np)
    if metric.scalar:
        value = float(value)
    elif metric.name == "per_class":
        value["support"] = count(sums, value["support"])
    elif metric.name == "confusion":
        value = count(sums, value.toarray() if value.shape[0] <= LARGEST_DENSE_CONFUSION else value)
    correct = interval = None
    if key := metric.mean_of:
        correct = count(sums, sums[key]) if metric.k else None
        if bounds := (share_interval if metric.k else mean_interval)(sums, key):
            low, high = sorted(
                float(metric.from_mean(np.float64(max(bound, metric.least_mean)), np))
                for bound in bounds
            )
            interval = (low, high)
    return Score(
        value,
        count(sums, sums[ROWS]),
        correct,
        interval,
        int(sums.get(TIED.at(metric.k or 1), 0)),
    )


@dataclasses.dataclass(eq=False, repr=False)
class Scorecard(Mapping[str, Score]):
    metrics: list[str]
    run: Run
    sums: Sums
    group_sums: Groups = dataclasses.field(default_factory=Groups)

    def __getitem__(self, name: str) -> Score:
        if name not in self.metrics:
            raise KeyError(name)
        return score_of(metric_named(name), self.sums)

    def __contains__(self, name: object) -> bool:
        return name in self.metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    @property
    def provider(self) -> str:
        """The ONNX Runtime provider that ran it, or those of its shards."""
        return self.run.provider

    @property
    def device(self) -> str:
        """The provider's short name, such as "cuda"."""
        return self.run.provider.replace("ExecutionProvider", "").lower()

    @property
    def settings(self) -> dict[str, Any]:
        """All that was given or inferred, and bears on the numbers."""
        return self.run.settings

    @property
    def partial(self) -> bool:
        """Whether the run was interrupted."""
        return self.run.partial

    @property
    def nan_rows(self) -> int:
        """How many rows had a NaN score. They count as misses."""
        return int(self.sums.get(NAN_ROWS, 0))

    @property
    def scalars(self) -> list[str]:
        """The metrics that are one number."""
        return [name for name in self.metrics if metric_named(name).scalar]

    @property
    def groups(self) -> Mapping[str, Self]:
        """The scalar metrics for each value of the `group_by` column."""
        return OnDemand(self.group_sums, self._group)

    @property
    def notes(self) -> list[str]:
        """What a reader of the numbers should know."""
        notes = []
        if self.nan_rows:
            stray = ", or a label that is no class" * ("label_output" in self.settings)
            notes.append(f"{_rows(self.nan_rows)} had NaN scores{stray}, and counted as misses")
        for key, tied in self.sums.items():
            if key.at(None) == TIED and tied:
                rows = _rows(int(tied))
                notes.append(
                    f"A tie decided top-{key.k} in {rows}; ties go to the lower class index"
                )
        if impossible := int(self.sums.get(IMPOSSIBLE_ROWS, 0)):
            notes.append(
                f"{_rows(impossible)} gave the label zero probability, so the loss is infinite"
            )
        if overruled := int(self.sums.get(OVERRULED_ROWS, 0)):
            notes.append(
                f"In {_rows(overruled)}, the model's own label is not the class with the highest "
                "score; the label counts as the prediction"
            )
        return notes + self.run.notes

    def headline(self) -> str:
        return f"{name} {self[name].value:.4f}" if (name := next(iter(self.scalars), None)) else ""

    def _group(self, name: str) -> Self:
        run = dataclasses.replace(self.run, samples=self.group_sums.samples_of(name))
        return type(self)(self.scalars, run, self.group_sums[name])


def _rows(number: int) -> str:
    return f"{number:,} row{'s' * (number != 1)}"
