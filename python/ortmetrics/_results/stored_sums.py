"""Reads sums back from JSON, and checks that they are all that the metrics need."""

import types
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from ortmetrics._errors import listing
from ortmetrics._metrics.definitions import Metric, Table, sums_for
from ortmetrics._metrics.sums import MOMENTS, Groups, Sums, confusion_matrix
from ortmetrics._typed_json import typed_fields

# The rest are counts, or sums of weights, whose squares must neither overflow nor vanish.
_ANY_NUMBER = ("nll", "kl", "bin_confidence", "change:")
_LARGEST_COUNT = 1e150
_CONFUSION = {"classes": int, "labels": list[int], "predictions": list[int], "counts": list[Any]}


def sums_from(stored: Mapping[str, Any]) -> Sums:
    sums: Sums = {}
    for name, value in stored.items():
        if name == "confusion":
            sums[name] = _confusion_from(value, len(stored["support"]))
        else:
            sums[name] = _numbers(name, value)[()]
    _check_row_counts(sums)
    return sums


def groups_from(stored: Mapping[str, Any], totals: Sums, version: int) -> Groups:
    """Each group has every sum of the whole run, but for the confusion matrix."""
    names = sorted(stored)  # so that the three sets of groups in a comparison line up
    groups = [stored[name] for name in names]
    if not groups:
        return Groups()
    columns = {}
    for name, total in totals.items():
        if name != "confusion":
            columns[name] = _numbers(name, [group["sums"][name] for group in groups])
            if columns[name].shape[1:] != total.shape:
                raise ValueError(f"the groups' {name!r} have the wrong shape")
    _check_row_counts(columns)
    if version == 1:  # it counted only the samples that had a row to score
        samples = columns["samples"].tolist()
    else:
        samples = [typed_fields(group, {"samples": int})["samples"] for group in groups]
    rows = {name: row for row, name in enumerate(names)}
    return Groups(rows, np.array(samples, np.int64), columns)


def check_complete(sums: Sums, metrics: Collection[Metric], more: Iterable[str] = ()) -> None:
    """Raises ValueError unless `sums` has what the metrics need, and the terms in `more`."""
    terms = {"rows", *more, *(metric.mean_of.name for metric in metrics if metric.mean_of)}
    terms |= {name.removesuffix(end) for name in sums for end in MOMENTS if name.endswith(end)}
    shapes: dict[str, tuple[int, ...]] = {"samples": ()}
    shapes |= {term + end: () for term in terms for end in ("", *MOMENTS)}
    classes = max(np.size(sums.get("support", 0)), 1)
    for table in sums_for(metrics):
        if isinstance(table, Table):
            size = table.size(types.SimpleNamespace(classes=classes))  # type: ignore[arg-type]
            for column in table.columns:
                shapes[column.name] = (classes, classes) if column.name == "confusion" else (size,)
    if missing := shapes.keys() - sums.keys():
        raise ValueError(f"it lacks the sum {listing(sorted(missing))}")
    if misshapen := [name for name, shape in shapes.items() if np.shape(sums[name]) != shape]:
        raise ValueError(f"the sum {listing(misshapen)} has the wrong shape")


def _numbers(name: str, stored: Any) -> Any:
    numbers = np.array(stored, np.float64)
    if name.startswith(_ANY_NUMBER):
        return numbers
    largest = _LARGEST_COUNT**2 if name.endswith(MOMENTS) else _LARGEST_COUNT
    if not ((numbers >= 0) & (numbers <= largest)).all():
        raise ValueError(f"the sum {name!r} is not a count")
    return numbers


def _check_row_counts(sums: Sums) -> None:
    """Intervals divide by these."""
    has_rows = sums["rows"] > 1 / _LARGEST_COUNT
    if any(np.any((sums[name] > 0) != has_rows) for name in ("rows", "rows^2", "samples")):
        raise ValueError("its counts of rows and of samples disagree")


def _confusion_from(stored: Mapping[str, Any], classes: int) -> Any:
    if typed_fields(stored, _CONFUSION)["classes"] != classes:
        raise ValueError("its confusion matrix has the wrong number of classes")
    pairs = np.array([stored["labels"], stored["predictions"]], np.int64)
    counts = _numbers("confusion", stored["counts"])
    if counts.shape != pairs.shape[1:]:
        raise ValueError("its confusion matrix does not have one count for each cell")
    return confusion_matrix(np.ravel_multi_index(tuple(pairs), (classes, classes)), counts, classes)
