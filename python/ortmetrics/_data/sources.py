"""Opens any kind of data as a stream of batches."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ortmetrics._data import delimited, image_files, numpy_files, records
from ortmetrics._data.batch_size import default_batch_size
from ortmetrics._data.chunks import Chunk, Stream, limited, rebatched
from ortmetrics._data.in_memory import open_in_memory
from ortmetrics._data.labels import DEFAULT_NAMES
from ortmetrics._data.windows import Text, open_text
from ortmetrics._errors import DataError, OptionError
from ortmetrics._subject import Subject

_FORMATS = (
    ".npz, .npy, .parquet, .jsonl, .csv, .tsv or .txt files, or a folder of .npy files or images"
)
_WINDOW_TOKENS = {False: 1024, True: 8192}  # in a batch, by whether there is a GPU


def open_data(data: Any, subject: Subject, required: int | None, on_gpu: bool) -> Stream:
    """`required` is a batch size that holds even for data that comes in batches of its own."""
    options = subject.options
    size = required or default_batch_size(subject)
    try:
        stream = _open(data, subject, size)
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from None
    if stream.is_text and not required:
        size = max(_WINDOW_TOKENS[on_gpu] // stream.settings["window"], 1)
    if not stream.is_text and (options.window or options.stride):
        raise OptionError(
            "window and stride apply only to running text: a .txt file, om.Text, or token ids"
        )
    chunks = limited(_with_clear_errors(stream.chunks), options.limit)
    if required or not stream.batched:
        chunks = rebatched(chunks, size)
        stream.settings["batch_size"] = size
    return dataclasses.replace(stream, chunks=chunks)


def _open(data: Any, subject: Subject, size: int) -> Stream:
    if isinstance(data, str | os.PathLike):
        return _open_path(Path(data), subject, size)
    is_sequence = hasattr(data, "shape") or (
        isinstance(data, list) and data and isinstance(data[0], int)
    )
    if hasattr(data, "__arrow_c_stream__"):
        return Stream(records.read_arrow(data, size))
    if isinstance(data, Text) or (is_sequence and subject.options.window):
        return open_text(data if isinstance(data, Text) else Text(data), subject)
    return open_in_memory(data, subject.inputs)


def _open_path(path: Path, subject: Subject, size: int) -> Stream:
    path.stat()
    suffix = path.suffix.lower()
    if path.is_dir() and not numpy_files.npy_files(path):
        return image_files.open_image_folder(path)
    if path.is_dir() or suffix in (".npz", ".npy"):
        return Stream(numpy_files.read_arrays(path, size))
    if suffix in (".parquet", ".pq"):
        return Stream(records.read_parquet(path, size))
    if suffix in (".jsonl", ".ndjson", ".json"):
        return Stream(records.read_json_lines(path, size))
    if suffix in (".csv", ".tsv"):
        options, notes = subject.options, list[str]()
        labels = [options.label_column] if options.label_column else DEFAULT_NAMES
        known = {name.lower() for name in (*labels, *(spec.name for spec in subject.inputs))}
        return Stream(delimited.read_delimited(path, known, size, notes), notes=notes)
    if suffix in (".txt", ".raw") or subject.options.window:
        if len(subject.inputs) == 1 and len(subject.inputs[0].dims or ()) == 4:
            return Stream(image_files.read_image_list(path))
        return open_text(Text(path), subject)
    raise DataError(f"cannot tell the format of {path}; data can be {_FORMATS}")


def _with_clear_errors(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    try:
        yield from chunks
    except OSError as error:
        raise DataError(
            f"cannot read {error.filename or 'the data'}: {error.strerror or error}"
        ) from error
