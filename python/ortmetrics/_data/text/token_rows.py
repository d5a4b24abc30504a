"""Keeps lists that have a value for each token in step with the padded token ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.parcels import Parcel
from ortmetrics._data.values import holds_lists
from ortmetrics._runtime.arrays import Column, on_host


def check_lengths(parcel: Parcel, name: str, layout: NDArray[np.bool_]) -> None:
    """`layout` marks where the batch's token ids are, as opposed to its padding."""
    column, wanted = parcel.columns[name], layout.sum(1)
    if holds_lists(column):
        lengths = np.array([len(row) if hasattr(row, "__len__") else 0 for row in column])
    else:
        lengths = np.full(len(column), column.shape[1] if column.ndim > 1 else 1)
    if (differs := lengths != wanted).any():
        row = int(differs.argmax())
        raise parcel.error(
            f"{name!r} has {lengths[row]} values, and needs one for each of {wanted[row]} tokens",
            row,
        )


def laid_out(values: Column, layout: NDArray[np.bool_], filler: int) -> NDArray[Any]:
    """Moves rows that start at the left to where `layout` has their tokens."""
    values = on_host(values)
    result = np.full(layout.shape, filler, np.result_type(values, np.min_scalar_type(filler)))
    result[layout] = values[np.arange(values.shape[1]) < layout.sum(1)[:, None]]
    return result
