"""Joins a model's scores with the label output that decides its prediction."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

import onnx_ir as ir

from ortmetrics._errors import ModelError
from ortmetrics._model import classical, lineage
from ortmetrics._model.label_output import LabelOutput, label_of_classifier
from ortmetrics._model.label_ranking import with_ranking
from ortmetrics._model.options import OutputOptions
from ortmetrics._model.scores import ScoreOutput, dims_of, read_ids, read_scores

_ACROSS_CLASSES = {"ReduceMax", "ReduceMin", "ReduceSum", "ReduceMean", "ReduceLogSumExp", "TopK"}
# After these, a position need not be the same class, or the same row.
_REGROUPING = {"Slice", "Gather", "Split", "Concat", "MatMul", "Gemm", *_ACROSS_CLASSES}


def follows_our_rule(chooser: ir.Node) -> bool:
    """The highest score wins, and a tie goes to the lower index."""
    if chooser.op_type == "TopK":
        return chooser.attributes.get_int("largest") != 0
    return chooser.op_type == "ArgMax" and not chooser.attributes.get_int("select_last_index")


def scores_behind(model: ir.Model, chooser: ir.Node, options: OutputOptions) -> ScoreOutput:
    assert chooser.inputs[0] is not None
    axis = chooser.attributes.get_int("axis", 0 if chooser.op_type == "ArgMax" else -1)
    scores = read_scores(model, chooser.inputs[0], axis, options.get("scores"))
    return dataclasses.replace(scores, is_chosen_from=True)


def label_for(scores: ScoreOutput, labels: list[LabelOutput]) -> LabelOutput | None:
    related = [
        label
        for label in labels
        if label.belongs_to(scores.value) and not _is_a_flag(label, scores)
    ]
    for label in related:
        # Of an ArgMax and a label that is made from it, the later one is the prediction.
        others = [other.output for other in related if other is not label]
        if label.decision not in lineage.ancestors(*others):
            return label
    return label_of_classifier(scores.value)


def label_alone(model: ir.Model, label: LabelOutput, options: OutputOptions) -> ScoreOutput:
    assert label.evidence is not None
    if follows_our_rule(label.decider):
        return with_label(model, scores_behind(model, label.decider, options), label, options)
    scores = read_scores(model, label.evidence, options.get("axis"), options.get("scores"))
    if len(scores.row_dims) > 1:
        return _as_ids(model, label, scores)
    return with_label(model, scores, label, options)


def with_label(
    model: ir.Model, scores: ScoreOutput, label: LabelOutput, options: OutputOptions
) -> ScoreOutput:
    if len(scores.row_dims) > 1:
        return _with_label_for_each_position(model, scores, label, options)
    if _takes_lowest_of(label, scores) and "scores" not in options:  # they are distances
        scores = dataclasses.replace(scores, kind=None)
    if label.takes_highest and _is_regrouped(label, scores) and not classical.is_classical(model):
        label = label.by_its_output()

    classes = scores.classes or classical.zipped_class_count(scores.value)
    decisions = label.decisions(classes)
    ids = decisions and label.class_ids(decisions)
    if decisions and not ids:
        label = label.by_its_output()
        ids = decisions = label.decisions(classes)
    if label.evidence is None and (given := _given_values(options, label)):
        ids = decisions = given
    if not ids and _is_plain_argmax(label, scores):
        return dataclasses.replace(scores, is_chosen_from=True)
    if not decisions or not ids or len(set(ids)) < len(ids):
        raise ModelError(
            f"the graph does not say which class each value of {label.output.name!r} stands for"
        )

    scores = _shaped_for(model, scores, label, ids)
    if "threshold" in options:
        return scores
    scores = dataclasses.replace(scores, own_label=label.output)
    if scores.form != "label" and _is_plain_argmax(label, scores):
        return scores
    return with_ranking(model, scores, label, decisions)


def _shaped_for(
    model: ir.Model, scores: ScoreOutput, label: LabelOutput, ids: list[Any]
) -> ScoreOutput:
    """The shapes are declared too, for a graft that drops the outputs which show them."""
    rows = scores.dims[0]
    scores = dataclasses.replace(scores, class_ids=ids, is_chosen_from=True)
    if _only_the_label_counts(model, scores, label, len(ids)):
        witness = label.evidence or scores.value
        if witness.shape is None and not classical.is_classical(model):
            witness.type, witness.shape = scores.value.type, ir.Shape([None] * len(scores.dims))
        return ScoreOutput(witness, "label", (rows, len(ids)), 1, None, ids, is_chosen_from=True)
    if scores.width is None and len(scores.dims) == 2:
        scores = dataclasses.replace(scores, dims=(rows, len(ids)))
        scores.value.shape = ir.Shape(scores.dims)
    return scores


def _with_label_for_each_position(
    model: ir.Model, scores: ScoreOutput, label: LabelOutput, options: OutputOptions
) -> ScoreOutput:
    """Tokens and pixels are many, so what the label is chosen from is scored in their place."""
    is_named = "output" in options
    if "threshold" in options or (label.evidence is not None and _is_regrouped(label, scores)):
        return scores  # such as the next token, from the last position alone
    if label.evidence is None or not follows_our_rule(label.decider):
        has_rows = len(dims_of(label.output) or ()) >= len(scores.row_dims)
        return _as_ids(model, label, scores) if has_rows and not is_named else scores
    if not is_named and not _is_plain_argmax(label, scores):
        scores = scores_behind(model, label.decider, options)
    decisions = label.decisions(scores.classes)
    ids = decisions and label.class_ids(decisions)
    return dataclasses.replace(scores, class_ids=ids or None, is_chosen_from=True)


def _as_ids(model: ir.Model, label: LabelOutput, scores: ScoreOutput) -> ScoreOutput:
    keeps_class_axis = len(dims_of(label.output) or ()) == len(scores.dims)
    return read_ids(model, label.output, None, scores.axis if keeps_class_axis else None)


def _ops_after(scores: ScoreOutput, label: LabelOutput) -> set[str]:
    """Those that lead to the label's evidence, and not to the scores."""
    own = lineage.ancestors(scores.value)
    values = lineage.ancestors(label.evidence) - own if label.evidence else set()
    nodes = (value.producer() for value in values if not lineage.is_constant(value))
    return {node.op_type for node in nodes if node}


