"""The keywords that attach, evaluate, compare and validate share."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from ortmetrics._errors import OptionError, listing
from ortmetrics.ops import ScoreKind, check_kind

if TYPE_CHECKING:
    from onnxruntime import SessionOptions

    from ortmetrics._data.images.preprocessing import Preprocessing

PathLike = str | os.PathLike[str]

# The options that decide what a graft computes. A grafted model remembers them.
SCORING = ("output", "axis", "scores", "threshold", "ignore_index", "label_offset")

# What each option needs of the model and the data. A run states the options that it applied.
_APPLIES_TO = {
    "axis": "a tensor with a class axis",
    "scores": "scores, not to a label, class ids or the margins behind a label",
    "chunk_rows": "scores from a row-wise head; see the manual on chunked heads",
    "label_column": "data with a column of labels",
    "classes": "labels of classes",
    "feature_columns": "a table whose columns form one input",
    "text_columns": "a column of text that the model takes, or has tokenized",
    "tokenizer": "text that has to be tokenized",
    "preprocessing": "images and pixels",
    "window": "running text: a .txt file, a text column, om.Text, or token ids",
    "stride": "running text: a .txt file, a text column, om.Text, or token ids",
    "shift_labels": "batches of token ids, for a model that scores each position",
}

_LEAST = {"batch_size": 1, "threads": 1, "limit": 1, "window": 2, "stride": 1, "chunk_rows": 0}


@dataclasses.dataclass(frozen=True)
class Options:
    """None means: infer it from the graph, or use the default. docs/python.md explains each."""

    output: str | None = None
    axis: int | None = None
    scores: ScoreKind | None = None
    threshold: float | None = None
    ignore_index: int | None = None
    label_offset: int | None = None
    weights: str | None = None
    group_by: str | None = None

    batch_size: int | None = None
    device: str | None = None
    providers: Sequence[str | tuple[str, dict[str, Any]]] | None = None
    provider_options: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    session_options: SessionOptions | None = None
    threads: int | None = None
    limit: int | None = None
    chunk_rows: int | None = None
    progress: bool = False

    label_column: str | None = None
    classes: Sequence[str | int] | PathLike | None = None
    feature_columns: Sequence[str] | None = None
    text_columns: Sequence[str] | None = None
    tokenizer: PathLike | None = None
    preprocessing: Preprocessing | PathLike | None = None
    window: int | None = None
    stride: int | None = None
    shift_labels: bool | None = None

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any], allowed: Sequence[str] = ()) -> Options:
        allowed = allowed or [field.name for field in dataclasses.fields(cls)]
        if unknown := keywords.keys() - set(allowed):
            raise OptionError(
                f"unknown option {listing(unknown)}; the choices are {listing(allowed, 99)}"
            )
        return cls(**keywords)

    def check_used(self, settings: Mapping[str, Any]) -> None:
        """An option that is accepted and unused would make the user believe in another result."""
        for name, applies_to in _APPLIES_TO.items():
            value = getattr(self, name)
            is_given = value is not None and not (name == "chunk_rows" and value == 0)
            if is_given and settings.get(name) is None:
                raise OptionError(f"{name} has no effect here: it applies only to {applies_to}")

    def __post_init__(self) -> None:
        for name in ("axis", "ignore_index", "label_offset", *_LEAST):
            value = getattr(self, name)
            if value is None:
                continue
            if not isinstance(value, Integral) or abs(int(value)) >= 2**62:
                raise OptionError(f"{name} is {value!r}, but must be an integer below 2**62")
            if name in _LEAST and int(value) < _LEAST[name]:
                raise OptionError(f"{name} is {value}, but must be at least {_LEAST[name]}")
            object.__setattr__(self, name, int(value))
        if isinstance(self.label_column, Integral):  # a position, as in a CSV with no header
            object.__setattr__(self, "label_column", str(self.label_column))
        if not isinstance(self.tokenizer, str | os.PathLike | None):
            raise OptionError(f"tokenizer must be a path, not {type(self.tokenizer).__name__}")
        kind = type(self.preprocessing).__name__
        if not isinstance(self.preprocessing, str | os.PathLike | None) and kind != "Preprocessing":
            raise OptionError(f"preprocessing must be a path or om.Preprocessing, not {kind}")
        for name in ("output", "weights", "group_by", "label_column", "device"):
            if not isinstance(getattr(self, name), str | None):
                raise OptionError(
                    f"{name} must be a name, not {type(getattr(self, name)).__name__}"
                )
        if self.threshold is not None:
            if not isinstance(self.threshold, Real) or math.isnan(self.threshold):
                raise OptionError(f"threshold is {self.threshold!r}, but must be a number")
            object.__setattr__(self, "threshold", float(self.threshold))
        if self.scores is not None:
            check_kind(self.scores)
        for name in ("text_columns", "feature_columns"):
            if isinstance(columns := getattr(self, name), str):
                object.__setattr__(self, name, [columns])
