"""The names of a model's classes, in the order of its scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ortmetrics._subject import Subject


def find_class_names(subject: Subject) -> list[str] | None:
    if subject.class_ids:
        return [str(name) for name in subject.class_ids]
    names = subject.config.get("id2label") or subject.config.get("label_names")
    if isinstance(names, dict):
        names = [names.get(str(position)) for position in range(len(names))]
    if not isinstance(names, list) or None in names or subject.classes not in (None, len(names)):
        return None
    return [str(name) for name in names]
