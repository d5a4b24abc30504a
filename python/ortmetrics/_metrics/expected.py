"""Each sum and each metric in plain NumPy.

They are written apart from the metrics' definitions on purpose: a check that shared those formulas
would share their faults.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._metrics.definitions import CALIBRATION_BINS, CURVE_LENGTH
from ortmetrics._metrics.sums import confusion_matrix
from ortmetrics.reference import IGNORED_RANK, NAN_RANK

Array = NDArray[Any]

_EDGE_WIDTH = 1e-5


@dataclasses.dataclass(frozen=True)
class ExpectedRows:
    """Flat arrays. The rank marks ignored and NaN rows, as in LabelStats."""

    classes: int
    label: Array
    rank: Array
    above: Array
    ties: Array
    prediction: Array
    nll: Array
    confidence: Array
    likeliest: Array  # by the probabilities, whatever decides the prediction
    is_overruled: Array


@np.errstate(all="ignore")
def expected_sum(name: str, rows: ExpectedRows, weights: Array, groups: Array | None) -> Any:
    """`weights` and `groups` are for each row. With groups, they are the first axis.

    None for a sum that only serves intervals or checks.
    """
    index: Any
    if (flags := _unweighted_flags(name, rows)) is not None:
        values, index, size = flags, 0, None
    elif (term := _weighted_term(name, rows)) is not None:
        values, index, size = term
        values = np.where(weights == 0, 0, values * weights)
    else:
        return None
    index = np.where(values == 0, 0, index)  # ignored rows have no place in a table
    if name == "confusion":
        return confusion_matrix(index, values, rows.classes)
    shape = [] if size is None else [size]
    if groups is not None:
        index, shape = groups * (size or 1) + index, [groups.max() + 1, *shape]
    return np.bincount(index, values, int(np.prod(shape))).reshape(shape)


@np.errstate(all="ignore")
def expected_value(metric: str, sums: Mapping[str, Any]) -> float:
    """A scalar metric, from sums over all groups."""
    family, k = metric.rstrip("0123456789"), metric.lstrip("abcdefghijklmnopqrstuvwxyz")
    if metric in ("balanced_accuracy", "f1", "miou"):
        return _class_mean(metric, sums)
    if metric == "ece":
        total = np.abs(sums["bin_hits"] - sums["bin_confidence"]).sum()
    elif family in ("top", "error", "ndcg"):
        total = sums[f"gain@{k}" if family == "ndcg" else f"hits@{k}"]
    else:
        total = sums["reciprocal_rank" if metric == "mrr" else "nll"]
    mean = np.float64(total) / sums["rows"]
    return float({"error": 1 - mean, "perplexity": np.exp(mean)}.get(family, mean))


def near_bin_edges(rows: ExpectedRows, weights: Array, rounding: float) -> float:
    """The weight of the rows that rounding could put in the next calibration bin."""
    scaled = rows.confidence.astype(np.float64) * CALIBRATION_BINS
    edge = scaled.round()
    is_near = abs(scaled - edge) < max(_EDGE_WIDTH, rounding) * CALIBRATION_BINS
    return float(weights[is_near & (edge > 0) & (edge < CALIBRATION_BINS)].sum())


def _unweighted_flags(name: str, rows: ExpectedRows) -> Array | None:
    if name.startswith("tied@") and (k := name.removeprefix("tied@")).isdigit():
        best, worst = rows.above, rows.above + rows.ties
        return (rows.rank >= 0) & (best < int(k)) & (worst >= int(k))
    flags = {
        "nan_rows": rows.rank == NAN_RANK,
        "impossible_rows": rows.nll == np.inf,
        "overruled_rows": (rows.rank >= 0) & rows.is_overruled,
    }
    return flags.get(name)


def _weighted_term(name: str, rows: ExpectedRows) -> tuple[Array, Any, int | None] | None:
    """Each row's value, and for a table its index and the table's size."""
    scored, ranked, rank = rows.rank != IGNORED_RANK, rows.rank >= 0, rows.rank
    term, _, k = name.partition("@")
    if k.isdigit() and term in ("hits", "gain"):
        gain = 1 / np.log2(rank + 2) if term == "gain" else 1
        return np.where(ranked & (rank < int(k)), gain, 0), 0, None
    confidence = np.nan_to_num(rows.confidence.astype(np.float64))
    bins = np.clip(np.ceil(confidence * CALIBRATION_BINS) - 1, 0, None).astype(np.int64)
    terms: dict[str, tuple[Array, Any, int | None]] = {
        "rows": (scored, 0, None),
        "nll": (rows.nll.astype(np.float64), 0, None),
        "reciprocal_rank": (np.where(ranked, 1 / (rank + 1), 0), 0, None),
        "support": (scored, rows.label, rows.classes),
        "true_positives": (ranked & (rows.prediction == rows.label), rows.label, rows.classes),
        "predicted": (ranked, rows.prediction, rows.classes),
        "confusion": (ranked, rows.label * rows.classes + rows.prediction, None),
        "bin_rows": (scored, bins, CALIBRATION_BINS),
        "bin_hits": (ranked & (rows.likeliest == rows.label), bins, CALIBRATION_BINS),
        "bin_confidence": (rows.confidence.astype(np.float64), bins, CALIBRATION_BINS),
        "rank_rows": (ranked & (rank < CURVE_LENGTH), rank, CURVE_LENGTH),
    }
    return terms.get(name)


def _class_mean(metric: str, sums: Mapping[str, Any]) -> float:
    right, missed = sums["true_positives"], sums["support"] - sums["true_positives"]
    if metric == "balanced_accuracy":
        wrong = missed
    else:
        wrong = (missed + sums["predicted"] - right) * (0.5 if metric == "f1" else 1)
    occurs = right + wrong > 0
    return float(np.mean(right[occurs] / (right + wrong)[occurs])) if occurs.any() else np.nan
