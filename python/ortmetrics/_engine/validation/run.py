"""Checks every graph that a model has, batch by batch."""

from collections.abc import Iterable
from typing import Any

from ortmetrics._data.batches import Batch
from ortmetrics._engine.evaluation import Evaluation
from ortmetrics._engine.feed import Feed
from ortmetrics._engine.options import RunOptions
from ortmetrics._engine.validation.checker import Checker, with_wide_labels
from ortmetrics._engine.validation.graphs import CheckedGraph, EvaluatedGraph, StoredGraft
from ortmetrics._graph.model_files import Model
from ortmetrics._metrics.definitions import Metric
from ortmetrics._model.manifest import Manifest
from ortmetrics._model.options import STORED
from ortmetrics._results.validation import Validation
from ortmetrics._tasks.task import Task


def run_validation(
    model: Model, data: Any, metrics: str | Iterable[str] | None, options: RunOptions
) -> Validation:
    evaluation = Evaluation([model], metrics, options)
    with evaluation.open(data) as feed:
        return _checked(model, evaluation.tasks[0], feed, evaluation.metrics_for(feed), options)


def _checked(
    model: Model, task: Task, feed: Feed, wanted: list[Metric], options: RunOptions
) -> Validation:
    feed.first = with_wide_labels(feed.first)
    names = [metric.name for metric in wanted]
    graphs: list[CheckedGraph] = []
    if (earlier := task.model.earlier) and _fits(earlier, names, options, feed):
        graphs.append(StoredGraft(model, task, earlier, feed.device))
    graphs.append(EvaluatedGraph(task, wanted, feed, options))
    checkers = [Checker(task, graph, feed) for graph in graphs]

    def check(batch: Batch) -> None:
        for checker in checkers:
            checker.check(batch)

    feed.run(check)
    return Validation(names, feed.device.providers[0], checkers[0].batches, feed.samples)


def _fits(graft: Manifest, metrics: list[str], given: RunOptions, feed: Feed) -> bool:
    """Whether the stored graft computes what was asked for."""
    same_settings = all(given.get(name) in (None, graft.settings.get(name)) for name in STORED)
    inputs = ("weights" in graft.inputs, "groups" in graft.inputs)
    same_inputs = inputs == ("weights" in feed.options, "group_by" in feed.options)
    return set(metrics) <= set(graft.metrics) and same_settings and same_inputs
