"""The graft that `attach` leaves: named outputs for each metric and each sum."""

import numpy as np
import onnx_ir as ir

from ortmetrics._data.options import SampleOptions
from ortmetrics._engine.compiler import Compiled, Request, Side, compile_sums
from ortmetrics._engine.summing import Summed
from ortmetrics._graph import editing
from ortmetrics._graph.builder import FLOAT, INT64, Builder, Tensor
from ortmetrics._graph.editing import raise_ir_version
from ortmetrics._inputs import Dim
from ortmetrics._metrics.definitions import Metric
from ortmetrics._metrics.sums import BAD_LABELS, CONFUSION, Sums, Unit
from ortmetrics._metrics.terms import term
from ortmetrics._model.manifest import Manifest
from ortmetrics._tasks.task import Task, TopK

SUM_PREFIX = "sums/"
LISTED_CONFUSION = "confusion_cells"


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
    if compiled.top_k:
        outputs = _top_k_outputs(b, compiled.top_k, metrics)
    else:
        outputs = _summed_outputs(b, compiled, metrics, description.classes, bool(weights))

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
        task.name,
    )
    manifest.store(model)
    return manifest


def _top_k_outputs(b: Builder, top_k: TopK, metrics: list[Metric]) -> dict[str, Tensor]:
    values = {m.name: m.from_mean(top_k.accuracies[m.k or 0], b) for m in metrics}
    outputs = values | {f"{SUM_PREFIX}{key}": tensor for key, tensor in top_k.sums.items()}
    return {name: tensor.declared([]) for name, tensor in outputs.items()}


def _summed_outputs(
    b: Builder, compiled: Compiled, metrics: list[Metric], classes: int | None, has_weights: bool
) -> dict[str, Tensor]:
    # Where LabelStats cannot raise it only marks the row, so the poison is spread from here.
    poisoned = term(BAD_LABELS, compiled.rows[0]).astype(FLOAT).sum() > 0

    totals: Sums = {}
    outputs: dict[str, Tensor] = {}
    groups = compiled.summed[0].tensor.dims()[:1]
    for summed in compiled.summed:
        whole, dims = _shaped(summed, groups, classes)
        if summed.block.listed:
            outputs[SUM_PREFIX + LISTED_CONFUSION] = b.where(poisoned, np.nan, whole).declared(dims)
            continue
        overall = whole.sum(0) if summed.block.by_group else whole
        units = [slot.key.unit for slot in summed.block.slots]
        # Released grafts give the counts of a calibration table as floats, like its confidences.
        may_be_whole = not has_weights and not (summed.block.index and Unit.REAL in units)
        for position, (_, key) in enumerate(summed.block.slots):
            totals[key] = overall.take(position, len(dims) - summed.block.by_group)
            if key.unit == Unit.COUNT or (key.unit == Unit.WEIGHT and may_be_whole):
                safe = b.where(poisoned, -1, whole).astype(INT64)
            else:
                safe = b.where(poisoned, np.nan, whole)
            outputs[f"{SUM_PREFIX}{key}"] = safe.take(position, len(dims)).declared(dims)
    values = {
        m.name: b.where(poisoned, np.nan, m.value(totals, b).astype(FLOAT)).declared([])
        for m in metrics
        if m.scalar
    }
    return values | outputs


def _shaped(summed: Summed, groups: Tensor, classes: int | None) -> tuple[Tensor, list[Dim]]:
    """The block with its slots last, and the shape of one slot."""
    tensor, block = summed
    if block.listed:
        return tensor, [None, 2]
    if block.slots[0].key == CONFUSION:
        assert classes
        return tensor.reshape(classes, classes, 1), [classes, classes]
    if block.by_group and block.index:
        tensor = tensor.reshape(groups, -1, len(block.slots))
    return tensor, [None] * (block.by_group + bool(block.index))
