"""The graft that `attach` leaves: named outputs for each metric and each sum."""

from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._engine.summing import Summed, Summer
from ortmetrics._graph import editing
from ortmetrics._graph.builder import DOUBLE, FLOAT, INT64, Builder, Dim, Tensor
from ortmetrics._graph.editing import raise_ir_version
from ortmetrics._metrics.definitions import BAD_LABELS, Metric, facts_of, sums_for
from ortmetrics._metrics.rows import Rows
from ortmetrics._model.manifest import Manifest
from ortmetrics._tasks import facts
from ortmetrics._tasks.labels import encode_class_ids, label_positions
from ortmetrics._tasks.resizing import may_need_resize
from ortmetrics._tasks.subject import Subject
from ortmetrics.ops import MAX_TOP_KS

SUM_PREFIX = "sums/"


def accuracy_ks(subject: Subject, metrics: list[Metric]) -> list[int] | None:
    """The ks, if accuracy ops alone can give these metrics."""
    ks = sorted({metric.k or 0 for metric in metrics})
    plain = not subject.options.weights and not subject.options.group_by
    return ks if plain and ks[0] > 0 and len(ks) <= MAX_TOP_KS else None


def counted(scored: facts.Scored, labels: Tensor, ks: list[int]) -> dict[str, Tensor]:
    """The scalar sums behind top-k, and each k's accuracy."""
    if scored.subject.scores.form == "ids":
        nodes = {k: scored.counts(labels, [k]) for k in ks}
        per_k = {f"{name}@{k}": nodes[k][name] for k in ks for name in ("accuracy", "hits")}
        return {"rows": nodes[ks[0]]["rows"]} | per_k
    node = scored.counts(labels, ks)
    per_k = {f"{n}@{k}": node[n][i] for i, k in enumerate(ks) for n in ("accuracy", "hits", "tied")}
    return {"rows": node["rows"], "nan_rows": node["nan_rows"]} | per_k


def graft(subject: Subject, metrics: list[Metric], keep_outputs: bool) -> Manifest:
    """Edits the subject's model."""
    subject.check(metrics)
    model, options = subject.model, subject.options
    b = editing.new_builder(model)
    resize = may_need_resize(subject)
    dims = subject.scores.row_dims
    text_ids = bool(subject.class_ids) and isinstance((subject.class_ids or [0])[0], str)
    label_type = ir.DataType.STRING if text_ids else INT64
    inputs = {"labels": b.input("labels", label_type, (dims[0], None, None) if resize else dims)}
    if options.weights:
        inputs["weights"] = b.input(options.weights, FLOAT, dims[:1])
    if options.group_by:
        inputs["groups"] = b.input(options.group_by, INT64, dims[:1])

    labels = encode_class_ids(subject, inputs["labels"]) if subject.class_ids else inputs["labels"]
    labels = label_positions(subject, labels)
    scored = facts.Scored.of(subject, b.wrap, labels if resize else None)
    if ks := accuracy_ks(subject, metrics):
        outputs = _top_k_outputs(scored, labels, metrics, ks)
    else:
        outputs = _summed_outputs(scored, labels, metrics, inputs)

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
        _stored_settings(subject),
        subject.class_ids,
        subject.checksum,
        {role: granted[name] for role, name in wanted.items()},
        {name: granted[name] for name in outputs},
    )
    manifest.store(model)
    return manifest


def _stored_settings(subject: Subject) -> dict[str, Any]:
    settings = {"label_output": ""} | subject.settings
    if subject.options.classes is not None:
        settings["class_names"] = subject.class_names
    return settings


def _top_k_outputs(
    scored: facts.Scored, labels: Tensor, metrics: list[Metric], ks: list[int]
) -> dict[str, Tensor]:
    sums = counted(scored, labels, ks)
    shares = {k: sums.pop(f"accuracy@{k}") for k in ks}
    values = {m.name: m.from_mean(shares[m.k or 0], scored.builder) for m in metrics}
    outputs = values | {SUM_PREFIX + name: tensor for name, tensor in sums.items()}
    return {name: tensor.declared([]) for name, tensor in outputs.items()}


def _summed_outputs(
    scored: facts.Scored, labels: Tensor, metrics: list[Metric], inputs: dict[str, Tensor]
) -> dict[str, Tensor]:
    b, subject = scored.builder, scored.subject
    wanted = sums_for(metrics)
    rows = Rows(b, scored.facts(labels, facts_of(wanted)), labels, scored.classes)
    rank = len(subject.scores.row_dims)
    summer = Summer(b, labels, rank, inputs.get("weights"), inputs.get("groups"))
    summer.add(wanted, rows)
    # Where LabelStats cannot raise it only marks the row, so the poison is spread from here.
    poisoned = BAD_LABELS.of(rows).astype(FLOAT).sum() > 0

    totals: dict[str, Tensor] = {}
    outputs: dict[str, Tensor] = {}
    groups = None
    for summed in summer.finish(moments=False):
        if summed.block.by_group and groups is None:
            groups = summed.tensor.dims()[:1]
        whole, dims = _shaped(b, summed, groups, subject.classes)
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
