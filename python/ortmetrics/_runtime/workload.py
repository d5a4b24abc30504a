"""Judges from their graphs whether models gain from a GPU. docs/devices.md has the figures."""

import math
from collections.abc import Sequence

import onnx_ir as ir

# For one sample. Below this, a CPU scores tens of thousands of samples while CUDA starts.
_FEWEST_MULTIPLY_ADDS = 10**7
_UNKNOWN_LENGTH = 224  # of an image's side, or of a sequence
_VALUES_FOR_EACH_POSITION = 3 * 16 * 16  # a vision model uses each weight about once a 16x16 patch

# The CUDA provider lacks these, or the unsigned forms of them that quantizers write.
_INTEGER_PRODUCTS = {
    "ConvInteger",
    "DynamicQuantizeLSTM",
    "DynamicQuantizeMatMul",
    "MatMulInteger",
    "MatMulIntegerToFloat",
    "QAttention",
    "QGemm",
    "QLinearConv",
    "QLinearMatMul",
}


def why_cpu_is_faster(models: Sequence[ir.Model], data_on_gpu: bool = False) -> str | None:
    """None if any of the models gains from a GPU, or may need one."""
    if data_on_gpu:
        return None
    reasons = []
    for model in models:
        nodes = list(model.graph.all_nodes())
        nodes += [node for function in model.functions.values() for node in function.all_nodes()]
        if any(node.op_type in _INTEGER_PRODUCTS for node in nodes):
            reasons.append("the model's int8 operators run only there")
        elif _may_lack_cpu_kernels(model, nodes):
            return None
        elif _weight_count(model, nodes) * _positions(model, nodes) < _FEWEST_MULTIPLY_ADDS:
            reasons.append("the model has too little work for a GPU to repay starting CUDA")
        else:
            return None
    return reasons[0] if reasons else None


def _may_lack_cpu_kernels(model: ir.Model, nodes: list[ir.Node]) -> bool:
    values = [*model.graph.inputs, *model.graph.initializers.values()]
    types = {value.dtype for value in values}
    has_contrib_ops = any(node.domain == "com.microsoft" for node in nodes)
    return ir.DataType.BFLOAT16 in types or (ir.DataType.FLOAT16 in types and has_contrib_ops)


def _weight_count(model: ir.Model, nodes: list[ir.Node]) -> int:
    """Trees, SVMs and the rest of ai.onnx.ml keep theirs in attributes, and run on the CPU."""
    tensors = [
        value.const_value for graph in model.graphs() for value in graph.initializers.values()
    ]
    for node in nodes:
        if node.op_type == "Constant":
            tensors.append(node.attributes.get_tensor("value"))
    return sum(tensor.size for tensor in tensors if tensor is not None)


def _positions(model: ir.Model, nodes: list[ir.Node]) -> int:
    """About how many times one sample uses each weight."""
    convolves = any(node.op_type.endswith("Conv") for node in nodes)
    positions = 1
    for value in model.graph.inputs:
        if value.is_initializer() or value.shape is None or value.dtype is None:
            continue
        dims = [dim if isinstance(dim, int) and dim > 0 else _UNKNOWN_LENGTH for dim in value.shape]
        if convolves:
            positions = max(positions, math.prod(dims[1:]) // _VALUES_FOR_EACH_POSITION)
        elif len(dims) > 2 or (len(dims) == 2 and value.dtype.is_integer()):  # a sequence
            positions = max(positions, dims[1])
    return positions
