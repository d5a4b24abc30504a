"""Lists the ops, and embeds each as a function of standard ops for runtimes without the library.

A function cannot raise, so a bad label or index poisons its outputs as in a replayed CUDA graph.
A model has one body for each op, read under the model's own opset.
"""

from collections.abc import Callable
from typing import NamedTuple

import onnx_ir as ir

from ortmetrics._graph.builder import DOUBLE, FLOAT, INT64, Tensor
from ortmetrics._graph.editing import prune, raise_ir_version
from ortmetrics._ops import (
    accuracy,
    accuracy_from_indices,
    classification_error,
    divergence,
    in_top_k,
    label_stats,
    sparse_to_dense,
)
from ortmetrics._ops.body import Body, Form
from ortmetrics._ops.domain import DOMAIN

_FUNCTIONS_IR_VERSION = 8


class Op(NamedTuple):
    portable: Callable[[Body], list[Tensor]]
    oldest_opset: int = 12  # for Constant's value_int
    score_inputs: int = 1  # the leading inputs that settle the work type
    summed_input: int | None = None  # or the one whose sums it must hold


OPS = {
    "Accuracy": Op(accuracy.portable),
    "AccuracyFromIndices": Op(accuracy_from_indices.portable),
    "ClassificationError": Op(classification_error.portable),
    "Divergence": Op(divergence.portable, score_inputs=2),
    "InTopK": Op(in_top_k.portable),
    "LabelStats": Op(label_stats.portable),
    # ScatterElements has its reduction since opset 16.
    "SparseToDense": Op(sparse_to_dense.portable, oldest_opset=16, summed_input=1),
}


def embed_functions(model: ir.Model) -> str | None:
    """Adds a function for each op that the model uses, or returns why it cannot."""
    opset = model.opset_imports[""]
    users: dict[str, list[ir.Node]] = {}
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            users.setdefault(node.op_type, []).append(node)
    forms = {op: {_form_of(node) for node in nodes} for op, nodes in users.items()}
    for op in users:
        if opset < (oldest := OPS[op].oldest_opset):
            return f"the portable form of {op} needs opset {oldest}, and the model has {opset}"
        if len(forms[op]) > 1:
            return f"the model's {op} nodes differ in form or type, and cannot share one function"
    for op, nodes in users.items():
        function = _function(op, forms[op].pop(), opset, nodes)
        model.functions[function.identifier()] = function
    raise_ir_version(model, _FUNCTIONS_IR_VERSION)
    return None


def _form_of(node: ir.Node) -> Form:
    inputs = [value for value in node.inputs if value is not None]
    op = OPS[node.op_type]
    if op.summed_input is not None:
        dtype = inputs[op.summed_input].dtype or DOUBLE
        work_type = INT64 if dtype.is_integer() else DOUBLE
    else:
        scores = inputs[: op.score_inputs]
        work_type = DOUBLE if any(value.dtype in (DOUBLE, None) for value in scores) else FLOAT
    top_k = node.attributes.get("top_k")
    k_list = top_k is not None and top_k.type == ir.AttributeType.INTS
    outputs = max(position for position, value in enumerate(node.outputs, 1) if value.name)
    kind = node.attributes.get_string("scores", "logits")
    return Form(len(inputs), outputs, k_list, kind, work_type)


def _function(op: str, form: Form, opset: int, callers: list[ir.Node]) -> ir.Function:
    body = Body(opset, form)
    outputs = OPS[op].portable(body)[: form.outputs]
    for node in body.nodes:
        for value in node.outputs:
            value.type = None  # the types that depend on the caller's are not known
    graph = ir.Graph(
        [tensor.value for tensor in body.inputs],
        [tensor.value for tensor in outputs],
        nodes=body.nodes,
        opset_imports={"": opset},
    )
    prune(ir.Model(graph, ir_version=_FUNCTIONS_IR_VERSION))
    for node in callers:  # onnx.reference does not apply a function's own defaults
        for name in sorted(body.defaults.keys() - node.attributes.keys()):
            node.attributes[name] = ir.AttrInt64(name, body.defaults[name])
    declared = {name: given.type for node in callers for name, given in node.attributes.items()}
    attributes = [ir.Attr(name, declared[name], None) for name in sorted(declared)]
    return ir.Function(DOMAIN, op, graph=graph, attributes=attributes)
