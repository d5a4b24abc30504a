"""ClassificationError: for each row, whether it misses the top k."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._ops import arrays
from ortmetrics._ops.accuracy import check_top_k, top_k_array
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.domain import NAN_RANK
from ortmetrics._ops.nodes import FLOAT, Built, Operand, make_node, row_shape

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


def build(
    scores: Operand,
    labels: Operand,
    outputs: Sequence[str] = ("error",),
    *,
    top_k: int = 1,
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "ClassificationError",
) -> Built:
    """Builds a `ClassificationError` node, which marks each row that misses the top k.

    Args:
        scores: The scores, by name or as a `ValueInfoProto`.
        labels: The integer labels, shaped as the scores without `axis`, or with 1 there.
        outputs: A list with the name of the one output.
        top_k: How many of the highest scores count as a hit.
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.
        wait: If false, a bad label on CUDA poisons the outputs instead of failing the run.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: `top_k` is below 1; `axis` is out of the scores' declared rank; `outputs` is a
            string, names nothing or is too long; or an integer attribute is not an integer.

    Example:
        >>> import ortmetrics as om
        >>> node, outputs = om.ops.classification_error("scores", "labels", ["missed"], top_k=5)
        >>> node.op_type, outputs[0].name
        ('ClassificationError', 'missed')
    """
    check_top_k([top_k])
    declared = [(FLOAT, row_shape(scores, axis))]
    attributes = {"top_k": top_k, "axis": axis, "ignore_index": ignore_index}
    return make_node(
        "ClassificationError", name, [scores, labels], outputs, declared, attributes, wait
    )


def compute(
    scores: ArrayLike, labels: ArrayLike, top_k: int = 1, axis: int = -1, ignore_index: int = -100
) -> Array:
    """Marks each row whose label is not in the top k.

    Args:
        scores: Scores of any rank.
        labels: Integers, shaped as the scores without `axis`, or with 1 there.
        top_k: How many of the highest scores count as a hit.
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.

    Returns:
        A float32 for each row: 1 for a miss or a row with a NaN, and 0 for a hit or an ignored row.

    Raises:
        DataError: The labels are not integers, do not fit the scores' shape, or name no class.
        OptionError: `top_k` is below 1, or `axis` is out of range.

    Example:
        >>> import ortmetrics as om
        >>> om.reference.classification_error([[1, 9], [5, 3], [5, 3]], [1, 1, -100]).tolist()
        [0.0, 1.0, 0.0]
    """
    rank = arrays.ranks(*arrays.labelled_rows(scores, labels, axis), ignore_index)
    return np.asarray((rank == NAN_RANK) | (rank >= top_k_array(top_k)), np.float32)


def portable(body: "Body") -> list["Tensor"]:
    rows = body.ranked()
    missed = ~rows.ignored & ~(rows.usable & (rows.rank < body.attribute("top_k", default=1)))
    return [rows.per_row(body.where(rows.bad, np.nan, missed.astype(np.float32)))]
