"""Finds what a model predicts with: the tensor to score, and any label output that decides."""

import dataclasses
import re
from typing import Any

import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._model import classical, lineage
from ortmetrics._model.deciding import (
    follows_our_rule,
    label_alone,
    label_for,
    scores_behind,
    with_label,
)
from ortmetrics._model.label_output import (
    LabelOutput,
    label_outputs,
    traced_label,
)
from ortmetrics._model.options import OutputOptions
from ortmetrics._model.scores import (
    ID_TYPES,
    SCORE_TYPES,
    ScoreOutput,
    dims_of,
    read_ids,
    read_scores,
)

EMBEDDING_NAME = re.compile(r"hidden_state|embed|pooler|(cls|class)_?token", re.IGNORECASE)

_KEEPING_IDS = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}


def find_scores(
    model: ir.Model,
    options: OutputOptions,
    largest_k: int | None,
    stored_label: str | None = None,
    stored_ids: list[Any] | None = None,
) -> ScoreOutput:
    """Class ids give way to the scores they were chosen from, unless they list the best
    `largest_k` classes and no more is wanted.

    `stored_label` is the decision that an earlier graft went by, and `stored_ids` its classes.
    """
    labels = label_outputs(model.graph, stored_label)
    name = options.get("output")
    value = _named(model, name) if name else _only_candidate(model, labels)
    value = _unzipped(value)
    if chooser := _chooser_of(value):
        ids = read_ids(model, value, chooser, options.get("axis"))
        if _ids_are_scored(ids, chooser, largest_k):
            return ids
        scores = scores_behind(model, chooser, options)
    elif (label := traced_label(value)) and label.evidence is not None:
        return label_alone(model, label, options)
    else:
        scores = read_scores(model, value, options.get("axis"), options.get("scores"))
    if scores.form == "ids":
        return scores
    stored = [label for label in labels if stored_label in (label.decision.name, label.output.name)]
    if label := stored[0] if stored else label_for(scores, labels):
        scores = dataclasses.replace(scores, class_ids=stored_ids)
        return with_label(model, scores, label, options)
    if not name:
        _refuse_unexplained_ids(model.graph, scores)
    listed = classical.listed_classes(model.graph) or []
    fits = scores.classes in (None, len(listed))
    return dataclasses.replace(scores, class_ids=listed if listed and fits else None)


def _refuse_unexplained_ids(graph: ir.Graph, scores: ScoreOutput) -> None:
    """Integers that are made from the scores may be a label, by a rule that we cannot read."""
    source = lineage.before_softmax(scores.value)
    for output in graph.outputs:
        if output.dtype not in ID_TYPES - {ir.DataType.BOOL} or dims_of(output) == ():
            continue
        chooser = lineage.source_of(output).producer()
        if chooser and chooser.op_type in ("ArgMax", "TopK") and follows_our_rule(chooser):
            assert chooser.inputs[0] is not None
            if lineage.before_softmax(chooser.inputs[0]) is source:
                continue
        if lineage.depends_on(output, source):
            raise OptionError(
                f"{output.name!r} is made from {scores.value.name!r}, and may be the model's "
                "label; set output to the one that is its prediction"
            )


def _named(model: ir.Model, name: str) -> ir.Value:
    graph = model.graph
    values = (*graph.inputs, *(value for node in graph for value in node.outputs))
    for value in values:
        if value.name == name:
            return value
    raise OptionError(
        f"the model has no tensor {name!r}; "
        f"its outputs are {listing(v.name for v in graph.outputs)}"
    )


def _only_candidate(model: ir.Model, labels: list[LabelOutput]) -> ir.Value:
    graph = model.graph
    outputs = [v for v in graph.outputs if not (v.name or "").startswith(("present", "past"))]
    if len(outputs) == 1:
        return outputs[0]
    candidates = [value for value in outputs if _holds_scores(value)]
    if len(labels) == 1 and classical.is_classical(model):
        # Such a model may also echo its features, and give margins or each class's column.
        candidates = [value for value in candidates if labels[0].belongs_to(value)]
        if len(candidates) > 1:
            candidates = [v for v in candidates if classical.score_kind(_unzipped(v), binary=True)]
        return candidates[0] if len(candidates) == 1 else labels[0].output
    candidates = candidates or [label.output for label in labels]
    candidates = candidates or [value for value in outputs if _chooser_of(value)]
    candidates = [value for value in candidates if value.name == "logits"] or candidates
    others = [value for value in candidates if not EMBEDDING_NAME.search(value.name or "")]
    candidates = others or candidates[:1]  # a model of embeddings alone is refused as such
    if len(candidates) != 1:
        names = listing(value.name for value in candidates or graph.outputs)
        raise OptionError(f"the model has several outputs; set output to one of {names}")
    return candidates[0]


def _holds_scores(value: ir.Value) -> bool:
    if _unzipped(value) is not value:
        return True
    node = lineage.source_of(value).producer()
    is_partial = traced_label(value) or (node and node.op_type in ("ArgMax", "TopK", "ReduceMax"))
    return value.dtype in SCORE_TYPES and dims_of(value) != () and not is_partial


def _unzipped(value: ir.Value) -> ir.Value:
    node = lineage.uncast(value).producer()
    return node.inputs[0] if node and node.op_type == "ZipMap" and node.inputs[0] else value


def _chooser_of(value: ir.Value) -> ir.Node | None:
    source = lineage.source_of(value, _KEEPING_IDS)
    node = source.producer()
    chooses = node and (node.op_type, source.index()) in (("ArgMax", 0), ("TopK", 1))
    return node if chooses else None


def _ids_are_scored(ids: ScoreOutput, chooser: ir.Node, largest_k: int | None) -> bool:
    is_ordered = ids.width == 1 or chooser.attributes.get_int("sorted") != 0
    if not follows_our_rule(chooser):
        if not is_ordered:
            raise ModelError(
                f"the ids in {ids.value.name!r} come in no order, and cannot be ranked"
            )
        return True
    return bool(is_ordered and largest_k and largest_k <= (ids.width or 1))
