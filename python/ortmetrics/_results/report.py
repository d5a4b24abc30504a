"""The result of an evaluation: sums, and the values that follow from them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ortmetrics._errors import DataError
from ortmetrics._files import read_json
from ortmetrics._metrics.definitions import Metric, metric_named
from ortmetrics._metrics.intervals import Interval, mean_interval, share_interval
from ortmetrics._metrics.sums import Groups, Sums, add_sums, by_k
from ortmetrics._options import PathLike
from ortmetrics._read_files import ReadFiles
from ortmetrics._results import merging, storage, stored_sums
from ortmetrics._typed_json import typed_fields

LARGEST_DENSE_CONFUSION = 2048  # classes

_metric_named = functools.lru_cache(metric_named)  # every group is a report

_STORED_RUN = {
    "model": str | None,
    "checksum": str,
    "fingerprint": str | None,
    "provider": str,
    "settings": dict[str, Any],
    "class_names": list[str] | None,
    "samples": int,
    "partial": bool,
    "notes": list[str],
}


@dataclasses.dataclass(frozen=True)
class Run:
    """What was scored, where and how."""

    model: str | None
    checksum: str
    fingerprint: str | None  # None in a report that was first saved in format 1
    provider: str
    settings: dict[str, Any]
    class_names: list[str] | None
    samples: int
    partial: bool
    notes: list[str]
    reads: ReadFiles = dataclasses.field(default_factory=ReadFiles, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return storage.plain({name: getattr(self, name) for name in _STORED_RUN})

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Run:
        if content["format"] == 1:
            content = {**content, "fingerprint": None}
        run = cls(**storage.plain(typed_fields(content, _STORED_RUN)))
        if run.model:  # of the files that were read, the JSON names only this one
            run.reads.add(Path(run.model))
        return run

    def __add__(self, other: Run) -> Run:
        merging.check_alike(self, other)
        providers = dict.fromkeys(f"{self.provider} + {other.provider}".split(" + "))
        return dataclasses.replace(
            self,
            fingerprint=self.fingerprint or other.fingerprint,
            provider=" + ".join(providers),
            settings=merging.merged_settings(self, other),
            class_names=self.class_names or other.class_names,
            samples=self.samples + other.samples,
            partial=self.partial or other.partial,
            notes=list(dict.fromkeys([*self.notes, *other.notes])),
            reads=self.reads | other.reads,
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
    """Maps each metric's name to its `Score`. Reports of the same model and settings add up.

    `evaluate` makes one, and `Report.load` reads one that was saved.

    Raises:
        DataError: From `load`, for a file that is no report. From `+`, for another model or
            other settings.

    Example:
        >>> half = om.evaluate("models/digits.onnx", "models/digits_test.npz", "top1", limit=270)
        >>> (half + half)["top1"].total
        540
    """

    def __init__(
        self, metrics: Sequence[str], run: Run, sums: Sums, groups: Mapping[str, Sums]
    ) -> None:
        self._metrics = {name: _metric_named(name) for name in metrics}
        self.run = run
        self.sums = sums
        self._groups = Groups.of(groups)

    def __reduce__(self) -> tuple[Any, ...]:
        """Metrics hold functions, which do not pickle, so they go by name."""
        return Report, (list(self), self.run, self.sums, self._groups)

    def __getitem__(self, name: str) -> Score:
        return score_of(self._metrics[name], self.sums)

    def __contains__(self, name: object) -> bool:
        return name in self._metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self.to_dict() == other.to_dict()

    def __add__(self, other: Report) -> Report:
        if not isinstance(other, Report):
            return NotImplemented
        run = merged_run(self, other)
        sums = add_sums(self.sums, other.sums)
        return Report(list(self), run, sums, self._groups + other._groups)

    def __radd__(self, other: int) -> Report:
        return self if other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        from ortmetrics._results.terminal import report_text

        return report_text(self)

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

    @property
    def groups(self) -> Mapping[str, Report]:
        """The scalar metrics for each value of the `group_by` column."""
        return storage.OnDemand(self._groups, self._group)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.nan_rows:
            stray = ", or a label that is no class" * ("label_output" in self.settings)
            notes.append(f"{_rows(self.nan_rows)} had NaN scores{stray}, and counted as misses")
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
        if overruled := int(self.sums.get("overruled_rows", 0)):
            notes.append(
                f"In {_rows(overruled)}, the model's own label is not the class with the highest "
                "score; the label counts as the prediction"
            )
        return notes + self.run.notes

    def headline(self) -> str:
        return f"{name} {self[name].value:.4f}" if (name := next(iter(self.scalars), None)) else ""

    def to_dict(self) -> dict[str, Any]:
        return storage.whole(self.content())

    def content(self) -> dict[str, Any]:
        """As `to_dict`, but each group is made only when it is read."""
        scalars = [self._metrics[name] for name in self.scalars]

        def group(name: str) -> dict[str, Any]:
            return {"samples": self._groups.samples_of(name)} | _stored(scalars, self._groups[name])

        return (
            storage.header("report")
            | self.run.to_dict()
            | _stored(self._metrics.values(), self.sums)
            | {"groups": storage.OnDemand(self._groups, group)}
        )

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Report:
        with storage.reading(content, "report"):
            typed_fields(content, dict.fromkeys(["metrics", "sums", "groups"], dict))
            sums = stored_sums.sums_from(content["sums"])
            groups = stored_sums.groups_from(content["groups"], sums, content["format"])
            report = cls(list(content["metrics"]), Run.from_dict(content), sums, groups)
            report._check_complete()
            return report

    def save(self, path: PathLike) -> None:
        storage.write_text(path, storage.json_pieces(self.content()), self.run.reads)

    @classmethod
    def load(cls, path: PathLike) -> Report:
        return cls.from_dict(read_json(Path(path)))

    def save_html(self, path: PathLike) -> None:
        """One self-contained page. Evaluate with `details=True` to get all of its plots."""
        from ortmetrics._results.html import render

        storage.write_text(path, [render(self)], self.run.reads)

    def _group(self, name: str) -> Report:
        run = dataclasses.replace(self.run, samples=self._groups.samples_of(name))
        return Report(self.scalars, run, self._groups[name], {})

    def _check_complete(self) -> None:
        more = ["unweighted_rows"] if self.settings.get("weights") else []
        stored_sums.check_complete(self.sums, self._metrics.values(), more)


def merged_run(a: Report, b: Report) -> Run:
    """Raises unless the two reports may be added."""
    if set(a) != set(b):
        raise DataError(f"cannot merge results with different metrics: {list(a)} and {list(b)}")
    run = a.run + b.run
    merging.check_same_sums(a.sums, b.sums, a._metrics.values())
    if bool(a._groups) != bool(b._groups):
        raise DataError("cannot merge results of which only one has groups")
    try:
        a._check_complete()
        b._check_complete()
    except ValueError as error:
        raise DataError(f"cannot merge a result that is damaged: {error}") from None
    return run


def _stored(metrics: Collection[Metric], sums: Sums) -> dict[str, Any]:
    return {
        "metrics": {metric.name: score_of(metric, sums).to_dict() for metric in metrics},
        "nan_rows": int(sums.get("nan_rows", 0)),
        "sums": storage.plain(sums),
    }


def _rows(number: int) -> str:
    return f"{number:,} row{'s' * (number != 1)}"
