"""Leaves a model's large weights where they are in its file, as parsing would copy them four times.

They become external tensors, whose file is the model's own.
"""

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import onnx
from google.protobuf.message import DecodeError

from ortmetrics._errors import ModelError

MARK = "ortmetrics.in_place"  # among such a tensor's metadata, with the file's stamp
LARGE_BYTES = 1 << 16

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
# Protobuf's wire types
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class _Field(NamedTuple):
    number: int
    start: int
    content: int  # where its tag and its length end
    end: int

    def is_large(self, number: int) -> bool:
        return self.number == number and self.end - self.content >= LARGE_BYTES


@contextlib.contextmanager
def mapped(path: str | Path, stamp: str) -> Iterator[mmap.mmap]:
    """The file's bytes. Offsets mean nothing in another file, so it must be the one stamped."""
    with Path(path).open("rb") as file:
        check_unchanged(file, stamp)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
            yield data
        check_unchanged(file, stamp)


def check_unchanged(file: BinaryIO, stamp: str) -> None:
    if stamp_of(file.fileno()) != stamp:
        raise ModelError(f"{file.name} changed while it was being read")


def stamp_of(file: Path | int) -> str:
    status = os.stat(file)  # noqa: PTH116, as it may be a descriptor
    return f"{status.st_size} {status.st_mtime_ns}"


def parse_around_weights(data: mmap.mmap, name: str, stamp: str) -> onnx.ModelProto:
    """A protobuf message is its fields in a row, so it can be parsed a field at a time."""
    model = onnx.ModelProto()
    for field in _fields(data, 0, len(data)):
        if not field.is_large(_GRAPH):
            model.MergeFromString(data[field.start : field.end])
            continue
        for part in _fields(data, field.content, field.end):
            if part.is_large(_INITIALIZER):
                _parse_tensor(model.graph.initializer.add(), data, part, name, stamp)
            else:
                model.graph.MergeFromString(data[part.start : part.end])
    return model


def files_in_place(model: onnx.ModelProto) -> dict[str, str]:
    """The stamp of each, by its location."""
    return {
        _place(tensor)["location"]: entry.value
        for tensor in model.graph.initializer
        for entry in tensor.metadata_props
        if entry.key == MARK
    }


def read_in(model: onnx.ModelProto, location: str, data: mmap.mmap) -> None:
    """Makes those of one file ordinary weights again."""
    for tensor in model.graph.initializer:
        if (place := _place(tensor)).get("location") == location:
            start = int(place["offset"])
            tensor.raw_data = data[start : start + int(place["length"])]
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]


def _place(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _parse_tensor(
    tensor: onnx.TensorProto, data: mmap.mmap, whole: _Field, name: str, stamp: str
) -> None:
    raw = None
    for field in _fields(data, whole.content, whole.end):
        if field.is_large(_RAW_DATA):
            raw = field
        else:
            tensor.MergeFromString(data[field.start : field.end])
    if raw and tensor.data_location != onnx.TensorProto.EXTERNAL:
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.metadata_props.add(key=MARK, value=stamp)
        del tensor.external_data[:]
        place = {"location": name, "offset": raw.content, "length": raw.end - raw.content}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))


def _fields(data: mmap.mmap, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        tag, content = _varint(data, start)
        if (kind := tag & 7) in _FIXED_BYTES:
            stop = content + _FIXED_BYTES[kind]
        elif kind == _VARINT:
            stop = _varint(data, content)[1]
        else:
            size, content = _varint(data, content)
            stop = content + size
        if stop > end or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise DecodeError
        yield _Field(tag >> 3, start, content, stop)
        start = stop


def _varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for position, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << (7 * position)
        if byte < 0x80:
            return value, start + position + 1
    raise DecodeError
