"""Whether two classifiers' rows can be paired."""

from typing import Any

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._tasks.classification.class_names import is_reordering
from ortmetrics._tasks.classification.classifier import Classifier


def check_comparable(reference: Classifier, candidate: Classifier) -> None:
    for classifier in (reference, candidate):
        if classifier.scores.form == "ids":
            raise OptionError(
                f"compare needs scores, and {classifier.scores.value.name!r} holds only class ids"
            )
    if reference.class_ids != candidate.class_ids and reference.given_classes is None:
        lists = [classifier.class_ids or "0, 1, 2 ..." for classifier in (reference, candidate)]
        raise ModelError(
            f"the two models have different class lists: {lists[0]} and {lists[1]}; if they are "
            "the same classes in the same order, set classes to the data's names for them"
        )
    traits: dict[str, list[Any]] = {
        "class counts": [
            reference.classes or candidate.classes,
            candidate.classes or reference.classes,
        ],
        "class axes": [
            classifier.scores.axis if len(classifier.scores.row_dims) > 1 else 1
            for classifier in (reference, candidate)
        ],
        "label offsets": [reference.label_offset, candidate.label_offset],
        "ignored labels": [reference.ignore_index, candidate.ignore_index],
    }
    for trait, (first, second) in traits.items():
        if first != second:
            raise ModelError(f"the two models have different {trait}: {first} and {second}")
    first, second = reference.class_names or [], candidate.class_names or []
    if is_reordering(first, second):
        raise ModelError(
            f"the two models have their classes in different orders: {listing(first)} and "
            f"{listing(second)}; evaluate each on its own"
        )
