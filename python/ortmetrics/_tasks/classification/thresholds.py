"""A threshold between two classes, in the units of each kind of scores."""

import math

from ortmetrics._errors import OptionError

_RANGES = {"probabilities": (0, 1), "log_probabilities": (-math.inf, 0)}


def neutral_threshold(kind: str | None) -> float:
    return convert_threshold(0.5, "probabilities", kind)


def convert_threshold(threshold: float, kind: str | None, to_kind: str | None) -> float:
    """The same decision rule, for another kind of scores."""
    if kind == to_kind:
        return threshold
    if kind == "logits":
        probability = (1 + math.tanh(threshold / 2)) / 2
    else:
        probability = math.exp(threshold) if kind == "log_probabilities" else threshold
    if to_kind == "probabilities":
        return probability
    if to_kind == "log_probabilities":
        return _log(probability)
    return _log(probability) - _log(1 - probability)


def check_threshold(threshold: float, kind: str) -> None:
    low, high = _RANGES.get(kind, (-math.inf, math.inf))
    if not low <= threshold <= high:
        raise OptionError(
            f"threshold is {threshold}, but is compared with {kind}, from {low} to {high}"
        )


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf
