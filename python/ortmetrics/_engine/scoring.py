"""The graphs that evaluate and compare run. They output only sums, stacked to save copies."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._data.batches import Batch
from ortmetrics._engine.graft import accuracy_ks, counted
from ortmetrics._engine.summing import Summed, Summer
from ortmetrics._errors import OptionError
from ortmetrics._graph import editing
from ortmetrics._graph.builder import FLOAT, LAST, Builder, Dim, Tensor
from ortmetrics._metrics.definitions import (
    BAD_LABELS,
    OVERRULED_ROWS,
    Metric,
    Table,
    Term,
    facts_of,
    hits,
    sums_for,
)
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import Block
from ortmetrics._model.head import Head, find_head, over_chunks
from ortmetrics._runtime.arrays import dtype_of
from ortmetrics._tasks import facts
from ortmetrics._tasks.labels import label_positions
from ortmetrics._tasks.resizing import may_need_resize
from ortmetrics._tasks.subject import Subject
from ortmetrics.ops import DOMAIN

_CHUNK_BYTES = {False: 128 << 20, True: 512 << 20}  # of logits, by whether there is a GPU
_FEWEST_CHUNK_ROWS = 16
_MOST_CLASSES_WITH_PAIRS = 25_000  # ImageNet-21k; past that, finding the argmax slows a run
_PIXEL_STEP = 251  # a prime, so that it falls on no one column
_MANY_CLASSES = 8192  # below this, a classifier's logits are no larger than its activations


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a scoring graph takes and gives. Its outputs are the blocks, then the others."""

    inputs: Mapping[str, str]  # from "labels", "weights" and "groups" to the input's name
    blocks: Sequence[Block]
    others: Sequence[str]
    settings: dict[str, Any]
    named_classes: int | None = None  # to check against a count that only a run shows

    def feeds(self, batch: Batch) -> dict[str, Any]:
        return {self.inputs[role]: value for role, value in batch.extras.items()}

    def read(self, outputs: list[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The blocks of sums, and the other outputs by name."""
        count = len(self.blocks)
        others = dict(zip(self.others, outputs[count:], strict=True))
        if self.named_classes and (classes := others.pop("classes").item()) != self.named_classes:
            raise OptionError(
                f"classes has {self.named_classes} names, and the model has {classes} classes"
            )
        if "stray_labels" in others and others.pop("stray_labels").item():
            raise OptionError(
                "the model's label output gave a value that is none of its classes; set classes "
                "to the value that it gives for each class, and any other then counts as a miss"
            )
        self._check(outputs)
        return outputs[:count], others

    def _check(self, outputs: Sequence[Any]) -> None:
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
        or subject.threshold is not None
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


def sums_to_run(subject: Subject, metrics: list[Metric]) -> list[Term | Table]:
    """Those of the metrics, and the checks that every run makes."""
    checks = [BAD_LABELS]
    if subject.scores.label and subject.scores.form != "label":
        checks.append(OVERRULED_ROWS)
    return [*sums_for(metrics), *checks]


def unchecked_names(subject: Subject) -> int | None:
    """How many classes the user named, if the graph does not say how many there are."""
    if subject.classes or subject.options.classes is None or subject.scores.form == "ids":
        return None
    return len(subject.class_names or ())


def stray_labels(subject: Subject) -> ir.Value | None:
    """Until the user lists the classes, such a label may be another way of naming one."""
    return subject.scores.stray_labels if subject.options.classes is None else None


def wants_pairs(subject: Subject, opset: int) -> bool:
    """Whether to output labels and predictions, from which a low accuracy can be explained."""
    is_cheap = (subject.classes or 0) <= _MOST_CLASSES_WITH_PAIRS
    return is_cheap and (len(subject.scores.row_dims) == 1 or opset >= 10)


def pairs_of(subject: Subject, labels: Tensor, predictions: Tensor) -> Tensor:
    """As one vector. Of an image's pixels, a few will do."""
    b = labels.builder
    if subject.scores.form == "ids":  # they predict for ignored rows too
        ignored = labels == subject.ignore_index + subject.label_offset
        predictions = b.where(ignored, -1, predictions.reshape(labels.dims()))
    if len(subject.scores.row_dims) == 1:
        return b.concatenate([labels, predictions])
    parts = [tensor.reshape(-1) for tensor in (labels, predictions)]
    if len(subject.scores.row_dims) > 2:
        every_so_often = [b.ints(bound) for bound in (0, LAST, 0, _PIXEL_STEP)]
        parts = [b.op("Slice", part, *every_so_often) for part in parts]
    return b.concatenate(parts)


def graft_scoring(
    subject: Subject,
    metrics: list[Metric],
    batch: Batch,
    on_gpu: bool,
    per_row: Sequence[str],
    exposed: Mapping[str, ir.Value],
) -> Plan:
    """Edits the subject's model to fit batches like this one.

    `per_row` are facts to output too, and `exposed` are tensors of the model.
    """
    b = editing.new_builder(subject.model)
    inputs = extra_inputs(b, batch)
    labels = label_positions(subject, inputs["labels"])
    rank = len(subject.scores.row_dims)
    resize = needs_resize(subject, batch.feeds[0], batch.labels)
    scored = facts.Scored.of(subject, b.wrap, labels if resize else None)
    head = None if resize else head_to_chunk(subject)
    chunk_rows = rows_per_chunk(subject, head, on_gpu) if head else None
    ks = accuracy_ks(subject, metrics)
    with_pairs = wants_pairs(subject, b.opset)

    # Where a sample has many rows, an interval needs each sample's own count.
    if ks and rank == 1 and not head and not per_row and not subject.scores.label:
        counts = {
            n: t.reshape(1) for n, t in counted(scored, labels, ks).items() if "accuracy" not in n
        }
        summed = [Summed(b.concatenate(list(counts.values())), Block(list(counts)))]
        row_facts = scored.facts(labels, ["prediction"])
    else:
        sums = list(dict.fromkeys([*sums_to_run(subject, metrics), hits(1)]))
        wanted = facts_of(sums) | set(per_row) | ({"prediction"} if with_pairs else set())
        if head and chunk_rows:

            def score_chunk(inner: Builder, rows: list[Tensor], part: Tensor) -> dict[str, Tensor]:
                return facts.Scored(subject, head.apply(inner, rows[0], {})).facts(part, wanted)

            row_facts = over_chunks(b, [Tensor(b, head.hidden)], labels, chunk_rows, score_chunk)
        else:
            row_facts = scored.facts(labels, wanted)
        summer = Summer(b, labels, rank, inputs.get("weights"), inputs.get("groups"))
        summer.add(sums, Rows(b, row_facts, labels, head.classes if head else scored.classes))
        summed = summer.finish(moments=True)

    others = {name: row_facts[name] for name in per_row}
    others |= {name: readable(b.wrap(value)) for name, value in exposed.items()}
    if with_pairs:
        others["pairs"] = pairs_of(subject, labels, row_facts["prediction"])
    if strays := stray_labels(subject):
        others["stray_labels"] = b.wrap(strays)
    if named := unchecked_names(subject):
        others["classes"] = readable(b.ints(head.classes if head else scored.classes))
    subject.model.graph.outputs.clear()
    outputs = [*(item.tensor for item in summed), *others.values()]
    editing.extend(subject.model, b, list(inputs.values()), outputs)
    editing.drop_unused_inputs(subject.model)
    never_wait(subject.model, b)
    blocks = [item.block for item in summed]
    return Plan(names_of(inputs), blocks, list(others), path_settings(chunk_rows, resize), named)


def readable(tensor: Tensor) -> Tensor:
    """A copy to output, in a type that NumPy has."""
    if tensor.value.dtype == ir.DataType.BFLOAT16:
        return tensor.astype(FLOAT)
    return tensor.builder.op("Identity", tensor)


def names_of(inputs: Mapping[str, Tensor]) -> dict[str, str]:
    return {role: tensor.value.name or "" for role, tensor in inputs.items()}
