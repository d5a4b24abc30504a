"""Declares every sum, and adds sums up. Only here is a sum's stored name written or parsed."""

import enum
import functools
import re
from typing import Any, NamedTuple

import numpy as np
import scipy  # it loads each of its parts on first use

from ortmetrics._errors import DataError

CALIBRATION_BINS = 15
CURVE_LENGTH = 20


class Unit(enum.IntEnum):
    """What each row adds."""

    COUNT = enum.auto()  # 0 or 1, whatever its weight
    WEIGHT = enum.auto()  # 0 or its weight
    CREDIT = enum.auto()  # a share of its weight
    REAL = enum.auto()  # its weight times any number, be that infinite or NaN


class Index(enum.IntEnum):
    """What picks the entry that a row adds to."""

    LABEL = enum.auto()
    PREDICTION = enum.auto()
    LABEL_AND_PREDICTION = enum.auto()  # held as a sparse matrix
    CONFIDENCE = enum.auto()
    RANK = enum.auto()

    @property
    def is_by_class(self) -> bool:
        return self in (Index.LABEL, Index.PREDICTION)

    def shape(self, classes: Any) -> tuple[Any, ...]:
        if self == Index.LABEL_AND_PREDICTION:
            return classes, classes
        if self.is_by_class:
            return (classes,)
        return (CALIBRATION_BINS if self == Index.CONFIDENCE else CURVE_LENGTH,)


class Moment(enum.StrEnum):
    """An interval needs two more sums of each sample's own total."""

    PLAIN = ""
    SQUARED = "^2"
    TIMES_ROWS = "*rows"


class Sum(NamedTuple):
    """Says what was added up. Its `str` is its name in grafts and reports."""

    quantity: str
    unit: Unit
    by: Index | None = None  # None for one number
    k: int | None = None
    is_change: bool = False  # a candidate's, less the reference's
    moment: Moment = Moment.PLAIN

    def at(self, k: int | None) -> "Sum":
        return _varied(self, k=k)

    def with_moment(self, moment: Moment) -> "Sum":
        return _varied(self, moment=moment)

    @property
    def change(self) -> "Sum":
        return _varied(self, is_change=True, unit=Unit.REAL)

    def __str__(self) -> str:
        change = "change:" if self.is_change else ""
        at = "" if self.k is None else f"@{self.k}"
        return f"{change}{self.quantity}{at}{self.moment}"


@functools.lru_cache(4096)  # each of 100,000 groups asks again
def _varied(base: Sum, **fields: Any) -> Sum:
    return base._replace(**fields)


_DECLARED: dict[str, Sum] = {}
_STORED_NAME = re.compile(r"(change:)?([a-z0-9_]+)(?:@([0-9]{1,10}))?(\^2|\*rows|)")


def _declare(quantity: str, unit: Unit, by: Index | None = None) -> Sum:
    return _DECLARED.setdefault(quantity, Sum(quantity, unit, by))


ROWS = _declare("rows", Unit.WEIGHT)
UNWEIGHTED_ROWS = _declare("unweighted_rows", Unit.COUNT)  # only where there are weights
SAMPLES = _declare("samples", Unit.COUNT)  # those with a row to score
NAN_ROWS = _declare("nan_rows", Unit.COUNT)
BAD_LABELS = _declare("bad_labels", Unit.COUNT)
IMPOSSIBLE_ROWS = _declare("impossible_rows", Unit.COUNT)
OVERRULED_ROWS = _declare("overruled_rows", Unit.COUNT)
HITS = _declare("hits", Unit.WEIGHT)
TIED = _declare("tied", Unit.COUNT)
GAIN = _declare("gain", Unit.CREDIT)
RECIPROCAL_RANK = _declare("reciprocal_rank", Unit.CREDIT)
NLL = _declare("nll", Unit.REAL)
SUPPORT = _declare("support", Unit.WEIGHT, Index.LABEL)
TRUE_POSITIVES = _declare("true_positives", Unit.WEIGHT, Index.LABEL)
PREDICTED = _declare("predicted", Unit.WEIGHT, Index.PREDICTION)
CONFUSION = _declare("confusion", Unit.WEIGHT, Index.LABEL_AND_PREDICTION)
BIN_ROWS = _declare("bin_rows", Unit.WEIGHT, Index.CONFIDENCE)
BIN_HITS = _declare("bin_hits", Unit.WEIGHT, Index.CONFIDENCE)
BIN_CONFIDENCE = _declare("bin_confidence", Unit.REAL, Index.CONFIDENCE)
RANK_ROWS = _declare("rank_rows", Unit.WEIGHT, Index.RANK)
# Of a reference and a candidate
AGREE = _declare("agree", Unit.WEIGHT)
KL = _declare("kl", Unit.REAL)
LOST = _declare("lost", Unit.COUNT)
GAINED = _declare("gained", Unit.COUNT)

# The values are float64, so whole numbers are exact up to 2**53.
Sums = dict[Sum, Any]


def sum_named(name: str) -> Sum:
    """The reverse of `str`."""
    match = _STORED_NAME.fullmatch(name)
    if not match or match[2] not in _DECLARED:
        raise ValueError(f"no sum is called {name!r}")
    declared = _DECLARED[match[2]].at(int(match[3]) if match[3] else None)
    return (declared.change if match[1] else declared).with_moment(Moment(match[4]))


def add_sums(a: Sums, b: Sums) -> Sums:
    """A sum that only one has would cover only part of the rows, and is left out."""
    shared = [key for key in a if key in b]
    for key in shared:
        if np.shape(a[key]) != np.shape(b[key]):
            raise DataError(
                f"the class count changed: {key} has {np.shape(a[key])} and {np.shape(b[key])}"
            )
    return {key: a[key] + b[key] for key in shared}


def with_unit_moments(sums: Sums) -> Sums:
    """Counts from an accuracy op are sums of zeros and ones, which are their own squares."""
    if SAMPLES in sums or ROWS not in sums:
        return sums
    moments = {key.with_moment(moment): count for key, count in sums.items() for moment in Moment}
    return sums | moments | {SAMPLES: sums[ROWS]}


def confusion_matrix(cells: Any, weights: Any, classes: int) -> Any:
    """From positions in the flattened matrix. Duplicates sum, and zeros take no room."""
    kept = weights != 0
    places = np.divmod(cells[kept].astype(np.int64), classes)
    return scipy.sparse.csr_array((weights[kept], places), (classes, classes))
