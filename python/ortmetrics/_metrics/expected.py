"""Each sum and each metric in plain NumPy.

They are written apart from the metrics' definitions on purpose: a check that shared those formulas
would share their faults.
"""

import abc
import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._metrics import sums
from ortmetrics._metrics.sums import CALIBRATION_BINS, CURVE_LENGTH, Sum, Sums, confusion_matrix
from ortmetrics.reference import IGNORED_RANK, NAN_RANK

Array = NDArray[Any]

_EDGE_WIDTH = 1e-5
_MEANS = {"mrr": sums.RECIPROCAL_RANK, "nll": sums.NLL, "perplexity": sums.NLL}


class ExpectedRows(abc.ABC):
    """What each row should add to each sum. None stands for a sum of the other kind."""

    @abc.abstractmethod
    def unweighted_flags(self, key: Sum) -> Array | None: ...

    @abc.abstractmethod
    def weighted_term(self, key: Sum) -> tuple[Array, Any, int | None] | None:
        """Each row's value, and for a sum with entries, the row's entry and their number."""

    def near_bin_edges(self, weights: Array, rounding: float) -> float:
        """The weight of the rows that rounding could put in the next calibration bin."""
        return 0.0


@dataclasses.dataclass(frozen=True)
class ExpectedClassRows(ExpectedRows):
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

    def unweighted_flags(self, key: Sum) -> Array | None:
        if key.k and key.at(None) == sums.TIED:
            best, worst = self.above, self.above + self.ties
            return (self.rank >= 0) & (best < key.k) & (worst >= key.k)
        flags = {
            sums.NAN_ROWS: self.rank == NAN_RANK,
            sums.IMPOSSIBLE_ROWS: self.nll == np.inf,
            sums.OVERRULED_ROWS: (self.rank >= 0) & self.is_overruled,
        }
        return flags.get(key)

    def weighted_term(self, key: Sum) -> tuple[Array, Any, int | None] | None:
        scored, ranked, rank = self.rank != IGNORED_RANK, self.rank >= 0, self.rank
        if key.k and key.at(None) in (sums.HITS, sums.GAIN):
            gain = 1 / np.log2(rank + 2) if key.at(None) == sums.GAIN else 1
            return np.where(ranked & (rank < key.k), gain, 0), 0, None
        confidence = np.nan_to_num(self.confidence.astype(np.float64))
        bins = np.clip(np.ceil(confidence * CALIBRATION_BINS) - 1, 0, None).astype(np.int64)
        terms: dict[Sum, tuple[Array, Any, int | None]] = {
            sums.ROWS: (scored, 0, None),
            sums.NLL: (self.nll.astype(np.float64), 0, None),
            sums.RECIPROCAL_RANK: (np.where(ranked, 1 / (rank + 1), 0), 0, None),
            sums.SUPPORT: (scored, self.label, self.classes),
            sums.TRUE_POSITIVES: (
                ranked & (self.prediction == self.label),
                self.label,
                self.classes,
            ),
            sums.PREDICTED: (ranked, self.prediction, self.classes),
            sums.CONFUSION: (ranked, self.label * self.classes + self.prediction, self.classes),
            sums.BIN_ROWS: (scored, bins, CALIBRATION_BINS),
            sums.BIN_HITS: (ranked & (self.likeliest == self.label), bins, CALIBRATION_BINS),
            sums.BIN_CONFIDENCE: (self.confidence.astype(np.float64), bins, CALIBRATION_BINS),
            sums.RANK_ROWS: (ranked & (rank < CURVE_LENGTH), rank, CURVE_LENGTH),
        }
        return terms.get(key)

    def near_bin_edges(self, weights: Array, rounding: float) -> float:
        scaled = self.confidence.astype(np.float64) * CALIBRATION_BINS
        edge = scaled.round()
        is_near = abs(scaled - edge) < max(_EDGE_WIDTH, rounding) * CALIBRATION_BINS
        return float(weights[is_near & (edge > 0) & (edge < CALIBRATION_BINS)].sum())


@np.errstate(all="ignore")
def expected_sum(key: Sum, rows: ExpectedRows, weights: Array, groups: Array | None) -> Any:
    """`weights` and `groups` are for each row. With groups, they are the first axis.

    None for a sum that only serves intervals or checks.
    """
    index: Any
    if (flags := rows.unweighted_flags(key)) is not None:
        values, index, size = flags, 0, None
    elif (term := rows.weighted_term(key)) is not None:
        values, index, size = term
        values = np.where(weights == 0, 0, values * weights)
    else:
        return None
    index = np.where(values == 0, 0, index)  # ignored rows have no place in a table
    if key == sums.CONFUSION and size:
        return confusion_matrix(index, values, size)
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
        total = totals[_MEANS[metric]]
    mean = np.float64(total) / totals[sums.ROWS]
    return float({"error": 1 - mean, "perplexity": np.exp(mean)}.get(family, mean))


def _class_mean(metric: str, totals: Sums) -> float:
    right, missed = totals[sums.TRUE_POSITIVES], totals[sums.SUPPORT] - totals[sums.TRUE_POSITIVES]
    if metric == "balanced_accuracy":
        wrong = missed
    else:
        wrong = (missed + totals[sums.PREDICTED] - right) * (0.5 if metric == "f1" else 1)
    occurs = right + wrong > 0
    return float(np.mean(right[occurs] / (right + wrong)[occurs])) if occurs.any() else np.nan
