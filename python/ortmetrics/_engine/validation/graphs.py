"""The two graphs that are checked: the one that `evaluate` runs, and a stored graft."""

import dataclasses
from typing import Any, Protocol

import numpy as np

from ortmetrics._data.batches import Batch
from ortmetrics._engine.accumulator import Accumulator
from ortmetrics._engine.executor import Executor
from ortmetrics._engine.feed import Feed
from ortmetrics._engine.graft import LISTED_CONFUSION, SUM_PREFIX
from ortmetrics._engine.options import RunOptions
from ortmetrics._engine.program import readable
from ortmetrics._graph import editing, model_files
from ortmetrics._metrics.definitions import Metric, metrics_named
from ortmetrics._metrics.expected import Array
from ortmetrics._metrics.sums import CONFUSION, SUPPORT, Sums, confusion_matrix, sum_named
from ortmetrics._model.manifest import Manifest
from ortmetrics._runtime.device import Device
from ortmetrics._runtime.runner import Runner
from ortmetrics._tasks.task import Task


@dataclasses.dataclass(frozen=True)
class Outputs:
    sums: Sums  # with groups as the first axis, apart from the confusion matrix
    values: dict[str, Any]  # of the scalar metrics
    tensors: dict[str, Array]  # the model's own, which NumPy starts from


class CheckedGraph(Protocol):
    # A chunked head computes the scores apart from those that are fetched, and may round otherwise.
    recomputes_scores: bool

    def run(self, batch: Batch) -> Outputs: ...


class EvaluatedGraph:
    def __init__(self, task: Task, metrics: list[Metric], feed: Feed, options: RunOptions) -> None:
        self._executor = Executor([task], metrics, feed, options, exposed=task.tensors_to_check())
        self.recomputes_scores = self._executor.program.settings["head"] == "chunked"

    @np.errstate(all="ignore")
    def run(self, batch: Batch) -> Outputs:
        outputs, (tensors,) = self._executor.run(batch)
        accumulator = Accumulator(self._executor.program.blocks)
        accumulator.add(outputs, batch.group_names)
        totals = accumulator.totals((0,))
        sums = totals | accumulator.groups((0,)).columns
        values = {m.name: m.value(totals, np) for m in self._executor.metrics if m.scalar}
        return Outputs(sums, values, tensors)


class StoredGraft:
    recomputes_scores = False

    def __init__(
        self, model: model_files.Model, task: Task, manifest: Manifest, device: Device
    ) -> None:
        self._task, self._manifest = task, manifest
        proto, path, _ = model_files.read_model(model, to_run=True)
        model_files.pin_weights(proto, path)
        stored = model_files.to_ir(proto)
        by_name = {value.name: value for value in editing.all_values(stored)}
        b = editing.new_builder(stored)
        fetched = task.tensors_to_check()
        self._roles = list(fetched)
        stored.graph.outputs[:] = [by_name[name] for name in manifest.outputs.values()]
        editing.extend(stored, b, [], [readable(b.wrap(by_name[v.name])) for v in fetched.values()])
        editing.drop_unused_inputs(stored)
        self._runner = Runner(stored, device)

    def run(self, batch: Batch) -> Outputs:
        weights = None if batch.weights is None else batch.weights.astype(np.float32)
        extras = {
            "labels": self._task.labels_for_graft(batch.labels),
            "weights": weights,
            "groups": batch.groups,
        }
        feeds = {name: extras[role] for role, name in self._manifest.inputs.items()}
        outputs = self._runner.run(batch.feeds[0] | feeds)
        count = len(self._manifest.outputs)
        named = dict(zip(self._manifest.outputs, outputs[:count], strict=True))
        stored = {
            n.removeprefix(SUM_PREFIX): v for n, v in named.items() if n.startswith(SUM_PREFIX)
        }
        cells = stored.pop(LISTED_CONFUSION, None)
        sums = {sum_named(name): value for name, value in stored.items()}
        if cells is not None:
            sums[CONFUSION] = confusion_matrix(cells[:, 0], cells[:, 1], sums[SUPPORT].shape[-1])
        values = {m.name: named[m.name] for m in metrics_named(self._manifest.metrics) if m.scalar}
        return Outputs(sums, values, dict(zip(self._roles, outputs[count:], strict=True)))
