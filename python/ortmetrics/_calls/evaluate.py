"""om.evaluate"""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ortmetrics._data.batches import Batch
from ortmetrics._engine.loop import Feed, real_groups
from ortmetrics._engine.low_accuracy import Pairs, causes
from ortmetrics._engine.per_sample import PerSampleWriter, per_sample_facts, per_sample_file
from ortmetrics._engine.scorer import Scorer, metrics_for
from ortmetrics._errors import Interrupted, OptionError
from ortmetrics._graph.storage import Model
from ortmetrics._metrics.sums import Accumulator, with_unit_moments
from ortmetrics._options import Options, PathLike
from ortmetrics._read_files import planning
from ortmetrics._results.report import Report, Run
from ortmetrics._tasks.subject import Subject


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
        from ortmetrics._engine.ray import evaluate_on_ray

        if per_sample:
            raise OptionError("per_sample is not available for a Ray dataset")
        return evaluate_on_ray(model, data, metrics, settings, details, workers)
    if workers is not None:
        raise OptionError("workers applies only to a Ray dataset")
    with planning([Path(per_sample)] if per_sample else []):
        return explained(*Evaluator(model, metrics, settings, details).run(data, per_sample))


def explained(report: Report, pairs: Pairs) -> Report:
    """With a note on why its accuracy is low, if that can be told."""
    notes = [*report.run.notes, *causes(pairs, report.run)]
    report.run = dataclasses.replace(report.run, notes=notes)
    return report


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
        self._subject.check(self._subject.metrics or [])
        self._details = details
        self._scorer: Scorer | None = None

    def run(self, data: Any, per_sample: PathLike | None = None) -> tuple[Report, Pairs]:
        subject = self._subject
        device = self._scorer.device if self._scorer else None
        feed = Feed(data, [subject], needs_labels=True, device=device)
        per_row = per_sample_facts(subject) if per_sample else []
        if self._scorer is None:
            self._scorer = Scorer(subject, metrics_for(subject, feed, self._details), feed, per_row)
        scorer = self._scorer
        names = [metric.name for metric in scorer.metrics]
        accumulator = Accumulator(scorer.plan.blocks)
        pairs = Pairs(subject.classes, bool(subject.class_ids))

        def score(batch: Batch) -> None:
            accumulator.admit(batch.group_names, subject.classes)
            sums, facts = scorer.run(batch)
            accumulator.add(sums, batch.group_names, real_groups(batch))
            if "pairs" in facts:
                pairs.add(facts.pop("pairs"))
            if writer:
                writer.write(batch, facts)

        def run_so_far(partial: bool, wait: bool = True) -> Run:
            notes = [*subject.notes, *feed.notes, *scorer.session.notes]
            notes += [writer.problem] if writer and writer.problem else []
            settings = feed.settings | scorer.settings
            return Run.of(subject, feed.device, settings, feed.samples, partial, notes, wait=wait)

        def headline() -> str:
            totals = with_unit_moments(accumulator.totals())
            return Report(names, run_so_far(True, wait=False), totals, {}).headline()

        writer: PerSampleWriter | None
        interrupted = False
        with per_sample_file(per_sample, subject) as writer:
            try:
                feed.run(score, headline)
                subject.identity.fingerprint(subject.settings)  # Ctrl-C may come while it waits
            except KeyboardInterrupt:
                interrupted = True
        if interrupted and not feed.samples:
            raise Interrupted(None)
        totals = with_unit_moments(accumulator.totals())
        report = Report(names, run_so_far(interrupted), totals, accumulator.groups())
        if interrupted:
            raise Interrupted(report)
        return report, pairs
