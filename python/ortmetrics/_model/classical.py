"""Exports of classical models: scikit-learn, boosted trees and ML.NET.

Their converters call every score "probabilities", margins and votes included, and end no model in
logits. So the nodes must show that a tensor is a distribution.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._model import lineage
from ortmetrics.ops import ScoreKind

DOMAIN = "ai.onnx.ml"
CLASSIFIERS = {"LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"}
REGRESSORS = {"LinearRegressor", "SVMRegressor", "TreeEnsembleRegressor", "TreeEnsemble"}

_CONVERTERS = {"skl2onnx", "OnnxMLTools", "CatBoost", "ML.NET"}
# Quantizers and optimizers put their own name on a model, and leave these in it.
_TELLTALE = {"ZipMap", "ArrayFeatureExtractor", *CLASSIFIERS, *REGRESSORS}
# Scores that come from these are no probabilities, unless a bounding op lies in between.
_UNBOUNDED = {"Log", "LogSoftmax", "Greater", *lineage.MATRIX_PRODUCTS, *REGRESSORS}
_BOUNDING = {"Sigmoid", "Softmax", "Exp", "Erf", "Clip", "Reciprocal", "ArgMax", "ArgMin", "TopK"}
_BOUNDING |= {"QLinearSigmoid", "QLinearSoftmax"}
_CLUSTERER = re.compile("KMeans|Mixture")
_ROUNDING = 1e-3


def is_classical(model: ir.Model) -> bool:
    return model.producer_name in _CONVERTERS or any(
        node.op_type in _TELLTALE for node in model.graph
    )


def is_clusterer(model: ir.Model) -> bool:
    """skl2onnx names the graph after the estimator, and only a clusterer takes the nearest."""
    makers = (lineage.source_of(output).producer() for output in model.graph.outputs)
    takes_nearest = any(node and node.op_type == "ArgMin" for node in makers)
    return is_classical(model) and (
        takes_nearest or bool(_CLUSTERER.search(model.graph.name or ""))
    )


def score_kind(value: ir.Value, binary: bool) -> ScoreKind | None:
    if _holds_margins(value):
        return None
    node = lineage.source_of(value).producer()
    if node and node.op_type in CLASSIFIERS:  # several sigmoids are no distribution
        several_sigmoids = _transform(node) == "LOGISTIC" and len(class_labels(node)) > 2
        return None if several_sigmoids else "probabilities"
    if node and node.op_type in ("Softmax", "Sigmoid", "Normalizer"):
        sums_to_one = {"Sigmoid": binary, "Normalizer": node.attributes.get_string("norm") == "L1"}
        return "probabilities" if sums_to_one.get(node.op_type, True) else None
    # Inner tensors are called so too, such as the votes of nearest neighbours.
    name = (value.name or "").lower()
    is_named = name == "probabilities" or (value.is_graph_output() and "prob" in name)
    return "probabilities" if is_named or zipped_class_count(value) else None


def zipped_class_count(value: ir.Value) -> int | None:
    for consumer in value.consumers():
        if consumer.op_type == "ZipMap":
            return len(class_labels(consumer))
    return None


def gives_pairwise_scores(node: ir.Node) -> bool:
    """A support-vector classifier scores pairs of classes, unless it was fitted to calibrate."""
    return node.op_type == "SVMClassifier" and "prob_a" not in node.attributes


def class_labels(node: ir.Node) -> list[Any]:
    for name, attribute in node.attributes.items():
        if name.startswith("classlabels_") and attribute.value:
            return decoded(attribute.value)
    return []


def listed_classes(graph: ir.Graph) -> list[Any] | None:
    """A ZipMap's, or a lone classifier's. The members of an ensemble may have other classes."""
    zippers = [node for node in graph if node.op_type == "ZipMap"]
    listers = zippers or [node for node in graph if node.op_type in CLASSIFIERS]
    lists = [class_labels(node) for node in listers]
    return lists[0] if len(lists) == 1 else None


def baseline_classes(label: ir.Value) -> list[Any] | None:
    """Those of a DummyClassifier, which looks up the same position for every row."""
    lookup = lineage.source_of(label).producer()
    if lookup is None or lookup.op_type != "ArrayFeatureExtractor":
        return None
    table, positions = lineage.constant_of(lookup.inputs[0]), lookup.inputs[1]
    if table is None or positions is None or not repeats_a_constant(positions):
        return None
    return decoded(table.ravel().tolist())


def repeats_a_constant(value: ir.Value) -> bool:
    node = lineage.source_of(value).producer()
    if node is None or node.op_type != "Tile":
        return False
    return lineage.constant_of(node.inputs[0]) is not None


def decoded(items: Iterable[Any]) -> list[Any]:
    return [item.decode() if isinstance(item, bytes) else item for item in items]


def _transform(node: ir.Node) -> str:
    return node.attributes.get_string("post_transform", "NONE")


def _holds_margins(value: ir.Value) -> bool:
    waiting, seen = [value], {value}
    while waiting:
        node = (current := waiting.pop()).producer()
        if node is None:
            continue
        if node.op_type in CLASSIFIERS:
            if current.index() == 1 and not _gives_probabilities(node):
                return True
        elif node.op_type in _UNBOUNDED or _is_vote(node):
            return True
        elif node.op_type not in _BOUNDING | {"Shape"} and not _clips(node):
            sources = [source for source in node.inputs if source and source not in seen]
            seen.update(sources)
            waiting += sources
    return False


def _is_vote(node: ir.Node) -> bool:
    """One member's pick, as a fixed score for each class."""
    if node.op_type != "Where" or _maker(node.inputs[0]) != "Equal":
        return False
    for branch in node.inputs[1:]:
        if _maker(branch) != "ConstantOfShape" and lineage.constant_of(branch) is None:
            return False
    return True


def _clips(node: ir.Node) -> bool:
    """A Clip that is spelled out, as isotonic calibration starts."""
    return node.op_type == "Min" and _maker(node.inputs[0]) == "Max"


def _maker(value: ir.Value | None) -> str | None:
    node = value.producer() if value else None
    return node.op_type if node else None


def _gives_probabilities(node: ir.Node) -> bool:
    if node.op_type == "SVMClassifier":
        return not gives_pairwise_scores(node)
    if _transform(node) != "NONE":
        return _transform(node) != "PROBIT"
    return node.op_type == "TreeEnsembleClassifier" and _averages_frequencies(node)


def _averages_frequencies(node: ir.Node) -> bool:
    """Whether a forest's leaves hold shares of one, where a boosted one's hold any number."""

    def array(name: str) -> Any:
        if tensor := node.attributes.get_tensor(f"{name}_as_tensor"):
            return tensor.numpy()
        return np.array(node.attributes[name].value if name in node.attributes else [])

    weights, trees = array("class_weights"), array("class_treeids").astype(np.int64)
    if not weights.size or weights.min() < 0 or array("base_values").any():
        return False
    largest = np.zeros(trees.max() + 1)
    np.maximum.at(largest, trees, weights)
    return bool(largest.sum() <= 1 + _ROUNDING)
