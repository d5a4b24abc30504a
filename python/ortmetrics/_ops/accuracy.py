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
from ortmetrics._ops.nodes import FLOAT, INT64, Built, Operand, Shape, make_node

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


class Accuracy(NamedTuple):
    accuracy: Array
    correct: Array
    total: Array


def build(
    scores: Operand,
    labels: Operand,
    outputs: Sequence[str] = ("accuracy", "correct", "total"),
    *,
    top_k: int | Sequence[int] = 1,
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "Accuracy",
) -> Built:
    """Builds an `Accuracy` node, which counts the rows whose label is in the top k.

    Args:
        scores: The scores, by name or as a `ValueInfoProto`.
        labels: The integer labels, shaped as the scores without `axis`, or with 1 there.
        outputs: Names for the accuracy, the hits, the rows counted, the rows that a tie decided and
            the rows with a NaN. Later ones may be left off, and "" skips one.
        top_k: One k, which gives scalars, or a list of up to 256, which gives vectors.
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.
        wait: If false, a bad label on CUDA poisons the outputs instead of failing the run.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: A k is below 1; `top_k` is empty or too long; `outputs` is a string, names
            nothing or is too long; or an integer attribute is not an integer.

    Example:
        >>> import ortmetrics as om
        >>> node, outputs = om.ops.accuracy("scores", "labels", top_k=[1, 5])
        >>> node.op_type, [output.name for output in outputs]
        ('Accuracy', ['accuracy', 'correct', 'total'])
    """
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
    """Counts the rows whose label is in the top k.

    Ties go to the lower index, and a row with a NaN is a miss.

    Args:
        scores: Scores of any rank.
        labels: Integers, shaped as the scores without `axis`, or with 1 there.
        top_k: One k, or a list of them.
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.

    Returns:
        `accuracy` and `correct`, each shaped as `top_k`, and `total`. With no rows, the accuracy is
        NaN.

    Raises:
        DataError: The labels are not integers, do not fit the scores' shape, or name no class.
        OptionError: A k is below 1, or `axis` is out of range.

    Example:
        >>> import ortmetrics as om
        >>> result = om.reference.accuracy([[1, 9, 0], [5, 3, 4]], [1, 2], top_k=[1, 2])
        >>> result.accuracy.tolist(), result.correct.tolist(), int(result.total)
        ([0.5, 1.0], [1, 2], 2)
    """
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
