"""Streams JSON records: one on each line, or all in one array."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ortmetrics._data.parcels import MAX_SAMPLE_BYTES, Parcel
from ortmetrics._errors import DataError
from ortmetrics._runtime.arrays import object_array
from ortmetrics._text_files import TextFile

_SURVEYED_RECORDS = 64  # for the columns, as a record may leave out its empty ones
_Record = tuple[int, dict[str, Any]]  # its number, and its content


def read_json_records(path: Path, batch_size: int) -> Iterator[Parcel]:
    with TextFile(path) as file:
        is_array = _starts_with_bracket(path)
        items = _array_items(file, path) if is_array else []
        records = enumerate(items) if is_array else _lines(file, path)
        start = list(itertools.islice(records, _SURVEYED_RECORDS))
        names = _column_names([record for _, record in start])
        records = itertools.chain(start, records)
        before = 0.0
        while batch := list(itertools.islice(records, batch_size)):
            numbers, contents = zip(*batch, strict=True)
            names += sorted(set().union(*contents).difference(names))
            columns = {name: object_array([c.get(name) for c in contents]) for name in names}
            after = (numbers[-1] + 1) / len(items) if is_array else file.progress()
            progress = (before, before := after)
            yield Parcel(columns, numbers, str(path), "record" if is_array else "line", progress)


def _column_names(records: list[dict[str, Any]]) -> list[str]:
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


def _starts_with_bracket(path: Path) -> bool:
    with TextFile(path) as file:
        return file.read(4096).lstrip().startswith("[")


def _lines(file: TextFile, path: Path) -> Iterator[_Record]:
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{path}, line {number}: not valid JSON: {getattr(error, 'msg', error)}; the file "
                "must have one object on each line, or be one array of objects"
            ) from None
        if not isinstance(record, dict):
            raise DataError(f"{path}, line {number}: each line must be one JSON object")
        yield number, record


def _array_items(file: TextFile, path: Path) -> list[dict[str, Any]]:
    if path.stat().st_size > MAX_SAMPLE_BYTES:
        raise DataError(
            f"{path} is one JSON array, which is read whole, and the limit is "
            f"{MAX_SAMPLE_BYTES:,} bytes; save it as JSON Lines"
        )
    text = file.read(-1)
    try:
        records = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}") from None
    for number, record in enumerate(records):
        if not isinstance(record, dict):
            raise DataError(f"{path}, record {number}: each item must be one JSON object")
    return records
