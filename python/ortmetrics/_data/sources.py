"""Opens any kind of data as a stream of batches."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ortmetrics._data.batch_size import default_batch_size
from ortmetrics._data.description import Description
from ortmetrics._data.features import listed_features
from ortmetrics._data.formats import arrow, delimited, hugging_face, numpy_files, records, shards
from ortmetrics._data.formats.in_memory import open_in_memory
from ortmetrics._data.images import files as image_files
from ortmetrics._data.labels import DEFAULT_NAMES, label_names
from ortmetrics._data.needs import Needs
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.stream import Stream, limited, rebatched
from ortmetrics._data.text.windows import Text, is_running_text, open_text, open_text_column
from ortmetrics._errors import DataError, OptionError
from ortmetrics._runtime.arrays import is_image

_FORMATS = (
    ".npz, .npy, .parquet, .jsonl, .json, .csv, .tsv or .txt files, "
    "or a folder of .npy files, Parquet shards or images"
)
_WINDOW_TOKENS = {False: 1024, True: 8192}  # in a batch, by whether there is a GPU


def open_data(data: Any, model: Description, required: int | None, on_gpu: bool) -> Stream:
    """`required` is a batch size that holds even for data that comes in batches of its own."""
    options = model.options
    size = required or default_batch_size(model)
    try:
        stream = _open(data, model, size)
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from None
    stream.parcels = _with_clear_errors(stream.parcels)
    if not stream.is_text:
        stream = _joined_if_running_text(stream, model)
    if stream.is_text and not required:
        size = max(_WINDOW_TOKENS[on_gpu] // stream.settings["window"], 1)
    if not stream.is_text and (options.get("window") or options.get("stride")):
        raise OptionError(
            "window and stride apply only to running text: "
            "a .txt file, om.Text, token ids, or a table's column of text"
        )
    parcels = limited(stream.parcels, options.get("limit"))
    if stream.needs:
        parcels = stream.needs.met(parcels, size)
    if required or not stream.batched:
        parcels = rebatched(parcels, size)
        stream.settings["batch_size"] = size
        stream.has_free_batches = not (required or model.normalizes_each_batch)
    stream.parcels = parcels
    return stream


def _joined_if_running_text(table: Stream, model: Description) -> Stream:
    first = next(filter(len, table.parcels), None)
    if first is None:
        return table
    table.parcels = itertools.chain([first], table.parcels)
    if not is_running_text(first, model):
        return table
    text = open_text_column(table.parcels, model)
    text.notes += table.notes
    return text


def _open(data: Any, model: Description, size: int) -> Stream:
    if isinstance(data, str | os.PathLike):
        return _open_path(Path(data), model, size)
    model.files.reads.add_open_files()
    is_sequence = hasattr(data, "shape") or (
        isinstance(data, list) and data and isinstance(data[0], int)
    )
    if isinstance(data, hugging_face.NamedIds):
        return hugging_face.open_named(data, model)
    if hugging_face.is_dataset(data):
        return hugging_face.open_dataset(data, model, size)
    if hasattr(data, "iloc") and data.ndim == 2 and len(data) and any(map(is_image, data.iloc[0])):
        data = {name: list(data[name]) for name in data}  # Arrow cannot hold Pillow's images
    if arrow.is_table(data):
        return Stream(arrow.read_table(data, size))
    if isinstance(data, Text) or (is_sequence and model.options.get("window")):
        return open_text(data if isinstance(data, Text) else Text(data), model)
    return open_in_memory(data, model)


def _open_path(path: Path, model: Description, size: int) -> Stream:
    path.stat()
    if path.is_dir():
        return _open_folder(path, model, size)
    model.files.reads.add(path)
    suffix = path.suffix.lower()
    if suffix in (".npz", ".npy"):
        return Stream(numpy_files.read_arrays(path, size))
    if suffix in shards.PARQUET_SUFFIXES:
        return Stream(arrow.read_parquet(path, size))
    if suffix in (".jsonl", ".ndjson", ".json"):
        return records.open_records(path, size)
    if suffix in (".csv", ".tsv"):
        options, notes, needs = model.options, list[str](), Needs()
        given = list(label_names(options)) if "label_column" in options else []
        given += [*listed_features(options), *(options.get("text_columns") or ())]
        usual = [spec.name for spec in model.inputs]
        usual += [] if options.get("label_column") else DEFAULT_NAMES
        return Stream(
            delimited.read_delimited(path, given, usual, needs, notes), notes=notes, needs=needs
        )
    if suffix in (".txt", ".raw") or model.options.get("window"):
        if len(model.inputs) == 1 and len(model.inputs[0].dims or ()) == 4:
            return Stream(image_files.read_image_list(path))
        return open_text(Text(path), model)
    raise DataError(f"cannot tell the format of {path}; data can be {_FORMATS}")


def _open_folder(folder: Path, model: Description, size: int) -> Stream:
    arrays = numpy_files.npy_files(folder)
    files = arrays or shards.parquet_shards(folder)
    if not files:
        return image_files.open_image_folder(folder)
    for file in files:
        model.files.reads.add(file)
    if arrays:
        return Stream(numpy_files.read_arrays(folder, size))
    return Stream(shards.read_shards(folder, files, size))


def _with_clear_errors(parcels: Iterator[Parcel]) -> Iterator[Parcel]:
    try:
        yield from parcels
    except OSError as error:
        raise DataError(
            f"cannot read {error.filename or 'the data'}: {error.strerror or error}"
        ) from error
