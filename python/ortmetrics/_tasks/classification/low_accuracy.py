"""Says why an accuracy is low, where the labels and the predictions show it."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from ortmetrics._errors import listing
from ortmetrics._tasks.task import Clues, RunFacts

MOST_PAIRS = 1 << 18
_FEWEST_ROWS = 20  # to call anything chance
_MOST_MATCHED_CLASSES = 4096  # matching takes cubic time
_WORTH_SAYING = 0.02  # of accuracy that another class order would add
_CLEAR_GAIN = 0.1  # in balanced accuracy
_SHOWN_MOVES = 8

Positions = NDArray[np.int64]


class Pairs(Clues):
    """The labels and predictions of a run's first rows, as positions among the scores."""

    def __init__(self, classes: int | None, has_own_list: bool = False) -> None:
        """With `has_own_list`, the model names its classes, and no option reorders them."""
        self.classes, self.has_own_list = classes, has_own_list
        self._parts: list[Positions] = []
        self._count = 0

    def add(self, pairs: Positions) -> None:
        """Labels, then as many predictions. A negative prediction marks a row that has none."""
        if self._count < MOST_PAIRS:
            self._parts.append(pairs.reshape(2, -1)[:, : MOST_PAIRS - self._count].copy())
            self._count += self._parts[-1].shape[1]

    def extend(self, other: "Pairs") -> None:
        self.add(other.usable())

    def causes(self, run: RunFacts) -> list[str]:
        return _causes(self, run)

    def usable(self) -> Positions:
        pairs = np.concatenate([np.empty((2, 0), np.int64), *self._parts], 1)
        return pairs.compress((pairs >= 0).all(0), axis=1)


def _causes(pairs: Pairs, run: RunFacts) -> list[str]:
    """At most one note."""
    labels, predictions = pairs.usable()
    if not len(labels) or np.mean(labels == predictions) > 1 - _WORTH_SAYING:
        return []
    if not pairs.has_own_list and (note := _offset_note(labels, predictions, pairs.classes, run)):
        return [note]
    if len(labels) < _FEWEST_ROWS:
        return []
    if (predictions == predictions[0]).all() and (labels != labels[0]).any():
        always = _class(run, predictions[0])
        return [f"The model always predicts class {always}. {_what_was_used(run)}"]
    if note := _order_note(labels, predictions, run):
        if pairs.has_own_list:
            return [f"{note}. Check how the labels were encoded, here and in training"]
        return [f"{note}. Set classes to the data's labels, in the model's order"]
    if _is_at_chance(labels, predictions, pairs.classes):
        return [f"Accuracy is no better than chance. {_what_was_used(run)}"]
    return []


def _offset_note(
    labels: Positions, predictions: Positions, classes: int | None, run: RunFacts
) -> str:
    accuracy = np.mean(labels == predictions)
    for step in (1, -1) if classes != 2 and accuracy < 0.2 else ():
        moved = labels + step
        in_range = moved.min() >= 0 and moved.max() < (classes or math.inf)
        share = np.mean(moved == predictions)
        if in_range and share > _chance(moved, predictions) * (len(labels) > 1) + 0.3:
            return (
                f"With label_offset={run.settings['label_offset'] + step}, accuracy would be "
                f"{_share(share, labels)}. Does the model have a background class?"
            )
    return ""


def _order_note(labels: Positions, predictions: Positions, run: RunFacts) -> str:
    if _most_that_renaming_adds(labels, predictions) < _WORTH_SAYING:
        return ""
    seen, dense = np.unique([labels, predictions], return_inverse=True)
    if len(seen) > _MOST_MATCHED_CLASSES:
        return ""
    labels, predictions = dense.reshape(2, -1)
    # Some matching always fits a little better, so each half is judged by the other's.
    half = np.random.default_rng(0).random(len(labels)) < 0.5
    matched = np.empty_like(labels)
    for fitted in (half, ~half):
        matching = _best_matching(labels[fitted], predictions[fitted], len(seen))
        matched[~fitted] = matching[labels[~fitted]]
    gained = np.sum((matched == predictions) & (labels != predictions))
    lost = np.sum((matched != predictions) & (labels == predictions))
    if gained - lost <= 3 * math.sqrt(gained + lost) or _kappa(matched, predictions) < 0.2:
        return ""
    matching = _best_matching(labels, predictions, len(seen))
    moves = [
        f"label {_class(run, seen[label], as_label=True)} as class {_class(run, seen[position])}"
        for label, position in enumerate(matching)
        if label != position and label in labels
    ]
    shown = ", ".join(moves[:_SHOWN_MOVES]) + ", ..." * (len(moves) > _SHOWN_MOVES)
    return (
        f"The labels seem to be in another order than the model's classes. With {shown}, accuracy "
        f"would be {_share(np.mean(matching[labels] == predictions), labels)}"
    )


