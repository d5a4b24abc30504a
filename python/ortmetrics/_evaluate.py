"""om.evaluate"""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np

from ortmetrics._data.arrays import on_host
from ortmetrics._data.batches import Batch
from ortmetrics._errors import Interrupted, OptionError
from ortmetrics._graph.scoring import BadLabel, Plan, graft_scoring
from ortmetrics._graph.storage import Model
from ortmetrics._loop import Feed
from ortmetrics._metrics.definitions import LANGUAGE_DEFAULTS, Metric, metrics_named
from ortmetrics._metrics.sums import Accumulator, Sums, by_k, with_unit_moments
from ortmetrics._options import Options, PathLike
from ortmetrics._report.per_sample import PerSampleWriter, per_sample_facts, per_sample_file
from ortmetrics._report.report import Report, Run
from ortmetrics._runtime import RunFailure, Session, choose_device
from ortmetrics._subject import Subject

_HINT_SAMPLES = 64
_HINT_BATCH = 1024  # larger ones are not worth running again
_FEW_CLASSES = 20


def evaluate(
    model: Model,
    data: Any,
    metrics: str | Iterable[str] | None = None,
    *,
    per_sample: PathLike | None = None,
    details: bool = False,
    workers: int | None = None,
    **options: Any,
) -> Report:
    """Scores `model` on `data` inside its own graph. docs/python.md lists the options.

    `per_sample` is a CSV or Parquet file for each row's result. `details` adds the metrics that the
    HTML page draws. `workers` applies to a Ray dataset.
    """
    settings = Options.from_keywords(options)
    if type(data).__module__.startswith("ray.data"):
        from ortmetrics._ray import evaluate_on_ray

        if per_sample:
            raise OptionError("per_sample is not available for a Ray dataset")
        return evaluate_on_ray(model, data, metrics, settings, details, workers)
    if workers is not None:
        raise OptionError("workers applies only to a Ray dataset")
    return Evaluator(model, metrics, settings, details).run(data, per_sample)


class Evaluator:
    """One model and one session, for any number of data sets of the same form."""

    def __init__(
        self,
        model: Model,
        metrics: str | Iterable[str] | None,
        options: Options,
        details: bool = False,
    ) -> None:
        self._subject = Subject(model, metrics, options, needs_scores=details)
        self._device = choose_device(options, [self._subject.model])
        self._subject.check(self._subject.metrics or [])
        self._details = details
        self._opened: tuple[list[Metric], Plan, Session] | None = None

    def run(self, data: Any, per_sample: PathLike | None = None) -> Report:
        subject = self._subject
        feed = Feed(data, [subject], self._device, needs_labels=True)
        metrics, plan, session = self._opened = self._opened or self._open(feed, bool(per_sample))
        accumulator = Accumulator(plan.blocks)
        early: list[Batch] = []

        def outputs_of(batch: Batch) -> list[Any]:
            outputs = session.run(batch.feeds[0] | plan.feeds(batch))
            plan.check(outputs)
            return outputs

        def score(batch: Batch) -> None:
            outputs = outputs_of(batch)
            accumulator.add(outputs[: len(plan.blocks)], batch.group_names)
            if writer:
                writer.write(batch, dict(zip(plan.facts, outputs[len(plan.blocks) :], strict=True)))
            if (
                feed.samples < _HINT_SAMPLES
                and batch.labels.ndim == 1
                and len(batch.chunk) <= _HINT_BATCH
            ):
                early.append(batch)

        def report(partial: bool, hints: Iterable[str] = ()) -> Report:
            run = Run.of(
                subject,
                self._device,
                feed.settings | plan.settings | session.settings,
                feed.samples,
                partial,
                [*feed.notes, *session.notes, *hints],
            )
            totals = with_unit_moments(accumulator.totals())
            return Report([metric.name for metric in metrics], run, totals, accumulator.groups())

        def hits_with_offset(step: int) -> Sums:
            trial = Accumulator(plan.blocks)
            for batch in early:
                labels = _moved_labels(batch, subject, step)
                trial.add(
                    outputs_of(dataclasses.replace(batch, labels=labels))[: len(plan.blocks)],
                    batch.group_names,
                )
            return trial.totals()

        writer: PerSampleWriter | None
        interrupted = False
        with per_sample_file(per_sample, subject) as writer:
            try:
                feed.run(score, lambda: report(True).headline())
            except KeyboardInterrupt:
                interrupted = True
        if interrupted:
            raise Interrupted(report(True) if feed.samples else None)
        hints = []
        with contextlib.suppress(RunFailure, BadLabel):
            hints = _offset_hints(subject, accumulator.totals(), hits_with_offset) if early else []
        return report(False, hints)

    def _open(self, feed: Feed, per_sample: bool) -> tuple[list[Metric], Plan, Session]:
        subject = self._subject
        metrics = subject.metrics or default_metrics(subject, feed.stream.is_text)
        if self._details and subject.scores.form != "ids":
            extra = ["per_class", "confusion", "curve", *["ece"] * subject.scores.has_probabilities]
            metrics = metrics_named([*(metric.name for metric in metrics), *extra])
        subject.check(metrics)
        facts = per_sample_facts(subject) if per_sample else []
        plan = graft_scoring(subject, metrics, feed.first, self._device.has_cuda, facts)
        return metrics, plan, Session(subject.model, self._device)


def default_metrics(subject: Subject, is_text: bool) -> list[Metric]:
    scores, classes = subject.scores, subject.classes or 0
    if is_text or subject.options.shift_labels:
        return metrics_named(LANGUAGE_DEFAULTS)
    if scores.form == "ids":
        return metrics_named(["top1"])
    if len(scores.row_dims) == 3:
        return metrics_named(["top1", "miou"])
    wanted = {
        "top5": classes > 5,
        "nll": scores.has_probabilities,
        "confusion": 0 < classes <= _FEW_CLASSES,
    }
    return metrics_named(["top1", *(name for name, fits in wanted.items() if fits)])


def _moved_labels(batch: Batch, subject: Subject, step: int) -> Any:
    """Labels that would leave the range stay where they are."""
    labels = on_host(batch.labels)
    moved = labels.astype(np.int64) + step
    position = moved + subject.label_offset
    fits = (
        (labels != subject.ignore_index)
        & (position >= 0)
        & (position < (subject.classes or np.inf))
    )
    return np.where(fits, moved, labels).astype(labels.dtype)


def _offset_hints(subject: Subject, sums: Sums, sums_with_offset: Any) -> list[str]:
    """When accuracy is near chance, tries the first batches again with labels one off."""
    k = min(by_k(sums, "hits"))
    chance = k / subject.classes if subject.classes else 0
    if not sums["rows"] or chance >= 0.5 or sums[f"hits@{k}"] / sums["rows"] > chance + 0.1:
        return []
    for step in (1, -1):
        trial = sums_with_offset(step)
        if trial["rows"] and (share := trial[f"hits@{k}"] / trial["rows"]) > chance + 0.3:
            return [
                f"Accuracy is near chance, but with label_offset={subject.label_offset + step} the "
                f"first samples score {share:.0%}. Does the model have a background class?"
            ]
    return []
