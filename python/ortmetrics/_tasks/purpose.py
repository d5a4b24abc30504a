"""Whether a model is a classifier. Any matrix product gives numbers that could be ranked."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError
from ortmetrics._model import classical, lineage
from ortmetrics._model.label_output import gives_several_labels
from ortmetrics._model.prediction import EMBEDDING_NAME
from ortmetrics._options import Options

if TYPE_CHECKING:
    from ortmetrics._tasks.subject import Subject

_CLASSIFIER_NAME = re.compile(r"logit|prob|class(?!_?token)", re.IGNORECASE)
_CLASSIFIER_ARCHITECTURE = re.compile(r"Classification|Segmentation|LMHead|LM$")


def refuse_other_outputs(model: ir.Model, options: Options) -> None:
    """For what the graph's outputs show before any scores are looked for."""
    if options.scores or options.classes is not None or options.output:
        return
    if all(_is_named_embedding(output.name or "") for output in model.graph.outputs):
        raise ModelError(
            "the model gives embeddings, and only classifiers and language models are scored; if "
            "it does give scores of classes, set scores to their kind"
        )
    if gives_several_labels(model):
        raise ModelError(
            "the model gives several labels to a sample, and only models with one are scored"
        )
    if classical.is_clusterer(model):
        raise ModelError(
            "the model is a clusterer, whose clusters are no classes; to score them as such, set "
            "classes to each cluster's label"
        )


def refuse_other_tasks(subject: Subject) -> None:
    """For a model that is known to be something else. Only the user's word outweighs that."""
    if not _user_says_classifier(subject) and (task := _other_task(subject)):
        raise ModelError(
            f"{task}, and only classifiers and language models are scored; if "
            f"{subject.scores.value.name!r} does hold scores of classes, set scores to their kind"
        )


def require_classifier(subjects: Sequence[Subject], has_class_labels: bool) -> None:
    """For a run that names no metrics, so that we would be choosing a classifier's."""
    if any(_user_says_classifier(s) or _model_says_classifier(s) for s in subjects):
        return
    subject = subjects[0]
    ends_in_head = lineage.ends_in_product(subject.scores.value) and not _is_headless(subject)
    if has_class_labels and ends_in_head:
        return
    raise OptionError(
        f"nothing says that {subject.scores.value.name!r} holds scores of classes, and embeddings "
        "and regressors are not scored; for a classifier, name its metrics or set scores to "
        "their kind, such as 'logits'"
    )


def _user_says_classifier(subject: Subject) -> bool:
    options = subject.options
    given = (options.scores, options.threshold, options.classes, subject.earlier)
    return any(value is not None for value in given)


def _model_says_classifier(subject: Subject) -> bool:
    scores = subject.scores
    if scores.is_chosen_from or scores.class_ids or scores.form == "ids":
        return True
    if scores.kind in ("probabilities", "log_probabilities"):
        return True
    if _CLASSIFIER_NAME.search(scores.value.name or ""):
        return True
    if architectures := _architectures(subject):
        has_head = any(map(_CLASSIFIER_ARCHITECTURE.search, architectures))
        return has_head and lineage.ends_in_product(scores.value)
    counts = (subject.config.get("num_classes"), len(subject.class_names or ()))
    return scores.classes is not None and scores.classes in counts


def _other_task(subject: Subject) -> str | None:
    scores, config = subject.scores, subject.config
    name = scores.value.name or ""
    if scores.is_chosen_from or scores.form == "ids":
        return None
    if _is_named_embedding(name):
        return "the model gives embeddings"
    is_features = not lineage.ends_in_product(scores.value) and not _model_says_classifier(subject)
    if is_features and _is_headless(subject):
        return "the model's config.json describes no head, so it gives embeddings"
    if classical.is_classical(subject.model) and not scores.kind and not scores.class_ids:
        return "the model has no label output, so it is a regressor or a transformer"
    if config.get("problem_type") == "regression":
        return "the model's config.json says that it is a regressor"
    if config.get("problem_type") == "multi_label_classification":
        return "the model's config.json says that it gives several labels to a sample"
    is_single = scores.form == "binary" and len(scores.row_dims) == 1
    if is_single and any("Classification" in name for name in _architectures(subject)):
        return "a transformers model with one score is a reranker or a regressor"
    return None


def _is_named_embedding(name: str) -> bool:
    return bool(EMBEDDING_NAME.search(name)) and not _CLASSIFIER_NAME.search(name)


def _is_headless(subject: Subject) -> bool:
    architectures = _architectures(subject)
    has_head = any(map(_CLASSIFIER_ARCHITECTURE.search, architectures))
    return (bool(architectures) and not has_head) or subject.config.get("num_classes") == 0


def _architectures(subject: Subject) -> list[str]:
    listed = subject.config.get("architectures")
    return [str(name) for name in listed] if isinstance(listed, list) else []
