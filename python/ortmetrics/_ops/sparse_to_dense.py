"""SparseToDense: sums rows of values by index."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from onnx import ValueInfoProto

from ortmetrics._errors import DataError, OptionError
from ortmetrics._ops import arrays
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.domain import POISON
from ortmetrics._ops.nodes import Built, Operand, make_node, shape_of

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


def build(
    indices: Operand,
    values: ValueInfoProto,
    outputs: Sequence[str] = ("dense",),
    *,
    shape_source: Operand | None = None,
    output_first_dim: int = 0,
    deterministic: bool = True,
    wait: bool = True,
    name: str = "SparseToDense",
) -> Built:
    """Builds a `SparseToDense` node, which adds each row of values to the row that its index names.

    Args:
        indices: The indices, `[n]`, by name or as a `ValueInfoProto`.
        values: The values, `[n, ...]`. They must carry their type, which the output takes.
        outputs: A list with the name of the one output.
        shape_source: A tensor whose first dimension the output takes.
        output_first_dim: The output's first dimension. With 0 and no `shape_source`, it is the
            largest index + 1.
        deterministic: If false, float sums on CUDA may use atomics, and differ between runs.
        wait: If false, a bad index on CUDA poisons the outputs instead of failing the run.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: `values` is only a name; `output_first_dim` is negative, or comes with
            `shape_source`; `outputs` is a string, names nothing or is too long; or an integer
            attribute is not an integer.

    Example:
        >>> import ortmetrics as om
        >>> from onnx import TensorProto, helper
        >>> values = helper.make_tensor_value_info("values", TensorProto.FLOAT, ["N", 3])
        >>> node, outputs = om.ops.sparse_to_dense("indices", values, output_first_dim=10)
        >>> helper.printable_value_info(outputs[0])
        '%dense[FLOAT, 10x3]'
    """
    if not isinstance(values, ValueInfoProto):
        raise OptionError("values must be a ValueInfoProto, because the output takes its type")
    if output_first_dim < 0:
        raise OptionError(f"output_first_dim is {output_first_dim}, but cannot be negative")
    if output_first_dim and shape_source is not None:
        raise OptionError("give output_first_dim or shape_source, not both")
    inputs = [indices, values] if shape_source is None else [indices, values, shape_source]
    first = output_first_dim or (shape_of(shape_source or "") or [None])[0]
    shape = shape_of(values)
    declared = [(values.type.tensor_type.elem_type, [first, *shape[1:]] if shape else None)]
    attributes = {"output_first_dim": output_first_dim, "deterministic": int(deterministic)}
    return make_node("SparseToDense", name, inputs, outputs, declared, attributes, wait)


def compute(
    indices: ArrayLike,
    values: ArrayLike,
    shape_source: ArrayLike | None = None,
    output_first_dim: int = 0,
) -> Array:
    """Adds each row of values to the output row that its index names.

    Args:
        indices: Integers, `[n]`.
        values: The rows to add, `[n, ...]`.
        shape_source: An array whose first dimension the output takes.
        output_first_dim: The output's first dimension. With 0 and no `shape_source`, it is the
            largest index + 1.

    Returns:
        The sums, in the type of `values`.

    Raises:
        DataError: The shapes do not fit, or an index is out of range.
        OptionError: Both `shape_source` and `output_first_dim` are given.

    Example:
        >>> import ortmetrics as om
        >>> om.reference.sparse_to_dense([2, 0, 2], [1, 10, 100], output_first_dim=4).tolist()
        [10, 0, 101, 0]
    """
    where, addends = np.asarray(indices), np.asarray(values)
    if where.ndim != 1 or addends.shape[:1] != where.shape:
        raise DataError(f"indices of shape {where.shape} do not fit values {addends.shape}")
    if shape_source is None:
        rows = output_first_dim or int(where.max(initial=-1)) + 1
    elif output_first_dim:
        raise OptionError("give output_first_dim or shape_source, not both")
    else:
        rows = np.shape(shape_source)[0]
    arrays.check_range("index", where, True, rows)
    wide = addends.dtype if addends.dtype.kind == "i" else np.dtype(np.float64)
    dense = np.zeros((rows, *addends.shape[1:]), wide)
    with np.errstate(all="ignore"):
        np.add.at(dense, where, addends.astype(wide))
        return dense.astype(addends.dtype)


def portable(body: "Body") -> list["Tensor"]:
    indices, values = body.inputs[0].astype(np.int64), body.inputs[1]
    if body.form.inputs == 3:
        rows = body.inputs[2].dims()[:1]
    else:
        given = body.attribute("output_first_dim", default=0).reshape(1)
        rows = body.where(given > 0, given, body.ints(indices, -1).max(keepdims=True) + 1)
    tail = values.dims()[1:]
    width = body.ints(tail, 1).prod(keepdims=True)
    addends = values.reshape(indices.dims(), width).astype(body.form.work_type)
    in_range = (indices > -1) & (indices < rows)
    # Bad indices go to a spare row. ScatterND is no choice: on the CPU it loses updates.
    targets = body.op("Expand", body.where(in_range, indices, rows).unsqueeze(1), addends.dims())
    zeros = body.op("Expand", body.constant(0, addends.dtype), body.ints(rows + 1, width))
    sums = body.op("ScatterElements", zeros, targets, addends, axis=0, reduction="add")
    poison = POISON if addends.dtype.is_integer() else np.nan
    dense = body.where(body.count(~in_range) > 0, poison, sums.slice(0, rows)).reshape(rows, tail)
    return body.node("CastLike", [dense, values], [None])
