"""Scores one model, or a reference and any number of candidates, from the data to the result."""

import contextlib
import copy
import dataclasses
import functools
import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from ortmetrics._data.batches import Batch
from ortmetrics._engine.accumulator import Accumulator
from ortmetrics._engine.executor import Executor
from ortmetrics._engine.feed import Feed
from ortmetrics._engine.options import RunOptions
from ortmetrics._engine.per_sample import per_sample_file
from ortmetrics._errors import Interrupted, OptionError, listing
from ortmetrics._graph.model_files import Model
from ortmetrics._metrics.definitions import Metric, metrics_named
from ortmetrics._metrics.sums import with_unit_moments
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.options import OutputOptions
from ortmetrics._options import PathLike, part
from ortmetrics._results import json_form
from ortmetrics._results.comparison import Comparison
from ortmetrics._results.report import Report
from ortmetrics._results.run import Run
from ortmetrics._tasks.choice import stored_metrics, task_of, those_that_fit
from ortmetrics._tasks.task import Clues, Task


class Evaluation:
    """The models are loaded once, for any number of data sets of the same form."""

    def __init__(
        self,
        models: Sequence[Model],
        metrics: str | Iterable[str] | None,
        options: RunOptions,
        details: bool = False,
        require_labels: bool = True,
    ) -> None:
        """`details` adds the metrics that the HTML page draws."""
        self._options, self._details = options, details
        named = [] if metrics is None else metrics_named(metrics)
        self._needs_labels = require_labels or bool(named)
        self.tasks: list[Task] = []
        for model in models:
            task = task_of(
                LoadedModel(model),
                part(OutputOptions, options),
                named,
                needs_scores=details or len(models) > 1,
                reference=self.tasks[0] if self.tasks else None,
            )
            task.check(named)  # before any data is read
            self.tasks.append(task)
        self._metrics = named or stored_metrics(self.tasks[0])
        self._executor: Executor | None = None
        self.clues: list[Clues] = []  # of the last run, for each model

    def open(self, data: Any) -> contextlib.closing[Feed]:
        device = self._executor.device if self._executor else None
        return contextlib.closing(Feed(data, self.tasks, self._options, self._needs_labels, device))

    def metrics_for(self, feed: Feed) -> list[Metric]:
        """Those that were named or stored, or else some that suit the model."""
        reference, *candidates = self.tasks
        names = [metric.name for metric in self._metrics]
        if not names:
            defaults = reference.default_metrics(candidates, feed.is_language, feed.has_labels)
            names = defaults[:1] + those_that_fit(reference, defaults[1:])
        if self._details:
            names += those_that_fit(reference, reference.detail_metrics)
        return metrics_named(names) if feed.has_labels else []

    def run(self, data: Any, per_sample: PathLike | None = None, explain: bool = True) -> Any:
        """A Report for one model, a Comparison for two, and a list of those for more.

        With `explain`, a note says why the result is poor, if it is and that can be told.
        """
        with self.open(data) as feed:
            return self._run(feed, per_sample, explain)

    def _run(self, feed: Feed, per_sample: PathLike | None, explain: bool) -> Any:
        per_row = self.tasks[0].sample_facts if per_sample else []
        metrics = self._executor.metrics if self._executor else self.metrics_for(feed)
        notes = [] if feed.has_labels else [self._without_labels(feed)]
        executor = self._executor or Executor(self.tasks, metrics, feed, self._options, per_row)
        self._executor, self.clues = executor, [task.new_clues() for task in self.tasks]
        accumulator = Accumulator(executor.program.blocks)

        # Half a window holds only its longest texts, so a partial result stops before it.
        before_window: Accumulator | None = None

        def score(batch: Batch) -> None:
            nonlocal before_window
            if batch.parcel.ends_window:
                before_window = None
            elif before_window is None:
                before_window = copy.deepcopy(accumulator)
            accumulator.admit(batch.group_names, feed.description.classes)
            sums, others = executor.run(batch)
            groups = None if batch.groups is None else batch.groups[: len(batch.parcel)]
            accumulator.add(sums, batch.group_names, groups)
            for clues, outputs in zip(self.clues, others, strict=True):
                if "clues" in outputs:
                    clues.add(outputs["clues"])
            if writer:
                writer.write(batch, {name: others[0][name] for name in per_row})

        def headline() -> str:
            runs = [self._run_of(position, feed, executor) for position in range(len(self.tasks))]
            results = _results(metrics, runs, accumulator)
            return ", ".join(result.headline() for result in results)

        partial = False
        with per_sample_file(per_sample, self.tasks[0]) as writer:
            try:
                feed.run(score, headline)
                for task in self.tasks:  # Ctrl-C may come while the weights are being hashed
                    task.model.identity.fingerprint(task.settings)
            except KeyboardInterrupt:
                partial = True
        if partial and not feed.samples:
            raise Interrupted(None)
        notes += [writer.problem] if writer and writer.problem else []
        runs = []
        for position, (task, clues) in enumerate(zip(self.tasks, self.clues, strict=True)):
            run = _identified(self._run_of(position, feed, executor), task)
            causes = clues.causes(run) if explain and not partial else []
            runs.append(
                dataclasses.replace(run, partial=partial, notes=[*run.notes, *notes, *causes])
            )
        results = _results(metrics, runs, before_window or accumulator)
        result = results[0] if len(results) == 1 else results
        if partial:
            raise Interrupted(result)
        return result

    def _run_of(self, position: int, feed: Feed, executor: Executor) -> Run:
        """So far, and without the model's identity, which may take a while."""
        task, runner = self.tasks[position], executor.runner_of(position)
        settings = task.settings | feed.settings | executor.program.settings | runner.settings
        return Run(
            model=str(task.model.path) if task.model.path else None,
            checksum="",
            fingerprint="",
            provider=executor.device.providers[0],
            settings=settings,
            class_names=feed.descriptions[position].class_names,
            samples=feed.samples,
            partial=True,
            notes=[*task.notes, *feed.notes, *runner.notes],
            reads=functools.reduce(operator.or_, (each.model.files.reads for each in self.tasks)),
        )

    def _without_labels(self, feed: Feed) -> str:
        for name in ("ignore_index", "label_offset"):
            if name in self._options:
                raise OptionError(f"{name} has no effect here: the data has no label column")
        columns = feed.first.parcel.columns
        note = (
            f"No column 'label' or 'labels' is among {listing(columns, 6)}, so there is only "
            "agreement and KL; if there are labels, set label_column"
        )
        if self._options.get("progress") or len(columns) > len(feed.first.feeds[0]):
            warnings.warn(note, stacklevel=5)  # at once, as the run may be long
        return note


def _identified(run: Run, task: Task) -> Run:
    identity = task.model.identity
    return dataclasses.replace(
        run,
        checksum=identity.checksum(run.settings),
        fingerprint=identity.fingerprint(run.settings),
        settings=json_form.plain(run.settings),
    )


def _results(
    metrics: Sequence[Metric], runs: list[Run], accumulator: Accumulator
) -> Sequence[Report | Comparison]:
    names = [metric.name for metric in metrics]
    reports = []
    for position, run in enumerate(runs):
        totals = with_unit_moments(accumulator.totals((position,)))
        reports.append(Report(names, run, totals, accumulator.groups((position,))))
    comparisons = []
    for position, candidate in enumerate(reports[1:], 1):
        pair = (0, position)
        sums = accumulator.totals(pair), accumulator.groups(pair)
        comparisons.append(Comparison(reports[0], candidate, *sums))
    return comparisons or reports
