"""Runs a batch in parts, once a whole one has not fitted the device's memory."""

from collections.abc import Callable, Sequence

import numpy as np

from ortmetrics._data.batches import Batch
from ortmetrics._data.description import Description
from ortmetrics._data.halves import halves
from ortmetrics._runtime.runner import OutOfMemory


class Halving:
    def __init__(
        self, score: Callable[[Batch], None], models: Sequence[Description], notes: list[str]
    ) -> None:
        self._score, self._models, self._notes = score, models, notes
        self._too_large = float("inf")  # the fewest input values that have failed

    def __call__(self, batch: Batch) -> None:
        count = len(batch.parcel)
        size = sum(int(np.prod(value.shape)) for value in batch.feeds[0].values())
        if size < self._too_large or count == 1:
            try:
                return self._score(batch)
            except OutOfMemory:
                if count == 1:
                    raise
            self._too_large = size
            self._notes[:] = ["Batches that did not fit the device's memory were run in parts"]
        for half in halves(batch, self._models):
            self(half)
