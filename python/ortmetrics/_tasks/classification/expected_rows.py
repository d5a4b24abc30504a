"""Each row's result, from the model's own outputs and the NumPy reference ops."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
import scipy

from ortmetrics import reference
from ortmetrics._metrics.expected import Array, ExpectedClassRows
from ortmetrics._tasks.classification.classifier import Classifier

_ELEMENTS_AT_ONCE = 1 << 24  # the reference holds several float64 copies
_LEADING_PLACES = 1000  # further down, one place more or less moves no metric


def tensors_to_fetch(classifier: Classifier) -> dict[str, ir.Value]:
    scores = classifier.scores
    tensors = {"scores": scores.value, "label": scores.own_label}
    if scores.label:
        tensors["evidence"] = scores.label.evidence
    return {role: value for role, value in tensors.items() if value is not None}


@np.errstate(all="ignore")
def expected_rows(
    classifier: Classifier, tensors: Mapping[str, Array], labels: Array
) -> ExpectedClassRows:
    positions = labels.ravel() + classifier.label_offset
    ignored = classifier.ignored_position
    if classifier.scores.form == "ids":
        return _from_ids(_classes_last(classifier, tensors["scores"], labels), positions, ignored)
    likely = None
    if classifier.scores.form != "label":
        likely = _classes_last(classifier, tensors["scores"], labels)
    deciding = _deciding_scores(classifier, likely, tensors, len(positions))
    if likely is None:
        likely = deciding
    elif classifier.scores.form == "binary":
        likely = _with_other_class(likely, classifier.scores.kind)

    parts = []
    step = max(_ELEMENTS_AT_ONCE // deciding.shape[1], 1)
    for start in range(0, len(positions), step):
        rows = slice(start, start + step)
        parts.append(_facts(classifier, deciding[rows], likely[rows], positions[rows], ignored))
    facts = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return ExpectedClassRows(deciding.shape[1], positions, **facts)


def close_calls(classifier: Classifier, scores: Array, labels: Array, precision: float) -> Array:
    """The rows whose result could change if each score moved by `precision` of the largest."""
    scores = _classes_last(classifier, scores, labels)
    positions = np.clip(labels.ravel() + classifier.label_offset, 0, scores.shape[1] - 1)
    is_close = np.zeros(len(scores), bool)
    for row, (values, position) in enumerate(zip(scores, positions, strict=True)):
        margin = 2 * precision * np.abs(values[np.isfinite(values)]).max(initial=0)
        leads = np.sum(values > values[position] + margin) < _LEADING_PLACES
        label_is_close = leads and np.sum(abs(values - values[position]) <= margin) > 1
        is_close[row] = label_is_close or np.sum(values >= values.max() - margin) > 1
    return is_close.reshape(labels.shape)


def _facts(
    classifier: Classifier, deciding: Array, likely: Array, labels: Array, ignored: int
) -> dict[str, Array]:
    losses = reference.label_stats(likely, labels, -1, ignored, classifier.scores.kind or "logits")
    is_apart = classifier.threshold is not None or classifier.scores.own_label is not None
    decided = reference.label_stats(deciding, labels, -1, ignored) if is_apart else losses
    predicted_score = likely[np.arange(len(likely)), decided.prediction]
    return {
        "rank": decided.rank,
        "above": reference.scores_above(deciding, labels, -1, ignored),
        "ties": decided.ties,
        "prediction": decided.prediction,
        "nll": losses.nll,
        "confidence": losses.confidence,
        "likeliest": losses.prediction,
        "is_overruled": likely.max(1) > predicted_score,
    }


def _classes_last(classifier: Classifier, scores: Array, labels: Array) -> Array:
    """As [rows, scores], in real numbers and at the labels' size."""
    found = classifier.scores
    scores = scores[..., None] if found.axis is None else np.moveaxis(scores, found.axis, -1)
    if found.is_integer and found.form != "ids":
        scaling = [np.asarray(ir.convenience.get_const_tensor(v)).item() for v in found.scaling]
        scale, zero = scaling + [1, 0][len(scaling) :]
        scores = (scores.astype(np.float32) - zero) * scale
    if labels.ndim == 3 and scores.shape[:3] != labels.shape:
        zoom = (1, *np.divide(labels.shape[1:], scores.shape[1:3]), 1)
        wide = scipy.ndimage.zoom(
            scores.astype(np.float64), zoom, order=1, mode="nearest", grid_mode=True
        )
        scores = wide.astype(scores.dtype)
    return scores.reshape(labels.size, -1)


def _deciding_scores(
    classifier: Classifier, scores: Array | None, tensors: Mapping[str, Array], rows: int
) -> Array:
    """Scores whose highest is the prediction."""
    found, threshold = classifier.scores, classifier.threshold
    if "label" in tensors:
        return _with_label_first(classifier, scores, tensors, rows)
    assert scores is not None
    if threshold is None:
        return scores
    scores = scores if scores.dtype == np.float64 else scores.astype(np.float32)
    yes = scores[:, -1:]
    if found.form == "scores" and found.kind == "logits":
        yes, threshold = yes - scores[:, :1], scipy.special.logit(threshold)
    elif found.form == "scores" and found.kind == "log_probabilities":
        threshold = np.log(threshold)
    return np.hstack([np.full_like(yes, threshold), yes])


def _with_label_first(
    classifier: Classifier, scores: Array | None, tensors: Mapping[str, Array], rows: int
) -> Array:
    found = classifier.scores
    ids = found.class_ids or []
    position_of = {key: i for i, class_id in enumerate(ids) for key in (class_id, str(class_id))}
    values = tensors["label"].ravel().tolist()
    predicted = np.array([position_of.get(v, position_of.get(str(v), -1)) for v in values])

    evidence = tensors.get("evidence", tensors["scores"]).reshape(rows, -1)
    has_nan = np.isnan(evidence).any(1) | np.isnan(tensors["scores"].reshape(rows, -1)).any(1)
    if found.label is None:  # the label is these scores' argmax, and ties count as usual
        assert scores is not None
        agrees = has_nan | (predicted == scores.argmax(1))
        deciding, moved = scores.astype(np.float64), np.flatnonzero(~agrees)
    else:
        is_ranked = found.form == "scores" and found.label.takes_highest
        deciding = evidence.astype(np.float64) if is_ranked else np.zeros((rows, len(ids)))
        deciding, moved = np.minimum(deciding, np.finfo(np.float64).max), np.arange(rows)
    deciding[moved, predicted[moved]] = np.inf
    deciding[has_nan | (predicted < 0)] = np.nan
    return deciding


def _with_other_class(yes: Array, kind: str | None) -> Array:
    yes = yes if yes.dtype == np.float64 else yes.astype(np.float32)
    if kind == "logits":
        return np.hstack([np.zeros_like(yes), yes])
    return np.hstack([1 - yes if kind == "probabilities" else np.log(1 - np.exp(yes)), yes])


def _from_ids(ids: Array, labels: Array, ignored: int) -> ExpectedClassRows:
    matches = ids == labels[:, None]
    rank = np.where(matches.any(1), matches.argmax(1), ids.shape[1])
    rank = np.where(labels == ignored, reference.IGNORED_RANK, rank)
    unknown = np.zeros_like(rank)
    return ExpectedClassRows(0, labels, rank, rank, unknown, ids[:, 0], *[unknown] * 4)
