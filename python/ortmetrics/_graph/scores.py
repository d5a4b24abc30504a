"""Finds the tensor to score, and works out from the graph alone how to read it."""

import dataclasses
from typing import Literal

import onnx
import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._graph import lineage, storage
from ortmetrics._graph.builder import Dim
from ortmetrics._metrics.definitions import Metric
from ortmetrics._options import Options
from ortmetrics.ops import SCORE_KINDS, ScoreKind

_T = ir.DataType
_SCORE_TYPES = {_T.FLOAT, _T.FLOAT16, _T.BFLOAT16, _T.DOUBLE, _T.INT8, _T.UINT8}
_ID_TYPES = {_T.INT64, _T.INT32, _T.INT16, _T.BOOL}

# "binary" is one score for a yes or no. "ids" are the predicted classes, best first.
Form = Literal["scores", "binary", "ids"]


@dataclasses.dataclass(frozen=True)
class Scores:
    value: ir.Value
    form: Form
    dims: tuple[Dim, ...]
    axis: int | None  # None when each element is a row
    kind: ScoreKind | None

    @property
    def classes(self) -> int | None:
        if self.form == "binary":
            return 2
        return self.width if self.form == "scores" else None

    @property
    def width(self) -> int | None:
        size = 1 if self.axis is None else self.dims[self.axis]
        return size if isinstance(size, int) else None

    @property
    def full_row_dims(self) -> tuple[Dim, ...]:
        return tuple(dim for axis, dim in enumerate(self.dims) if axis != self.axis)

    @property
    def row_dims(self) -> tuple[Dim, ...]:
        """The labels' shape. Scores of [N, 1000, 1, 1] take [N]."""
        dims = self.full_row_dims or (1,)
        return dims[:1] if all(dim == 1 for dim in dims[1:]) else dims

    @property
    def scaling(self) -> list[ir.Value]:
        """The scale of integer scores, then any zero point. Empty when the graph gives none."""
        node = lineage.source_of(self.value, {"Identity"}).producer()
        if not node or not node.op_type.startswith(("QuantizeLinear", "QLinear")):
            return []
        first = {"QuantizeLinear": 1, "QLinearConv": 6}.get(node.op_type, len(node.inputs) - 2)
        values = [value for value in node.inputs[first : first + 2] if value]
        constants = map(ir.convenience.get_const_tensor, values)
        return values if all(c is not None and c.size == 1 for c in constants) else []

    @property
    def is_integer(self) -> bool:
        return self.value.dtype is not None and self.value.dtype.is_integer()

    @property
    def has_probabilities(self) -> bool:
        return self.kind is not None and (not self.is_integer or bool(self.scaling))

    def require_kind(self, purpose: str) -> ScoreKind:
        if self.kind is None:
            raise OptionError(
                f"{purpose} depends on what {self.value.name!r} holds, and the graph does not "
                f"say; set scores to one of {listing(SCORE_KINDS)}"
            )
        if not self.has_probabilities:
            raise ModelError(
                f"{purpose} needs real scores, and {self.value.name!r} holds integers with no "
                "scale; name a float tensor as the output"
            )
        return self.kind


def find_scores(
    model: ir.Model, options: Options, metrics: list[Metric] | None, needs_scores: bool
) -> Scores:
    """Class ids give way to the scores they were chosen from, when the metrics need more."""
    value = _named(model, options.output) if options.output else _only_candidate(model.graph)
    value = _unzipped(value)
    axis = options.axis
    if chooser := _chooser_of(value):
        ids = _ids(model, value, chooser, axis)
        suffice = all(metric.k and metric.k <= (ids.width or 1) for metric in metrics or [])
        number = chooser.attributes.get_int
        other_rule = number("select_last_index", 0) or not number("largest", 1)
        if (suffice and not needs_scores) or other_rule or chooser.inputs[0] is None:
            return ids
        value = chooser.inputs[0]
        axis = number("axis", 0 if chooser.op_type == "ArgMax" else -1)
    dims = _dims_of(model, value)
    if value.dtype in _ID_TYPES:
        return _ids(model, value, None, axis)
    if value.dtype not in _SCORE_TYPES:
        raise ModelError(
            f"{value.name!r} holds {value.dtype}, which is neither scores nor class ids"
        )

    if axis is None:
        axis = _infer_axis(value, dims, model.opset_imports[""])
    else:
        axis = _checked_axis(value, dims, axis)
    binary = axis is None or dims[axis] == 1
    kind = options.scores or lineage.score_kind(value, binary)
    return Scores(value, "binary" if binary else "scores", dims, axis, kind)


def dims_of(value: ir.Value) -> tuple[Dim, ...] | None:
    if value.shape is None:
        return None
    dims = (dim if isinstance(dim, int) else dim.value for dim in value.shape)
    return tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)


