"""Each op in plain NumPy and float64. Written to be read, not to be fast."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ortmetrics._errors import DataError, OptionError
from ortmetrics.ops import ScoreKind, check_kind

Array = NDArray[Any]

IGNORED_RANK = -1
NAN_RANK = -2
BAD_LABEL_RANK = -3


class Accuracy(NamedTuple):
    accuracy: Array
    correct: Array
    total: Array


class LabelStats(NamedTuple):
    rank: Array
    ties: Array
    prediction: Array
    nll: Array
    confidence: Array


class Divergence(NamedTuple):
    kl: Array
    agree: Array


def accuracy(
    scores: ArrayLike,
    labels: ArrayLike,
    top_k: int | Sequence[int] = 1,
    axis: int = -1,
    ignore_index: int = -100,
) -> Accuracy:
    ks = _checked_top_k(top_k)
    rank = _ranks(*_rows(scores, labels, axis), ignore_index).ravel()
    correct = ((rank >= 0) & (rank < ks[..., None])).sum(-1)
    return _counted(correct, (rank != IGNORED_RANK).sum())


def classification_error(
    scores: ArrayLike, labels: ArrayLike, top_k: int = 1, axis: int = -1, ignore_index: int = -100
) -> Array:
    rank = _ranks(*_rows(scores, labels, axis), ignore_index)
    return np.asarray((rank == NAN_RANK) | (rank >= _checked_top_k(top_k)), np.float32)


def accuracy_from_indices(
    indices: ArrayLike, labels: ArrayLike, ignore_index: int = -100
) -> Accuracy:
    listed = np.asarray(indices, np.int64)
    wanted = _shaped_labels(labels, listed.shape, -1)
    scored = wanted != ignore_index
    _check_range("label", wanted, scored, np.inf)
    return _counted(((listed == wanted[..., None]).any(-1) & scored).sum(), scored.sum())


def in_top_k(scores: ArrayLike, targets: ArrayLike, k: int, axis: int = -1) -> Array:
    rows, wanted = _rows(scores, targets, axis)
    in_range = (wanted >= 0) & (wanted < rows.shape[-1])
    above = (rows > _score_at(rows, wanted)[..., None]).sum(-1)
    return np.asarray(in_range & np.isfinite(rows).all(-1) & (above < k))


def sparse_to_dense(
    indices: ArrayLike,
    values: ArrayLike,
    shape_source: ArrayLike | None = None,
    output_first_dim: int = 0,
) -> Array:
    where, addends = np.asarray(indices), np.asarray(values)
    if where.ndim != 1 or addends.shape[:1] != where.shape:
        raise DataError(f"indices of shape {where.shape} do not fit values {addends.shape}")
    if shape_source is None:
        rows = output_first_dim or int(where.max(initial=-1)) + 1
    elif output_first_dim:
        raise OptionError("give output_first_dim or shape_source, not both")
    else:
        rows = np.shape(shape_source)[0]
    _check_range("index", where, True, rows)
    wide = addends.dtype if addends.dtype.kind == "i" else np.dtype(np.float64)
    dense = np.zeros((rows, *addends.shape[1:]), wide)
    with np.errstate(all="ignore"):
        np.add.at(dense, where, addends.astype(wide))
        return dense.astype(addends.dtype)


@np.errstate(all="ignore")
def label_stats(
    scores: ArrayLike,
    labels: ArrayLike,
    axis: int = -1,
    ignore_index: int = -100,
    kind: ScoreKind = "logits",
) -> LabelStats:
    rows, wanted = _rows(scores, labels, axis)
    rank = _ranks(rows, wanted, ignore_index)
    logs = np.log(rows) if check_kind(kind) == "probabilities" else rows
    if kind == "logits":
        logs = 2 * _half_log_softmax(rows)
    usable = rank >= 0
    blank = np.where(rank == IGNORED_RANK, 0, np.nan)
    peak = rows.max(-1, initial=-np.inf)
    confidence = peak if kind == "probabilities" else np.exp(logs.max(-1, initial=-np.inf))
    return LabelStats(
        rank,
        np.where(usable, (rows == _score_at(rows, wanted)[..., None]).sum(-1) - 1, 0),
        np.where(usable, rows.argmax(-1) if rows.shape[-1] else -1, -1),
        np.where(usable, -_score_at(logs, wanted), blank).astype(np.float32),
        np.where(usable, confidence, blank).astype(np.float32),
    )


@np.errstate(all="ignore")
def scores_above(
    scores: ArrayLike, labels: ArrayLike, axis: int = -1, ignore_index: int = -100
) -> Array:
    """The sixth output of LabelStats: the rank if the label won every tie."""
    rows, wanted = _rows(scores, labels, axis)
    rank = _ranks(rows, wanted, ignore_index)
    return np.where(rank >= 0, (rows > _score_at(rows, wanted)[..., None]).sum(-1), rank)


@np.errstate(all="ignore")
def divergence(
    reference: ArrayLike, candidate: ArrayLike, axis: int = -1, kind: ScoreKind = "logits"
) -> Divergence:
    a, b = _classes_last(reference, axis), _classes_last(candidate, axis)
    if a.shape != b.shape:
        raise DataError(f"reference is {np.shape(reference)}, but candidate {np.shape(candidate)}")
    has_nan = np.isnan(a).any(-1) | np.isnan(b).any(-1)
    agree = (a.argmax(-1) == b.argmax(-1)) & ~has_nan
    if check_kind(kind) == "probabilities":
        a, b = np.log(a), np.log(b)
    half_p, half_q = _half_log_softmax(a), _half_log_softmax(b)
    terms = np.where(half_q == -np.inf, np.inf, np.exp(2 * half_p) * (half_p - half_q))
    kl = 2 * np.where(half_p == -np.inf, 0, terms).sum(-1)
    return Divergence(np.where(has_nan, np.nan, kl).astype(np.float32), np.asarray(agree))


def _classes_last(scores: ArrayLike, axis: int) -> Array:
    with np.errstate(invalid="ignore"):
        array = np.asarray(scores).astype(np.float64)
    if not -array.ndim <= axis < array.ndim:
        raise OptionError(f"axis {axis} is out of range for scores of shape {array.shape}")
    return np.moveaxis(array, axis, -1)


def _rows(scores: ArrayLike, labels: ArrayLike, axis: int) -> tuple[Array, Array]:
    return _classes_last(scores, axis), _shaped_labels(labels, np.shape(scores), axis)


def _shaped_labels(labels: ArrayLike, shape: tuple[int, ...], axis: int) -> Array:
    array = np.asarray(labels)
    if array.dtype.kind not in "iu" and array.size:
        raise DataError(f"labels are {array.dtype}, but must be integers")
    before, after = shape[:axis], shape[axis:][1:]
    if array.shape not in (before + after, (*before, 1, *after)):
        raise DataError(f"labels of shape {array.shape} do not fit {shape} along axis {axis}")
    return array.astype(np.int64).reshape(before + after)


def _score_at(rows: Array, labels: Array) -> Array:
    """NaN where the label is out of range."""
    classes = rows.shape[-1]
    padded = np.concatenate([rows, np.full((*rows.shape[:-1], 1), np.nan)], -1)
    inside = np.where((labels >= 0) & (labels < classes), labels, classes)
    return np.take_along_axis(padded, inside[..., None], -1)[..., 0]


def _ranks(rows: Array, labels: Array, ignore_index: int) -> Array:
    scored = labels != ignore_index
    _check_range("label", labels, scored, rows.shape[-1])
    target = _score_at(rows, labels)[..., None]
    earlier = np.arange(rows.shape[-1]) < labels[..., None]
    rank = ((rows > target) | ((rows == target) & earlier)).sum(-1)
    return np.where(scored, np.where(np.isnan(rows).any(-1), NAN_RANK, rank), IGNORED_RANK)


def _half_log_softmax(rows: Array) -> Array:
    """Halved, because two finite scores can lie further apart than float64 holds."""
    peak = rows.max(-1, keepdims=True, initial=-np.inf)
    half = np.where(rows == peak, 0, rows / 2 - peak / 2)  # infinite peaks share the mass
    return half - np.log(np.exp(2 * half).sum(-1, keepdims=True)) / 2


def _checked_top_k(top_k: int | Sequence[int]) -> Array:
    ks = np.asarray(top_k)
    if (ks < 1).any():
        raise OptionError(f"top_k is {top_k}, but must be at least 1")
    return ks


def _check_range(noun: str, values: Array, counted: Array | bool, end: float) -> None:
    bad = np.flatnonzero(counted & ((values < 0) | (values >= end)))
    if bad.size:
        value = values.flat[bad[0]]
        raise DataError(f"{noun} {value} at row {bad[0]} is outside the valid range [0, {end})")


def _counted(correct: ArrayLike, total: ArrayLike) -> Accuracy:
    with np.errstate(invalid="ignore"):
        share = np.divide(correct, total)
    return Accuracy(np.asarray(share, np.float32), np.asarray(correct), np.asarray(total))
