"""Runs a batch in parts, once a whole one has not fitted the device's memory."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ortmetrics._data.batches import Batch
from ortmetrics._data.description import Description
from ortmetrics._data.text import decoder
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
        self(self._part(batch, slice(0, count // 2)))
        self(self._part(batch, slice(count // 2, count)))

    def _part(self, batch: Batch, rows: slice) -> Batch:
        whole = batch.parcel
        parcel = dataclasses.replace(
            whole[rows],
            places=None if whole.places is None else whole.places[rows],
            ends_window=whole.ends_window and (whole.places is None or rows.stop == len(whole)),
        )
        feeds = []
        for model, given in zip(self._models, batch.feeds, strict=True):
            feeds.append({s.name: decoder.samples_of(s, given[s.name], rows) for s in model.inputs})
        weights = None if batch.weights is None else batch.weights[rows]
        groups, names = None, []
        if batch.groups is not None:  # the graph sums as many groups as the part has
            present, groups = np.unique(batch.groups[rows], return_inverse=True)
            names = [batch.group_names[group] for group in present]
        return Batch(parcel, feeds, batch.labels[rows], weights, groups, names)
