"""Finds what a model predicts with: the tensor to score, and any label output that decides."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._model import classical, lineage
from ortmetrics._model.label_output import (
    LabelOutput,
    label_of_classifier,
    label_outputs,
    traced_label,
)
from ortmetrics._model.label_ranking import with_ranking
from ortmetrics._model.options import OutputOptions
from ortmetrics._model.scores import SCORE_TYPES, Scores, dims_of, read_ids, read_scores

EMBEDDING_NAME = re.compile(r"hidden_state|embed|pooler|(cls|class)_?token", re.IGNORECASE)

# Between the scores and the ArgMax of a model that labels each token or pixel.
_SAME_ROWS = {"Identity", "Cast", "Softmax", "LogSoftmax", "Sigmoid", "Resize", "Transpose"}


def find_scores(
    model: ir.Model,
    options: OutputOptions,
    largest_k: int | None,
    stored_label: str | None = None,
) -> Scores:
    """Class ids give way to the scores they were chosen from, unless they list the best
    `largest_k` classes and no more is wanted.

    `stored_label` is the decision that an earlier graft went by.
    """
    labels = label_outputs(model.graph)
    name = options.get("output")
    value = _named(model, name) if name else _only_candidate(model, labels)
    value = _unzipped(value)
    if chooser := _chooser_of(value):
        ids = read_ids(model, value, chooser, options.get("axis"))
        if _ids_are_scored(ids, chooser, largest_k):
            return ids
        scores = _scores_behind(model, chooser, options)
    elif (label := traced_label(value)) and label.evidence is not None:
        return _label_alone(model, label, options)
    else:
        scores = read_scores(model, value, options.get("axis"), options.get("scores"))
    if scores.form == "ids":
        return scores
    stored = [label for label in labels if label.decision.name == stored_label]
    if label := stored[0] if stored else _label_for(scores.value, labels):
        return _with_label(model, scores, label, options)
    listed = classical.listed_classes(model.graph) or []
    fits = scores.classes in (None, len(listed))
    return dataclasses.replace(scores, class_ids=listed if listed and fits else None)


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
    source = lineage.source_of(value)
    node = source.producer()
    chooses = node and (node.op_type, source.index()) in (("ArgMax", 0), ("TopK", 1))
    return node if chooses else None


def _follows_our_rule(chooser: ir.Node) -> bool:
    """The highest score wins, and a tie goes to the lower index."""
    if chooser.op_type == "TopK":
        return chooser.attributes.get_int("largest") != 0
    return chooser.op_type == "ArgMax" and not chooser.attributes.get_int("select_last_index")


def _ids_are_scored(ids: Scores, chooser: ir.Node, largest_k: int | None) -> bool:
    is_ordered = ids.width == 1 or chooser.attributes.get_int("sorted") != 0
    if not _follows_our_rule(chooser):
        if not is_ordered:
            raise ModelError(
                f"the ids in {ids.value.name!r} come in no order, and cannot be ranked"
            )
        return True
    return bool(is_ordered and largest_k and largest_k <= (ids.width or 1))


def _scores_behind(model: ir.Model, chooser: ir.Node, options: OutputOptions) -> Scores:
    assert chooser.inputs[0] is not None
    axis = chooser.attributes.get_int("axis", 0 if chooser.op_type == "ArgMax" else -1)
    scores = read_scores(model, chooser.inputs[0], axis, options.get("scores"))
    return dataclasses.replace(scores, is_chosen_from=True)


def _label_alone(model: ir.Model, label: LabelOutput, options: OutputOptions) -> Scores:
    assert label.evidence is not None
    if _follows_our_rule(label.decider):
        return _with_label(model, _scores_behind(model, label.decider, options), label, options)
    scores = read_scores(model, label.evidence, options.get("axis"), options.get("scores"))
    if len(scores.row_dims) > 1:
        return read_ids(model, label.output, None, None)
    return _with_label(model, scores, label, options)


def _label_for(scores: ir.Value, labels: list[LabelOutput]) -> LabelOutput | None:
    related = [label for label in labels if label.belongs_to(scores)]
    # Of an ArgMax and a final label that is made from it, the final one is the prediction.
    final = [
        label
        for label in related
        if not any(o is not label and lineage.depends_on(o.output, label.decision) for o in related)
    ]
    return final[0] if final else label_of_classifier(scores)


def _with_label(
    model: ir.Model, scores: Scores, label: LabelOutput, options: OutputOptions
) -> Scores:
    if len(scores.row_dims) > 1:
        return _with_label_for_each_position(model, scores, label, options)
    classes = scores.classes or len(classical.listed_classes(model.graph) or []) or None
    decisions = label.decisions(classes)
    ids = decisions and label.class_ids(decisions)
    if decisions and not ids:  # then the output is all that we can go by
        label = LabelOutput(label.output, label.output, ())
        ids = decisions = label.decisions(classes)
    if label.evidence is None and (given := _given_values(options, label)):
        ids = decisions = given
    if not ids and _is_plain_argmax(label, scores):
        return dataclasses.replace(scores, is_chosen_from=True)
    if not decisions or not ids or len(set(ids)) < len(ids):
        raise ModelError(
            f"the graph does not say which class each value of {label.output.name!r} stands for"
        )
    scores = dataclasses.replace(scores, class_ids=ids, is_chosen_from=True)
    if _only_the_label_counts(model, scores, label, len(ids)):
        rows = scores.dims[0]
        witness = label.evidence or scores.value
        if witness.shape is None and label.takes_highest:  # for a graft that drops the outputs
            witness.type = witness.type or scores.value.type
            witness.shape = ir.Shape([None, None])
        scores = Scores(witness, "label", (rows, len(ids)), 1, None, ids, is_chosen_from=True)
    elif (
        scores.width is None and len(scores.dims) == 2
    ):  # declared, so that a graft without the label output knows it too
        scores = dataclasses.replace(scores, dims=(scores.dims[0], len(ids)))
        scores.value.shape = ir.Shape(scores.dims)
    if options.get("threshold") is not None:
        return scores
    scores = dataclasses.replace(scores, own_label=label.output)
    if scores.form != "label" and _is_plain_argmax(label, scores):
        return scores
    return with_ranking(model, scores, label, decisions)


def _given_values(options: OutputOptions, label: LabelOutput) -> list[Any] | None:
    """Where the graph does not say what values its label takes, `classes` may list them."""
    given = options.get("classes")
    if given is None or isinstance(given, str | os.PathLike | Mapping):
        return None
    if label.output.dtype == ir.DataType.STRING:
        return [str(name) for name in given]
    are_numbers = all(re.fullmatch(r"-?\d+", str(name)) for name in given)
    return [int(name) for name in given] if are_numbers else None


def _is_plain_argmax(label: LabelOutput, scores: Scores) -> bool:
    """Then our own prediction is the label already."""
    if label.evidence is None or not _follows_our_rule(label.decider):
        return False
    tensors = {lineage.source_of(value, {"Identity"}) for value in (label.evidence, scores.value)}
    return len(tensors) == 1


def _only_the_label_counts(
    model: ir.Model, scores: Scores, label: LabelOutput, classes: int
) -> bool:
    if classical.gives_pairwise_scores(label.decider) or scores.classes != classes:
        return True
    # Converters declare a margin's width wrongly, and two classes need no ranking.
    is_two_class_margin = classes == 2 and classical.is_classical(model)
    return not scores.kind and (is_two_class_margin or not label.takes_highest)


def _with_label_for_each_position(
    model: ir.Model, scores: Scores, label: LabelOutput, options: OutputOptions
) -> Scores:
    """Tokens and pixels are many, so what the label is chosen from is scored in their place."""
    if label.evidence is None:
        same_shape = dims_of(label.output) == scores.row_dims and not options.get("output")
        return read_ids(model, label.output, None, None) if same_shape else scores
    tensors = {lineage.source_of(value, _SAME_ROWS) for value in (label.evidence, scores.value)}
    if len(tensors) > 1 or options.get("threshold") is not None:
        return scores
    if not _follows_our_rule(label.decider):
        return (
            scores if options.get("output") else read_ids(model, label.output, label.decider, None)
        )
    if not options.get("output") and not _is_plain_argmax(label, scores):
        scores = _scores_behind(model, label.decider, options)
    decisions = label.decisions(scores.classes)
    ids = decisions and label.class_ids(decisions)
    return dataclasses.replace(scores, class_ids=ids or None, is_chosen_from=True)
