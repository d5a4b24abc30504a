"""The graphs that a run executes. They output sums, stacked to save copies, and little else.

One model is scored inside its own graph. Several stay apart, as trunks, because their opsets may
differ, and one more graph scores their outputs. Heads that run in chunks move into that graph.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ortmetrics._data.batches import Batch
from ortmetrics._engine.blocks import Block, Slot
from ortmetrics._engine.compiler import Request, Side, compile_sums
from ortmetrics._engine.summing import Summed
from ortmetrics._engine.trunk import Trunk
from ortmetrics._graph import editing
from ortmetrics._graph.builder import FLOAT, Builder, Tensor
from ortmetrics._metrics.definitions import Metric
from ortmetrics._model.head import Head
from ortmetrics._runtime.arrays import dtype_of
from ortmetrics._tasks.task import Task, TopK
from ortmetrics.ops import DOMAIN

_CHUNK_BYTES = {False: 128 << 20, True: 512 << 20}  # of logits, by whether there is a GPU
_FEWEST_CHUNK_ROWS = 16
_OLDEST_SCORING_OPSET = 13
_SCORING_IR_VERSION = 10


@dataclasses.dataclass(frozen=True)
class Program:
    graph: ir.Model  # its outputs are the blocks, then the others
    trunks: Sequence[Trunk]  # they run first, and feed the graph
    inputs: Mapping[str, str]  # from "labels", "weights" and "groups" to the input's name
    blocks: Sequence[Block]
    others: Sequence[tuple[int, str]]  # the model that each belongs to, and its name
    settings: dict[str, object]


def compile_run(
    tasks: Sequence[Task],
    metrics: Sequence[Metric],
    batch: Batch,
    on_gpu: bool,
    chunk_rows: int | None,
    per_row: Sequence[str] = (),
    exposed: Mapping[str, ir.Value] | None = None,
) -> Program:
    """Edits the tasks' models to fit batches like this one.

    The first model's `per_row` facts and `exposed` tensors become outputs too.
    """
    graph = tasks[0].model.ir if len(tasks) == 1 else _empty_graph(tasks)
    b = editing.new_builder(graph)
    trunks = []
    if len(tasks) > 1:
        trunks = [Trunk(task.model.ir, b, f"model{i}/") for i, task in enumerate(tasks)]
    inputs = {
        role: b.input(b.prefix + role, ir.DataType.from_numpy(dtype_of(value)), [None] * value.ndim)
        for role, value in batch.extras.items()
    }
    resize = bool(metrics) and any(
        task.needs_resize(feeds, batch.labels)
        for task, feeds in zip(tasks, batch.feeds, strict=True)
    )
    # With no labels, only a mask says how many rows a sample has.
    knows_rows = bool(metrics) or batch.labels.ndim == 1 or batch.labels.shape[-1] > 1
    heads = _heads(tasks, trunks, chunk_rows) if knows_rows and not resize else []
    rows_in_chunk = (chunk_rows or _default_chunk_rows(tasks, heads[0], on_gpu)) if heads else None

    sides = _sides(tasks, trunks, heads, b)
    request = Request(
        metrics,
        tasks[0].encoded_labels(inputs["labels"]),
        inputs.get("weights"),
        inputs.get("groups"),
        resize,
        is_run=True,
        chunk_rows=rows_in_chunk,
        per_row=per_row,
        fuses=not on_gpu,
    )
    compiled = compile_sums(b, sides, request)
    summed = [_stacked(b, compiled.top_k)] if compiled.top_k else compiled.summed
    others = {(0, name): compiled.rows[0].facts[name] for name in per_row}
    others |= {(0, name): readable(b.wrap(value)) for name, value in (exposed or {}).items()}
    for position, (side, rows) in enumerate(zip(sides, compiled.rows, strict=True)):
        watched = side.task.watched_outputs(side.fetch, rows.labels, rows.facts, rows.classes)
        taken = {tensor.value for tensor in others.values()}  # the sides may share a tensor
        others |= {(position, n): t for n, t in watched.items() if t.value not in taken}

    for trunk in trunks:
        trunk.cut(into=graph)
    graph.graph.outputs.clear()
    outputs = [*(item.tensor for item in summed), *others.values()]
    editing.extend(graph, b, list(inputs.values()), outputs)
    editing.drop_unused_inputs(graph)
    _never_wait(graph, b)
    settings: dict[str, object] = {"head": "chunked" if heads else "plain"}
    settings |= {"chunk_rows": rows_in_chunk} if heads else {}
    settings |= {"resized": True} if resize else {}
    names = {role: tensor.value.name or "" for role, tensor in inputs.items()}
    return Program(graph, trunks, names, [item.block for item in summed], list(others), settings)


def readable(tensor: Tensor) -> Tensor:
    """A copy to output, in a type that NumPy has."""
    if tensor.value.dtype == ir.DataType.BFLOAT16:
        return tensor.astype(FLOAT)
    return tensor.builder.op("Identity", tensor)


def _empty_graph(tasks: Sequence[Task]) -> ir.Model:
    opset = max(_OLDEST_SCORING_OPSET, *(task.model.opset for task in tasks))
    graph = ir.Graph([], [], nodes=[], opset_imports={"": opset}, name="scoring")
    return ir.Model(graph, ir_version=_SCORING_IR_VERSION)


def _heads(tasks: Sequence[Task], trunks: Sequence[Trunk], chunk_rows: int | None) -> list[Head]:
    """One for each model, or none."""
    if chunk_rows == 0:
        return []
    heads = [head for task in tasks if (head := task.head(is_asked_for=bool(chunk_rows)))]
    if len(heads) < len(tasks):
        return []
    return heads if all(t.can_move(head) for t, head in zip(trunks, heads, strict=False)) else []


def _default_chunk_rows(tasks: Sequence[Task], head: Head, on_gpu: bool) -> int:
    dtype = tasks[0].tensors_to_check()["scores"].dtype or FLOAT
    rows = max(_CHUNK_BYTES[on_gpu] // (head.classes * int(dtype.itemsize)), _FEWEST_CHUNK_ROWS)
    return (1 << (rows.bit_length() - 1)) // len(tasks)


def _sides(
    tasks: Sequence[Task], trunks: Sequence[Trunk], heads: Sequence[Head], b: Builder
) -> list[Side]:
    if not trunks:
        return [Side(tasks[0], b.wrap, head=heads[0] if heads else None)]
    sides = []
    for position, (task, trunk) in enumerate(zip(tasks, trunks, strict=True)):
        head = heads[position] if heads else None
        for value in head.side_inputs if head else ():
            trunk.move(value)
        sides.append(Side(task, trunk.fetch, head, trunk.moved))
    return sides


def _stacked(b: Builder, top_k: TopK) -> Summed:
    counts = b.concatenate([count.reshape(1) for count in top_k.sums.values()])
    return Summed(counts, Block([Slot((0,), key) for key in top_k.sums]))


def _never_wait(model: ir.Model, b: Builder) -> None:
    """On CUDA, the host can then queue all of our nodes while the model itself is still running."""
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN and (node.name or "").startswith(b.prefix):
            node.attributes["wait"] = ir.AttrInt64("wait", 0)
