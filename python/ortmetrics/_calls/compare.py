"""om.compare"""

import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any

from ortmetrics._data.batches import Batch
from ortmetrics._engine.comparable import check_comparable, check_same_preparation
from ortmetrics._engine.loop import Feed, real_groups
from ortmetrics._engine.low_accuracy import Pairs, causes
from ortmetrics._engine.pairing import pair
from ortmetrics._errors import Interrupted, OptionError, listing
from ortmetrics._graph.storage import Model
from ortmetrics._metrics.definitions import LANGUAGE_DEFAULTS, Metric, metrics_named
from ortmetrics._metrics.sums import SIDES, Accumulator
from ortmetrics._options import Options
from ortmetrics._results.comparison import Comparison
from ortmetrics._results.report import Run
from ortmetrics._runtime.session import Session
from ortmetrics._tasks.purpose import require_classifier
from ortmetrics._tasks.subject import Subject


def compare(
    reference: Model,
    candidate: Model,
    data: Any,
    metrics: str | Iterable[str] | None = None,
    *,
    require_labels: bool = False,
    **options: Any,
) -> Comparison:
    """Runs both models on each batch, and pairs their results row by row.

    It takes the options of `evaluate`. Data without labels gives only agreement and KL, or with
    `require_labels` an error.
    """
    settings = Options.from_keywords(options)
    names = None if metrics is None else [metric.name for metric in metrics_named(metrics)]
    subjects = _load(reference, candidate, names, settings)
    feed = Feed(data, subjects, needs_labels=require_labels or bool(names))
    check_same_preparation(subjects[0], subjects[1], feed.settings)
    wanted = _metrics_for(subjects, feed, named=bool(names))
    notes = [] if feed.maker.has_labels else [_without_labels(feed, settings)]

    # TF32 errs about as much as float16 does, and would hide what a candidate loses.
    device = dataclasses.replace(feed.device, exact_float32=True)
    pairing = pair(subjects, wanted, feed.first, device.has_cuda)
    used = {
        name: v for subject in subjects for name, v in subject.settings.items() if v is not None
    }
    used["classes"] = subjects[0].class_names  # even with no labels, it pairs their classes
    settings.check_used(used | feed.settings | pairing.plan.settings)
    trunks = [Session(subject.model, device, takes_turns=True) for subject in subjects]
    scorer = Session(pairing.model, device, takes_turns=True)
    accumulator = Accumulator(pairing.plan.blocks)
    pairs = {side: Pairs(subjects[0].classes, bool(subjects[0].class_ids)) for side in SIDES}

    def score(batch: Batch) -> None:
        accumulator.admit(batch.group_names, subjects[0].classes)
        feeds = pairing.plan.feeds(batch)
        for trunk, links, inputs in zip(trunks, pairing.links, batch.feeds, strict=True):
            feeds |= zip(links, trunk.run(inputs, keep_on_device=True), strict=True)
        sums, others = pairing.plan.read(scorer.run(feeds))
        accumulator.add(sums, batch.group_names, real_groups(batch))
        for side, side_pairs in others.items():
            pairs[side].add(side_pairs)

    def comparison(partial: bool, whole: bool = True) -> Comparison:
        """The progress bar needs neither the groups nor the notes of a `whole` one."""
        runs = []
        for subject, trunk, side in zip(subjects, trunks, SIDES, strict=True):
            stated = feed.settings | pairing.plan.settings | trunk.settings
            said = [*notes, *feed.notes, *subject.notes, *trunk.notes]
            run = Run.of(subject, device, stated, feed.samples, partial, said, wait=whole)
            if not partial:
                run = dataclasses.replace(run, notes=[*said, *causes(pairs[side], run)])
            runs.append(run)
        groups = accumulator.groups() if whole else {}
        return Comparison(
            [m.name for m in wanted], (runs[0], runs[1]), accumulator.totals(), groups
        )

    try:
        feed.run(score, lambda: comparison(partial=True, whole=False).headline())
        for subject in subjects:
            subject.identity.fingerprint(subject.settings)  # Ctrl-C may come while it waits
    except KeyboardInterrupt:
        raise Interrupted(comparison(partial=True) if feed.samples else None) from None
    return comparison(partial=False)


def _load(
    reference: Model, candidate: Model, metrics: list[str] | None, options: Options
) -> list[Subject]:
    first = Subject(reference, metrics, options, needs_scores=True)
    second = Subject(candidate, metrics, options, needs_scores=True, reference=first)
    check_comparable(first, second)
    return [first, second]


def _metrics_for(subjects: list[Subject], feed: Feed, named: bool) -> list[Metric]:
    if not named and not feed.is_language:
        require_classifier(subjects, feed.maker.has_labels)
    if not feed.maker.has_labels:
        return []
    metrics = subjects[0].metrics or metrics_named(
        LANGUAGE_DEFAULTS if feed.is_language else ["top1"]
    )
    for subject in subjects:
        subject.check(metrics)
    return metrics


def _without_labels(feed: Feed, options: Options) -> str:
    for name in ("ignore_index", "label_offset"):
        if getattr(options, name) is not None:
            raise OptionError(f"{name} has no effect here: the data has no label column")
    note = (
        f"No column 'label' or 'labels' is among {listing(feed.first.chunk.columns, 6)}, so there "
        "is only agreement and KL; if there are labels, set label_column"
    )
    if options.progress or len(feed.first.chunk.columns) > len(feed.first.feeds[0]):
        warnings.warn(note, stacklevel=3)  # at once, as the run may be long
    return note
