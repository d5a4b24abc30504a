"""A program with a runner for each of its graphs."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ortmetrics._data.batches import Batch
from ortmetrics._engine.failures import raise_if_poisoned
from ortmetrics._engine.feed import Feed
from ortmetrics._engine.options import RunOptions
from ortmetrics._engine.program import compile_run
from ortmetrics._errors import OptionError
from ortmetrics._metrics.definitions import Metric
from ortmetrics._options import check_used
from ortmetrics._runtime.runner import Runner
from ortmetrics._tasks.task import Task


class Executor:
    def __init__(
        self,
        tasks: Sequence[Task],
        metrics: Sequence[Metric],
        feed: Feed,
        options: RunOptions,
        per_row: Sequence[str] = (),
        exposed: Mapping[str, ir.Value] | None = None,
    ) -> None:
        """Edits the tasks' models. `per_row` facts and `exposed` tensors become outputs too."""
        self._tasks, self.metrics = tasks, metrics
        is_paired = len(tasks) > 1
        # TF32 errs about as much as float16 does, and would hide what a candidate loses.
        self.device = dataclasses.replace(feed.device, exact_float32=is_paired)
        chunk_rows = options.get("chunk_rows")
        self.program = compile_run(
            tasks, metrics, feed.first, self.device.has_cuda, chunk_rows, per_row, exposed
        )

        if "group_by" in options and metrics and not any(metric.scalar for metric in metrics):
            raise OptionError("group_by has no effect here: only scalar metrics are grouped")
        used = {n: v for task in tasks for n, v in task.settings.items() if v is not None}
        used |= {"chunk_rows": 0} if chunk_rows == 0 else {}
        if is_paired:  # even with no labels, it pairs the models' classes
            used["classes"] = feed.description.class_names
        check_used(RunOptions, options, used | feed.settings | self.program.settings)

        graphs = [*(trunk.model for trunk in self.program.trunks), self.program.graph]
        self._runners = [Runner(graph, self.device) for graph in graphs]

    def runner_of(self, position: int) -> Runner:
        """The one that runs that model."""
        return self._runners[position]

    def run(self, batch: Batch) -> tuple[list[Any], list[dict[str, Any]]]:
        """The blocks of sums, and each model's other outputs by name."""
        program = self.program
        feeds = {} if program.trunks else dict(batch.feeds[0])
        feeds |= {program.inputs[role]: value for role, value in batch.extras.items()}
        for trunk, runner, inputs in zip(program.trunks, self._runners, batch.feeds, strict=False):
            feeds |= zip(trunk.links, runner.run(inputs, keep_on_device=True), strict=True)
        outputs = self._runners[-1].run(feeds)

        sums = outputs[: len(program.blocks)]
        others: list[dict[str, Any]] = [{} for _ in self._tasks]
        for (position, name), output in zip(program.others, outputs[len(sums) :], strict=True):
            others[position][name] = output
        for task, watched in zip(self._tasks, others, strict=True):
            task.check_outputs(watched)
        raise_if_poisoned(program.blocks, sums)
        return sums, others
