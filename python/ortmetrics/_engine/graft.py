"""The graft that `attach` leaves: named outputs for each metric and each sum."""

import numpy as np
import onnx_ir as ir

from ortmetrics._data.options import SampleOptions
from ortmetrics._engine.compiler import Compiled, Request, Side, compile_sums
from ortmetrics._engine.summing import Summed
from ortmetrics._graph import editing
from ortmetrics._graph.builder import DOUBLE, FLOAT, INT64, Builder, Tensor
from ortmetrics._graph.editing import raise_ir_version
from ortmetrics._inputs import Dim
from ortmetrics._metrics.definitions import BAD_LABELS, Metric
from ortmetrics._model.manifest import Manifest
from ortmetrics._tasks.task import Task

SUM_PREFIX = "sums/"


def graft(
    task: Task, metrics: list[Metric], options: SampleOptions, keep_outputs: bool
) -> Manifest:
    """Edits the task's model."""
    model, description = task.model.ir, task.describe({})
    b = editing.new_builder(model)
    resize = task.needs_resize(None, None)
    inputs: dict[str, Tensor] = {}
    inputs["labels"], labels = task.graft_labels(b, resize)
    if weights := options.get("weights"):
        inputs["weights"] = b.input(weights, FLOAT, description.row_dims[:1])
    if groups := options.get("group_by"):
        inputs["groups"] = b.input(groups, INT64, description.row_dims[:1])

    request = Request(
        metrics, labels, inputs.get("weights"), inputs.get("groups"), resize, is_run=False
    )
    compiled = compile_sums(b, [Side(task, b.wrap)], request)
    if compiled.top_k_counts:
        outputs = _top_k_outputs(b, compiled, metrics)
    else:
        outputs = _summed_outputs(b, compiled, metrics, description.classes)

    if not keep_outputs:
        model.graph.outputs.clear()
    # Outputs that are one tensor, such as equal metrics, each need a node to carry their name.
    seen: set[ir.Value] = set()
    for name, tensor in outputs.items():
        while tensor.value in seen:
            outputs[name] = tensor = b.op("Identity", tensor).declared([])
        seen.add(tensor.value)
    wanted = {role: tensor.value.name or "" for role, tensor in inputs.items()}
    granted = editing.claim_names(model, [*wanted.values(), *outputs])
    for name, tensor in (*zip(wanted.values(), inputs.values(), strict=True), *outputs.items()):
        tensor.value.name = granted[name]
    raise_ir_version(model, 4)
    editing.extend(model, b, list(inputs.values()), list(outputs.values()))
    manifest = Manifest(
        [metric.name for metric in metrics],
        *task.graft_record(),
        task.model.checksum,
        {role: granted[name] for role, name in wanted.items()},
        {name: granted[name] for name in outputs},
    )
    manifest.store(model)
    return manifest


def _top_k_outputs(b: Builder, compiled: Compiled, metrics: list[Metric]) -> dict[str, Tensor]:
    counts = compiled.top_k_counts
    values = {
        metric.name: metric.from_mean(counts[f"accuracy@{metric.k}"], b) for metric in metrics
    }
    sums = {name: tensor for name, tensor in counts.items() if "accuracy" not in name}
    outputs = values | {SUM_PREFIX + name: tensor for name, tensor in sums.items()}
    return {name: tensor.declared([]) for name, tensor in outputs.items()}


def _summed_outputs(
    b: Builder, compiled: Compiled, metrics: list[Metric], classes: int | None
) -> dict[str, Tensor]:
    # Where LabelStats cannot raise it only marks the row, so the poison is spread from here.
    poisoned = BAD_LABELS.of(compiled.rows[0]).astype(FLOAT).sum() > 0

    totals: dict[str, Tensor] = {}
    outputs: dict[str, Tensor] = {}
    groups = None
    for summed in compiled.summed:
        if summed.block.by_group and groups is None:
            groups = summed.tensor.dims()[:1]
        whole, dims = _shaped(b, summed, groups, classes)
        if summed.block.listed:
            outputs[SUM_PREFIX + "confusion_cells"] = b.where(poisoned, np.nan, whole).declared(
                dims
            )
            continue
        overall = whole.sum(0) if summed.block.by_group else whole
        for position, name in enumerate(summed.block.columns):
            totals[name] = overall.take(position, len(dims) - summed.block.by_group)
            count = name in summed.counts
            safe = b.where(poisoned, -1 if count else np.nan, whole).astype(
                INT64 if count else DOUBLE
            )
            outputs[SUM_PREFIX + name] = safe.take(position, len(dims)).declared(dims)
    values = {
        m.name: b.where(poisoned, np.nan, m.value(totals, b).astype(FLOAT)).declared([])
        for m in metrics
        if m.scalar
    }
    return values | outputs


def _shaped(
    b: Builder, summed: Summed, groups: Tensor | None, classes: int | None
) -> tuple[Tensor, list[Dim]]:
    """The block with its columns last, and the shape of one column."""
    block, tensor = summed.block, summed.tensor
    if block.listed:
        return tensor, [None, 2]
    if block.columns == ["confusion"]:
        assert classes
        return tensor.reshape(classes, classes, 1), [classes, classes]
    if groups and block.by_group and block.is_table:
        tensor = tensor.reshape(groups, -1, len(block.columns))
    return tensor, [None] * (block.by_group + block.is_table)
