"""Runs a head and its facts over chunks of rows, so that the whole logits never exist."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import onnx_ir as ir

from ortmetrics._graph.builder import INT64, Builder, Tensor

ROW_CHECK = "rows_match_labels"  # in the name of the node that fails when they do not
_Name = TypeVar("_Name")


def over_chunks(
    b: Builder,
    features: Sequence[Tensor],
    labels: Tensor,
    most_rows: int,
    body: Callable[[Builder, list[Tensor], Tensor], dict[_Name, Tensor]],
) -> dict[_Name, Tensor]:
    """Calls body(builder, features, labels) in a Scan. Its results take the labels' shape."""
    # Reshaping a graph input copies it, so a matrix is left alone.
    matrices = [
        t if len(t.value.shape or ()) == 2 else t.reshape(-1, t.dims()[-1:]) for t in features
    ]
    flat_labels = labels
    for matrix in matrices:
        flat_labels = flat_labels.reshape(matrix.dims()[:1])
        if node := flat_labels.value.producer():
            node.name = f"{node.name}/{ROW_CHECK}"
    rows = flat_labels.dims()
    chunks = (rows + (most_rows - 1)) // most_rows
    length = (rows + chunks - 1) // chunks
    # Chunks must be equal, so the last row is repeated, and its extra results are dropped.
    picks = b.arange(chunks * length)
    picks = b.where(picks < rows, picks, rows - 1).reshape(chunks, length)

    inner = Builder(b.opset, f"{b.prefix}chunk/")
    chunk = inner.input(f"{inner.prefix}rows", INT64, [None])
    *parts, part_labels = (Tensor(inner, t.value).take(chunk) for t in (*matrices, flat_labels))
    results = body(inner, parts, part_labels)
    outputs = [tensor.declared([None]).value for tensor in results.values()]
    graph = ir.Graph([chunk.value], outputs, nodes=inner.nodes, name=f"{b.prefix}chunk")
    dtypes = [tensor.dtype for tensor in results.values()]
    stacked = b.node("Scan", [picks], dtypes, body=graph, num_scan_inputs=1)
    return {
        name: tensor.reshape(-1).slice(0, rows).reshape(labels.dims())
        for name, tensor in zip(results, stacked, strict=True)
    }
