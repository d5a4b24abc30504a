"""The result of an evaluation: sums, and the values that follow from them."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ortmetrics._errors import DataError
from ortmetrics._files import read_json
from ortmetrics._metrics.definitions import Metric, metric_named
from ortmetrics._metrics.intervals import Interval, mean_interval, share_interval
from ortmetrics._metrics.sums import Sums, add_groups, add_sums, by_k
from ortmetrics._options import PathLike
from ortmetrics._report import storage

if TYPE_CHECKING:
    from ortmetrics._runtime import Device
    from ortmetrics._subject import Subject

LARGEST_DENSE_CONFUSION = 2048  # classes

# Settings that cannot change a result, and so may differ between shards.
_INCIDENTAL = {"batch_size", "limit", "head", "chunk_rows", "tokenizer", "resized"}


@dataclasses.dataclass(frozen=True)
class Run:
    """What was scored, where and how."""

    model: str | None
    checksum: str
    provider: str
    settings: dict[str, Any]
    class_names: list[str] | None
    samples: int
    partial: bool
    notes: list[str]

    @classmethod
    def of(
        cls,
        subject: Subject,
        device: Device,
        settings: dict[str, Any],
        samples: int,
        partial: bool,
        notes: list[str],
        *,
        wait: bool = True,
    ) -> Run:
        """The progress bar does not `wait` for the weights to be hashed."""
        model = str(subject.path) if subject.path else None
        settings = storage.plain(subject.settings | settings)
        return cls(
            model,
            subject.checksum,
            device.providers[0],
            settings,
            subject.class_names,
            samples,
            partial,
            notes,
        )

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Run:
        return cls(**{field.name: content[field.name] for field in dataclasses.fields(cls)})

    def __add__(self, other: Run) -> Run:
        if self.checksum != other.checksum:
            raise DataError(
                f"cannot merge results for different models: {self.model} and {other.model}"
            )
        for name in (self.settings.keys() | other.settings.keys()) - _INCIDENTAL:
            if (ours := self.settings.get(name)) != (theirs := other.settings.get(name)):
                raise DataError(
                    f"cannot merge results with different {name}: {ours!r} and {theirs!r}"
                )
        providers = dict.fromkeys(f"{self.provider} + {other.provider}".split(" + "))
        return dataclasses.replace(
            self,
            provider=" + ".join(providers),
            samples=self.samples + other.samples,
            partial=self.partial or other.partial,
            notes=list(dict.fromkeys([*self.notes, *other.notes])),
        )


@dataclasses.dataclass(frozen=True)
class Score:
    """One metric. Counts are integers, unless the samples had weights."""

    value: Any
    total: int | float
    correct: int | float | None = None  # for topK and errorK
    interval: Interval | None = None
    tied: int = 0  # the rows that a tie decided

    def to_dict(self) -> dict[str, Any]:
        return storage.plain(vars(self))


def count(sums: Sums, value: Any) -> Any:
    if "unweighted_rows" in sums:
        return value if np.ndim(value) else float(value)
    return value.astype(np.int64) if np.ndim(value) else int(value)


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
    if term := metric.mean_of:
        correct = count(sums, sums[term.name]) if metric.k else None
        if bounds := (share_interval if metric.k else mean_interval)(sums, term.name):
            low, high = sorted(
                float(metric.from_mean(np.float64(max(bound, 0)), np)) for bound in bounds
            )
            interval = (low, high)
    return Score(
        value,
        count(sums, sums["rows"]),
        correct,
        interval,
        int(sums.get(f"tied@{metric.k or 1}", 0)),
    )


class Report(Mapping[str, Score]):
    """Maps each metric's name to its `Score`. Reports of the same model and settings add up."""

    def __init__(
        self, metrics: Sequence[str], run: Run, sums: Sums, groups: Mapping[str, Sums]
    ) -> None:
        self._metrics = {name: metric_named(name) for name in metrics}
        self.run = run
        self.sums = sums
        self._groups = groups

    def __getitem__(self, name: str) -> Score:
        return score_of(self._metrics[name], self.sums)

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self.to_dict() == other.to_dict()

    def __add__(self, other: Report) -> Report:
        if not isinstance(other, Report):
            return NotImplemented
        if set(self) != set(other):
            raise DataError(
                f"cannot merge reports with different metrics: {list(self)} and {list(other)}"
            )
        return Report(
            list(self),
            self.run + other.run,
            add_sums(self.sums, other.sums),
            add_groups(self._groups, other._groups),
        )

    def __radd__(self, other: int) -> Report:
        return self if other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        from ortmetrics._report.terminal import as_text

        return as_text(self)

    @property
    def provider(self) -> str:
        return self.run.provider

    @property
    def device(self) -> str:
        return self.run.provider.replace("ExecutionProvider", "").lower()

    @property
    def settings(self) -> dict[str, Any]:
        return self.run.settings

    @property
    def partial(self) -> bool:
        return self.run.partial

    @property
    def nan_rows(self) -> int:
        return int(self.sums.get("nan_rows", 0))

    @property
    def scalars(self) -> list[str]:
        return [name for name, metric in self._metrics.items() if metric.scalar]

    @cached_property
    def groups(self) -> dict[str, Report]:
        """The scalar metrics for each value of the `group_by` column."""
        return {
            name: Report(self.scalars, self.run, self._groups[name], {})
            for name in sorted(self._groups)
        }

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.nan_rows:
            notes.append(f"{_rows(self.nan_rows)} had NaN scores, and counted as misses")
        tied = {k: int(n) for k, n in by_k(self.sums, "tied").items()}
        notes += [
            f"A tie decided top-{k} in {_rows(n)}; ties go to the lower class index"
            for k, n in tied.items()
            if n
        ]
        if impossible := int(self.sums.get("impossible_rows", 0)):
            notes.append(
                f"{_rows(impossible)} gave the label zero probability, so the loss is infinite"
            )
        return notes + self.run.notes

    def headline(self) -> str:
        return f"{name} {self[name].value:.4f}" if (name := next(iter(self.scalars), None)) else ""

    def to_dict(self) -> dict[str, Any]:
        def scores(report: Report) -> dict[str, Any]:
            metrics = {name: score.to_dict() for name, score in report.items()}
            return {
                "metrics": metrics,
                "nan_rows": report.nan_rows,
                "sums": storage.plain(report.sums),
            }

        groups = {name: scores(group) for name, group in self.groups.items()}
        return (
            storage.header("report")
            | dataclasses.asdict(self.run)
            | scores(self)
            | {"groups": groups}
        )

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Report:
        with storage.reading(content, "report"):
            groups = {
                name: storage.sums_from(group["sums"]) for name, group in content["groups"].items()
            }
            return cls(
                list(content["metrics"]),
                Run.from_dict(content),
                storage.sums_from(content["sums"]),
                groups,
            )

    def save(self, path: PathLike) -> None:
        storage.write_text(path, storage.to_json(self.to_dict()))

    @classmethod
    def load(cls, path: PathLike) -> Report:
        return cls.from_dict(read_json(Path(path)))

    def save_html(self, path: PathLike) -> None:
        """One self-contained page. Evaluate with `details=True` to get all of its plots."""
        from ortmetrics._report.html import render

        storage.write_text(path, render(self))


def _rows(number: int) -> str:
    return f"{number:,} row{'s' * (number != 1)}"
