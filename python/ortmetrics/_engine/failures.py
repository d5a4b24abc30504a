"""Turns a batch that failed into an error that names the row and the cause."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ortmetrics._data.batches import Batch
from ortmetrics._data.description import Description
from ortmetrics._data.halves import halves
from ortmetrics._data.text.decoder import LAST_POSITION_ONLY
from ortmetrics._engine.blocks import Block
from ortmetrics._engine.chunks import ROW_CHECK
from ortmetrics._errors import DataError, Error, ModelError
from ortmetrics._metrics.sums import BAD_LABELS
from ortmetrics._ops.refusals import OutOfRange, ShapeMismatch, refusal_in
from ortmetrics._runtime.arrays import on_host
from ortmetrics._runtime.runner import RunFailure

_BAD_CONFIDENCE = "a confidence is over 1, so the scores are not of the kind that was given"


class _BadLabel(Exception):
    """A poisoned count."""


class _BadConfidence(Exception):
    """A poisoned table, whose only unchecked index is the calibration bin."""


def raise_if_poisoned(blocks: Sequence[Block], outputs: Sequence[Any]) -> None:
    """On CUDA our nodes do not wait to raise, and mark their outputs instead."""
    slots = blocks[0].slots
    counts = outputs[0].reshape(-1, len(slots))
    marks = [position for position, slot in enumerate(slots) if slot.key == BAD_LABELS]
    if counts[:, marks].any() or counts[0, 0] < 0:
        raise _BadLabel
    for block, output in zip(blocks, outputs, strict=True):
        if block.index and output.size and np.isnan(output.flat[0]):
            raise _BadConfidence


@contextlib.contextmanager
def explaining(
    batch: Batch, models: Sequence[Description], is_text: bool, run: Callable[[Batch], None]
) -> Iterator[None]:
    """`run` may be tried on parts of a batch that has failed."""
    model = models[0]
    try:
        yield
    except _BadLabel:
        raise _bad_label(model, batch, model.classes) from None
    except _BadConfidence:
        raise batch.parcel.error(_BAD_CONFIDENCE) from None
    except RunFailure as failure:
        # Sorted rows come from all over their window, so their range would say little.
        if batch.parcel.places is not None and not refusal_in(str(failure)):
            batch = _least_failing_part(batch, models, run)
        raise _explained(str(failure), batch, model, is_text) from None


def _least_failing_part(
    batch: Batch, models: Sequence[Description], run: Callable[[Batch], None]
) -> Batch:
    for half in halves(batch, models) if len(batch.parcel) > 1 else ():
        try:
            run(half)
        except RunFailure:
            return _least_failing_part(half, models, run)
        except (_BadLabel, _BadConfidence):
            continue
    return batch


def _explained(message: str, batch: Batch, model: Description, is_text: bool) -> Error:
    match refusal_in(message):
        case OutOfRange(is_label=True, end=classes):
            return _bad_label(model, batch, classes)
        case OutOfRange():
            return batch.parcel.error(_BAD_CONFIDENCE)
        case ShapeMismatch("reference", first, second):
            return ModelError(f"the two models' scores differ in shape: {first} and {second}")
        case ShapeMismatch(other_shape=shape):
            return _misfit(batch, is_text, f"the scores have shape {shape}")
    if ROW_CHECK in message:
        return _misfit(batch, is_text, "the scores' rows differ")
    return ModelError(str(batch.parcel.error(f"the model failed: {message}")))


def _misfit(batch: Batch, is_text: bool, scores: str) -> Error:
    if is_text:
        return ModelError(f"the model's scores do not cover the window: {LAST_POSITION_ONLY}")
    return batch.parcel.error(f"the labels have shape {list(batch.labels.shape)}, but {scores}")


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
    return batch.parcel.error(f"label {label} is outside {valid}; {advice}", int(place[0]))
