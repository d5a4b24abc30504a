"""Why one of our nodes failed a run. ONNX Runtime passes on only text, in the manual's forms."""

import json
import re
from typing import NamedTuple

_NODE = r" node '[^']*': "
_SHAPE = r"\[[\d, ]*\]"
_OUT_OF_RANGE = re.compile(
    _NODE + r"(?P<noun>label|index) (?P<value>-?\d+) at row (?P<row>\d+) "
    r"is outside the valid range \[0, (?P<end>\d+|inf)\)"
)
_SHAPE_MISMATCH = re.compile(
    _NODE + rf"(?P<input>\w+) has shape (?P<shape>{_SHAPE}), "
    rf"but \w+ (?:has|of) shape (?P<other>{_SHAPE})"
)


class OutOfRange(NamedTuple):
    is_label: bool  # or else an index
    value: int
    row: int
    end: int | None  # None where the op does not know the class count


class ShapeMismatch(NamedTuple):
    input: str  # as the op names it
    shape: list[int]
    other_shape: list[int]  # of the scores that it does not fit


def refusal_in(message: str) -> OutOfRange | ShapeMismatch | None:
    if found := _OUT_OF_RANGE.search(message):
        end = None if found["end"] == "inf" else int(found["end"])
        return OutOfRange(found["noun"] == "label", int(found["value"]), int(found["row"]), end)
    if found := _SHAPE_MISMATCH.search(message):
        return ShapeMismatch(found["input"], json.loads(found["shape"]), json.loads(found["other"]))
    return None
