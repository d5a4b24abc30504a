"""Turns the flags' text into the keywords of the Python calls."""

import csv
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ortmetrics._errors import OptionError, listing

_LISTS = ("metrics", "providers", "feature_columns", "text_columns")
_IMAGE_STEPS = ("resize", "crop", "interpolation", "scale", "mean", "std", "channel_order")
_OPTIMIZATION_LEVELS = {
    "disable": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}


def keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None}
    for name in _LISTS:
        if name in given:
            given[name] = _names(name, given[name])
    if "classes" in given:
        given["classes"] = _classes(given["classes"])
    if "provider_options" in given:
        given["provider_options"] = _pairs("provider_options", given["provider_options"])
    if "graph_optimization" in given or "session_options" in given:
        entries = _pairs("session_options", given.get("session_options", []))
        given["session_options"] = _session_options(given.pop("graph_optimization", "all"), entries)
    if steps := {name: given.pop(name) for name in _IMAGE_STEPS if name in given}:
        if "preprocessing" in given:
            raise OptionError("give --preprocessing or the image flags, not both")
        given["preprocessing"] = _preprocessing(steps)
    return given


def warn_of_unstated_entries(flags: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """ONNX Runtime takes any key without a word, and cannot list those that it knows."""
    entries = _pairs("session_options", flags["session_options"] or [])
    if unstated := [key for key in entries if key not in settings.get("session_options", {})]:
        warnings.warn(
            f"the session option {listing(unstated)} is not one known to affect the numbers, so "
            "the report does not state it; ONNX Runtime ignores a key that is misspelt",
            stacklevel=2,
        )


def _flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _names(keyword: str, texts: Iterable[str]) -> list[str]:
    """As in CSV, a name that holds a comma goes in double quotes."""
    try:
        rows = list(csv.reader(texts, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise OptionError(f"cannot read {_flag(keyword)}: {error}") from None
    if not all(row and all(row) for row in rows):
        raise OptionError(f"{_flag(keyword)} has an empty name")
    return [name.strip() for row in rows for name in row]


def _classes(text: str) -> Path | list[str]:
    """There are at least two classes, so text with no comma can only be a file."""
    is_file = "," not in text or os.path.exists(text)  # noqa: PTH110, as Path's raises on long text
    return Path(text) if is_file else _names("classes", [text])


def _pairs(keyword: str, texts: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise OptionError(f"cannot read {_flag(keyword)} {text!r}: it takes KEY=VALUE")
        if pairs.setdefault(key, value) != value:
            raise OptionError(f"{_flag(keyword)} gives {key!r} two values")
    return pairs


def _session_options(level: str, entries: Mapping[str, str]) -> Any:
    if level not in _OPTIMIZATION_LEVELS:
        raise OptionError(
            f"--graph-optimization is {level!r}; the choices are {listing(_OPTIMIZATION_LEVELS)}"
        )
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(
        ort.GraphOptimizationLevel, _OPTIMIZATION_LEVELS[level]
    )
    for key, value in entries.items():
        try:
            options.add_session_config_entry(key, value)
        except (RuntimeError, TypeError) as error:
            raise OptionError(f"ONNX Runtime refuses the session option {key!r}: {error}") from None
    return options


def _preprocessing(steps: dict[str, Any]) -> Any:
    for name, kind in (("resize", int), ("crop", int), ("mean", float), ("std", float)):
        if name not in steps:
            continue
        try:
            numbers = tuple(kind(part) for part in steps[name].replace("x", ",").split(","))
        except ValueError:
            numbers = ()
        if not 0 < len(numbers) <= (2 if kind is int else 3):
            raise OptionError(f"cannot read --{name} {steps[name]!r}; see --help for its form")
        steps[name] = numbers[0] if kind is int and len(numbers) == 1 else numbers
    from ortmetrics._data.preprocessing.steps import Preprocessing

    return Preprocessing(**steps)
