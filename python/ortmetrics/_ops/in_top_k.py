"""InTopK: TensorFlow's op, in which ties all hit and nothing raises."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._ops import arrays
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.nodes import BOOL, Built, Input, make_node, row_shape

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


def build(
    scores: Input,
    targets: Input,
    outputs: Sequence[str] = ("in_top_k",),
    *,
    k: int | Input,
    axis: int = -1,
    name: str = "InTopK",
) -> Built:
    """`k` is a number, or the tensor that holds it."""
    inputs, attributes = [scores, targets], {"axis": axis}
    if isinstance(k, Input):
        inputs.append(k)
    else:
        attributes["k"] = k
    return make_node("InTopK", name, inputs, outputs, [(BOOL, row_shape(scores, axis))], attributes)


def compute(scores: ArrayLike, targets: ArrayLike, k: int, axis: int = -1) -> Array:
    rows, wanted = arrays.labelled_rows(scores, targets, axis)
    in_range = (wanted >= 0) & (wanted < rows.shape[-1])
    above = (rows > arrays.score_at(rows, wanted)[..., None]).sum(-1)
    return np.asarray(in_range & np.isfinite(rows).all(-1) & (above < k))


def portable(body: "Body") -> list["Tensor"]:
    rows = body.ranked(ignores=False)
    k = body.inputs[2].astype(np.int64).reshape() if body.form.inputs == 3 else body.attribute("k")
    finite = rows.count(~(abs(rows.values) < np.inf)) == 0
    return [rows.per_row(rows.in_range & finite & (rows.above < k))]
