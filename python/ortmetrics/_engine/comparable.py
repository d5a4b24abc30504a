"""Whether two models can be paired. Both get the reference's inputs and class order."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ortmetrics._data.images.configs import steps_beside_model
from ortmetrics._data.images.preprocessing import Preprocessing
from ortmetrics._data.images.target import ImageInput
from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._files import read_json
from ortmetrics._tasks.class_names import is_reordering
from ortmetrics._tasks.subject import Subject


def check_comparable(reference: Subject, candidate: Subject) -> None:
    for subject in (reference, candidate):
        if subject.scores.form == "ids":
            raise OptionError(
                f"compare needs scores, and {subject.scores.value.name!r} holds only class ids"
            )
    if reference.class_ids != candidate.class_ids and reference.given.classes is None:
        lists = [subject.class_ids or "0, 1, 2 ..." for subject in (reference, candidate)]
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
            subject.scores.axis if len(subject.scores.row_dims) > 1 else 1
            for subject in (reference, candidate)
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


def check_same_preparation(
    reference: Subject, candidate: Subject, settings: Mapping[str, Any]
) -> None:
    """The files beside the candidate must not ask for other inputs than it is given."""
    options = reference.options
    if "tokenizer" in settings and options.tokenizer is None:
        paths = [subject.beside("tokenizer.json") for subject in (reference, candidate)]
        if paths[0] and paths[1] and not _have_same_vocabulary(paths[0], paths[1]):
            raise ModelError(
                f"the two models have different vocabularies, in {paths[0]} and {paths[1]}; "
                "evaluate each on its own, or set tokenizer to one that suits both"
            )
    if "preprocessing" in settings and isinstance(options.preprocessing, Preprocessing | None):
        own = options.preprocessing or Preprocessing()
        first, second = (_image_steps(subject, own) for subject in (reference, candidate))
        if first and second and first != second:
            raise ModelError(
                "the configs beside the two models prepare images differently; evaluate each on "
                "its own, or set preprocessing to the config that suits both"
            )


def _have_same_vocabulary(first: Path, second: Path) -> bool:
    if first.read_bytes() == second.read_bytes():
        return True
    models = [read_json(path).get("model") for path in (first, second)]
    vocabularies = [model.get("vocab") if isinstance(model, dict) else None for model in models]
    return vocabularies[0] == vocabularies[1]


def _image_steps(subject: Subject, own: Preprocessing) -> Preprocessing | None:
    inputs = [spec for spec in subject.inputs if len(spec.dims or ()) == 4]
    steps = steps_beside_model(subject, ImageInput(inputs[0]), own) if inputs else None
    return own.over(steps) if steps else None
