"""Reads a model as a classifier, or says why it is not one."""

from collections.abc import Sequence
from typing import Any, cast

import onnx_ir as ir

from ortmetrics._errors import OptionError
from ortmetrics._metrics.definitions import Metric
from ortmetrics._model import classical
from ortmetrics._model.label_output import label_outputs
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.options import STORED, OutputOptions
from ortmetrics._model.prediction import find_scores
from ortmetrics._tasks.classification.class_names import name_classes
from ortmetrics._tasks.classification.classifier import Classifier
from ortmetrics._tasks.classification.purpose import refuse_other_outputs, refuse_other_tasks
from ortmetrics._tasks.classification.thresholds import (
    check_threshold,
    convert_threshold,
    neutral_threshold,
)


def read_classifier(
    model: LoadedModel,
    given: OutputOptions,
    metrics: Sequence[Metric],
    needs_scores: bool,
    reference: Classifier | None,
) -> Classifier:
    """In a comparison, a given threshold is in the units of the `reference`."""
    stored = model.earlier.settings if model.earlier else {}
    if stored and given.get("output", stored["output"]) != stored["output"]:
        stored = {}
    options = _stored_options(stored, model.ir) | given
    refuse_other_outputs(model.ir, options)

    ks = [metric.k or 0 for metric in metrics]
    largest_k = None if needs_scores or 0 in ks else max(ks, default=1)
    dropped_label = _dropped_label_output(model.ir, stored.get("label_output"))
    model.ir.graph.outputs.extend(dropped_label)
    stored_ids = model.earlier.classes if model.earlier and dropped_label else None
    scores = find_scores(model.ir, options, largest_k, stored.get("label_output"), stored_ids)
    for value in dropped_label:
        model.ir.graph.outputs.remove(value)

    ids, classes = scores.class_ids, scores.classes
    if model.earlier and scores.form != "ids" and (dropped_label or not ids):
        ids = model.earlier.classes  # the nodes that listed them may be gone
        classes = classes or (len(ids) if ids else None)
    if not ids or ids == list(range(len(ids))):
        ids = None
    inputs = model.inputs_for(scores.value, scores.ranking or scores.value)
    classifier = Classifier(model, options, scores, inputs, classes, ids)
    name_classes(classifier)
    refuse_other_tasks(classifier)

    if reference and (threshold := given.get("threshold")) is not None:
        kinds = reference.threshold_kind, classifier.threshold_kind
        options["threshold"] = convert_threshold(threshold, *kinds)
    _check_threshold(classifier)
    return classifier


def _stored_options(stored: dict[str, Any], model: ir.Model) -> OutputOptions:
    if not stored:
        return {}
    options = {name: stored[name] for name in STORED} | {"classes": stored.get("class_names")}
    is_classical = classical.is_classical(model)
    if "label_output" not in stored and (is_classical or label_outputs(model.graph)):
        # Format 1 stored its guesses at what such scores are, and passed over the label.
        if stored["threshold"] == neutral_threshold(stored["scores"]):
            options["threshold"] = None
        if is_classical:
            options["scores"] = None
    return cast(OutputOptions, {name: v for name, v in options.items() if v is not None})


def _dropped_label_output(model: ir.Model, name: str | None) -> list[ir.Value]:
    """A graft that kept no outputs still reads the model's label."""
    if not name or any(label.decision.name == name for label in label_outputs(model.graph)):
        return []
    return [value for node in model.graph for value in node.outputs if value.name == name]


def _check_threshold(classifier: Classifier) -> None:
    threshold, scores = classifier.options.get("threshold"), classifier.scores
    if threshold is not None and scores.classes != 2:
        raise OptionError("threshold applies only to a model with two classes")
    if classifier.threshold is not None:
        kind = scores.require_kind("the threshold of a binary classifier")
        check_threshold(classifier.threshold, classifier.threshold_kind or kind)
