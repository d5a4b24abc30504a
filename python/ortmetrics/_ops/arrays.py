"""What the NumPy forms share. They work in float64, and are written to be read, not to be fast."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortmetrics._errors import DataError, OptionError
from ortmetrics._ops.domain import IGNORED_RANK, NAN_RANK

Array = NDArray[Any]


def classes_last(scores: ArrayLike, axis: int) -> Array:
    with np.errstate(invalid="ignore"):
        array = np.asarray(scores).astype(np.float64)
    if not -array.ndim <= axis < array.ndim:
        raise OptionError(f"axis {axis} is out of range for scores of shape {array.shape}")
    return np.moveaxis(array, axis, -1)


def labelled_rows(scores: ArrayLike, labels: ArrayLike, axis: int) -> tuple[Array, Array]:
    return classes_last(scores, axis), shaped_labels(labels, np.shape(scores), axis)


def shaped_labels(labels: ArrayLike, shape: tuple[int, ...], axis: int) -> Array:
    array = np.asarray(labels)
    if array.dtype.kind not in "iu" and array.size:
        raise DataError(f"labels are {array.dtype}, but must be integers")
    before, after = shape[:axis], shape[axis:][1:]
    if array.shape not in (before + after, (*before, 1, *after)):
        raise DataError(f"labels of shape {array.shape} do not fit {shape} along axis {axis}")
    return array.astype(np.int64).reshape(before + after)


def score_at(rows: Array, labels: Array) -> Array:
    """NaN where the label is out of range."""
    classes = rows.shape[-1]
    padded = np.concatenate([rows, np.full((*rows.shape[:-1], 1), np.nan)], -1)
    inside = np.where((labels >= 0) & (labels < classes), labels, classes)
    return np.take_along_axis(padded, inside[..., None], -1)[..., 0]


def ranks(rows: Array, labels: Array, ignore_index: int) -> Array:
    scored = labels != ignore_index
    check_range("label", labels, scored, rows.shape[-1])
    target = score_at(rows, labels)[..., None]
    earlier = np.arange(rows.shape[-1]) < labels[..., None]
    rank = ((rows > target) | ((rows == target) & earlier)).sum(-1)
    return np.where(scored, np.where(np.isnan(rows).any(-1), NAN_RANK, rank), IGNORED_RANK)


def half_log_softmax(rows: Array) -> Array:
    """Halved, because two finite scores can lie further apart than float64 holds."""
    peak = rows.max(-1, keepdims=True, initial=-np.inf)
    half = np.where(rows == peak, 0, rows / 2 - peak / 2)  # infinite peaks share the mass
    return half - np.log(np.exp(2 * half).sum(-1, keepdims=True)) / 2


def check_range(noun: str, values: Array, counted: Array | bool, end: float) -> None:
    bad = np.flatnonzero(counted & ((values < 0) | (values >= end)))
    if bad.size:
        value = values.flat[bad[0]]
        raise DataError(f"{noun} {value} at row {bad[0]} is outside the valid range [0, {end})")
