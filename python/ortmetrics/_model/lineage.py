"""What the nodes that produce a tensor say about it: its class axis, and its kind of scores."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

import onnx_ir as ir
from numpy.typing import NDArray

from ortmetrics._inputs import Dim
from ortmetrics.ops import SCORE_KINDS, ScoreKind

MATRIX_PRODUCTS = {
    "MatMul", "Gemm", "FusedMatMul", "MatMulInteger", "MatMulIntegerToFloat", "MatMulNBits",
    "DynamicQuantizeMatMul", "QLinearMatMul", "QGemm",
}  # fmt: skip
_CONVOLUTIONS = {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "FusedConv"}
_SOFTMAXES = {"Softmax", "LogSoftmax", "QLinearSoftmax"}
_SIGMOIDS = {"Sigmoid", "QLinearSigmoid"}
# These keep both the shape and the meaning of their first input.
_RETYPING = {"Identity", "Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "Dropout"}
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather"}
_RESIZING = {"Resize", "Upsample"}
_AFFINE = {"Add", "Sub", "Mul", "Div", "BatchNormalization", "QLinearAdd", "QLinearMul"}
_ELEMENTWISE = {"Neg", "Tanh", "Relu", "Clip", "Where", *_AFFINE}
_POOLING = {
    "GlobalAveragePool", "QLinearGlobalAveragePool", "AveragePool", "GlobalMaxPool", "MaxPool",
    "ReduceMean", "Concat", "QLinearConcat", "Sum", "Mean",
}  # fmt: skip
# Where each quantizing op takes the scale of its output. The zero point comes next.
_OUTPUT_SCALE = {
    "QLinearConcat": 0, "QuantizeLinear": 1, "QLinearSigmoid": 3, "QLinearSoftmax": 3,
    "QLinearLeakyRelu": 3, "QLinearAveragePool": 3, "QLinearGlobalAveragePool": 3,
    "QLinearReduceMean": 3, "QLinearAdd": 6, "QLinearMul": 6, "QLinearConv": 6,
    "QLinearMatMul": 6, "QGemm": 7, "QLinearWhere": 7,
}  # fmt: skip
_OTHER = "other"  # known to be none of the kinds
_DERIVED = "derived"  # arithmetic on probabilities, which may or may not be some
_DEEPEST = 24  # nodes between an output and its head


def source_of(value: ir.Value, through: set[str] = _RETYPING | _RESHAPING) -> ir.Value:
    """The value before any trailing casts and reshapes."""
    while (node := value.producer()) and node.op_type in through and node.inputs[0]:
        value = node.inputs[0]
    return value


def uncast(value: ir.Value) -> ir.Value:
    return source_of(value, {"Identity", "Cast"})


def before_softmax(value: ir.Value) -> ir.Value:
    return source_of(value, _RETYPING | _RESHAPING | _SOFTMAXES | _SIGMOIDS | {"ZipMap"})


def is_constant(value: ir.Value) -> bool:
    return ir.convenience.get_const_tensor(uncast(value)) is not None


def constant_of(value: ir.Value | None) -> NDArray[Any] | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(uncast(value))
    return None if tensor is None else tensor.numpy()


def ancestors(*values: ir.Value) -> set[ir.Value]:
    """The values, and all that they are computed from, within subgraphs too."""
    found, waiting = set(values), list(values)
    while waiting:
        if (node := waiting.pop().producer()) is None:
            continue
        sources = [source for source in node.inputs if source]
        for attribute in node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH:
                sources.extend(attribute.as_graph().outputs)
        waiting += [source for source in sources if source not in found]
        found.update(sources)
    return found


def depends_on(value: ir.Value, source: ir.Value) -> bool:
    return source in ancestors(value)


def output_scaling(value: ir.Value) -> list[ir.Value]:
    """The scale of integer scores, then any zero point. Empty when the graph gives none."""
    node = source_of(value, {"Identity", "MaxPool", *_RESHAPING, *_RESIZING}).producer()
    if node is None or node.op_type not in _OUTPUT_SCALE:
        return []
    first = _OUTPUT_SCALE[node.op_type]
    return [source for source in node.inputs[first : first + 2] if source]


def ends_in_product(value: ir.Value, depth: int = 0) -> bool:
    """As a classifier's heads do. Features end in an activation or a norm instead."""
    node = source_of(value, _RETYPING | _RESHAPING | _RESIZING | _SOFTMAXES | _SIGMOIDS).producer()
    if node is None or depth > _DEEPEST or _normalizes(node):
        return False
    if node.op_type in _AFFINE | _POOLING:
        return any(ends_in_product(source, depth + 4) for source in node.inputs if source)
    return node.op_type in MATRIX_PRODUCTS | _CONVOLUTIONS


