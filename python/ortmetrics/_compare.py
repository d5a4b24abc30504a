"""om.compare"""

from collections.abc import Iterable
from typing import Any

from ortmetrics._data.batches import Batch
from ortmetrics._errors import Interrupted, ModelError, OptionError
from ortmetrics._graph.pairing import pair
from ortmetrics._graph.storage import Model
from ortmetrics._loop import Feed
from ortmetrics._metrics.definitions import LANGUAGE_DEFAULTS, metrics_named
from ortmetrics._metrics.sums import Accumulator
from ortmetrics._options import Options
from ortmetrics._report.comparison import Comparison
from ortmetrics._report.report import Run
from ortmetrics._runtime import Session, choose_device
from ortmetrics._subject import Subject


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

    It takes the options of `evaluate`. Data without labels gives only agreement and KL.
    """
    settings = Options.from_keywords(options)
    names = None if metrics is None else [metric.name for metric in metrics_named(metrics)]
    subjects = [
        Subject(model, names, settings, needs_scores=True) for model in (reference, candidate)
    ]
    _check_comparable(*subjects)
    device = choose_device(settings, [subject.model for subject in subjects])
    feed = Feed(data, subjects, device, needs_labels=require_labels or bool(names))
    default = LANGUAGE_DEFAULTS if feed.stream.is_text or settings.shift_labels else ["top1"]
    wanted = (subjects[0].metrics or metrics_named(default)) if feed.maker.has_labels else []
    for subject in subjects:
        subject.check(wanted)

    pairing = pair(subjects, wanted, feed.first, device.has_cuda)
    trunks = [Session(subject.model, device, takes_turns=True) for subject in subjects]
    scorer = Session(pairing.model, device, takes_turns=True)
    accumulator = Accumulator(pairing.plan.blocks)

    def score(batch: Batch) -> None:
        feeds = pairing.plan.feeds(batch)
        for trunk, links, inputs in zip(trunks, pairing.links, batch.feeds, strict=True):
            feeds |= zip(links, trunk.run(inputs, keep_on_device=True), strict=True)
        outputs = scorer.run(feeds)
        pairing.plan.check(outputs)
        accumulator.add(outputs, batch.group_names)

    def comparison(partial: bool) -> Comparison:
        shared = feed.settings | pairing.plan.settings
        runs = [
            Run.of(subject, device, shared, feed.samples, partial, feed.notes)
            for subject in subjects
        ]
        return Comparison(
            [m.name for m in wanted], (runs[0], runs[1]), accumulator.totals(), accumulator.groups()
        )

    try:
        feed.run(score, lambda: comparison(True).headline())
    except KeyboardInterrupt:
        raise Interrupted(comparison(True) if feed.samples else None) from None
    return comparison(False)


def _check_comparable(reference: Subject, candidate: Subject) -> None:
    for subject in (reference, candidate):
        if subject.scores.form == "ids":
            raise OptionError(
                f"compare needs scores, and {subject.scores.value.name!r} holds only class ids"
            )
    traits: dict[str, list[Any]] = {
        "class counts": [
            reference.classes or candidate.classes,
            candidate.classes or reference.classes,
        ],
        "class axes": [
            subject.scores.axis if len(subject.scores.row_dims) > 1 else 1
            for subject in (reference, candidate)
        ],
        "class lists": [reference.class_ids, candidate.class_ids],
        "label offsets": [reference.label_offset, candidate.label_offset],
        "ignored labels": [reference.ignore_index, candidate.ignore_index],
    }
    for trait, (first, second) in traits.items():
        if first != second:
            raise ModelError(f"the two models have different {trait}: {first} and {second}")
