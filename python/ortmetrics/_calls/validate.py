"""om.validate"""

import dataclasses
from collections.abc import Iterable
from typing import Any

from ortmetrics._data.batches import Batch
from ortmetrics._engine.loop import Feed
from ortmetrics._engine.scorer import metrics_for
from ortmetrics._engine.validation.checker import Checker, with_wide_labels
from ortmetrics._engine.validation.graphs import CheckedGraph, EvaluatedGraph, StoredGraft
from ortmetrics._graph import storage
from ortmetrics._model.manifest import Manifest
from ortmetrics._options import SCORING, Options
from ortmetrics._tasks.subject import Subject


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
    """Checks the graph that `evaluate` runs against NumPy and the model's own label output.

    A stored graft is checked too, unless the metrics or options ask for another one. Raises
    `Mismatch`, naming the batch, the row and both values, where they disagree.
    """
    subject = Subject(model, metrics, Options.from_keywords(options))
    feed = Feed(data, [subject], needs_labels=True)
    feed.first = with_wide_labels(feed.first)
    wanted = metrics_for(subject, feed)
    names = [metric.name for metric in wanted]
    graphs: list[CheckedGraph] = []
    if subject.earlier and _fits(subject.earlier, names, subject):
        graphs.append(StoredGraft(model, subject, subject.earlier, feed.device))
    graphs.append(EvaluatedGraph(subject, wanted, feed))
    checkers = [Checker(subject, graph, feed.device.has_cuda) for graph in graphs]

    def check(batch: Batch) -> None:
        for checker in checkers:
            checker.check(batch)

    feed.run(check)
    return Validation(names, feed.device.providers[0], checkers[0].batches, feed.samples)


def _fits(graft: Manifest, metrics: list[str], subject: Subject) -> bool:
    given, used = subject.given, subject.options
    same_settings = all(getattr(given, name) in (None, graft.settings[name]) for name in SCORING)
    inputs = ("weights" in graft.inputs, "groups" in graft.inputs)
    same_inputs = inputs == (bool(used.weights), bool(used.group_by))
    return set(metrics) <= set(graft.metrics) and same_settings and same_inputs