def _named(model: ir.Model, name: str) -> ir.Value:
    graph = model.graph
    values = (*graph.inputs, *(value for node in graph for value in node.outputs))
    for value in values:
        if value.name == name:
            return value
    raise OptionError(
        f"the model has no tensor {name!r}; "
        f"its outputs are {listing(v.name for v in graph.outputs)}"
    )


def _unzipped(value: ir.Value) -> ir.Value:
    node = lineage.uncast(value).producer()
    return node.inputs[0] if node and node.op_type == "ZipMap" and node.inputs[0] else value


def _chooser_of(value: ir.Value) -> ir.Node | None:
    source = lineage.source_of(value)
    node = source.producer()
    chooses = node and (node.op_type, source.index()) in (("ArgMax", 0), ("TopK", 1))
    return node if chooses else None


def _only_candidate(graph: ir.Graph) -> ir.Value:
    outputs = [v for v in graph.outputs if not (v.name or "").startswith(("present", "past"))]
    if len(outputs) == 1:
        return outputs[0]

    def holds_scores(value: ir.Value) -> bool:
        node = lineage.source_of(value).producer()
        if _unzipped(value) is not value:
            return True
        partial = _chooser_of(value) or (node and node.op_type in ("TopK", "ReduceMax"))
        return value.dtype in _SCORE_TYPES and dims_of(value) != () and not partial

    candidates = [v for v in outputs if holds_scores(v)] or [v for v in outputs if _chooser_of(v)]
    candidates = [value for value in candidates if value.name == "logits"] or candidates
    if len(candidates) != 1:
        names = listing(value.name for value in candidates or graph.outputs)
        raise OptionError(f"the model has several outputs; set output to one of {names}")
    return candidates[0]


def _dims_of(model: ir.Model, value: ir.Value) -> tuple[Dim, ...]:
    if value.shape is None or value.dtype is None:
        inferred = onnx.shape_inference.infer_shapes(storage.to_proto(model)).graph
        for info in (*inferred.value_info, *inferred.output):
            if info.name == value.name and info.type.HasField("tensor_type"):
                ir.serde.deserialize_value_info_proto(info, value)
    if value.shape is None or value.dtype is None:
        _borrow_from_neighbour(value)
    dims = dims_of(value)
    if not dims or value.dtype is None:
        raise ModelError(
            f"the graph gives {value.name!r} no type or no dimensions; declare them in its "
            "value_info, or set output to another tensor"
        )
    return dims


def _borrow_from_neighbour(value: ir.Value) -> None:
    """For tensors behind ops that ONNX's shape inference does not know."""
    for node in value.consumers():
        if node.op_type == "ZipMap":
            value.dtype, value.shape = _T.FLOAT, ir.Shape([None, None])
        elif node.op_type in ("Softmax", "LogSoftmax", "Sigmoid", "Identity"):
            value.type, value.shape = node.outputs[0].type, node.outputs[0].shape


def _checked_axis(value: ir.Value, dims: tuple[Dim, ...], axis: int) -> int:
    if not -len(dims) <= axis < len(dims):
        raise OptionError(f"axis {axis} is out of range for {value.name!r} of shape {list(dims)}")
    if axis % len(dims) == 0 and len(dims) > 1:
        raise OptionError(
            f"axis 0 of {value.name!r} must be the batch, so it cannot be the classes"
        )
    return axis % len(dims)


def _infer_axis(value: ir.Value, dims: tuple[Dim, ...], opset: int) -> int | None:
    traced = lineage.class_axis(value, len(dims), opset)
    if len(dims) == 1:
        return 0 if traced == 0 and isinstance(dims[0], int) and dims[0] > 2 else None
    wide = [axis for axis in range(1, len(dims)) if dims[axis] != 1]
    if traced in wide or (traced and len(dims) == 4 and len(wide) > 1):
        return traced
    fixed = [axis for axis in wide if isinstance(dims[axis], int)]
    for candidates in (wide or [1], fixed):
        if len(candidates) == 1:
            return candidates[0]
    raise OptionError(
        f"the class axis of {value.name!r}, of shape {list(dims)}, is ambiguous; set axis to one "
        f"of {listing(wide)}"
    )


def _ids(model: ir.Model, value: ir.Value, chooser: ir.Node | None, axis: int | None) -> Scores:
    dims = _dims_of(model, value)
    if axis is not None:
        axis = _checked_axis(value, dims, axis)
    elif chooser and chooser.op_type == "TopK":
        axis = chooser.attributes.get_int("axis", -1) % len(dims)
    elif len(dims) > 2 and chooser and chooser.attributes.get_int("keepdims") != 0:
        kept = chooser.attributes.get_int("axis", 0) % len(dims)
        axis = kept if dims[kept] == 1 else None
    if axis is not None and axis != len(dims) - 1 and dims[axis] != 1:
        raise ModelError(f"the ids in {value.name!r} must be listed along its last axis")
    return Scores(value, "ids", dims, axis, None)
