"""Whole-graph edits: making room for names, and keeping only what the outputs need."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import (
    RemoveInitializersFromInputsPass,
    RemoveUnusedFunctionsPass,
    RemoveUnusedNodesPass,
)

from ortmetrics._errors import ModelError
from ortmetrics._graph.builder import Builder, Tensor

OLDEST_OPSET = 9  # Where, and comparisons of integers


def all_values(model: ir.Model) -> Iterator[ir.Value]:
    """Subgraphs included, whose names share one scope with ours."""
    for graph in model.graphs():
        yield from graph.inputs
        yield from graph.initializers.values()
        for node in graph:
            yield from node.outputs


def new_builder(model: ir.Model) -> Builder:
    """A builder whose names nothing in the model has."""
    names = [value.name or "" for value in all_values(model)]
    names += [node.name or "" for node in model.graph.all_nodes()]
    prefixes = (f"ortmetrics{number or ''}/" for number in itertools.count())
    prefix = next(p for p in prefixes if not any(name.startswith(p) for name in names))
    return Builder(model.opset_imports[""], prefix)


def claim_names(model: ir.Model, wanted: Iterable[str]) -> dict[str, str]:
    """Renames inner tensors that hold a wanted name. The model's inputs and outputs keep theirs."""
    values = list(all_values(model))
    granted = {name: name for name in wanted}
    taken = {value.name for value in values} | granted.keys()
    interface = {v for v in (*model.graph.inputs, *model.graph.outputs) if not v.is_initializer()}
    for name in granted:
        holders = [value for value in values if value.name == name]
        spare = next(n for i in itertools.count(1) if (n := f"{name}_{i}") not in taken)
        if interface.isdisjoint(holders):
            for value in holders:
                value.name = spare
        else:
            granted[name] = spare
    return granted


def extend(
    model: ir.Model, builder: Builder, inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> None:
    """Adds the builder's nodes, and removes whatever no output then needs."""
    model.graph.inputs.extend(tensor.value for tensor in inputs)
    model.graph.extend(builder.nodes)
    model.graph.outputs.extend(tensor.value for tensor in outputs)
    prune(model)
    for node in model.graph.all_nodes():
        model.opset_imports.setdefault(node.domain, 1)


def prune(model: ir.Model) -> None:
    """ONNX Runtime runs every node, whether or not its output is fetched."""
    RemoveUnusedNodesPass()(model)
    RemoveUnusedFunctionsPass()(model)


def drop_unused_inputs(model: ir.Model) -> None:
    """ONNX Runtime demands every input, whether or not a node reads it."""
    inputs = model.graph.inputs
    inputs[:] = [v for v in inputs if v.uses() or v.is_graph_output() or v.is_initializer()]


def raise_ir_version(model: ir.Model, version: int) -> None:
    if model.ir_version < 4:
        # Up to version 3 every weight is listed as an input. Later, that makes it variable.
        RemoveInitializersFromInputsPass()(model)
    model.ir_version = max(model.ir_version, version)


def with_usable_opset(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Opsets 7 and 8 lack what the sums are written in. Later ones stay as they are."""
    standard = [opset for opset in proto.opset_import if opset.domain in ("", "ai.onnx")]
    if not standard:
        standard = [proto.opset_import.add(domain="", version=OLDEST_OPSET)]
    version = max(opset.version for opset in standard)
    for opset in standard:  # some exporters list the domain twice
        opset.domain, opset.version = "", version
    if version >= OLDEST_OPSET:
        return proto
    try:
        return onnx.version_converter.convert_version(proto, OLDEST_OPSET)
    except Exception as error:
        raise ModelError(f"cannot raise opset {version} to {OLDEST_OPSET}: {error}") from None


def take_branch_without_cache(graph: ir.Graph) -> None:
    """A merged decoder is one If. Scoring uses no cache, so only the else branch ever runs."""
    for node in list(graph):
        condition = node.inputs[0] if node.op_type == "If" else None
        if condition is None or condition.name != "use_cache_branch":
            continue
        branch = node.attributes["else_branch"].as_graph()
        results, nodes, weights = (
            list(branch.outputs),
            list(branch),
            list(branch.initializers.values()),
        )
        branch.outputs.clear()
        branch.initializers.clear()
        branch.remove(nodes)
        for weight in weights:
            graph.register_initializer(weight)
        graph.insert_before(node, nodes)
        links = [ir.node("Identity", [result]) for result in results]
        for result in set(results):
            result.name = f"{result.name}/without_cache"
        # The other branch goes too, and must stop counting as a user of the weights.
        for inner in node.attributes["then_branch"].as_graph().all_nodes():
            for position in range(len(inner.inputs)):
                inner.replace_input_with(position, None)
        linked = [link.outputs[0] for link in links]
        ir.convenience.replace_nodes_and_values(graph, node, [node], links, node.outputs, linked)
