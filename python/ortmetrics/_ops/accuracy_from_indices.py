"""AccuracyFromIndices: how many rows list their label."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._ops import arrays
from ortmetrics._ops.accuracy import Accuracy, counted
from ortmetrics._ops.nodes import FLOAT, INT64, Built, Operand, Shape, make_node

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


def build(
    indices: Operand,
    labels: Operand,
    outputs: Sequence[str] = ("accuracy", "correct", "total"),
    *,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "AccuracyFromIndices",
) -> Built:
    """Builds an `AccuracyFromIndices` node, which counts the rows that list their label.

    Args:
        indices: The predicted classes, `[..., k]`, by name or as a `ValueInfoProto`.
        labels: The integer labels, shaped as the indices without the last axis, or with 1 there.
        outputs: Names for the accuracy, the hits and the rows counted. "" skips one.
        ignore_index: The label of rows that count nowhere.
        wait: If false, a bad label on CUDA poisons the outputs instead of failing the run.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: `outputs` is a string, names nothing or is too long; or an integer attribute is
            not an integer.

    Example:
        >>> import ortmetrics as om
        >>> node, outputs = om.ops.accuracy_from_indices("top5", "labels", ["", "hits"])
        >>> list(node.input), [output.name for output in outputs]
        (['top5', 'labels'], ['hits'])
    """
    declared: list[tuple[int, Shape]] = [(FLOAT, []), (INT64, []), (INT64, [])]
    attributes = {"ignore_index": ignore_index}
    return make_node(
        "AccuracyFromIndices", name, [indices, labels], outputs, declared, attributes, wait
    )


def compute(indices: ArrayLike, labels: ArrayLike, ignore_index: int = -100) -> Accuracy:
    """Counts the rows whose label is among their indices.

    Args:
        indices: The predicted classes, `[..., k]`. A negative one matches nothing.
        labels: Integers, shaped as the indices without the last axis, or with 1 there.
        ignore_index: The label of rows that count nowhere.

    Returns:
        `accuracy`, `correct` and `total`, as scalars. With no rows, the accuracy is NaN.

    Raises:
        DataError: The labels are not integers, do not fit the indices' shape, or are negative and
            not ignored.

    Example:
        >>> import ortmetrics as om
        >>> float(om.reference.accuracy_from_indices([[4, 2], [0, 1]], [2, 3]).accuracy)
        0.5
    """
    listed = np.asarray(indices, np.int64)
    wanted = arrays.shaped_labels(labels, listed.shape, -1)
    scored = wanted != ignore_index
    arrays.check_range("label", wanted, scored, np.inf)
    return counted(((listed == wanted[..., None]).any(-1) & scored).sum(), scored.sum())


def portable(body: "Body") -> list["Tensor"]:
    indices = body.inputs[0].astype(np.int64)
    dims = indices.dims()
    rows = body.ints(dims[:-1], 1).prod(keepdims=True)
    labels = body.inputs[1].astype(np.int64).reshape(rows, 1)
    scored = ~(labels == body.attribute("ignore_index", default=-100))
    listed = body.count(indices.reshape(rows, dims[-1:]) == labels, 1, keepdims=True) > 0
    return body.counts(scored & (labels < 0), body.count(scored & listed), body.count(scored))
