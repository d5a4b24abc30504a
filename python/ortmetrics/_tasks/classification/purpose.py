"""Whether a model is a classifier. Any matrix product gives numbers that could be ranked."""

import re
from collections.abc import Sequence

import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError
from ortmetrics._model import classical, lineage
from ortmetrics._model.label_output import gives_several_labels
from ortmetrics._model.options import OutputOptions
from ortmetrics._model.prediction import EMBEDDING_NAME
from ortmetrics._tasks.classification.classifier import Classifier

_CLASSIFIER_NAME = re.compile(r"logit|prob|class(?!_?token)", re.IGNORECASE)
_CLASSIFIER_ARCHITECTURE = re.compile(r"Classification|Segmentation|LMHead|LM$")


def refuse_other_outputs(model: ir.Model, options: OutputOptions) -> None:
    """For what the graph's outputs show before any scores are looked for."""
    if options.get("scores") or options.get("classes") is not None or options.get("output"):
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


def refuse_other_tasks(classifier: Classifier) -> None:
    """For a model that is known to be something else. Only the user's word outweighs that."""
    if not _user_says_classifier(classifier) and (task := _other_task(classifier)):
        raise ModelError(
            f"{task}, and only classifiers and language models are scored; if "
            f"{classifier.scores.value.name!r} does hold scores of classes, set scores to "
            "their kind"
        )


def require_classifier(classifiers: Sequence[Classifier], has_class_labels: bool) -> None:
    """For a run that names no metrics, so that we would be choosing a classifier's."""
    if any(_user_says_classifier(s) or _model_says_classifier(s) for s in classifiers):
        return
    classifier = classifiers[0]
    ends_in_head = lineage.ends_in_product(classifier.scores.value) and not _is_headless(classifier)
    if has_class_labels and ends_in_head:
        return
    raise OptionError(
        f"nothing says that {classifier.scores.value.name!r} holds scores of classes, and "
        "embeddings and regressors are not scored; for a classifier, name its metrics or set "
        "scores to their kind, such as 'logits'"
    )


def _user_says_classifier(classifier: Classifier) -> bool:
    options = classifier.options
    given = (
        options.get("scores"),
        options.get("threshold"),
        options.get("classes"),
        classifier.model.earlier,
    )
    return any(value is not None for value in given)


def _model_says_classifier(classifier: Classifier) -> bool:
    scores = classifier.scores
    if scores.is_chosen_from or scores.class_ids or scores.form == "ids":
        return True
    if scores.kind in ("probabilities", "log_probabilities"):
        return True
    if _CLASSIFIER_NAME.search(scores.value.name or ""):
        return True
    if architectures := _architectures(classifier):
        has_head = any(map(_CLASSIFIER_ARCHITECTURE.search, architectures))
        return has_head and lineage.ends_in_product(scores.value)
    counts = (classifier.model.files.config.get("num_classes"), len(classifier.class_names or ()))
    return scores.classes is not None and scores.classes in counts


def _other_task(classifier: Classifier) -> str | None:
    scores, config = classifier.scores, classifier.model.files.config
    name = scores.value.name or ""
    if scores.is_chosen_from or scores.form == "ids":
        return None
    if _is_named_embedding(name):
        return "the model gives embeddings"
    is_features = not lineage.ends_in_product(scores.value) and not _model_says_classifier(
        classifier
    )
    if is_features and _is_headless(classifier):
        return "the model's config.json describes no head, so it gives embeddings"
    if classical.is_classical(classifier.model.ir) and not scores.kind and not scores.class_ids:
        return "the model has no label output, so it is a regressor or a transformer"
    if config.get("problem_type") == "regression":
        return "the model's config.json says that it is a regressor"
    if config.get("problem_type") == "multi_label_classification":
        return "the model's config.json says that it gives several labels to a sample"
    is_single = scores.form == "binary" and len(scores.row_dims) == 1
    if is_single and any("Classification" in name for name in _architectures(classifier)):
        return "a transformers model with one score is a reranker or a regressor"
    return None


def _is_named_embedding(name: str) -> bool:
    return bool(EMBEDDING_NAME.search(name)) and not _CLASSIFIER_NAME.search(name)


def _is_headless(classifier: Classifier) -> bool:
    architectures = _architectures(classifier)
    has_head = any(map(_CLASSIFIER_ARCHITECTURE.search, architectures))
    return (bool(architectures) and not has_head) or classifier.model.files.config.get(
        "num_classes"
    ) == 0


def _architectures(classifier: Classifier) -> list[str]:
    listed = classifier.model.files.config.get("architectures")
    return [str(name) for name in listed] if isinstance(listed, list) else []
