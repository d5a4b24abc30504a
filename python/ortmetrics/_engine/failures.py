"""Turns a batch that failed into an error that names the row and the cause."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ortmetrics._data.batches import Batch
from ortmetrics._data.description import Description
from ortmetrics._data.text.decoder import LAST_POSITION_ONLY
from ortmetrics._engine.chunks import ROW_CHECK
from ortmetrics._errors import DataError, Error, ModelError
from ortmetrics._metrics.definitions import BAD_LABELS
from ortmetrics._metrics.sums import Block
from ortmetrics._runtime.arrays import on_host
from ortmetrics._runtime.runner import RunFailure

_BAD_CONFIDENCE = "a confidence is over 1, so the scores are not of the kind that was given"


class _BadLabel(Exception):
    """A poisoned count."""


class _BadConfidence(Exception):
    """A poisoned table, whose only unchecked index is the calibration bin."""


def raise_if_poisoned(blocks: Sequence[Block], outputs: Sequence[Any]) -> None:
    """On CUDA our nodes do not wait to raise, and mark their outputs instead."""
    columns = blocks[0].columns
    counts = outputs[0].reshape(-1, len(columns))
    marks = [position for position, name in enumerate(columns) if name.endswith(BAD_LABELS.name)]
    if counts[:, marks].any() or counts[0, 0] < 0:
        raise _BadLabel
    for block, output in zip(blocks, outputs, strict=True):
        if block.is_table and output.size and np.isnan(output.flat[0]):
            raise _BadConfidence


@contextlib.contextmanager
def explaining(batch: Batch, model: Description, is_text: bool) -> Iterator[None]:
    try:
        yield
    except _BadLabel:
        raise _bad_label(model, batch, model.classes) from None
    except _BadConfidence:
        raise batch.chunk.error(_BAD_CONFIDENCE) from None
    except RunFailure as failure:
        raise _explained(str(failure), batch, model, is_text) from None


def _explained(message: str, batch: Batch, model: Description, is_text: bool) -> Error:
    if match := re.search(
        r"label -?\d+ at row \d+ is outside the valid range \[0, (\w+)\)", message
    ):
        return _bad_label(model, batch, int(match[1]) if match[1].isdigit() else None)
    if ROW_CHECK in message or "labels has shape" in message:
        if is_text:
            return ModelError(f"the model's scores do not cover the window: {LAST_POSITION_ONLY}")
        detail = (
            message.partition("labels has shape")[2].partition("but")[2]
            or " the scores' rows differ"
        )
        return batch.chunk.error(f"the labels have shape {list(batch.labels.shape)}, but{detail}")
    if "SparseToDense node" in message and "outside the valid range" in message:
        return batch.chunk.error(_BAD_CONFIDENCE)
    if match := re.search(r"reference has shape .*", message):
        return ModelError(f"the two models' scores differ: {match[0]}")
    return ModelError(str(batch.chunk.error(f"the model failed: {message}")))


def _bad_label(model: Description, batch: Batch, classes: int | None) -> DataError:
    labels, offset = on_host(batch.labels).astype(np.int64), model.label_offset
    scored = labels != model.ignore_index
    bad = scored & (labels + offset < 0)
    if classes or not bad.any():  # of an unknown class count, the largest label must be past it
        bad |= scored & (labels + offset >= (classes or labels[scored].max() + offset))
    place = np.unravel_index(bad.argmax(), bad.shape)
    label = labels[place]
    advice = f"if it marks rows to skip, set ignore_index to {label}"
    if label + offset == classes:
        advice = f"if labels count from 1, set label_offset to {offset - 1}; {advice}"
    valid = f"the valid range [{-offset}, {classes - offset})" if classes else "the model's classes"
    return batch.chunk.error(f"label {label} is outside {valid}; {advice}", int(place[0]))
