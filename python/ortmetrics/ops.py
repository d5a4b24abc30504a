"""Node builders for the `ai.ortmetrics` ops.

ONNX Runtime neither checks a custom op's attributes nor infers its shapes, so these builders do.
An input is a name or a `ValueInfoProto`; only the latter gives per-row outputs a declared shape.
An output named "" is left out. With `wait=False`, a bad label or index on CUDA poisons the outputs
instead of failing the run.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from ortmetrics._errors import OptionError, listing

DOMAIN = "ai.ortmetrics"
OPSET = helper.make_opsetid(DOMAIN, 1)
MAX_TOP_KS = 256

ScoreKind = Literal["logits", "log_probabilities", "probabilities"]
SCORE_KINDS: tuple[str, ...] = get_args(ScoreKind)

Input = str | ValueInfoProto
_Shape = list[int | str | None] | None

_BOOL, _FLOAT, _INT64 = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.INT64


class Built(NamedTuple):
    """A node, and the declarations of its outputs for `graph.output` or `graph.value_info`."""

    node: NodeProto
    outputs: list[ValueInfoProto]


def accuracy(
    scores: Input,
    labels: Input,
    outputs: Sequence[str] = ("accuracy", "correct", "total"),
    *,
    top_k: int | Sequence[int] = 1,
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "Accuracy",
) -> Built:
    """A fourth output counts the rows that a tie decided, and a fifth those with a NaN."""
    ks: Any = list(top_k) if isinstance(top_k, Sequence) else top_k
    per_k: _Shape = [len(ks)] if isinstance(ks, list) else []
    _check_top_k(ks if isinstance(ks, list) else [ks])
    declared = [(_FLOAT, per_k), (_INT64, per_k), (_INT64, []), (_INT64, per_k), (_INT64, [])]
    attributes = {"top_k": ks, "axis": axis, "ignore_index": ignore_index}
    return _build("Accuracy", name, [scores, labels], outputs, declared, attributes, wait)


def classification_error(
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
    _check_top_k([top_k])
    declared = [(_FLOAT, _row_shape(scores, axis))]
    attributes = {"top_k": top_k, "axis": axis, "ignore_index": ignore_index}
    return _build(
        "ClassificationError", name, [scores, labels], outputs, declared, attributes, wait
    )


def accuracy_from_indices(
    indices: Input,
    labels: Input,
    outputs: Sequence[str] = ("accuracy", "correct", "total"),
    *,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "AccuracyFromIndices",
) -> Built:
    declared: list[tuple[int, _Shape]] = [(_FLOAT, []), (_INT64, []), (_INT64, [])]
    attributes = {"ignore_index": ignore_index}
    return _build(
        "AccuracyFromIndices", name, [indices, labels], outputs, declared, attributes, wait
    )


def in_top_k(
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
    return _build("InTopK", name, inputs, outputs, [(_BOOL, _row_shape(scores, axis))], attributes)


def sparse_to_dense(
    indices: Input,
    values: ValueInfoProto,
    outputs: Sequence[str] = ("dense",),
    *,
    shape_source: Input | None = None,
    output_first_dim: int = 0,
    deterministic: bool = True,
    wait: bool = True,
    name: str = "SparseToDense",
) -> Built:
    """`values` must carry its type, which the output takes."""
    if not isinstance(values, ValueInfoProto):
        raise OptionError("values must be a ValueInfoProto, because the output takes its type")
    if output_first_dim < 0:
        raise OptionError(f"output_first_dim is {output_first_dim}, but cannot be negative")
    if output_first_dim and shape_source is not None:
        raise OptionError("give output_first_dim or shape_source, not both")
    inputs = [indices, values] if shape_source is None else [indices, values, shape_source]
    first = output_first_dim or (_shape_of(shape_source or "") or [None])[0]
    shape = _shape_of(values)
    declared = [(values.type.tensor_type.elem_type, [first, *shape[1:]] if shape else None)]
    attributes = {"output_first_dim": output_first_dim, "deterministic": int(deterministic)}
    return _build("SparseToDense", name, inputs, outputs, declared, attributes, wait)


def label_stats(
    scores: Input,
    labels: Input,
    outputs: Sequence[str] = ("rank", "ties", "prediction", "nll", "confidence"),
    *,
    kind: ScoreKind = "logits",
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "LabelStats",
) -> Built:
    """A sixth output counts the scores strictly above the label's."""
    shape = _row_shape(scores, axis)
    declared = [(dtype, shape) for dtype in (_INT64, _INT64, _INT64, _FLOAT, _FLOAT, _INT64)]
    attributes = {"scores": check_kind(kind), "axis": axis, "ignore_index": ignore_index}
    return _build("LabelStats", name, [scores, labels], outputs, declared, attributes, wait)


def divergence(
    reference: Input,
    candidate: Input,
    outputs: Sequence[str] = ("kl", "agree"),
    *,
    kind: ScoreKind = "logits",
    axis: int = -1,
    name: str = "Divergence",
) -> Built:
    shape = _row_shape(reference, axis)
    attributes = {"scores": check_kind(kind), "axis": axis}
    declared = [(_FLOAT, shape), (_BOOL, shape)]
    return _build("Divergence", name, [reference, candidate], outputs, declared, attributes)


def with_functions(model: ModelProto) -> ModelProto:
    """A copy of `model` that also runs without the library, on functions of standard ops."""
    from ortmetrics._graph import storage
    from ortmetrics._ops.portable import embed_functions

    copy = storage.to_ir(storage.read_model(model)[0])
    if problem := embed_functions(copy):
        raise OptionError(problem)
    return storage.to_proto(copy)


def check_kind(kind: str) -> str:
    if kind not in SCORE_KINDS:
        raise OptionError(f"the kind of scores is {kind!r}; the choices are {listing(SCORE_KINDS)}")
    return kind


def _check_top_k(ks: list[int]) -> None:
    if not 1 <= len(ks) <= MAX_TOP_KS:
        raise OptionError(f"top_k has {len(ks)} values, but must have 1 to {MAX_TOP_KS}")
    if bad := [k for k in ks if not isinstance(k, Integral) or k < 1]:
        raise OptionError(f"top_k is {bad[0]!r}, but must be an integer of at least 1")


def _shape_of(value: Input) -> _Shape:
    if isinstance(value, str) or not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims]


def _row_shape(scores: Input, axis: int) -> _Shape:
    shape = _shape_of(scores)
    if shape is not None:
        if not -len(shape) <= axis < len(shape):
            raise OptionError(f"axis {axis} is out of range for scores of shape {shape}")
        del shape[axis]
    return shape


def _build(
    op: str,
    name: str,
    inputs: Sequence[Input],
    outputs: Sequence[str],
    declared: Sequence[tuple[int, _Shape]],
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
