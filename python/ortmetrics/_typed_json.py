"""Checks stored JSON against type hints, so that damage shows when a file is opened."""

import reprlib
from collections.abc import Mapping
from types import UnionType
from typing import Any, get_args, get_origin


def typed_fields(content: Mapping[str, Any], hints: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that `hints` names. Raises ValueError if one is missing or of another type."""
    for name, hint in hints.items():
        if name not in content:
            raise ValueError(f"{name!r} is missing")
        if not _fits(content[name], hint):
            raise ValueError(f"{name!r} cannot be {reprlib.repr(content[name])}")
    return {name: content[name] for name in hints}


def _fits(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return any(_fits(value, choice) for choice in arguments)
    if origin is list:
        return isinstance(value, list) and all(_fits(item, arguments[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(v, arguments[1]) for v in value.values())
    if hint is int:  # True is no count, and NumPy takes no more than 64 bits
        return type(value) is int and abs(value) < 2**63
    return hint is Any or isinstance(value, hint)
