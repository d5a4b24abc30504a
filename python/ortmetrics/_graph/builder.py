"""Writes standard ONNX nodes for a given opset, with NumPy's operators and function names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from ortmetrics._inputs import Dim

BOOL = ir.DataType.BOOL
DOUBLE = ir.DataType.DOUBLE
FLOAT = ir.DataType.FLOAT
INT64 = ir.DataType.INT64


LAST = np.iinfo(np.int64).max  # as the end of a slice


class Builder:
    """Collects nodes. Asking for the same node twice gives the first one again."""

    def __init__(self, opset: int, prefix: str = "") -> None:
        self.opset = opset
        self.prefix = prefix
        self.nodes: list[ir.Node] = []
        self._made: dict[Any, ir.Node] = {}
        self._constants: dict[Any, Tensor] = {}

    def node(
        self,
        op: str,
        inputs: Sequence[Tensor | None],
        dtypes: Sequence[ir.DataType | None],
        domain: str = "",
        **attributes: Any,
    ) -> list[Tensor]:
        values = [tensor.value if tensor else None for tensor in inputs]
        plain = {
            k: id(v) if isinstance(v, ir.Graph | ir.TensorProtocol) else v
            for k, v in attributes.items()
        }
        key = (op, tuple(map(id, values)), repr(plain))
        if key not in self._made:
            name = f"{self.prefix}{op}_{len(self.nodes)}"
            node = ir.node(
                op, values, attributes, domain=domain, num_outputs=len(dtypes), name=name
            )
            for index, (output, dtype) in enumerate(zip(node.outputs, dtypes, strict=True)):
                output.name = f"{name}:{index}"
                if dtype is not None:
                    output.dtype = dtype
            self.nodes.append(node)
            self._made[key] = node
        return [Tensor(self, output) for output in self._made[key].outputs]

    def op(
        self, op: str, *inputs: Tensor | None, dtype: ir.DataType | None = None, **attributes: Any
    ) -> Tensor:
        """One output, of the first input's type unless `dtype` says otherwise."""
        if dtype is None and inputs and inputs[0]:
            dtype = inputs[0].value.dtype
        return self.node(op, inputs, [dtype], **attributes)[0]

    def wrap(self, value: ir.Value) -> Tensor:
        """A value that the graph already has."""
        return Tensor(self, value)

    def input(self, name: str, dtype: ir.DataType, dims: Sequence[Dim] | None) -> Tensor:
        return Tensor(self, ir.Value(name=name, type=ir.TensorType(dtype))).declared(dims)

    def constant(self, value: Any, dtype: ir.DataType = INT64) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, dtype.numpy())
        key = (dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.op("Constant", dtype=dtype, value=ir.Tensor(array))
        return self._constants[key]

    def ints(self, *items: int | Tensor) -> Tensor:
        """A vector of numbers and of int64 vectors."""
        if not any(isinstance(item, Tensor) for item in items):
            return self.constant(items)
        return self.concatenate([i if isinstance(i, Tensor) else self.constant([i]) for i in items])

    def concatenate(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def where(self, condition: Tensor, chosen: Any, otherwise: Any) -> Tensor:
        dtype = (chosen if isinstance(chosen, Tensor) else otherwise).dtype
        branches = [self.constant(branch, dtype) for branch in (chosen, otherwise)]
        return self.op("Where", condition, *branches, dtype=dtype)

    def exp(self, x: Tensor) -> Tensor:
        return self.op("Exp", x)

    def log(self, x: Tensor) -> Tensor:
        return self.op("Log", x)

    def isnan(self, x: Tensor) -> Tensor:
        return ~(x == x)  # IsNaN lacks float64 kernels in some opsets

    def arange(self, end: Tensor) -> Tensor:
        return self.op("Range", self.constant(0), end.reshape(), self.constant(1))


def _binary(op: str, dtype: ir.DataType | None = None, flip: bool = False) -> Callable[..., Tensor]:
    def apply(self: Tensor, other: Any) -> Tensor:
        pair = [self, self.builder.constant(other, self.dtype)]
        return self.builder.op(op, *(reversed(pair) if flip else pair), dtype=dtype)

    return apply


class Tensor:
    """A value in a graph under construction."""

    def __init__(self, builder: Builder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    __add__ = __radd__ = _binary("Add")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", flip=True)
    __mul__ = __rmul__ = _binary("Mul")
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", flip=True)
    __floordiv__ = __truediv__  # ONNX divides integers as integers
    __and__, __or__ = _binary("And"), _binary("Or")
    __lt__, __gt__ = _binary("Less", BOOL), _binary("Greater", BOOL)
    __eq__ = _binary("Equal", BOOL)  # type: ignore[assignment]

    def __invert__(self) -> Tensor:
        return self.builder.op("Not", self)

    def __abs__(self) -> Tensor:
        return self.builder.op("Abs", self)

    def __getitem__(self, index: int | slice) -> Tensor:
        """Along the first axis."""
        if isinstance(index, slice):
            return self.slice(index.start or 0, LAST if index.stop is None else index.stop)
        return self.take(index)

    @property
    def dtype(self) -> ir.DataType:
        assert self.value.dtype is not None
        return self.value.dtype

    def astype(self, dtype: ir.DataType | DTypeLike) -> Tensor:
        to = dtype if isinstance(dtype, ir.DataType) else ir.DataType.from_numpy(np.dtype(dtype))
        return self if to == self.value.dtype else self.builder.op("Cast", self, dtype=to, to=to)

    def declared(self, dims: Sequence[Dim] | None) -> Tensor:
        self.value.shape = None if dims is None else ir.Shape(dims)
        return self

    def dims(self) -> Tensor:
        return self.builder.op("Shape", self, dtype=INT64)

    def reshape(self, *dims: int | Tensor) -> Tensor:
        literal_zeros: dict[str, Any] = (
            {"allowzero": 1} if self.builder.opset >= 14 and -1 not in _ints(dims) else {}
        )
        return self.builder.op("Reshape", self, self.builder.ints(*dims), **literal_zeros)

    def unsqueeze(self, *axes: int) -> Tensor:
        return self._with_axes("Unsqueeze", 13, axes)

    def take(self, indices: Any, axis: int = 0) -> Tensor:
        return self.builder.op("Gather", self, self.builder.constant(indices), axis=axis)

    def slice(self, start: int | Tensor, end: int | Tensor, axis: int = 0) -> Tensor:
        b = self.builder
        if b.opset < 10:
            return b.op("Slice", self, starts=[start], ends=[end], axes=[axis])
        return b.op("Slice", self, b.ints(start), b.ints(end), b.ints(axis))

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceSum", 13, axis, keepdims)

    def max(self, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceMax", 18, axis, keepdims)

    def prod(self, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceProd", 18, None, keepdims)

    def _reduce(self, op: str, input_since: int, axis: int | None, keepdims: bool) -> Tensor:
        if axis is None:
            return self.builder.op(op, self, keepdims=int(keepdims))
        return self._with_axes(op, input_since, [axis], keepdims=int(keepdims))

    def _with_axes(self, op: str, input_since: int, axes: Sequence[int], **more: Any) -> Tensor:
        if self.builder.opset < input_since:
            return self.builder.op(op, self, axes=list(axes), **more)
        return self.builder.op(op, self, self.builder.ints(*axes), **more)


def _ints(items: Sequence[int | Tensor]) -> list[int]:
    return [item for item in items if isinstance(item, int)]
