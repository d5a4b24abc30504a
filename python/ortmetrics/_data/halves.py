"""Cuts a batch in two."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ortmetrics._data.batches import Batch
from ortmetrics._data.description import Description
from ortmetrics._data.text import decoder


def halves(batch: Batch, models: Sequence[Description]) -> list[Batch]:
    count = len(batch.parcel)
    return [_part(batch, rows, models) for rows in (slice(0, count // 2), slice(count // 2, count))]


def _part(batch: Batch, rows: slice, models: Sequence[Description]) -> Batch:
    whole = batch.parcel
    parcel = dataclasses.replace(
        whole[rows],
        places=None if whole.places is None else whole.places[rows],
        ends_window=whole.ends_window and (whole.places is None or rows.stop == len(whole)),
    )
    feeds = []
    for model, given in zip(models, batch.feeds, strict=True):
        feeds.append({s.name: decoder.samples_of(s, given[s.name], rows) for s in model.inputs})
    weights = None if batch.weights is None else batch.weights[rows]
    groups, names = None, []
    if batch.groups is not None:  # the graph sums as many groups as the part has
        present, groups = np.unique(batch.groups[rows], return_inverse=True)
        names = [batch.group_names[group] for group in present]
    return Batch(parcel, feeds, batch.labels[rows], weights, groups, names)
