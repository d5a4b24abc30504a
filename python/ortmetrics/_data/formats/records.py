"""Streams JSON records: one on each line, or all in one array.

PyArrow reads the lines that keep to the first ones' types. It takes no others, and names no line,
so the rest go through `json`.
"""

import contextlib
import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json as arrow_json

from ortmetrics._data.formats.arrow import column_of
from ortmetrics._data.formats.lines import Lines, line_blocks, parsed_blocks
from ortmetrics._data.needs import Needs
from ortmetrics._data.parcels import MAX_SAMPLE_BYTES, Parcel
from ortmetrics._data.stream import Stream
from ortmetrics._errors import DataError
from ortmetrics._runtime.arrays import Column, object_array
from ortmetrics._text_files import text_file

_SURVEYED_RECORDS = 64  # for the columns, as a record may leave out its empty ones
_Record = dict[str, Any]


def open_records(path: Path, batch_size: int) -> Stream:
    with text_file(path) as file:
        is_array = file.read(4096).lstrip().startswith("[")
    if is_array:
        return Stream(_read_array(path, batch_size))
    needs = Needs()
    return Stream(_LineReader(path, needs).parcels(), needs=needs)


def _read_array(path: Path, batch_size: int) -> Iterator[Parcel]:
    records = _array_items(path)
    names = _column_names(records[:_SURVEYED_RECORDS])
    for start in range(0, len(records), batch_size):
        rows = range(start, min(start + batch_size, len(records)))
        columns = _columns(records[start : rows.stop], names)
        progress = (start / len(records), rows.stop / len(records))
        yield Parcel(columns, rows, str(path), "record", progress)


class _LineReader:
    def __init__(self, path: Path, needs: Needs) -> None:
        self._path, self._needs = path, needs
        self._survey: list[_Record] = []
        self._names: list[str] = []
        self._line = 1

    def parcels(self) -> Iterator[Parcel]:
        blocks = line_blocks(self._path, self._needs)
        with parsed_blocks(self._typed, blocks, self._needs) as parsed:
            for block, columns in parsed:
                if columns and len(columns) == len(self._names):  # no key was new since
                    count = len(columns[self._names[0]])
                    yield self._parcel(columns, range(self._line, self._line + count), block)
                    self._line += count
                else:
                    yield from self._line_by_line(block)
                if block.problem:
                    raise self._error(block.problem)

    def _typed(self, block: Lines) -> dict[str, Column] | None:
        """On any thread. None unless each line is one record, of the first ones' types."""
        if not self._needs.is_known or (schema := self._schema) is None:
            return None
        text, codes = block.text, np.frombuffer(block.text, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        # It skips empty lines, and older versions crash on a line that is null.
        if not text.startswith(b"{") or (codes[ends[:-1] + 1] != ord("{")).any():
            return None
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(text))
        parsing = arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        with contextlib.suppress(pa.ArrowException):
            table = arrow_json.read_json(pa.py_buffer(text), reading, parsing)
            if len(table) == len(ends):
                return {name: self._cells(name, table[name]) for name in schema.names}
        return None

    @functools.cached_property
    def _schema(self) -> pa.Schema | None:
        fields = {}
        for name in self._names:
            try:
                kind = pa.array([record.get(name) for record in self._survey]).type
            except (pa.ArrowException, OverflowError, UnicodeError):
                return None
            if name in self._needs.numbers:
                kind = _holding(kind, pa.from_numpy_dtype(self._needs.numbers[name]))
            elif _holding(kind, pa.null()) == kind:  # which older versions crash on too
                kind = _holding(kind, pa.string())
            elif "null" in str(kind) or ("double" in str(kind) and name in self._needs.as_written):
                return None  # a double would make 1 into 1.0
            fields[name] = kind
        return pa.schema(fields)

    def _cells(self, name: str, column: Any) -> Column:
        """Apart from numbers, they are the objects that `json` would give."""
        return (
            column_of(column) if name in self._needs.numbers else object_array(column.to_pylist())
        )

    def _line_by_line(self, block: Lines) -> Iterator[Parcel]:
        records, numbers, problem = [], [], None
        for line in block.text.splitlines():
            if text := line.decode().strip():
                if isinstance(record := _record_in(text), str):
                    problem = record
                    break
                records.append(record)
                numbers.append(self._line)
            self._line += 1
        if not self._names:
            self._survey = records[:_SURVEYED_RECORDS]
            self._names = _column_names(self._survey)
        start = 0
        for row, record in enumerate(records):
            # A new key starts a parcel, so that it is not blamed on the rows before it.
            if record.keys() - self._names:
                yield self._parcel(
                    _columns(records[start:row], self._names), numbers[start:row], block
                )
                self._names += sorted(record.keys() - self._names)
                start = row
        yield self._parcel(_columns(records[start:], self._names), numbers[start:], block)
        if problem:
            raise self._error(problem)

    def _parcel(self, columns: dict[str, Column], numbers: Sequence[int], block: Lines) -> Parcel:
        return Parcel(columns, numbers, str(self._path), "line", block.progress)

    def _error(self, problem: str) -> DataError:
        return DataError(f"{self._path}, line {self._line}: {problem}")


def _record_in(line: str) -> _Record | str:
    """Or why there is none."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        return (
            f"not valid JSON: {getattr(error, 'msg', error)}; the file must have one object on "
            "each line, or be one array of objects"
        )
    return record if isinstance(record, dict) else "each line must be one JSON object"


def _holding(kind: pa.DataType, leaf: pa.DataType) -> pa.DataType:
    """The same nesting of lists, around another type."""
    return pa.list_(_holding(kind.value_type, leaf)) if pa.types.is_list(kind) else leaf


def _columns(records: list[_Record], names: list[str]) -> dict[str, Column]:
    """Keys that are new are added to `names`."""
    names += sorted(set().union(*records).difference(names))
    return {name: object_array([record.get(name) for record in records]) for name in names}


def _column_names(records: list[_Record]) -> list[str]:
    """In the order of the fullest record. A key that it lacks follows its own predecessor."""
    names: list[str] = []
    for record in sorted(records, key=len, reverse=True):
        if not names or not record.keys() <= set(names):
            place = 0
            for name in record:
                if name not in names:
                    names.insert(place, name)
                place = names.index(name) + 1
    return names


def _array_items(path: Path) -> list[_Record]:
    if path.stat().st_size > MAX_SAMPLE_BYTES:
        raise DataError(
            f"{path} is one JSON array, which is read whole, and the limit is "
            f"{MAX_SAMPLE_BYTES:,} bytes; save it as JSON Lines"
        )
    with text_file(path) as file:
        text = file.read(-1)
    try:
        records = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None
    for number, record in enumerate(records):
        if not isinstance(record, dict):
            raise DataError(f"{path}, record {number}: each item must be one JSON object")
    return records
