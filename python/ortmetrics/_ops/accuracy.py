"""Accuracy: how many rows have their label among the k highest scores."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._errors import OptionError
from ortmetrics._ops import arrays
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.domain import IGNORED_RANK, MAX_TOP_KS
from ortmetrics._ops.nodes import FLOAT, INT64, Built, Input, Shape, make_node

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


class Accuracy(NamedTuple):
    accuracy: Array
    correct: Array
    total: Array


def build(
    scores: Input,
    labels: Input,
    outputs: Sequence[str] = ("accuracy", "correct", "total"),
    *,
    top_k: int | Sequence[int] = 1,
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "Accuracy",
) -> Built:
    """A fourth output counts the rows that a tie decided, and a fifth those with a NaN."""
    ks: Any = list(top_k) if isinstance(top_k, Sequence) else top_k
    per_k: Shape = [len(ks)] if isinstance(ks, list) else []
    check_top_k(ks if isinstance(ks, list) else [ks])
    declared = [(FLOAT, per_k), (INT64, per_k), (INT64, []), (INT64, per_k), (INT64, [])]
    attributes = {"top_k": ks, "axis": axis, "ignore_index": ignore_index}
    return make_node("Accuracy", name, [scores, labels], outputs, declared, attributes, wait)


def compute(
    scores: ArrayLike,
    labels: ArrayLike,
    top_k: int | Sequence[int] = 1,
    axis: int = -1,
    ignore_index: int = -100,
) -> Accuracy:
    ks = top_k_array(top_k)
    rank = arrays.ranks(*arrays.labelled_rows(scores, labels, axis), ignore_index).ravel()
    correct = ((rank >= 0) & (rank < ks[..., None])).sum(-1)
    return counted(correct, (rank != IGNORED_RANK).sum())


def portable(body: "Body") -> list["Tensor"]:
    rows = body.ranked()
    top_k = body.attribute("top_k", default=1, is_list=body.form.k_list)
    ks = top_k.reshape(-1, 1, 1, 1)

    def per_k(mask: "Tensor") -> "Tensor":
        flat = body.op("Flatten", rows.usable & mask, axis=1)
        return body.count(flat, 1).reshape(top_k.dims())

    tied = per_k((rows.above < ks) & (rows.above + rows.equal > ks))
    nan_rows = body.count(rows.has_nan & ~rows.ignored)
    return body.counts(rows.bad, per_k(rows.rank < ks), body.count(~rows.ignored), tied, nan_rows)


def check_top_k(ks: list[int]) -> None:
    if not 1 <= len(ks) <= MAX_TOP_KS:
        raise OptionError(f"top_k has {len(ks)} values, but must have 1 to {MAX_TOP_KS}")
    if bad := [k for k in ks if not isinstance(k, Integral) or k < 1]:
        raise OptionError(f"top_k is {bad[0]!r}, but must be an integer of at least 1")


def top_k_array(top_k: int | Sequence[int]) -> Array:
    ks = np.asarray(top_k)
    if (ks < 1).any():
        raise OptionError(f"top_k is {top_k}, but must be at least 1")
    return ks


def counted(correct: ArrayLike, total: ArrayLike) -> Accuracy:
    with np.errstate(invalid="ignore"):
        share = np.divide(correct, total)
    return Accuracy(np.asarray(share, np.float32), np.asarray(correct), np.asarray(total))
