"""Adds one of our ops to a graph under construction."""

from collections.abc import Collection, Sequence
from typing import Any

import onnx_ir as ir

from ortmetrics._graph.builder import Tensor
from ortmetrics.ops import DOMAIN


def add_op(
    op: str,
    inputs: Sequence[Tensor],
    outputs: dict[str, tuple[ir.DataType, int]],
    wanted: Collection[str] | None = None,
    **attributes: Any,
) -> dict[str, Tensor]:
    """`outputs` has the type and rank of each, which some providers insist on.

    Those that are not wanted are left out.
    """
    dtypes = [dtype for dtype, _ in outputs.values()]
    tensors = inputs[0].builder.node(op, inputs, dtypes, DOMAIN, **attributes)
    made = {
        name: tensor.declared([None] * rank)
        for (name, (_, rank)), tensor in zip(outputs.items(), tensors, strict=True)
    }
    for name in made.keys() - (made if wanted is None else wanted):
        made.pop(name).value.name = ""
    return made
