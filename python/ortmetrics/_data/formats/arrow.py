"""Streams anything that Arrow can hold: Parquet files, tables, data frames and batch readers."""

import contextlib
import json
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sized
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from ortmetrics._data.ahead import read_ahead
from ortmetrics._data.parcels import Parcel
from ortmetrics._errors import DataError, listing
from ortmetrics._runtime.arrays import object_array

_READ_BUFFER_BYTES = 1 << 20
_CELLS_AT_ONCE = 1 << 20
_SMALL_CELL_BYTES = 32


def is_table(data: Any) -> bool:
    """One column, such as a pandas Series, exports Arrow too."""
    return hasattr(data, "__arrow_c_stream__") and len(getattr(data, "shape", (0, 0))) == 2


@contextlib.contextmanager
def parquet_file(path: Path) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(path, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except pa.ArrowException as error:
        raise DataError(f"{path} is not a readable Parquet file: {error}") from None


def read_parquet(path: Path, batch_size: int) -> Generator[Parcel]:
    with parquet_file(path) as file:
        schema = file.schema_arrow
        # Small values are decoded many batches at a time, with the columns on all cores.
        is_flat = _has_small_rows(file)
        batches_at_once = max(_CELLS_AT_ONCE // (len(schema) * batch_size), 1) if is_flat else 1
        batches = file.iter_batches(batch_size * batches_at_once, use_threads=is_flat)
        parcels = arrow_parcels(batches, schema, file.metadata.num_rows, str(path))
        yield from read_ahead(parcels, 1)


def _has_small_rows(file: Any) -> bool:
    """As against images, lists and long texts."""
    kinds, metadata = file.schema_arrow.types, file.metadata
    if not kinds or not metadata.num_row_groups or any(map(pa.types.is_nested, kinds)):
        return False
    first = metadata.row_group(0)
    has_bytes = pa.binary() in kinds or pa.large_binary() in kinds
    return (
        not has_bytes and first.total_byte_size <= first.num_rows * len(kinds) * _SMALL_CELL_BYTES
    )


def read_table(data: Any, batch_size: int | None) -> Iterator[Parcel]:
    """Without a `batch_size`, the parcels are the table's own."""
    try:
        is_reader = isinstance(data, pa.RecordBatchReader)
        reader = data if is_reader else _reader_of(data)
        batches = _sliced(reader, batch_size) if batch_size else reader
        total = len(data) if isinstance(data, Sized) else None
        for parcel in arrow_parcels(batches, reader.schema, total):
            if total is None:  # a stream may build each batch over one buffer
                parcel.columns.update({name: c.copy() for name, c in parcel.columns.items()})
            yield parcel
    except pa.ArrowException as error:
        raise DataError(f"cannot read the data as a table: {error}") from None


def _reader_of(table: Any) -> Any:
    try:
        return pa.RecordBatchReader.from_stream(table)
    except (ValueError, TypeError) as error:  # as pandas' conversion raises them
        raise DataError(f"cannot read the data as a table: {error}") from None


def _sliced(batches: Iterable[Any], size: int) -> Iterator[Any]:
    for batch in batches:
        for start in range(0, batch.num_rows, size):
            yield batch.slice(start, size)


def arrow_parcels(
    batches: Iterable[Any], schema: Any, total: int | None, source: str = "the data"
) -> Iterator[Parcel]:
    if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise DataError(f"{source}: more than one column is named {listing(repeated)}")
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    class_names = declared_classes(schema, source)
    indexes = _metadata(schema, b"pandas", source).get("index_columns") or []
    done = 0
    for batch in batches:
        end = done + batch.num_rows
        columns = {name: column_of(batch[name]) for name in names}
        if _has_unpadded_ids(schema):  # they stay lists, even where a batch's are of one length
            columns["input_ids"] = object_array(list(columns["input_ids"]))
        yield Parcel(
            columns,
            range(done, end),
            source,
            progress=(done / total, end / total) if total else None,
            class_names=class_names,
            index_columns=[name for name in indexes if isinstance(name, str)],
        )
        done = end


def _has_unpadded_ids(schema: Any) -> bool:
    if "input_ids" not in schema.names or "attention_mask" in schema.names:
        return False
    kind = schema.field("input_ids").type
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def declared_classes(schema: Any, source: str) -> dict[str, list[str]]:
    """The names of each column that Hugging Face marks as a ClassLabel, or as lists of them."""
    metadata = _metadata(schema, b"huggingface", source)
    declared = {}
    try:
        for name, feature in (metadata.get("info", {}).get("features") or {}).items():
            while isinstance(feature, list) or "feature" in feature:
                feature = feature[0] if isinstance(feature, list) else feature["feature"]
            if feature.get("_type") == "ClassLabel" and feature.get("names"):
                declared[name] = [str(class_name) for class_name in feature["names"]]
    except (AttributeError, TypeError, IndexError):
        raise DataError(f"{source} has 'huggingface' metadata of an unknown form") from None
    return declared


def _metadata(schema: Any, key: bytes, source: str) -> dict[str, Any]:
    try:
        return dict(json.loads((schema.metadata or {}).get(key, b"{}")))
    except (ValueError, TypeError, RecursionError):
        raise DataError(f"{source} has {key.decode()!r} metadata that is no JSON object") from None


def column_of(array: Any) -> NDArray[Any]:
    """A missing float becomes NaN, and any other missing value None."""
    if pa.types.is_floating(array.type):
        return array.to_numpy(zero_copy_only=False)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return column_of(array.dictionary_decode())
    if pa.types.is_decimal(array.type):  # a direct cast does not give the nearest float
        return column_of(array.cast(pa.string()).cast(pa.float64()))
    return _to_numpy(array)


def _to_numpy(array: Any) -> NDArray[Any]:
    """Nested lists of equal length become axes."""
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
