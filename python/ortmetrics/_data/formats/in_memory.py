"""Data given in Python: arrays, iterables of batches or samples, and calibration readers."""

import dataclasses
import itertools
import operator
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ortmetrics._data.description import Description
from ortmetrics._data.formats.arrow import is_table, read_table
from ortmetrics._data.labels import label_names
from ortmetrics._data.parcels import Parcel, joined, row_count
from ortmetrics._data.stream import Stream
from ortmetrics._data.text import decoder
from ortmetrics._data.values import holds_lists
from ortmetrics._errors import DataError
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import Column, as_column, dtype_of, is_on_gpu, object_array, on_host


def open_in_memory(data: Any, model: Description) -> Stream:
    is_pair = isinstance(data, tuple) and len(data) == 2 and _is_column_of_labels(data[1])
    if isinstance(data, Mapping) or is_pair or hasattr(data, "shape"):
        whole = _unpacked(data, model.inputs, copy=False)
        columns = _present(whole.columns)
        rows = range(row_count(columns, "the data"))
        return Stream(
            iter([dataclasses.replace(whole, columns=columns, numbers=rows, progress=(0, 1))])
        )
    items = iter(data.get_next, None) if hasattr(data, "get_next") else data
    if (
        not isinstance(items, Iterable)
        and hasattr(items, "__len__")
        and hasattr(items, "__getitem__")
    ):
        items = map(data.__getitem__, range(len(data)))  # as PyTorch's data sets are read
    if not isinstance(items, Iterable):
        raise DataError(
            f"data is a mapping, an iterable of batches or a path, not {type(data).__name__}"
        )
    may_refill = _may_refill(data)
    unpacked = (_unpacked(item, model.inputs, may_refill) for item in items)
    first = next(unpacked, None)
    if first is None:
        return Stream(iter([]))
    # Single samples, as a Hugging Face data set yields, are batched like rows of a file.
    single = _is_one_sample(_present(first.columns), model)
    parcels: Iterator[Parcel] = itertools.chain([first], unpacked)
    if single:
        parcels = _as_rows(parcels, model)
    parcels = _numbered(parcels, operator.length_hint(items))
    return Stream(parcels, batched=not single, reuses_memory=may_refill)


def _is_column_of_labels(value: Any) -> bool:
    """As against a second batch."""
    is_list = isinstance(value, list) and len(value) > 0
    return hasattr(value, "shape") or (is_list and np.isscalar(value[0]))


def _may_refill(data: Any) -> bool:
    """Whether asking for the next item might overwrite one that is still waiting to run."""
    if type(data) in (list, tuple):  # a subclass may build its items on demand
        return False
    if type(data).__name__ != "DataLoader":
        return True
    # PyTorch's own collation stacks samples into new tensors.
    collate = getattr(data, "collate_fn", None)
    return collate is not getattr(sys.modules.get("torch.utils.data"), "default_collate", object())


def _unpacked(item: Any, inputs: Sequence[Input], copy: bool) -> Parcel:
    """Its rows are not numbered yet, as it may be a batch or a single sample."""
    names = [spec.name for spec in inputs]
    if is_table(item):
        parts = list(read_table(item, None))
        table = joined(parts) if parts else Parcel({names[0]: np.empty(0)}, [])
        return dataclasses.replace(table, columns=_columns(table.columns, copy))
    if isinstance(item, Mapping):
        return Parcel(_columns(item, copy), [], class_names=_column_titles(item))
    if hasattr(item, "shape") or hasattr(item, "getbands"):  # an array, or a Pillow image
        return Parcel(_columns({names[0]: item}, copy), [])
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise DataError(
            "each batch must be a mapping of input names to arrays, or an (inputs, labels) pair"
        )
    given, labels = item
    if isinstance(given, tuple | list) and len(given) == len(names) and hasattr(given[0], "shape"):
        given = dict(zip(names, given, strict=True))
    elif not isinstance(given, Mapping) and not is_table(given):
        given = {names[0]: given}
    parcel = _unpacked(given, inputs, copy)
    parcel.columns.update(_columns({"labels": labels}, copy))
    return dataclasses.replace(
        parcel, class_names={**parcel.class_names, **_column_titles({"labels": labels})}
    )


