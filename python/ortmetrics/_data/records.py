"""Streams typed tables: Parquet, Arrow tables and data frames, and JSON Lines."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from ortmetrics._data.arrays import object_array
from ortmetrics._data.chunks import Chunk
from ortmetrics._data.text_files import TextFile
from ortmetrics._errors import DataError

_READ_BUFFER_BYTES = 1 << 20


def read_parquet(path: Path, batch_size: int) -> Iterator[Chunk]:
    try:
        with parquet.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as file:
            batches = file.iter_batches(batch_size, use_threads=False)
            yield from _arrow_chunks(batches, file.metadata.num_rows, str(path))
    except pa.ArrowException as error:
        raise DataError(f"{path} is not a readable Parquet file: {error}") from None


def read_arrow(data: Any, batch_size: int) -> Iterator[Chunk]:
    table = pa.table(data)
    return _arrow_chunks(table.to_batches(batch_size), table.num_rows, "the data")


def read_json_lines(path: Path, batch_size: int) -> Iterator[Chunk]:
    with TextFile(path) as file:
        lines = ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip())
        names: list[str] = []
        before = 0.0
        while batch := list(itertools.islice(lines, batch_size)):
            records = [_record(line, f"{path}, line {number}") for number, line in batch]
            names = names or list(records[0])
            columns = {name: object_array([r.get(name) for r in records]) for name in names}
            progress = (before, before := file.progress())
            yield Chunk(columns, [number for number, _ in batch], str(path), "line", progress)


def _record(line: str, place: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{place}: not valid JSON: {getattr(error, 'msg', error)}") from None
    if not isinstance(record, dict):
        raise DataError(f"{place}: each line must be one JSON object")
    return record


def _arrow_chunks(batches: Iterable[Any], total: int, source: str) -> Iterator[Chunk]:
    done = 0
    for batch in batches:
        names = [name for name in batch.schema.names if not name.startswith("__index_level_")]
        columns = {name: _to_numpy(batch[name]) for name in names}
        end = done + batch.num_rows
        yield Chunk(columns, range(done, end), source, progress=(done / total, end / total))
        done = end


def _to_numpy(array: Any) -> NDArray[Any]:
    """Nested lists of equal length become axes. Missing values become None, never NaN."""
    if isinstance(array, pa.FixedShapeTensorArray):
        return array.to_numpy_ndarray()
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.null_count == 0 and len(array):
        if pa.types.is_primitive(array.type):
            return array.to_numpy(zero_copy_only=False)
        if hasattr(array, "value_lengths"):
            lengths = array.value_lengths().to_numpy()
            if np.all(lengths == lengths[0]):
                inner = _to_numpy(array.flatten())
                return inner.reshape(len(array), lengths[0], *inner.shape[1:])
    return object_array(array.to_pylist())