def class_axis(value: ir.Value, dims: Sequence[Dim], opset: int, depth: int = 0) -> int | None:
    node, rank = value.producer(), len(dims)
    if node is None or depth > _DEEPEST:
        return None
    op = node.op_type
    if op in _SOFTMAXES and len(axes := _softmax_axes(node, dims, opset)) == 1:
        return axes[0]
    if op in _CONVOLUTIONS:
        return rank - 1 if node.attributes.get_int("channels_last", 0) else 1
    if op in MATRIX_PRODUCTS:
        weights_first = node.inputs[0] is not None and is_constant(node.inputs[0])
        return rank - 2 if weights_first and rank > 2 else rank - 1
    if op == "Transpose" and node.inputs[0]:
        order = list(node.attributes.get_ints("perm") or reversed(range(rank)))
        if len(order) != rank:
            return None
        before = [dims[order.index(axis)] for axis in range(rank)]
        axis = class_axis(node.inputs[0], before, opset, depth + 1)
        return None if axis is None else order.index(axis)
    if op not in _RETYPING | _RESIZING | _ELEMENTWISE | _SIGMOIDS | _SOFTMAXES | {"Log", "If"}:
        return None
    for position, source in enumerate(_sources(value)):
        if (axis := class_axis(source, dims, opset, depth + 4 * position + 1)) is not None:
            return axis
    return None


def score_kind(
    value: ir.Value, dims: Sequence[Dim], axis: int | None, opset: int
) -> ScoreKind | None:
    """From the nodes that end the model, or else from the tensor's name."""
    binary = axis is None or dims[axis] == 1
    if not binary and _softmax_is_across_rows(value, dims, axis, opset):
        return None
    kinds, name = _kinds(value, binary, 0, {}), (value.name or "").lower()
    if kinds == {_DERIVED} and name == "probabilities":  # such as an ensemble's mean
        return "probabilities"
    if kinds:
        is_known = len(kinds) == 1 and kinds <= set(SCORE_KINDS)
        return cast(ScoreKind, kinds.pop()) if is_known else None
    if re.search(r"log_?(prob|softmax)", name):
        return "log_probabilities"
    return "logits" if "logit" in name else "probabilities" if "prob" in name else None


def _softmax_axes(node: ir.Node, dims: Sequence[Dim], opset: int) -> list[int]:
    """Those that it normalizes over. Before opset 13, that is all of them from `axis` on."""
    if node.op_type == "QLinearSoftmax":
        opset, default = node.attributes.get_int("opset", 13), -1
    else:
        default = -1 if opset >= 13 else 1
    first = node.attributes.get_int("axis", default) % len(dims)
    wide = [axis for axis in range(first, len(dims)) if dims[axis] != 1]
    return wide if opset < 13 and wide else [first]


def _softmax_is_across_rows(
    value: ir.Value, dims: Sequence[Dim], axis: int | None, opset: int
) -> bool:
    """Such a softmax leaves neither probabilities nor logits of the classes."""
    value = source_of(value, _RETYPING | _RESIZING | {"Log"})
    if (node := value.producer()) is None or axis is None:
        return False
    if node.op_type == "Transpose" and node.inputs[0]:
        order = list(node.attributes.get_ints("perm") or reversed(range(len(dims))))
        before = [dims[order.index(position)] for position in range(len(dims))]
        return _softmax_is_across_rows(node.inputs[0], before, order[axis], opset)
    return node.op_type in _SOFTMAXES and _softmax_axes(node, dims, opset) != [axis]


def _normalizes(node: ir.Node) -> bool:
    """A division by a length or a deviation, as a spelled-out layer norm or L2 norm ends."""
    if node.op_type != "Div" or node.inputs[1] is None:
        return False
    divisor = source_of(node.inputs[1], _RETYPING | _RESHAPING | {"Expand", "Clip", "Max", "Add"})
    maker = divisor.producer()
    return maker is not None and maker.op_type in ("Sqrt", "ReduceL2", "Pow")


def _sources(value: ir.Value) -> Iterator[ir.Value]:
    node = value.producer()
    assert node is not None
    if node.op_type == "If":
        position = node.outputs.index(value)
        return (branch.as_graph().outputs[position] for branch in node.attributes.values())
    inputs = node.inputs if node.op_type in _ELEMENTWISE | _POOLING else node.inputs[:1]
    return (source for source in inputs if source is not None)


def _kinds(value: ir.Value, binary: bool, depth: int, seen: dict[ir.Value, set[str]]) -> set[str]:
    """Empty when the nodes say nothing."""
    node = value.producer()
    if node is None or depth > _DEEPEST:
        return set()
    if direct := _kind_of_node(node, binary):
        return {direct}
    op = node.op_type
    keeps_kind = op in _RETYPING | _RESHAPING | _RESIZING | {"If"}
    if not keeps_kind and op not in _ELEMENTWISE | _POOLING | {"Log"}:
        return set()
    if value not in seen:
        seen[value] = set().union(*(_kinds(v, binary, depth + 1, seen) for v in _sources(value)))
    kinds = set(seen[value])
    if op == "Log":
        return {"log_probabilities"} if kinds == {"probabilities"} else {_OTHER}
    if keeps_kind or kinds <= {"logits"}:
        return kinds
    return {_OTHER if _OTHER in kinds else _DERIVED}


def _kind_of_node(node: ir.Node, binary: bool) -> str | None:
    op = node.op_type
    if op in MATRIX_PRODUCTS | _CONVOLUTIONS:
        return "logits"
    if op in _SOFTMAXES:
        return "log_probabilities" if op == "LogSoftmax" else "probabilities"
    if op in _SIGMOIDS:
        return "probabilities" if binary else _OTHER  # several sigmoids are no distribution
    if op == "Cast" and node.inputs[0] and output_scaling(node.inputs[0]):
        return _OTHER  # quantized integers, cast without their scale
    return _DERIVED if op == "Exp" else None
