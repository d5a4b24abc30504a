"""Judges from their graphs whether models gain from a GPU. docs/devices.md has the figures."""

import math
from collections.abc import Sequence

import onnx_ir as ir

# For one sample. Below this, a CPU scores tens of thousands of samples while CUDA starts.
_FEWEST_MULTIPLY_ADDS = 10**7
_UNKNOWN_LENGTH = 224  # of an image's side, or of a sequence
_FLATTENERS = {"Flatten", "Gemm", "GlobalAveragePool", "GlobalMaxPool"}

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
        elif multiply_adds(model) < _FEWEST_MULTIPLY_ADDS:
            reasons.append("the model has too little work for a GPU to repay starting CUDA")
        else:
            return None
    return reasons[0] if reasons else None


def _may_lack_cpu_kernels(model: ir.Model, nodes: list[ir.Node]) -> bool:
    values = [*model.graph.inputs, *model.graph.initializers.values()]
    types = {value.dtype for value in values}
    has_contrib_ops = any(node.domain == "com.microsoft" for node in nodes)
    return ir.DataType.BFLOAT16 in types or (ir.DataType.FLOAT16 in types and has_contrib_ops)


def multiply_adds(model: ir.Model) -> float:
    """For one sample, roughly: each weight is used once at each pixel or token that reaches it.

    Trees, SVMs and the rest of ai.onnx.ml run on the CPU anyway, and their attributes do not count.
    """
    nodes = list(model.graph.all_nodes())
    convolves = any(node.op_type.endswith("Conv") for node in nodes)
    positions: dict[ir.Value | None, float] = {
        value: _input_positions(value, convolves)
        for value in model.graph.inputs
        if not value.is_initializer()
    }
    sizes: dict[ir.Value | None, int] = {}  # of weights that nodes hold, cast or dequantize
    total = 0.0
    for node in nodes:
        inputs = [value for value in node.inputs if value is not None]
        weights = [sizes.get(v, 0) if v.const_value is None else v.const_value.size for v in inputs]
        reaching = [positions[value] for value in inputs if value in positions]
        if node.op_type == "Constant" and "value" in node.attributes:
            weights = [node.attributes["value"].as_tensor().size]
        if not reaching and node.graph is not model.graph:
            reaching = [_UNKNOWN_LENGTH]  # a loop's body, which has inputs of its own
        if not reaching:
            sizes |= dict.fromkeys(node.outputs, max(weights, default=0))
            continue
        strides = math.prod(node.attributes.get_ints("strides", ()))
        count = max(max(reaching) / max(strides, 1), 1)
        if node.op_type != "Gather":  # an embedding table is only looked up
            total += sum(weights) * count
        flattens = convolves and node.op_type in _FLATTENERS
        positions |= dict.fromkeys(node.outputs, 1 if flattens else count)
    return total


def _input_positions(value: ir.Value, convolves: bool) -> int:
    if value.shape is None or value.dtype is None:
        return _UNKNOWN_LENGTH
    dims = [dim if isinstance(dim, int) and dim > 0 else _UNKNOWN_LENGTH for dim in value.shape[1:]]
    if convolves:
        channels = min(dims) if len(dims) > 1 else 1
        return math.prod(dims) // channels
    is_sequence = len(dims) > 1 or (len(dims) == 1 and value.dtype.is_integer())
    return dims[0] if is_sequence else 1
