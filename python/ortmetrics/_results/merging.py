"""Adds results, if they are of one model, scored in one way."""

import dataclasses
import reprlib
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from ortmetrics._errors import DataError, printable
from ortmetrics._metrics.definitions import metric_named, sums_for
from ortmetrics._metrics.sums import OVERRULED_ROWS, Sum, Sums, add_sums
from ortmetrics._results.completeness import check_scorecard
from ortmetrics._results.run import Run
from ortmetrics._results.scorecard import Scorecard

# Settings that cannot change a result, and so may differ between shards.
_INCIDENTAL = {"limit", "batch_tokens", "head", "chunk_rows", "tokenizer", "resized", "threads"}
_INCIDENTAL |= {"device", "providers"}  # a report lists every provider that had a share
# A shard that ran on the CPU has no say in an accelerator's settings.
_OF_THE_DEVICE = ("tf32", "provider_options")
# Format 1 applied these, or did not, without stating so.
_UNSTATED_IN_FORMAT_1 = {"label_column", "feature_columns", "label_output", "batch_dependent"}
_UNSTATED_IN_FORMAT_1 |= {"class_order", "tokenizer_checksum"}

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
_brief.maxdict = _brief.maxlist = 12

_Card = TypeVar("_Card", bound=Scorecard)


def merged(a: _Card, b: _Card) -> _Card:
    if set(a) != set(b):
        raise DataError(f"cannot merge results with different metrics: {list(a)} and {list(b)}")
    run = _merged_run(a.run, b.run)
    check_same_sums(a.sums, b.sums, [*sums_for(map(metric_named, a)), OVERRULED_ROWS])
    if bool(a.group_sums) != bool(b.group_sums):
        raise DataError("cannot merge results of which only one has groups")
    try:
        check_scorecard(a)
        check_scorecard(b)
    except ValueError as error:
        raise DataError(f"cannot merge a result that is damaged: {error}") from None
    return type(a)(a.metrics, run, add_sums(a.sums, b.sums), a.group_sums + b.group_sums)


def check_same_sums(a: Sums, b: Sums, reported: Iterable[Sum]) -> None:
    """Graphs differ in the sums that they add for their own use, and omit some that must be 0."""
    either = a | b
    for key in reported:
        if not key.by and (key in a) != (key in b) and np.any(either[key]):
            raise DataError(f"cannot merge results of which only one has the sum '{key}'")


def _merged_run(a: Run, b: Run) -> Run:
    if a.checksum == b.checksum:  # one file, so a setting such as output is the plainer cause
        _check_same_settings(a, b)
        _check_same_model(a, b)
    else:
        _check_same_model(a, b)
        _check_same_settings(a, b)
    return dataclasses.replace(
        a,
        fingerprint=a.fingerprint or b.fingerprint,
        provider=" + ".join(dict.fromkeys(f"{a.provider} + {b.provider}".split(" + "))),
        settings=_merged_settings(a, b),
        class_names=a.class_names or b.class_names,
        samples=a.samples + b.samples,
        partial=a.partial or b.partial,
        notes=list(dict.fromkeys([*a.notes, *b.notes])),
        reads=a.reads | b.reads,
    )


def _merged_settings(a: Run, b: Run) -> dict[str, Any]:
    """What only one of them states is kept, so that it binds the next shard too."""
    if _is_format_1(a) != _is_format_1(b):
        return b.settings if _is_format_1(a) else a.settings
    if not _is_accelerated(b):
        return a.settings
    return a.settings | {name: b.settings[name] for name in _OF_THE_DEVICE if name in b.settings}


def _is_format_1(run: Run) -> bool:
    return run.fingerprint is None


def _is_accelerated(run: Run) -> bool:
    return run.provider != "CPUExecutionProvider"


def _check_same_model(a: Run, b: Run) -> None:
    if _is_format_1(a) or _is_format_1(b):
        same = a.checksum == b.checksum
        cause = (
            "are not known to be the same, as a format 1 report covers neither external weights "
            "nor edits to a graft; if they are, evaluate that shard again"
        )
    else:
        same, cause = a.fingerprint == b.fingerprint, "differ in their nodes or weights"
    if not same:
        models = f"{a.model or 'a model'} and {b.model or 'a model'}"
        raise DataError(f"cannot merge results for different models: {models} {cause}")


def _check_same_settings(a: Run, b: Run) -> None:
    ours, theirs = _stated(a, beside=b), _stated(b, beside=a)
    ignored = set(_INCIDENTAL)
    if not (a.settings.get("batch_dependent") or b.settings.get("batch_dependent")):
        ignored.add("batch_size")
    if _is_accelerated(a) != _is_accelerated(b):
        ignored.update(_OF_THE_DEVICE)
    if "tf32" not in ours.keys() & theirs.keys():  # only NVIDIA's providers have it
        ignored.add("tf32")
    for name in sorted((ours.keys() | theirs.keys()) - ignored):
        if ours.get(name) != theirs.get(name):
            contrast = _contrast(ours.get(name), theirs.get(name))
            raise DataError(f"cannot merge results with different {printable(name)}: {contrast}")


def _stated(run: Run, beside: Run) -> dict[str, Any]:
    settings = run.settings | {"class_names": run.class_names}
    if str(settings.get("label_column")).lower() == "labels":  # as pairs and folders name theirs
        settings["label_column"] = "label"
    if _is_format_1(beside) and not _is_format_1(run):
        return _as_format_1(settings, beside)
    return settings


def _as_format_1(settings: dict[str, Any], old: Run) -> dict[str, Any]:
    """What release 0.1.0 would have stated for these settings."""
    unstated = _UNSTATED_IN_FORMAT_1 - old.settings.keys()
    stated = {name: value for name, value in settings.items() if name not in unstated}
    if "features" in old.settings and isinstance(columns := settings.get("feature_columns"), list):
        ends = " to ".join(map(str, columns[:1] + columns[-1:]))
        stated["features"] = f"{len(columns)} columns from {ends}"
    if old.class_names is None and "classes" not in stated:  # it knew fewer places to find them
        stated["class_names"] = None
    return stated


def _contrast(ours: Any, theirs: Any) -> str:
    """Of two long lists, the first items that differ."""
    if isinstance(ours, list) and isinstance(theirs, list):
        for position, pair in enumerate(zip(ours, theirs, strict=False)):
            if pair[0] != pair[1]:
                return f"{_contrast(*pair)} at position {position}"
    return f"{_brief.repr(ours)} and {_brief.repr(theirs)}"
