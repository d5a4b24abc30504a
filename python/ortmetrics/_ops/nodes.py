"""Makes a node of one of our ops: as a `NodeProto`, or in a graph under construction."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from ortmetrics._errors import OptionError
from ortmetrics._ops.domain import DOMAIN

if TYPE_CHECKING:
    import onnx_ir as ir

    from ortmetrics._graph.builder import Tensor

Operand = str | ValueInfoProto
Shape = list[int | str | None] | None

BOOL, FLOAT, INT64 = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.INT64


class Built(NamedTuple):
    """A node, and the declarations of its outputs for `graph.output` or `graph.value_info`."""

    node: NodeProto
    outputs: list[ValueInfoProto]


def shape_of(value: Operand) -> Shape:
    if isinstance(value, str) or not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]


def row_shape(scores: Operand, axis: int) -> Shape:
    shape = shape_of(scores)
    if shape is not None:
        if not -len(shape) <= axis < len(shape):
            raise OptionError(f"axis {axis} is out of range for scores of shape {shape}")
        del shape[axis]
    return shape


def make_node(
    op: str,
    name: str,
    inputs: Sequence[Operand],
    outputs: Sequence[str],
    declared: Sequence[tuple[int, Shape]],
    attributes: dict[str, Any],
    wait: bool = True,
) -> Built:
    if isinstance(outputs, str) or not any(outputs) or len(outputs) > len(declared):
        raise OptionError(f"{op} takes a list of 1 to {len(declared)} outputs, not {outputs!r}")
    for key, value in attributes.items():
        if key not in ("scores", "top_k") and not isinstance(value, Integral):
            raise OptionError(f"{key} is {value!r}, but must be an integer")
    if not wait:
        attributes["wait"] = 0
    names = [value if isinstance(value, str) else value.name for value in inputs]
    node = helper.make_node(op, names, outputs, name=name, domain=DOMAIN, **attributes)
    infos = [
        helper.make_tensor_value_info(output, dtype, shape)
        for output, (dtype, shape) in zip(outputs, declared, strict=False)
        if output
    ]
    return Built(node, infos)


def add_op(
    op: str,
    inputs: Sequence["Tensor"],
    outputs: dict[str, tuple["ir.DataType", int]],
    wanted: Collection[str] | None = None,
    **attributes: Any,
) -> dict[str, "Tensor"]:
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
