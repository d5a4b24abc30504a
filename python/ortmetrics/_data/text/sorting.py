"""Puts texts of like length into one batch, so that the model runs on little padding.

They are sorted within a window of the data, whose batches come one after another.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.ahead import started_ahead
from ortmetrics._data.description import Description
from ortmetrics._data.parcels import Parcel, joined
from ortmetrics._data.stream import form_of

_MOST_ROWS = 8192  # in a window
_MOST_TEXT = 1 << 23  # of its characters or token ids
_USUAL_LENGTH = 512  # past this, attention takes more memory for each token
_SCORE_BYTES = 256 << 20


class Budget(NamedTuple):
    tokens: int  # in a batch, with its padding
    overhead: int  # the tokens that would take as long as one more batch does
    first_window: int  # rows. Windows double, so an interrupt loses at most half of the work


def budget_for(model: Description, on_gpu: bool) -> Budget:
    budget = Budget(16_384, 1024, 1024) if on_gpu else Budget(2048, 48, 128)
    if len(model.row_dims) > 1 and model.classes:  # it scores each token
        return budget._replace(tokens=min(budget.tokens, _SCORE_BYTES // (4 * model.classes)))
    return budget


def sorted_by_length(
    parcels: Iterable[Parcel],
    columns: list[str],
    measure: Callable[[Parcel], tuple[Parcel, NDArray[Any]]],
    budget: Budget,
) -> Iterator[Parcel]:
    """`measure` gives a window's counts of tokens. It runs on another thread, one window ahead."""
    done = 0
    with ThreadPoolExecutor(1, "ortmetrics") as thread:
        windows = _windows(parcels, columns, budget.first_window)
        for measured in started_ahead((thread.submit(measure, w) for w in windows), lambda _: 1, 1):
            window, lengths = measured.result()
            # The longest come first, so that the runtime's memory is settled at once.
            order = np.argsort(-lengths, kind="stable")
            for part in _cuts(lengths[order].tolist(), budget):
                yield dataclasses.replace(
                    window.take(order[part]),
                    progress=window[part].progress,
                    places=done + order[part],
                    ends_window=part.stop == len(window),
                )
            done += len(window)


def _windows(parcels: Iterable[Parcel], columns: list[str], rows: int) -> Iterator[Parcel]:
    waiting: list[Parcel] = []
    count = text = 0
    for parcel in parcels:
        if waiting and (
            count >= rows or text > _MOST_TEXT or form_of(parcel) != form_of(waiting[0])
        ):
            yield joined(waiting)
            waiting, count, text, rows = [], 0, 0, min(2 * rows, _MOST_ROWS)
        waiting.append(parcel)
        count += len(parcel)
        text += sum(sizes_of(parcel.columns.get(name, ())).sum() for name in columns)
    if waiting:
        yield joined(waiting)


def sizes_of(cells: Iterable[Any]) -> NDArray[np.int64]:
    """A cell with no length is an error later, when its batch is made."""
    return np.array([len(cell) if hasattr(cell, "__len__") else 0 for cell in cells], np.int64)


def _cuts(lengths: list[int], budget: Budget) -> Iterator[slice]:
    """A batch ends when it is full, or when its padding costs more than another batch would."""
    start = padding = 0
    for row, length in enumerate(lengths):
        longest = max(lengths[start], 1)
        padding += longest - length
        tokens = (row + 1 - start) * longest * max(longest / _USUAL_LENGTH, 1)
        if row > start and (tokens > budget.tokens or padding > budget.overhead):
            yield slice(start, row)
            start, padding = row, 0
    yield slice(start, len(lengths))
