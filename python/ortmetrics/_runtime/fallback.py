"""Tells which nodes of a GPU session run on the CPU."""

from collections import Counter

import onnx
import onnxruntime as ort

from ortmetrics._runtime.device import CPU

RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"

# For nodes that ONNX Runtime made itself, whose inputs we cannot see.
_USUALLY_ON_SHAPES = {
    *("Shape", "Size", "Gather", "Slice", "Split", "Concat", "Reshape", "Squeeze", "Unsqueeze"),
    *("Cast", "Add", "Sub", "Mul", "Div", "Mod", "Equal", "Less", "Where", "ReduceProd"),
}
_OP_TYPES_SHOWN = 4


def can_tell_fallback() -> bool:
    return hasattr(ort.InferenceSession, "get_provider_graph_assignment_info")


def nodes_that_read_data(graph: onnx.GraphProto) -> dict[str, bool]:
    """For each node, whether it depends on more than shapes and constants. Names unnamed nodes."""
    reads_data: dict[str, bool] = {}
    data: set[str] = set()

    def visit(graph: onnx.GraphProto) -> None:
        data.update({v.name for v in graph.input} - {weight.name for weight in graph.initializer})
        for node in graph.node:
            bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
            for body in bodies:
                visit(body)
            node.name = node.name or f"unnamed_{node.op_type}_{len(reads_data)}"
            reads = node.op_type not in ("Shape", "Size") and not data.isdisjoint(node.input)
            reads_data[node.name] = reads
            if reads or bodies:
                data.update(filter(None, node.output))

    visit(graph)
    return reads_data


def fallback_notes(session: ort.InferenceSession, reads_data: dict[str, bool]) -> list[str]:
    """Leaves out arithmetic on shapes, which ONNX Runtime puts on the CPU because it is faster."""
    op_types: Counter[str] = Counter()
    for part in session.get_provider_graph_assignment_info():
        for node in part.get_nodes() if part.ep_name == CPU else ():
            if reads_data.get(node.name, node.op_type not in _USUALLY_ON_SHAPES):
                op_types[node.op_type] += 1
    if not op_types:
        return []
    shown = [f"{count} {op_type}" for op_type, count in op_types.most_common(_OP_TYPES_SHOWN)]
    if len(op_types) > _OP_TYPES_SHOWN:
        shown.append("...")
    nodes = "1 node" if op_types.total() == 1 else f"{op_types.total()} nodes"
    return [
        f"{nodes} fell back from the GPU to the CPU ({', '.join(shown)}). "
        "Tensors are copied there and back, so device=cpu may be faster."
    ]
