"""The names of a model's classes, in the order of its scores."""

import ast
import json
import os
import re
from collections.abc import Collection, Mapping, Set
from numbers import Real
from pathlib import Path
from typing import Any

from ortmetrics._errors import OptionError, listing
from ortmetrics._tasks.classification.classifier import Classifier
from ortmetrics._text_files import text_file

_LARGEST_FILE_CHARACTERS = 1 << 26
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def name_classes(classifier: Classifier) -> None:
    own = classifier.class_names = _own_names(classifier)
    if classifier.options.get("classes") is None:
        return
    classifier.given_classes = _given_classes(classifier)
    classifier.class_names = _fitted(classifier.given_classes, classifier)
    if own and is_reordering(classifier.class_names, own):
        if classifier.class_ids:
            raise OptionError(
                "classes has the model's classes in another order, but the model itself lists its "
                f"classes as {listing(own)}"
            )
        # A config can be wrong, which is a reason to give classes.
        classifier.notes.append(f"classes overrules the order in the model's files: {listing(own)}")


def _own_names(classifier: Classifier) -> list[str] | None:
    if classifier.class_ids:
        return [str(name) for name in classifier.class_ids]
    config = classifier.model.files.config
    for stored in (
        _ultralytics_names(classifier),
        config.get("id2label"),
        config.get("label_names"),
    ):
        names = _in_order(stored)
        if names and classifier.classes in (None, len(names)):
            return names
    return None


def is_reordering(names: list[str], others: list[str]) -> bool:
    first, second = ([name.casefold() for name in listed] for listed in (names, others))
    return first != second and sorted(first) == sorted(second)


def _given_classes(classifier: Classifier) -> list[str]:
    """The `classes` option, as a list of names."""
    given = classifier.options.get("classes")
    if isinstance(given, str | os.PathLike):
        given = _read(classifier.model.files.reads.add(Path(given)))
    if not (names := _in_order(given)):
        raise OptionError(
            "classes must be a list of names or numbers in the model's order, a mapping between "
            "names and the ids 0, 1, 2 ..., or a file that holds one of those"
        )
    return names


def _fitted(names: list[str], classifier: Classifier) -> list[str]:
    offset = classifier.label_offset
    if offset > 0 and len(names) + offset == classifier.classes:
        names = [f"(class {position})" for position in range(offset)] + names
    if classifier.classes not in (None, len(names)):
        one_short = classifier.classes == len(names) + 1 and not classifier.class_ids
        raise OptionError(
            f"classes has {len(names)} names, and the model has {classifier.classes} classes"
            + "; if its first is a background class, set label_offset to 1" * one_short
        )
    return names


def _ultralytics_names(classifier: Classifier) -> Any:
    try:
        return ast.literal_eval(classifier.model.ir.metadata_props.get("names", "None"))
    except _NOT_A_LITERAL:  # another producer's use of the key
        return None


def _read(path: Path) -> Any:
    try:
        with text_file(path) as file:
            text = file.read(_LARGEST_FILE_CHARACTERS)
    except OSError as error:
        raise OptionError(f"cannot read the classes file {path}: {error.strerror}") from None
    try:
        if path.suffix.lower() == ".json":
            content = json.loads(text)
            return content.get("id2label", content) if isinstance(content, dict) else content
        if re.fullmatch(r"\s*(\{.*:.*\}|\[\s*['\"].*\])\s*", text, re.DOTALL):
            return ast.literal_eval(text.strip())  # a list or dict, as Python prints it
    except _NOT_A_LITERAL as error:
        raise OptionError(f"cannot read the classes file {path}: {error}") from None
    return _without_line_numbers([line.strip() for line in text.split("\n") if line.strip()])


def _without_line_numbers(lines: list[str]) -> list[str]:
    """The names in lines such as "0 cat" and "1: dog", if all of them count so from 0."""
    names = []
    for position, line in enumerate(lines):
        if not (match := re.fullmatch(rf"{position}[\s:,]+(.+)", line)):
            return lines
        names.append(match[1])
    return names


def _in_order(classes: Any) -> list[str] | None:
    """From a list, a mapping of ids to names, or a mapping of names to ids. None for the rest."""
    if isinstance(classes, Mapping):
        by_key = {str(key): name for key, name in classes.items()}
        by_value = {str(i): name for name, i in classes.items() if not isinstance(i, str)}
        ids = [str(position) for position in range(len(classes))]
        keys_are_text = all(isinstance(key, str) for key in classes)
        by_id = by_value if keys_are_text and by_value.keys() == set(ids) else by_key
        classes = [by_id.get(i) for i in ids]
    if hasattr(classes, "tolist"):
        classes = classes.tolist()
    if not isinstance(classes, Collection) or isinstance(classes, str | bytes | Set):
        return None
    names = [_name(item) for item in classes]
    return None if "" in names else names


def _name(item: Any) -> str:
    """Empty for what cannot be a name."""
    if getattr(item, "ndim", None) == 0:  # NumPy's scalars
        item = item.item()
    if isinstance(item, list | tuple) and all(isinstance(part, str) for part in item):
        return ", ".join(item)  # Keras gives each ImageNet class as [WordNet id, name]
    if isinstance(item, float) and item.is_integer():
        item = int(item)
    return str(item).strip() if isinstance(item, str | Real) else ""
