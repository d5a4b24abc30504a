"""The graphs that evaluate and compare run. They output only sums, stacked to save copies."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._data.arrays import dtype_of
from ortmetrics._data.batches import Batch
from ortmetrics._graph import editing, facts
from ortmetrics._graph.builder import Builder, Dim, Tensor
from ortmetrics._graph.graft import accuracy_ks, counted
from ortmetrics._graph.head import Head, find_head, over_chunks
from ortmetrics._graph.labels import label_positions
from ortmetrics._graph.resizing import may_need_resize
from ortmetrics._graph.summing import Summed, Summer
from ortmetrics._metrics.definitions import BAD_LABELS, Metric, facts_of, hits, sums_for
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import Block
from ortmetrics._subject import Subject
from ortmetrics.ops import DOMAIN

_CHUNK_BYTES = {False: 128 << 20, True: 512 << 20}  # of logits, by whether there is a GPU
_FEWEST_CHUNK_ROWS = 16
_MANY_CLASSES = 8192  # below this, a classifier's logits are no larger than its activations


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a scoring graph takes and gives. Its outputs are the blocks, then the per-row facts."""

    inputs: Mapping[str, str]  # from "labels", "weights" and "groups" to the input's name
    blocks: Sequence[Block]
    facts: Sequence[str]
    settings: dict[str, Any]

    def feeds(self, batch: Batch) -> dict[str, Any]:
        return {self.inputs[role]: value for role, value in batch.extras.items()}

    def check(self, outputs: Sequence[Any]) -> None:
        """Raises what the nodes would have, had they waited."""
        columns = self.blocks[0].columns
        counts = outputs[0].reshape(-1, len(columns))
        marks = [
            position for position, name in enumerate(columns) if name.endswith(BAD_LABELS.name)
        ]
        if counts[:, marks].any() or counts[0, 0] < 0:
            raise BadLabel
        for block, output in zip(self.blocks, outputs, strict=False):
            if block.is_table and output.size and np.isnan(output.flat[0]):
                raise BadConfidence


class BadLabel(Exception):
    """A poisoned count."""


class BadConfidence(Exception):
    """A poisoned table, whose only unchecked index is the calibration bin."""


def never_wait(model: ir.Model, b: Builder) -> None:
    """On CUDA, the host can then queue all of our nodes while the model itself is still running."""
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN and (node.name or "").startswith(b.prefix):
            node.attributes["wait"] = ir.AttrInt64("wait", 0)


def extra_inputs(b: Builder, batch: Batch) -> dict[str, Tensor]:
    return {
        role: b.input(b.prefix + role, ir.DataType.from_numpy(dtype_of(value)), [None] * value.ndim)
        for role, value in batch.extras.items()
    }


def needs_resize(subject: Subject, feeds: Mapping[str, Any], labels: Any) -> bool:
    known: dict[Dim, int] = {}
    for spec in subject.inputs:
        known |= {
            dim: size
            for dim, size in zip(spec.dims or (), feeds[spec.name].shape, strict=False)
            if dim
        }
    return may_need_resize(subject, labels.shape, known)


def head_to_chunk(subject: Subject) -> Head | None:
    scores, chunk_rows = subject.scores, subject.options.chunk_rows
    head = find_head(scores, subject.model.opset_imports[""])
    if (
        head is None
        or chunk_rows == 0
        or scores.is_integer
        or scores.row_dims != scores.full_row_dims
    ):
        return None
    return head if chunk_rows or len(scores.row_dims) > 1 or head.classes >= _MANY_CLASSES else None


def rows_per_chunk(subject: Subject, head: Head, on_gpu: bool) -> int:
    row_bytes = head.classes * int((subject.scores.value.dtype or ir.DataType.FLOAT).itemsize)
    rows = max(_CHUNK_BYTES[on_gpu] // row_bytes, _FEWEST_CHUNK_ROWS)
    return subject.options.chunk_rows or 1 << (rows.bit_length() - 1)


def path_settings(chunk_rows: int | None, resized: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {"head": "chunked" if chunk_rows else "plain"}
    return (
        settings
        | ({"chunk_rows": chunk_rows} if chunk_rows else {})
        | ({"resized": True} if resized else {})
    )


def graft_scoring(
    subject: Subject, metrics: list[Metric], batch: Batch, on_gpu: bool, per_row: Sequence[str]
) -> Plan:
    """Edits the subject's model to fit batches like this one. `per_row` are facts to output too."""
    b = editing.new_builder(subject.model)
    inputs = extra_inputs(b, batch)
    labels = label_positions(subject, inputs["labels"])
    rank = len(subject.scores.row_dims)
    resize = needs_resize(subject, batch.feeds[0], batch.labels)
    scored = facts.Scored.of(subject, Tensor(b, subject.scores.value), labels if resize else None)
    head = None if resize else head_to_chunk(subject)
    chunk_rows = rows_per_chunk(subject, head, on_gpu) if head else None
    ks = accuracy_ks(subject, metrics)

    row_facts: dict[str, Tensor] = {}
    # Where a sample has many rows, an interval needs each sample's own count.
    if ks and rank == 1 and not head and not per_row:
        counts = {
            n: t.reshape(1) for n, t in counted(scored, labels, ks).items() if "accuracy" not in n
        }
        summed = [Summed(b.concatenate(list(counts.values())), Block(list(counts)))]
    else:
        sums = list(dict.fromkeys([*sums_for(metrics), hits(1), BAD_LABELS]))
        wanted = facts_of(sums) | set(per_row)
        if head and chunk_rows:

            def score_chunk(inner: Builder, rows: list[Tensor], part: Tensor) -> dict[str, Tensor]:
                return facts.Scored(subject, head.apply(inner, rows[0], {})).facts(part, wanted)

            row_facts = over_chunks(b, [Tensor(b, head.hidden)], labels, chunk_rows, score_chunk)
        else:
            row_facts = scored.facts(labels, wanted)
        summer = Summer(b, labels, rank, inputs.get("weights"), inputs.get("groups"))
        summer.add(sums, Rows(b, row_facts, labels, head.classes if head else scored.classes))
        summed = summer.finish(moments=True)

    subject.model.graph.outputs.clear()
    outputs = [*(item.tensor for item in summed), *(row_facts[name] for name in per_row)]
    editing.extend(subject.model, b, list(inputs.values()), outputs)
    never_wait(subject.model, b)
    return Plan(
        names_of(inputs),
        [item.block for item in summed],
        per_row,
        path_settings(chunk_rows, resize),
    )


def names_of(inputs: Mapping[str, Tensor]) -> dict[str, str]:
    return {role: tensor.value.name or "" for role, tensor in inputs.items()}
