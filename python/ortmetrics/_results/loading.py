"""Reads results back from JSON of any format, and refuses any that is damaged."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ortmetrics._errors import DataError
from ortmetrics._metrics.definitions import metric_named
from ortmetrics._metrics.groups import Groups
from ortmetrics._metrics.sums import (
    CONFUSION,
    ROWS,
    SAMPLES,
    Moment,
    Sum,
    Sums,
    Unit,
    confusion_matrix,
    sum_named,
)
from ortmetrics._results.completeness import check_pair_sums, check_scorecard
from ortmetrics._results.json_form import FORMAT, RUN_FIELDS, plain
from ortmetrics._results.run import Run
from ortmetrics._results.scorecard import Scorecard
from ortmetrics._typed_json import typed_fields

_LARGEST_COUNT = 1e150  # its square must neither overflow nor vanish
_CONFUSION = {"classes": int, "labels": list[int], "predictions": list[int], "counts": list[Any]}
_Card = TypeVar("_Card", bound=Scorecard)


def scorecard_from(kind: type[_Card], content: Mapping[str, Any]) -> _Card:
    with _reading(content, "report"):
        typed_fields(content, {"metrics": dict})
        sums, groups = _all_sums_from(content)
        names = [metric_named(name).name for name in content["metrics"]]
        card = kind(names, _run_from(content), sums, groups)
        check_scorecard(card)
        return card


def pairing_parts(
    kind: type[_Card], content: Mapping[str, Any]
) -> tuple[_Card, _Card, Sums, Groups]:
    with _reading(content, "comparison"):
        a, b = (scorecard_from(kind, content[side]) for side in ("reference", "candidate"))
        sums, groups = _all_sums_from(content)
        check_pair_sums(sums, a.metrics, content["agreement"] is not None)
        if set(a) != set(b) or not list(groups) == list(a.groups) == list(b.groups):
            raise ValueError("its two reports differ in their metrics or groups")
        return a, b, sums, groups


@contextlib.contextmanager
def _reading(content: Mapping[str, Any], kind: str) -> Iterator[None]:
    if not isinstance(content, Mapping) or content.get("kind") != kind:
        raise DataError(f"this is not an ortmetrics {kind}")
    try:
        if not 1 <= (version := typed_fields(content, {"format": int})["format"]) <= FORMAT:
            raise DataError(f"the {kind} has format {version}; upgrade ortmetrics to read it")
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"the {kind} is damaged: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(f"the {kind} is damaged: {error}") from None


def _run_from(content: Mapping[str, Any]) -> Run:
    if content["format"] == 1:
        content = {**content, "fingerprint": None}
    run = Run(**plain(typed_fields(content, RUN_FIELDS)))
    if run.model:  # of the files that were read, the JSON names only this one
        run.reads.add(Path(run.model))
    return run


def _all_sums_from(content: Mapping[str, Any]) -> tuple[Sums, Groups]:
    typed_fields(content, {"sums": dict, "groups": dict})
    sums: Sums = {}
    for name, value in content["sums"].items():
        if (key := sum_named(name)) == CONFUSION:
            sums[key] = _confusion_from(value, len(content["sums"]["support"]))
        else:
            sums[key] = _numbers(key, value)[()]
    _check_row_counts(sums)
    return sums, _groups_from(content["groups"], sums, content["format"])


def _groups_from(stored: Mapping[str, Any], totals: Sums, version: int) -> Groups:
    """Each group has every sum of the whole run, but for the confusion matrix."""
    if not (groups := list(stored.values())):
        return Groups()
    columns = {}
    for key, total in totals.items():
        if key != CONFUSION:
            name = str(key)
            columns[key] = _numbers(key, [group["sums"][name] for group in groups])
            if columns[key].shape[1:] != total.shape:
                raise ValueError(f"the groups' {name!r} have the wrong shape")
    _check_row_counts(columns)
    if version == 1:  # it counted only the samples that had a row to score
        samples = columns[SAMPLES].tolist()
    else:
        samples = [typed_fields(group, {"samples": int})["samples"] for group in groups]
    rows = {name: row for row, name in enumerate(stored)}
    return Groups(rows, np.array(samples, np.int64), columns)


def _numbers(key: Sum, stored: Any) -> Any:
    numbers = np.array(stored, np.float64)
    largest = _LARGEST_COUNT if key.moment == Moment.PLAIN else _LARGEST_COUNT**2
    if key.unit != Unit.REAL and not ((numbers >= 0) & (numbers <= largest)).all():
        raise ValueError(f"the sum '{key}' is not a count")
    return numbers


def _check_row_counts(sums: Sums) -> None:
    """Intervals divide by these."""
    counts = [ROWS, ROWS.with_moment(Moment.SQUARED), SAMPLES]
    if missing := [key for key in counts if key not in sums]:
        raise KeyError(str(missing[0]))
    has_rows = sums[ROWS] > 1 / _LARGEST_COUNT
    if any(np.any((sums[key] > 0) != has_rows) for key in counts):
        raise ValueError("its counts of rows and of samples disagree")


def _confusion_from(stored: Mapping[str, Any], classes: int) -> Any:
    if typed_fields(stored, _CONFUSION)["classes"] != classes:
        raise ValueError("its confusion matrix has the wrong number of classes")
    pairs = np.array([stored["labels"], stored["predictions"]], np.int64)
    counts = _numbers(CONFUSION, stored["counts"])
    if counts.shape != pairs.shape[1:]:
        raise ValueError("its confusion matrix does not have one count for each cell")
    return confusion_matrix(np.ravel_multi_index(tuple(pairs), (classes, classes)), counts, classes)
