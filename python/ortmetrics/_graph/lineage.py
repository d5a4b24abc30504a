"""What the nodes that produce a tensor say about it: its class axis, and its kind of scores."""

import re
from collections.abc import Iterator
from typing import Any, cast

import onnx_ir as ir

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
_ELEMENTWISE = {
    "Add", "Sub", "Mul", "Div", "Neg", "Tanh", "Relu", "Clip", "Where", "BatchNormalization",
    "QLinearAdd", "QLinearMul",
}  # fmt: skip
_POOLING = {
    "GlobalAveragePool", "QLinearGlobalAveragePool", "AveragePool", "GlobalMaxPool", "MaxPool",
    "ReduceMean", "Concat", "Sum", "Mean",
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


def class_axis(value: ir.Value, rank: int, opset: int, depth: int = 0) -> int | None:
    node = value.producer()
    if node is None or depth > _DEEPEST:
        return None
    op = node.op_type
    if op in _SOFTMAXES:
        return node.attributes.get_int("axis", -1 if opset >= 13 else 1) % rank
    if op in MATRIX_PRODUCTS or op in _CONVOLUTIONS:
        return 1 if op in _CONVOLUTIONS else rank - 1
    if op not in _RETYPING | _RESIZING | _ELEMENTWISE | _SIGMOIDS | {"Transpose", "Log", "If"}:
        return None
    axes = (class_axis(source, rank, opset, depth + 4 * n + 1) for n, source in _sources(value))
    axis = next((axis for axis in axes if axis is not None), None)
    if op == "Transpose" and axis is not None:
        return list(node.attributes.get_ints("perm") or reversed(range(rank))).index(axis)
    return axis


def score_kind(value: ir.Value, binary: bool) -> ScoreKind | None:
    """From the nodes that end the model, or else from the tensor's name."""
    kinds = _kinds(value, binary, 0, {})
    name = (value.name or "").lower()
    if kinds == {_DERIVED} and name == "probabilities":  # as skl2onnx calls its own arithmetic
        return "probabilities"
    if kinds:
        return (
            cast(ScoreKind, kinds.pop()) if len(kinds) == 1 and kinds <= set(SCORE_KINDS) else None
        )
    if re.search(r"log_?(prob|softmax)", name):
        return "log_probabilities"
    return "logits" if "logit" in name else "probabilities" if "prob" in name else None


def class_list(graph: ir.Graph) -> list[Any] | None:
    """The class ids that a scikit-learn or boosted-tree export carries, in score order."""
    lists = []
    for node in graph:
        if node.domain != "ai.onnx.ml":
            continue
        lists += [a.value for name, a in node.attributes.items() if name.startswith("classlabels_")]
        if node.op_type == "ArrayFeatureExtractor" and node.inputs[0] and node.inputs[1]:
            chooser, ids = source_of(node.inputs[1]).producer(), node.inputs[0].const_value
            if chooser and chooser.op_type == "ArgMax" and ids is not None:
                lists.append(ids.numpy().ravel().tolist())
    lists = [ids for ids in lists if ids]
    # The last is the model's own; earlier ones belong to the members of an ensemble.
    return [i.decode() if isinstance(i, bytes) else i for i in lists[-1]] if lists else None


def _sources(value: ir.Value) -> Iterator[tuple[int, ir.Value]]:
    node = value.producer()
    assert node is not None
    if node.op_type == "If":
        position = node.outputs.index(value)
        return enumerate(branch.as_graph().outputs[position] for branch in node.attributes.values())
    inputs = node.inputs if node.op_type in _ELEMENTWISE | _POOLING else node.inputs[:1]
    return enumerate(source for source in inputs if source is not None)


def _kinds(value: ir.Value, binary: bool, depth: int, seen: dict[ir.Value, set[str]]) -> set[str]:
    """Empty when the nodes say nothing."""
    node = value.producer()
    if node is None or depth > _DEEPEST:
        return set()
    if (direct := _kind_of_node(node, binary)) is not None:
        return direct
    op = node.op_type
    keeps_kind = op in _RETYPING | _RESHAPING | _RESIZING | {"If"}
    if not keeps_kind and op not in _ELEMENTWISE | _POOLING | {"Log"}:
        return set()
    if value not in seen:
        seen[value] = set().union(*(_kinds(v, binary, depth + 1, seen) for _, v in _sources(value)))
    kinds = set(seen[value])
    if op == "Log":
        return {"log_probabilities"} if kinds == {"probabilities"} else {_DERIVED}
    if keeps_kind or kinds <= {"logits"}:
        return kinds
    return {_DERIVED}


def _kind_of_node(node: ir.Node, binary: bool) -> set[str] | None:
    op, transform = node.op_type, node.attributes.get_string("post_transform", "NONE")
    if op in MATRIX_PRODUCTS | _CONVOLUTIONS:
        return {"logits"}
    if op in _SOFTMAXES:
        return {"log_probabilities" if op == "LogSoftmax" else "probabilities"}
    if op in _SIGMOIDS:
        return {"probabilities" if binary else _OTHER}  # several sigmoids are no distribution
    if op == "Exp":
        return {_DERIVED}
    if op == "Normalizer":
        return {"probabilities" if node.attributes.get_string("norm") == "L1" else _OTHER}
    if op == "TreeEnsembleClassifier" or (op == "SVMClassifier" and "prob_a" in node.attributes):
        return {"probabilities"}
    if op in ("LinearClassifier", "SVMClassifier"):
        return {_OTHER if transform == "NONE" else "probabilities"}
    return None
