"""Works out from the graph alone how to read one tensor of scores or class ids."""

import dataclasses
from typing import Any, Literal

import onnx
import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._graph import model_files
from ortmetrics._inputs import Dim
from ortmetrics._model import classical, lineage
from ortmetrics._model.label_output import LabelOutput
from ortmetrics.ops import SCORE_KINDS, ScoreKind

_T = ir.DataType
SCORE_TYPES = {_T.FLOAT, _T.FLOAT16, _T.BFLOAT16, _T.DOUBLE, _T.INT8, _T.UINT8}
ID_TYPES = {_T.INT64, _T.INT32, _T.INT16, _T.UINT32, _T.BOOL}
_SAME_SHAPE = {"Softmax", "LogSoftmax", "Sigmoid", "Identity"}

# "binary" is one score for a yes or no. "ids" are the predicted classes, best first. With "label",
# only the model's label counts, as its scores are margins or votes.
Form = Literal["scores", "binary", "ids", "label"]


@dataclasses.dataclass(frozen=True)
class ScoreOutput:
    value: ir.Value
    form: Form
    dims: tuple[Dim, ...]
    axis: int | None  # None when each element is a row
    kind: ScoreKind | None
    class_ids: list[Any] | None = None  # the model's own, in the order of its scores
    is_chosen_from: bool = False  # the graph itself picks a class by these scores
    own_label: ir.Value | None = None  # the output that holds the prediction
    # Where that can differ from the highest score, `ranking` has scores that put it first.
    label: LabelOutput | None = None
    ranking: ir.Value | None = None
    # For a rule that we cannot read: how many rows have a label that is none of the classes.
    stray_labels: ir.Value | None = None

    @property
    def classes(self) -> int | None:
        if self.form == "binary":
            return 2
        if self.form == "ids":
            return None
        return self.width or (len(self.class_ids) if self.class_ids else None)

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
    def ranks_classes(self) -> bool:
        """Whether the classes after the first have an order too."""
        if self.form != "scores":
            return False
        return self.label is None or self.label.takes_highest or self.classes == 2

    @property
    def scaling(self) -> list[ir.Value]:
        """The scale of integer scores, then any zero point. Empty when the graph gives none."""
        values = lineage.output_scaling(self.value)
        return values if all(map(lineage.is_constant, values)) else []

    @property
    def is_integer(self) -> bool:
        return self.value.dtype is not None and self.value.dtype.is_integer()

    @property
    def has_probabilities(self) -> bool:
        return self.kind is not None and (not self.is_integer or bool(self.scaling))

    def require_kind(self, purpose: str) -> ScoreKind:
        if self.form == "label":
            raise OptionError(
                f"{purpose} needs probabilities, and this model decides by margins or votes; "
                "export one that has probabilities, such as a calibrated one"
            )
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


def read_scores(
    model: ir.Model, value: ir.Value, axis: int | None, kind: ScoreKind | None
) -> ScoreOutput:
    """`axis` and `kind` are inferred unless they are given."""
    dims, opset = _dims_of(model, value), model.opset_imports[""]
    if value.dtype in ID_TYPES:
        return read_ids(model, value, None, axis)
    if value.dtype not in SCORE_TYPES:
        raise ModelError(
            f"{value.name!r} holds {value.dtype}, which is neither scores nor class ids"
        )
    axis = _infer_axis(value, dims, opset) if axis is None else _checked_axis(value, dims, axis)
    binary = axis is None or dims[axis] == 1
    if kind is None and classical.is_classical(model):
        kind = classical.score_kind(value, binary)
    elif kind is None:
        kind = lineage.score_kind(value, dims, axis, opset)
    scores = ScoreOutput(value, "binary" if binary else "scores", dims, axis, kind)
    sizes = [getattr(ir.convenience.get_const_tensor(v), "size", 1) for v in scores.scaling]
    if scores.is_integer and any(size != 1 for size in sizes):
        raise ModelError(
            f"{value.name!r} holds integers with more than one scale, which cannot be ranked as "
            "they are; name a float tensor as the output"
        )
    return scores


def read_ids(
    model: ir.Model, value: ir.Value, chooser: ir.Node | None, axis: int | None
) -> ScoreOutput:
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
    return ScoreOutput(value, "ids", dims, axis, None, is_chosen_from=chooser is not None)


def dims_of(value: ir.Value) -> tuple[Dim, ...] | None:
    if value.shape is None:
        return None
    dims = (dim if isinstance(dim, int) else dim.value for dim in value.shape)
    return tuple(None if isinstance(dim, int) and dim < 0 else dim for dim in dims)


def _dims_of(model: ir.Model, value: ir.Value) -> tuple[Dim, ...]:
    if value.shape is None or value.dtype is None:
        _infer_from_neighbours(value)
    if value.shape is None or value.dtype is None:
        inferred = onnx.shape_inference.infer_shapes(model_files.to_proto(model)).graph
        for info in (*inferred.value_info, *inferred.output):
            if info.name == value.name and info.type.HasField("tensor_type"):
                ir.serde.deserialize_value_info_proto(info, value)
    is_chosen_from = any(node.op_type == "ArgMax" for node in value.consumers())
    if value.shape is None and is_chosen_from and classical.is_classical(model):
        value.dtype, value.shape = value.dtype or _T.FLOAT, ir.Shape([None, None])
    dims = dims_of(value)
    if not dims or value.dtype is None:
        raise ModelError(
            f"the graph gives {value.name!r} no type or no dimensions; declare them in its "
            "value_info, or set output to another tensor"
        )
    return dims


def _infer_from_neighbours(value: ir.Value) -> None:
    """For tensors beside ops that ONNX's shape inference does not know, or gets wrong."""
    producer = value.producer()
    if producer and producer.op_type in classical.CLASSIFIERS and value.index() == 1:
        value.dtype, value.shape = _T.FLOAT, ir.Shape([None, None])
    for node in value.consumers():
        if node.op_type == "ZipMap":
            value.dtype, value.shape = _T.FLOAT, ir.Shape([None, None])
        elif node.op_type in _SAME_SHAPE and value.shape is None and node.outputs[0].shape:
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
    traced = lineage.class_axis(value, dims, opset)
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
