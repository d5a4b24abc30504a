"""Data given in Python: arrays, iterables of batches, and calibration readers."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ortmetrics._data.arrays import as_column, is_on_gpu
from ortmetrics._data.chunks import Chunk, Stream, row_count
from ortmetrics._errors import DataError
from ortmetrics._subject import Input


def open_in_memory(data: Any, inputs: Sequence[Input]) -> Stream:
    is_pair = isinstance(data, tuple) and len(data) == 2 and hasattr(data[1], "shape")
    if isinstance(data, Mapping) or is_pair or hasattr(data, "shape"):
        columns = _columns(data, inputs)
        return Stream(
            iter([Chunk(columns, range(row_count(columns, "the data")), progress=(0, 1))])
        )
    batches = iter(data.get_next, None) if hasattr(data, "get_next") else data
    if not isinstance(batches, Iterable):
        raise DataError(
            f"data is a mapping, an iterable of batches or a path, not {type(data).__name__}"
        )
    owns_batches = isinstance(data, Sequence) or type(data).__name__ == "DataLoader"
    chunks = _chunks(batches, inputs, copy=not owns_batches)
    # Single samples, as a Hugging Face dataset yields, are batched like rows of a file.
    first = next(chunks, None)
    single = first is not None and first.unit == "sample"
    return Stream(_prepend(first, chunks), batched=not single, reuses_memory=not owns_batches)


def _prepend(first: Chunk | None, rest: Iterator[Chunk]) -> Iterator[Chunk]:
    if first is not None:
        yield first
        yield from rest


def _chunks(batches: Iterable[Any], inputs: Sequence[Input], copy: bool) -> Iterator[Chunk]:
    done, total = 0, operator.length_hint(batches)
    for number, batch in enumerate(batches):
        columns = _columns(batch, inputs)
        single = _is_one_sample(columns, inputs)
        if single:
            columns = {name: column[None] for name, column in columns.items()}
        if copy:  # a generator may refill its arrays while this batch is still running
            columns = {name: c if is_on_gpu(c) else np.array(c) for name, c in columns.items()}
        count = row_count(columns, f"batch {number}")
        progress = (number / total, (number + 1) / total) if number < total else None
        yield Chunk(
            columns,
            range(done, done + count),
            unit="sample" if single else "row",
            progress=progress,
        )
        done += count


def _columns(batch: Any, inputs: Sequence[Input]) -> dict[str, Any]:
    if isinstance(batch, Mapping):
        return {str(name): as_column(value) for name, value in batch.items() if value is not None}
    names = [spec.name for spec in inputs]
    if hasattr(batch, "shape"):
        return {names[0]: as_column(batch)}
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise DataError(
            "each batch must be a mapping of input names to arrays, or an (inputs, labels) pair"
        )
    given, labels = batch
    if isinstance(given, tuple | list) and len(given) == len(names) and hasattr(given[0], "shape"):
        given = dict(zip(names, given, strict=True))
    return _columns(
        {**(given if isinstance(given, Mapping) else {names[0]: given}), "labels": labels}, inputs
    )


def _is_one_sample(columns: dict[str, Any], inputs: Sequence[Input]) -> bool:
    if all(column.ndim == 0 for column in columns.values()):
        return True
    missing_axes = [
        len(s.dims) - columns[s.name].ndim for s in inputs if s.dims and s.name in columns
    ]
    has_scalar = any(column.ndim == 0 for column in columns.values())
    return has_scalar and all(missing > 0 for missing in missing_axes)
