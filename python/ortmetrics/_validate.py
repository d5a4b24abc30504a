"""om.validate: the graph that `attach` makes, against float64 NumPy, on the user's own data."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ortmetrics._data.arrays import on_host
from ortmetrics._data.batches import Batch
from ortmetrics._errors import Mismatch
from ortmetrics._evaluate import default_metrics
from ortmetrics._graph import editing, storage
from ortmetrics._graph.builder import FLOAT, Tensor
from ortmetrics._graph.graft import SUM_PREFIX, graft
from ortmetrics._graph.manifest import Manifest
from ortmetrics._loop import Feed
from ortmetrics._metrics import expected
from ortmetrics._metrics.definitions import metrics_named
from ortmetrics._options import SCORING, Options
from ortmetrics._runtime import Session, choose_device
from ortmetrics._subject import Subject

# Losses and confidences are float32 for each row. Counts must be equal.
_RELATIVE = 2e-5
_FOR_EACH_ROW = 1e-5


@dataclasses.dataclass(frozen=True)
class Validation:
    """What was checked. A mismatch raises instead."""

    metrics: list[str]
    provider: str
    batches: int
    samples: int
    ok: bool = True

    def __str__(self) -> str:
        return (
            f"{', '.join(self.metrics)}: the graph on {self.provider} agrees with NumPy on "
            f"{self.samples:,} samples in {self.batches:,} batches"
        )


def validate(
    model: storage.Model, data: Any, metrics: str | Iterable[str] | None = None, **options: Any
) -> Validation:
    """Raises `Mismatch`, naming the batch, the row and both values, where the two disagree.

    A grafted model is checked as it is stored, unless the metrics or options ask for another graft.
    """
    settings = Options.from_keywords(options)
    subject = Subject(model, metrics, settings)
    device = choose_device(settings, [subject.model])
    feed = Feed(data, [subject], device, needs_labels=True)
    subject.metrics = subject.metrics or default_metrics(subject, feed.stream.is_text)
    grafted, manifest = _graft_to_check(model, subject, settings)
    _expose_scores(grafted, manifest.settings["output"])
    checker = _Checker(subject, manifest, Session(grafted, device))
    feed.run(checker.check)
    return Validation(manifest.metrics, device.providers[0], checker.batches, feed.samples)


def _graft_to_check(
    model: storage.Model, subject: Subject, given: Options
) -> tuple[ir.Model, Manifest]:
    earlier, metrics = subject.earlier, subject.metrics or []
    if (
        earlier
        and {metric.name for metric in metrics} <= set(earlier.metrics)
        and all(getattr(given, name) in (None, earlier.settings[name]) for name in SCORING)
        and ("weights" in earlier.inputs, "groups" in earlier.inputs)
        == (bool(given.weights), bool(given.group_by))
    ):
        proto, path, _ = storage.read_model(model)
        storage.pin_weights(proto, path)
        return storage.to_ir(proto), earlier
    return subject.model, graft(subject, metrics, keep_outputs=False)


def _expose_scores(model: ir.Model, name: str) -> None:
    """As the last output."""
    b = editing.new_builder(model)
    scores = Tensor(b, next(v for v in editing.all_values(model) if v.name == name))
    readable = (
        scores.astype(FLOAT)
        if scores.value.dtype == ir.DataType.BFLOAT16
        else b.op("Identity", scores)
    )
    editing.extend(model, b, [], [readable])


class _Checker:
    def __init__(self, subject: Subject, manifest: Manifest, session: Session) -> None:
        self._subject, self._manifest, self._session = subject, manifest, session
        self._metrics = metrics_named(manifest.metrics)
        self.batches = 0

    def check(self, batch: Batch) -> None:
        labels = on_host(batch.labels).astype(np.int64)
        if problem := self._first_difference(batch, labels):
            raise Mismatch(self._located(batch, labels, problem))
        self.batches += 1

    def _located(self, batch: Batch, labels: NDArray[np.int64], problem: str) -> str:
        """Halves the rows that count until one is left. Ignoring the others changes no score."""
        low, high = 0, labels.size
        positions = np.arange(labels.size).reshape(labels.shape)
        while high - low > 1:
            middle = (low + high) // 2
            for start, stop in ((low, middle), (middle, high)):
                kept = np.where(
                    (positions >= start) & (positions < stop), labels, self._subject.ignore_index
                )
                if narrower := self._first_difference(batch, kept):
                    low, high, problem = start, stop, narrower
                    break
            else:
                return f"batch {self.batches}, rows {low} to {high - 1}: {problem}"
        sample = min(low // (labels.size // len(labels)), len(batch.chunk) - 1)
        return f"batch {self.batches}, row {low} ({batch.chunk.error(problem, sample)})"

    def _first_difference(self, batch: Batch, labels: NDArray[np.int64]) -> str | None:
        weights = None if batch.weights is None else batch.weights.astype(np.float32)
        extras = {"labels": self._as_stored(labels), "weights": weights, "groups": batch.groups}
        feeds = batch.feeds[0] | {
            name: extras[role] for role, name in self._manifest.inputs.items()
        }
        *values, scores = self._session.run(feeds)
        actual = dict(zip(self._session.outputs, values, strict=False))
        rows = expected.rows_of(self._subject, scores, labels)
        sums = expected.sums_of(self._metrics, rows, weights, batch.groups)
        wanted = {SUM_PREFIX + name: value for name, value in sums.items()}
        wanted |= expected.values_of(self._metrics, sums, batch.groups is not None)
        scale = labels.size if weights is None else weights.sum() * labels.size / len(labels)
        for name, want in wanted.items():
            if name == SUM_PREFIX + "confusion":
                got, want = expected.confusions(actual, self._manifest.outputs, want)
            elif name in self._manifest.outputs:
                got = actual[self._manifest.outputs[name]]
            else:
                continue  # class ids have no ties or NaNs to count
            slack = _FOR_EACH_ROW * (scale if name.startswith(SUM_PREFIX) else 1)
            if name.startswith(SUM_PREFIX + "bin_") or name == "ece":
                slack += expected.near_bin_edges(rows, weights) * (
                    2 / sums["rows"].sum() if name == "ece" else 1
                )
            elif got.dtype.kind == "i":
                slack = 0
            rtol = 0 if got.dtype.kind == "i" else _RELATIVE * (10 if name == "perplexity" else 1)
            close = np.isclose(got, want, rtol, np.nan_to_num(slack), equal_nan=True)
            if not close.all():
                at = np.unravel_index(close.argmin(), close.shape)
                index = str([int(i) for i in at]) if at else ""
                right = np.asarray(want)[at]
                return f"{name}{index} is {got[at]} in the graph and {right:.9g} in NumPy"
        return None

    def _as_stored(self, labels: NDArray[np.int64]) -> NDArray[Any]:
        """A graft takes the model's own class ids, where it has them."""
        subject = self._subject
        if not (ids := subject.class_ids):
            return labels
        table = np.array([*ids, "" if isinstance(ids[0], str) else subject.ignore_index], object)
        stored = table[np.where(labels == subject.ignore_index, -1, labels + subject.label_offset)]
        return stored if isinstance(ids[0], str) else stored.astype(np.int64)
