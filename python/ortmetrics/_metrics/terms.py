"""What each row adds to each sum, and to which of its entries."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ortmetrics._metrics import sums
from ortmetrics._metrics.rows import Array, Rows
from ortmetrics._metrics.sums import CALIBRATION_BINS, CURVE_LENGTH, Index, Sum
from ortmetrics.reference import BAD_LABEL_RANK, NAN_RANK


class _Term(NamedTuple):
    of: Callable[[Rows, Any], Array]  # the second argument is the sum's k
    facts: tuple[str, ...] = ()  # beyond the rank


_TERMS = {
    sums.ROWS: _Term(lambda r, _: r.scored),
    sums.NAN_ROWS: _Term(lambda r, _: r.facts["rank"] == NAN_RANK),
    sums.BAD_LABELS: _Term(lambda r, _: r.facts["rank"] == BAD_LABEL_RANK),
    sums.IMPOSSIBLE_ROWS: _Term(lambda r, _: r.facts["nll"] > np.finfo(np.float32).max, ("nll",)),
    sums.OVERRULED_ROWS: _Term(
        lambda r, _: r.usable & (r.facts["above_prediction"] > 0), ("above_prediction",)
    ),
    sums.HITS: _Term(Rows.hit),
    sums.TIED: _Term(Rows.tie_decided, ("above", "ties")),
    sums.GAIN: _Term(lambda r, k: r.xp.where(r.hit(k), math.log(2) / r.xp.log(r.place + 1), 0)),
    sums.RECIPROCAL_RANK: _Term(lambda r, _: 1 / r.place),
    sums.NLL: _Term(lambda r, _: r.real("nll"), ("nll",)),
    sums.SUPPORT: _Term(lambda r, _: r.scored),
    sums.TRUE_POSITIVES: _Term(lambda r, _: r.hit(1)),
    sums.PREDICTED: _Term(lambda r, _: r.usable, ("prediction",)),
    sums.CONFUSION: _Term(lambda r, _: r.usable, ("prediction",)),
    sums.BIN_ROWS: _Term(lambda r, _: r.scored, ("confidence",)),
    sums.BIN_HITS: _Term(lambda r, _: r.likeliest_is_right, ("confidence", "probability_rank")),
    sums.BIN_CONFIDENCE: _Term(lambda r, _: r.real("confidence"), ("confidence",)),
    sums.RANK_ROWS: _Term(lambda r, _: r.hit(CURVE_LENGTH)),
}


def term(key: Sum, rows: Rows) -> Array:
    return _TERMS[key.at(None)].of(rows, key.k)


def facts_for(keys: Iterable[Sum]) -> set[str]:
    return {"rank", *(fact for key in keys for fact in _TERMS[key.at(None)].facts)}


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
