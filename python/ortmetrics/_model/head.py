"""Finds an output head that treats each row on its own, and so can run on any part of them."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._graph.builder import Builder, Tensor
from ortmetrics._model.lineage import MATRIX_PRODUCTS, source_of
from ortmetrics._model.scores import ScoreOutput

_OLDEST_OPSET = 11
_SOFTMAXES = {"Softmax", "LogSoftmax"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
_QUANTIZERS = {"QuantizeLinear", "DequantizeLinear"}
_UNARY = {"Identity", "Cast", "Tanh", "Sigmoid", "Neg", "Relu", "Clip", "Log"}

_Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Head:
    hidden: ir.Value  # the rows that enter
    steps: Sequence[tuple[ir.Node, int]]  # each node, and which of its inputs holds the rows
    classes: int
    fusing: Collection[ir.Value]  # side inputs that must be rebuilt beside the product

    @property
    def side_inputs(self) -> list[ir.Value]:
        """Weights, biases and scales: the same for every row."""
        return [v for node, at in self.steps for i, v in enumerate(node.inputs) if v and i != at]

    def apply(self, b: Builder, rows: Tensor, moved: Mapping[ir.Value, ir.Value]) -> Tensor:
        """Repeats the head on [rows, features]. `moved` holds side inputs that live elsewhere."""

        def side(value: ir.Value | None) -> Tensor | None:
            if value is None:
                return None
            here = moved.get(value, value)
            return _rebuilt(b, here) if value in self.fusing else Tensor(b, here)

        for node, at in self.steps:
            rows = _repeat(
                b, node, [rows if i == at else side(v) for i, v in enumerate(node.inputs)]
            )
        return rows.reshape(-1, self.classes)


def find_head(scores: ScoreOutput, opset: int) -> Head | None:
    if scores.form != "scores" or scores.axis != len(scores.dims) - 1 or opset < _OLDEST_OPSET:
        return None
    if scores.label:  # it is decided from the whole scores
        return None
    steps: list[tuple[ir.Node, int]] = []
    value: ir.Value | None = scores.value
    reshaped = False
    while value and (node := value.producer()) and node.op_type not in MATRIX_PRODUCTS:
        if node.op_type == "Reshape":
            reshaped, at = True, 0
        elif (found := _row_input(node, None if reshaped else len(scores.dims), opset)) is None:
            return None
        else:
            steps.append((node, at := found))
        value = node.inputs[at]
    product = value.producer() if value else None
    classes = _product_width(product) if product else None
    if (
        not product
        or not classes
        or scores.classes not in ((classes,) if reshaped else (classes, None))
    ):
        return None
    steps.append((product, 0))
    hidden = product.inputs[0]
    assert hidden is not None
    node = hidden.producer()
    if node and node.op_type == "DequantizeLinear" and _row_input(node, None, opset) == 0:
        steps.append((node, 0))
        hidden = node.inputs[0] or hidden
    fusing = {value for value in product.inputs[1:] if value and _may_fuse(value)}
    return Head(hidden, steps[::-1], classes, fusing)


def _repeat(b: Builder, node: ir.Node, inputs: Sequence[Tensor | None]) -> Tensor:
    attributes = {name: attribute.value for name, attribute in node.attributes.items()}
    if node.op_type in _SOFTMAXES:
        attributes["axis"] = -1
    return b.node(node.op_type, inputs, [node.outputs[0].dtype], node.domain, **attributes)[0]


def _may_fuse(value: ir.Value) -> bool:
    """Whether ONNX Runtime may fuse these quantized weights with the product, which changes its
    arithmetic. It does so only within one graph, and not for weights that an embedding shares.
    """
    rearranging = {"Transpose", "Cast", "Identity"}
    node = source_of(value, rearranging).producer()
    if node is None or node.op_type != "DequantizeLinear" or node.inputs[0] is None:
        return False
    weights = source_of(node.inputs[0], rearranging)
    return len(weights.uses()) == 1 and len(node.outputs[0].uses()) == 1


def _rebuilt(b: Builder, value: ir.Value) -> Tensor:
    """A side input, made again from its constants."""
    if (constant := ir.convenience.get_const_tensor(value)) is not None:
        return b.op("Constant", dtype=constant.dtype, value=constant)
    node = value.producer()
    if node is None or node.op_type == "DynamicQuantizeLinear":
        return Tensor(b, value)
    return _repeat(b, node, [_rebuilt(b, source) if source else None for source in node.inputs])


def _row_input(node: ir.Node, rank: int | None, opset: int) -> int | None:
    """Which input holds the rows, if the node treats each row on its own."""
    shapes = [_side_shape(value) if value else () for value in node.inputs]
    row_inputs = [position for position, shape in enumerate(shapes) if shape is None]
    sides = [shape for shape in shapes if shape is not None]
    if len(row_inputs) != 1:
        return None
    if node.op_type in _SOFTMAXES:
        axis = node.attributes.get_int("axis", -1 if opset >= 13 else 1)
        return 0 if axis == -1 or axis + 1 == rank else None
    if node.op_type in _ARITHMETIC:
        return row_inputs[0] if all(_is_one_row(shape) for shape in sides) else None
    scalar_sides = all(np.prod(shape) == 1 for shape in sides)
    return (
        0 if node.op_type in _UNARY | _QUANTIZERS and row_inputs == [0] and scalar_sides else None
    )


def _is_one_row(shape: _Shape) -> bool:
    return all(size == 1 for size in shape[:-1])


def _product_width(node: ir.Node) -> int | None:
    number: Callable[..., Any] = node.attributes.get_int
    shapes = [_side_shape(value) if value else () for value in node.inputs[1:]]
    sides = [shape for shape in shapes if shape is not None]
    if len(sides) < len(shapes) or number("transA", 0) or number("transBatchA", 0):
        return None
    if node.op_type == "DynamicQuantizeMatMul":  # it takes its scale from all the rows
        return None
    if node.op_type == "MatMulNBits":
        return number("N")
    weights = sides.pop(2 if node.op_type in ("QLinearMatMul", "QGemm") else 0)
    if len(weights) != 2 or not all(map(_is_one_row, sides)):
        return None
    return weights[0 if number("transB", 0) else 1]


def _side_shape(value: ir.Value, depth: int = 0) -> _Shape | None:
    """The shape of a value that no row index enters into; None for any other."""
    if value.const_value is not None:
        return tuple(value.const_value.shape.numpy())
    node = value.producer()
    if node is None or depth > 4:
        return None
    if node.op_type == "Constant":
        constant = ir.convenience.get_const_tensor(value)
        return None if constant is None else tuple(constant.shape.numpy())
    if node.op_type == "DynamicQuantizeLinear":
        return () if value.index() else None  # one scale and zero point for the whole batch
    if node.op_type not in _ARITHMETIC | _QUANTIZERS | _UNARY | {"Transpose"}:
        return None
    shapes = []
    for source in filter(None, node.inputs):
        if (shape := _side_shape(source, depth + 1)) is None:
            return None
        shapes.append(shape)
    if node.op_type == "Transpose":
        order = node.attributes.get_ints("perm") or reversed(range(len(shapes[0])))
        return tuple(shapes[0][axis] for axis in order)
    return np.broadcast_shapes(*shapes) if node.op_type in _ARITHMETIC else shapes[0]