def _most_that_renaming_adds(labels: Positions, predictions: Positions) -> float:
    """If each label stood for the class that it is most often predicted as."""
    width = predictions.max() + 1
    cells, counts = np.unique(labels * width + predictions, return_counts=True)
    starts = np.flatnonzero(np.diff(cells // width, prepend=-1))
    best = np.maximum.reduceat(counts, starts).sum()
    return float(best / len(labels) - np.mean(labels == predictions))


def _best_matching(labels: Positions, predictions: Positions, classes: int) -> Positions:

    counts = np.bincount(labels * classes + predictions, minlength=classes**2)
    stay_if_tied = np.eye(classes) / (classes + 1)
    return scipy.optimize.linear_sum_assignment(
        counts.reshape(classes, -1) + stay_if_tied, maximize=True
    )[1]


def _is_at_chance(labels: Positions, predictions: Positions, classes: int | None) -> bool:
    hits = np.sum(labels == predictions)
    if (labels == labels[0]).all():
        return bool(hits <= len(labels) / (classes or math.inf))
    expected = _chance(labels, predictions) * len(labels)
    if hits > expected + 3 * math.sqrt(expected) + 1 or _kappa(labels, predictions) >= 0.1:
        return False
    return _balanced_gain(labels, predictions) <= _CLEAR_GAIN  # or it finds a rare class


def _balanced_gain(labels: Positions, predictions: Positions) -> float:
    """How far the mean recall is above that of the same predictions in a random order."""
    classes, of_row, support = np.unique(labels, return_inverse=True, return_counts=True)
    recalls = np.bincount(of_row, labels == predictions) / support
    return float(recalls.mean() - np.isin(predictions, classes).mean() / len(classes))


def _chance(labels: Positions, predictions: Positions) -> float:
    """The accuracy of these predictions in a random order."""
    (a, a_counts), (b, b_counts) = (np.unique(x, return_counts=True) for x in (labels, predictions))
    _, in_a, in_b = np.intersect1d(a, b, assume_unique=True, return_indices=True)
    return float(a_counts[in_a] @ b_counts[in_b] / len(labels) ** 2)


def _kappa(labels: Positions, predictions: Positions) -> float:
    """0 at chance, and 1 when all are right."""
    chance = _chance(labels, predictions)
    return float(np.mean(labels == predictions) - chance) / max(1 - chance, 1e-12)


def _share(share: Any, labels: Positions) -> str:
    return f"{share:.1%} on {len(labels):,} row{'s' * (len(labels) != 1)}"


def _class(run: RunFacts, position: int, as_label: bool = False) -> str:
    number = position - run.settings["label_offset"] * as_label
    names = run.class_names or []
    return f"{number} ({names[position]!r})" if position < len(names) else str(number)


def _what_was_used(run: RunFacts) -> str:
    settings = run.settings
    inputs = "the inputs as they were given, with no preprocessing"
    if steps := settings.get("preprocessing"):
        inputs = "the preprocessing " + ", ".join(f"{name}={v}" for name, v in steps.items())
    elif "tokenizer" in settings:
        inputs = f"the tokenizer {settings['tokenizer']}"
    elif features := settings.get("feature_columns"):
        inputs = f"the features {listing(features, 6)}, in that order and with no preprocessing"
    order = "labels as class numbers"
    if run.class_names:
        order = f"the class order {listing(run.class_names, 6)}"
    return f"The run used {inputs}, and {order}; check both against the model's training"
