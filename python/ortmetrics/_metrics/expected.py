"""Each sum and each metric in plain NumPy.

They are written apart from the metrics' definitions on purpose: a check that shared those formulas
would share their faults.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._metrics import sums
from ortmetrics._metrics.sums import CALIBRATION_BINS, CURVE_LENGTH, Sum, Sums, confusion_matrix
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
def expected_sum(key: Sum, rows: ExpectedRows, weights: Array, groups: Array | None) -> Any:
    """`weights` and `groups` are for each row. With groups, they are the first axis.

    None for a sum that only serves intervals or checks.
    """
    index: Any
    if (flags := _unweighted_flags(key, rows)) is not None:
        values, index, size = flags, 0, None
    elif (term := _weighted_term(key, rows)) is not None:
        values, index, size = term
        values = np.where(weights == 0, 0, values * weights)
    else:
        return None
    index = np.where(values == 0, 0, index)  # ignored rows have no place in a table
    if key == sums.CONFUSION:
        return confusion_matrix(index, values, rows.classes)
    shape = [] if size is None else [size]
    if groups is not None:
        index, shape = groups * (size or 1) + index, [groups.max() + 1, *shape]
    return np.bincount(index, values, int(np.prod(shape))).reshape(shape)


@np.errstate(all="ignore")
def expected_value(metric: str, totals: Sums) -> float:
    """A scalar metric, from sums over all groups."""
    family, k = metric.rstrip("0123456789"), metric.lstrip("abcdefghijklmnopqrstuvwxyz")
    if metric in ("balanced_accuracy", "f1", "miou"):
        return _class_mean(metric, totals)
    if metric == "ece":
        total = np.abs(totals[sums.BIN_HITS] - totals[sums.BIN_CONFIDENCE]).sum()
    elif family in ("top", "error", "ndcg"):
        total = totals[(sums.GAIN if family == "ndcg" else sums.HITS).at(int(k))]
    else:
        total = totals[sums.RECIPROCAL_RANK if metric == "mrr" else sums.NLL]
    mean = np.float64(total) / totals[sums.ROWS]
    return float({"error": 1 - mean, "perplexity": np.exp(mean)}.get(family, mean))


def near_bin_edges(rows: ExpectedRows, weights: Array, rounding: float) -> float:
    """The weight of the rows that rounding could put in the next calibration bin."""
    scaled = rows.confidence.astype(np.float64) * CALIBRATION_BINS
    edge = scaled.round()
    is_near = abs(scaled - edge) < max(_EDGE_WIDTH, rounding) * CALIBRATION_BINS
    return float(weights[is_near & (edge > 0) & (edge < CALIBRATION_BINS)].sum())


def _unweighted_flags(key: Sum, rows: ExpectedRows) -> Array | None:
    if key.k and key.at(None) == sums.TIED:
        best, worst = rows.above, rows.above + rows.ties
        return (rows.rank >= 0) & (best < key.k) & (worst >= key.k)
    flags = {
        sums.NAN_ROWS: rows.rank == NAN_RANK,
        sums.IMPOSSIBLE_ROWS: rows.nll == np.inf,
        sums.OVERRULED_ROWS: (rows.rank >= 0) & rows.is_overruled,
    }
    return flags.get(key)


def _weighted_term(key: Sum, rows: ExpectedRows) -> tuple[Array, Any, int | None] | None:
    """Each row's value, and for a table its index and the table's size."""
    scored, ranked, rank = rows.rank != IGNORED_RANK, rows.rank >= 0, rows.rank
    if key.k and key.at(None) in (sums.HITS, sums.GAIN):
        gain = 1 / np.log2(rank + 2) if key.at(None) == sums.GAIN else 1
        return np.where(ranked & (rank < key.k), gain, 0), 0, None
    confidence = np.nan_to_num(rows.confidence.astype(np.float64))
    bins = np.clip(np.ceil(confidence * CALIBRATION_BINS) - 1, 0, None).astype(np.int64)
    terms: dict[Sum, tuple[Array, Any, int | None]] = {
        sums.ROWS: (scored, 0, None),
        sums.NLL: (rows.nll.astype(np.float64), 0, None),
        sums.RECIPROCAL_RANK: (np.where(ranked, 1 / (rank + 1), 0), 0, None),
        sums.SUPPORT: (scored, rows.label, rows.classes),
        sums.TRUE_POSITIVES: (ranked & (rows.prediction == rows.label), rows.label, rows.classes),
        sums.PREDICTED: (ranked, rows.prediction, rows.classes),
        sums.CONFUSION: (ranked, rows.label * rows.classes + rows.prediction, None),
        sums.BIN_ROWS: (scored, bins, CALIBRATION_BINS),
        sums.BIN_HITS: (ranked & (rows.likeliest == rows.label), bins, CALIBRATION_BINS),
        sums.BIN_CONFIDENCE: (rows.confidence.astype(np.float64), bins, CALIBRATION_BINS),
        sums.RANK_ROWS: (ranked & (rank < CURVE_LENGTH), rank, CURVE_LENGTH),
    }
    return terms.get(key)


def _class_mean(metric: str, totals: Sums) -> float:
    right, missed = totals[sums.TRUE_POSITIVES], totals[sums.SUPPORT] - totals[sums.TRUE_POSITIVES]
    if metric == "balanced_accuracy":
        wrong = missed
    else:
        wrong = (missed + totals[sums.PREDICTED] - right) * (0.5 if metric == "f1" else 1)
    occurs = right + wrong > 0
    return float(np.mean(right[occurs] / (right + wrong)[occurs])) if occurs.any() else np.nan
