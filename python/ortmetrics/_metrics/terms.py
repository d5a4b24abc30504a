"""What each row adds to each sum, and to which of its entries."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ortmetrics._metrics import sums
from ortmetrics._metrics.rows import Array, Rows
from ortmetrics._metrics.sums import CALIBRATION_BINS, CURVE_LENGTH, Index, Sum
from ortmetrics.reference import BAD_LABEL_RANK, NAN_RANK


class Term(NamedTuple):
    of: Callable[[Rows, Any], Array]  # the second argument is the sum's k
    facts: tuple[str, ...] = ()  # beyond the status


_TERMS = {
    sums.ROWS: Term(lambda r, _: r.scored),
    sums.NAN_ROWS: Term(lambda r, _: r.status == NAN_RANK),
    sums.BAD_LABELS: Term(lambda r, _: r.status == BAD_LABEL_RANK),
    sums.IMPOSSIBLE_ROWS: Term(lambda r, _: r.facts["nll"] > np.finfo(np.float32).max, ("nll",)),
    sums.OVERRULED_ROWS: Term(
        lambda r, _: r.usable & (r.facts["above_prediction"] > 0), ("above_prediction",)
    ),
    sums.HITS: Term(Rows.hit, ("rank",)),
    sums.TIED: Term(Rows.tie_decided, ("above", "ties")),
    sums.GAIN: Term(
        lambda r, k: r.xp.where(r.hit(k), math.log(2) / r.xp.log(r.place + 1), 0), ("rank",)
    ),
    sums.RECIPROCAL_RANK: Term(lambda r, _: 1 / r.place, ("rank",)),
    sums.NLL: Term(lambda r, _: r.real("nll"), ("nll",)),
    sums.SUPPORT: Term(lambda r, _: r.scored),
    sums.TRUE_POSITIVES: Term(lambda r, _: r.hit(1), ("rank",)),
    sums.PREDICTED: Term(lambda r, _: r.usable, ("prediction",)),
    sums.CONFUSION: Term(lambda r, _: r.usable, ("prediction",)),
    sums.BIN_ROWS: Term(lambda r, _: r.scored, ("confidence",)),
    sums.BIN_HITS: Term(lambda r, _: r.likeliest_is_right, ("confidence", "probability_rank")),
    sums.BIN_CONFIDENCE: Term(lambda r, _: r.real("confidence"), ("confidence",)),
    sums.RANK_ROWS: Term(lambda r, _: r.hit(CURVE_LENGTH), ("rank",)),
}


def term(key: Sum, rows: Rows) -> Array:
    return _TERMS[key.at(None)].of(rows, key.k)


def facts_for(keys: Iterable[Sum]) -> set[str]:
    return {fact for key in keys for fact in _TERMS[key.at(None)].facts}


def entries(index: Index, r: Rows) -> Array:
    """Positions in the flattened sum."""
    match index:
        case Index.LABEL:
            return r.label
        case Index.PREDICTION:
            return r.prediction
        case Index.LABEL_AND_PREDICTION:
            return r.label * r.classes + r.prediction
        case Index.RANK:
            return r.xp.where(r.hit(CURVE_LENGTH), r.facts["rank"], 0)
        case Index.CONFIDENCE:
            # Equal bins, open below and closed above. Rows with no confidence go to the first.
            doubt = r.xp.where(r.real("confidence") > 1e-9, 1 - r.real("confidence"), 1 - 1e-9)
            return (CALIBRATION_BINS - 1) - (doubt * CALIBRATION_BINS).astype(np.int64)
