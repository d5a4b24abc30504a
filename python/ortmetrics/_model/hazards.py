"""Nodes that make a row's scores depend on more than that row."""

import itertools
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir

from ortmetrics._model import lineage

# Each takes one scale from the whole batch.
_DYNAMIC_QUANTIZERS = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"}
_RANDOM = {"Bernoulli", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def why_rows_interact(model: ir.Model) -> str | None:
    """Why a sample's scores depend on the others in its batch, if they do."""
    batches = {_first_axis(value) for value in model.graph.inputs} - {None}
    for node in _all_nodes(model):
        if node.op_type in _DYNAMIC_QUANTIZERS:
            return "Dynamic quantization takes its scales from the whole batch"
        if _works_across_batch(node, batches):
            return f"The {node.op_type} node {node.name or node.outputs[0].name!r} spans the batch"
    return None


def normalizes_each_batch(model: ir.Model) -> bool:
    return any(map(_is_training_batch_norm, _all_nodes(model)))


def pools_last_position(model: ir.Model) -> bool:
    return any(map(_takes_last_position, model.graph.all_nodes()))


def training_notes(model: ir.Model) -> list[str]:
    """One for each kind of node that was exported in training mode."""
    found: dict[str, list[ir.Node]] = {}
    for node in _all_nodes(model):
        if _is_training_batch_norm(node) or _is_training_dropout(node) or node.op_type in _RANDOM:
            found.setdefault(node.op_type, []).append(node)
    notes = []
    for op, nodes in found.items():
        name = nodes[0].name or nodes[0].outputs[0].name
        others = f" (and {len(nodes) - 1} more)" if len(nodes) > 1 else ""
        fault = "draws random numbers" if op in _RANDOM else "is in training mode"
        notes.append(
            f"The {op} node {name!r}{others} {fault}, which usually lowers accuracy; "
            "export the model in evaluation mode"
        )
    return notes


def _all_nodes(model: ir.Model) -> Iterator[ir.Node]:
    functions = (function.all_nodes() for function in model.functions.values())
    return itertools.chain(model.graph.all_nodes(), *functions)


def _first_axis(value: ir.Value) -> str | None:
    """Its name, if it has one."""
    first = value.shape[0] if value.shape else None
    return first.value if isinstance(first, ir.SymbolicDim) else None


def _works_across_batch(node: ir.Node, batches: set[str | None]) -> bool:
    """Only where the shapes show that the first axis is the batch."""
    is_softmax = node.op_type in ("Softmax", "LogSoftmax")
    if not (is_softmax or node.op_type.startswith("Reduce")) or (source := node.inputs[0]) is None:
        return False
    shaped = node.outputs[0] if is_softmax and source.shape is None else source
    is_real = shaped.dtype is not None and shaped.dtype.is_floating_point()
    if not is_real or _first_axis(shaped) not in batches:
        return False
    if is_softmax:
        return node.attributes.get_int("axis") == 0
    axes: Any = node.attributes.get_ints("axes")
    if len(node.inputs) > 1 and node.inputs[1] is not None:
        axes = lineage.constant_of(node.inputs[1])
        if axes is None:
            return False
    if axes is None or not len(axes):
        return not node.attributes.get_int("noop_with_empty_axes", 0)
    return 0 in axes


def _is_training_batch_norm(node: ir.Node) -> bool:
    if node.op_type != "BatchNormalization":
        return False
    mode = node.attributes.get("training_mode")
    # Before opset 14, the further outputs are what selects training.
    return bool(mode.value) if mode else any(output.name for output in node.outputs[1:])


def _is_training_dropout(node: ir.Node) -> bool:
    if node.op_type != "Dropout" or len(node.inputs) < 3 or node.inputs[2] is None:
        return False
    ratio, training = (lineage.constant_of(value) for value in node.inputs[1:])
    return training is not None and bool(training.any()) and (ratio is None or bool(ratio.any()))


def _takes_last_position(node: ir.Node) -> bool:
    """As `hidden[:, -1]` and `hidden[:, -1:]` are exported."""
    if node.op_type == "Gather":
        on_sequence = node.attributes.get_int("axis", 0) in (1, -2)
        return on_sequence and _constant(node.inputs[1]) == [-1]
    if node.op_type == "Slice" and len(node.inputs) > 3:
        return _constant(node.inputs[1]) == [-1] and _constant(node.inputs[3]) in ([1], [-2])
    return False


def _constant(value: ir.Value | None) -> list[int] | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    if tensor is None or tensor.size != 1 or isinstance(tensor, ir.ExternalTensor):
        return None
    return tensor.numpy().ravel().tolist()