def _column_titles(values: Mapping[Any, Any]) -> dict[str, list[str]]:
    """Of each value that is a frame. One-hot labels have the names of their classes there."""
    titles = {}
    for name, value in values.items():
        columns = [str(title) for title in getattr(value, "columns", ())]
        if len(columns) > 1 and columns != [str(position) for position in range(len(columns))]:
            titles[str(name)] = columns
    return titles


def _columns(values: Mapping[Any, Any], copy: bool) -> dict[str, Column]:
    columns = {}
    for name, value in values.items():
        column = as_column(value)
        if copy and not is_on_gpu(column):
            if column.dtype == object:
                cells = [cell.copy() if hasattr(cell, "copy") else cell for cell in column.flat]
                column = object_array(cells).reshape(column.shape)
            elif not isinstance(value, list | tuple):  # those were copied into the array
                column = column.copy()
        columns[str(name)] = column
    return columns


def _is_none(column: Column) -> bool:
    return column.ndim == 0 and column.item() is None


def _present(columns: dict[str, Column]) -> dict[str, Column]:
    return {name: column for name, column in columns.items() if not _is_none(column)}


def _is_one_sample(columns: dict[str, Column], model: Description) -> bool:
    if all(column.ndim == 0 for column in columns.values()):
        return True
    fed = [(spec, columns[spec.name]) for spec in model.inputs if spec.name in columns]
    if any(spec.dims and column.ndim >= len(spec.dims) for spec, column in fed):
        return False
    if any(column.ndim == 0 for column in columns.values()):
        return True
    if any(dtype_of(column).kind in "OUS" for _, column in fed):  # a batch of texts, files or lists
        return False
    wanted = label_names(model.options)
    for name, column in columns.items():
        is_label = name.lower() in map(str.lower, wanted)
        if is_label and column.ndim == len(model.row_dims) - 1:
            return not holds_lists(column)
    return bool(fed) and all(_has_only_sample_axes(spec, column) for spec, column in fed)


def _has_only_sample_axes(spec: Input, column: Column) -> bool:
    """False if it could also be a batch that lacks an axis of one."""
    sizes = [spec.size(axis) for axis in range(1, len(spec.dims or ()))]
    if len(sizes) != column.ndim or 1 in sizes:
        return False
    return all(size in (None, got) for size, got in zip(sizes, column.shape, strict=True))


def _as_rows(samples: Iterable[Parcel], model: Description) -> Iterator[Parcel]:
    """For a model that takes a mask, sequences stay lists, so that a batch can pad them."""
    takes_mask = any(spec.name == "attention_mask" for spec in model.inputs)
    keeps_lists = takes_mask and decoder.token_input(model.inputs) is not None
    needed = {spec.name for spec in model.inputs if not decoder.is_derived(spec)}
    for sample in samples:
        # In a row of single values, None is a missing feature. Beside arrays, it is no column.
        is_row = all(column.ndim == 0 for column in sample.columns.values())
        columns = {}
        for name, column in sample.columns.items():
            if keeps_lists and column.ndim == 1:
                columns[name] = object_array([on_host(column)])
            elif is_row or name in needed or not _is_none(column):
                columns[name] = column[None]
        yield dataclasses.replace(sample, columns=columns, unit="sample")


def _numbered(parcels: Iterable[Parcel], total: int) -> Iterator[Parcel]:
    done = 0
    for number, parcel in enumerate(parcels):
        columns = _present(parcel.columns)
        count = row_count(columns, f"batch {number}")
        progress = (number / total, (number + 1) / total) if number < total else None
        rows = range(done, done + count)
        yield dataclasses.replace(parcel, columns=columns, numbers=rows, progress=progress)
        done += count
