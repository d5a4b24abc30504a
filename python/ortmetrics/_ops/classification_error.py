"""ClassificationError: for each row, whether it misses the top k."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._ops import arrays
from ortmetrics._ops.accuracy import check_top_k, top_k_array
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.domain import NAN_RANK
from ortmetrics._ops.nodes import FLOAT, Built, Input, make_node, row_shape

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


def build(
    scores: Input,
    labels: Input,
    outputs: Sequence[str] = ("error",),
    *,
    top_k: int = 1,
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "ClassificationError",
) -> Built:
    check_top_k([top_k])
    declared = [(FLOAT, row_shape(scores, axis))]
    attributes = {"top_k": top_k, "axis": axis, "ignore_index": ignore_index}
    return make_node(
        "ClassificationError", name, [scores, labels], outputs, declared, attributes, wait
    )


def compute(
    scores: ArrayLike, labels: ArrayLike, top_k: int = 1, axis: int = -1, ignore_index: int = -100
) -> Array:
    rank = arrays.ranks(*arrays.labelled_rows(scores, labels, axis), ignore_index)
    return np.asarray((rank == NAN_RANK) | (rank >= top_k_array(top_k)), np.float32)


def portable(body: "Body") -> list["Tensor"]:
    rows = body.ranked()
    missed = ~rows.ignored & ~(rows.usable & (rows.rank < body.attribute("top_k", default=1)))
    return [rows.per_row(body.where(rows.bad, np.nan, missed.astype(np.float32)))]