def _is_regrouped(label: LabelOutput, scores: ScoreOutput) -> bool:
    return not _REGROUPING.isdisjoint(_ops_after(scores, label))


def _is_a_flag(label: LabelOutput, scores: ScoreOutput) -> bool:
    """A yes or no about the scores, such as whether the model is sure, and no class."""
    if not label.is_comparison:
        return False
    return scores.classes not in (2, None) or not _ACROSS_CLASSES.isdisjoint(
        _ops_after(scores, label)
    )


def _takes_lowest_of(label: LabelOutput, scores: ScoreOutput) -> bool:
    picks_lowest = label.decider.op_type in ("ArgMin", "TopK") and not label.takes_highest
    if label.evidence is None or not picks_lowest:
        return False
    return lineage.before_softmax(label.evidence) is lineage.before_softmax(scores.value)


def _given_values(options: OutputOptions, label: LabelOutput) -> list[Any] | None:
    """Where the graph does not say what values its label takes, `classes` may list them."""
    given = options.get("classes")
    if given is None or isinstance(given, str | os.PathLike | Mapping):
        return None
    if label.output.dtype == ir.DataType.STRING:
        return [str(name) for name in given]
    are_numbers = all(re.fullmatch(r"-?\d+", str(name)) for name in given)
    return [int(name) for name in given] if are_numbers else None


def _is_plain_argmax(label: LabelOutput, scores: ScoreOutput) -> bool:
    """Then our own prediction is the label already."""
    if label.evidence is None or not follows_our_rule(label.decider):
        return False
    tensors = {lineage.source_of(value, {"Identity"}) for value in (label.evidence, scores.value)}
    return len(tensors) == 1


def _only_the_label_counts(
    model: ir.Model, scores: ScoreOutput, label: LabelOutput, classes: int
) -> bool:
    if classical.gives_pairwise_scores(label.decider) or scores.classes != classes:
        return True
    producer = scores.value.producer()
    if classes == 2 and producer and producer.op_type == "ArrayFeatureExtractor":
        return True  # one margin, picked from two
    # Converters declare a margin's width wrongly, and two classes need no ranking.
    is_two_class_margin = classes == 2 and classical.is_classical(model)
    return not scores.kind and (is_two_class_margin or not label.takes_highest)
