"""InTopK: TensorFlow's op, in which ties all hit and nothing raises."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._ops import arrays
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.nodes import BOOL, Built, Operand, make_node, row_shape

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


def build(
    scores: Operand,
    targets: Operand,
    outputs: Sequence[str] = ("in_top_k",),
    *,
    k: int | Operand,
    axis: int = -1,
    name: str = "InTopK",
) -> Built:
    """Builds an `InTopK` node, which follows TensorFlow: every tied class hits.

    Args:
        scores: The scores, by name or as a `ValueInfoProto`.
        targets: The integer labels, shaped as the scores without `axis`, or with 1 there.
        outputs: A list with the name of the one output.
        k: A number, or the tensor that holds it.
        axis: The class axis of the scores.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: `axis` is out of the scores' declared rank; `outputs` is a string, names
            nothing or is too long; or an integer attribute is not an integer.

    Example:
        >>> import ortmetrics as om
        >>> list(om.ops.in_top_k("scores", "targets", k=5).node.input)
        ['scores', 'targets']
        >>> list(om.ops.in_top_k("scores", "targets", k="k").node.input)
        ['scores', 'targets', 'k']
    """
    inputs, attributes = [scores, targets], {"axis": axis}
    if isinstance(k, Operand):
        inputs.append(k)
    else:
        attributes["k"] = k
    return make_node("InTopK", name, inputs, outputs, [(BOOL, row_shape(scores, axis))], attributes)


def compute(scores: ArrayLike, targets: ArrayLike, k: int, axis: int = -1) -> Array:
    """Says for each row whether fewer than k scores are above the target's, as TensorFlow does.

    Args:
        scores: Scores of any rank.
        targets: Integers, shaped as the scores without `axis`, or with 1 there.
        k: How many of the highest scores count as a hit.
        axis: The class axis of the scores.

    Returns:
        A bool for each row. It is false if the target is out of range, if the row has a NaN or an
        infinity, or if k is below 1.

    Raises:
        DataError: The targets are not integers, or do not fit the scores' shape.
        OptionError: `axis` is out of range.

    Example:
        >>> import ortmetrics as om
        >>> om.reference.in_top_k([[7, 7, 0], [7, 7, 0]], [1, 2], k=1).tolist()
        [True, False]
    """
    rows, wanted = arrays.labelled_rows(scores, targets, axis)
    in_range = (wanted >= 0) & (wanted < rows.shape[-1])
    above = (rows > arrays.score_at(rows, wanted)[..., None]).sum(-1)
    return np.asarray(in_range & np.isfinite(rows).all(-1) & (above < k))


def portable(body: "Body") -> list["Tensor"]:
    rows = body.ranked(ignores=False)
    k = body.inputs[2].astype(np.int64).reshape() if body.form.inputs == 3 else body.attribute("k")
    finite = rows.count(~(abs(rows.values) < np.inf)) == 0
    return [rows.per_row(rows.in_range & finite & (rows.above < k))]
