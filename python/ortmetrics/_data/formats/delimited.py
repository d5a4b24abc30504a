"""Streams CSV and TSV as text cells. Every line is data, empty, a noted title, or an error."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ortmetrics._data.parcels import Parcel
from ortmetrics._errors import DataError, listing
from ortmetrics._text_files import TextFile

_HEADER_SEARCH_LINES = 50
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_Record = tuple[int, list[str]]  # its first line, and its cells


def read_delimited(
    path: Path, given_names: list[str], usual_names: list[str], batch_size: int, notes: list[str]
) -> Iterator[Parcel]:
    """The header is the first line with a column that the user named, or one of a usual name.

    Where the user gives columns by position, there is no header.
    """
    with TextFile(path) as file:
        lines = file.lines()
        start = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
        # A number could be any row's cell, so it cannot mark the header.
        known = {name.lower() for name in (*given_names, *usual_names) if not name.isdecimal()}
        skipped, delimiter = _find_header(start, known, path)
        if titles := [line.strip() for line in start[:skipped] if line.strip(" \t\r\n,;")]:
            notes.append(f"Skipped above the header of {path.name}: {listing(titles, 3)}")
        records = _records(itertools.chain(start[skipped:], lines), delimiter, skipped, path)
        line, first_row = next(records, (0, []))
        header = [name.strip() for name in first_row]
        names = {name.lower() for name in header}
        if _are_positions(given_names, header):
            records = itertools.chain([(line, first_row)], records)
            header = [str(position) for position in range(len(first_row))]
            notes.append(f"Read {path.name} with no header, as its columns are given by position")
        elif _is_mostly_numbers(header) and not names & (known | set(given_names)):
            raise DataError(
                f"{path}, line {line}: the first row must name the columns; for a file with no "
                "header, set label_column or feature_columns to positions, counted from 0"
            )
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            raise DataError(f"{path}: more than one column is named {listing(repeated)}")
        if any(not name for name in header[: max(_width(header), 1)]) and header:
            notes.append(f"Left out the columns of {path.name} that have no name")
        before = 0.0
        while batch := list(itertools.islice(records, batch_size)):
            cells = np.array([_fitted(record, header, path) for record in batch], object)
            columns = {name: cells[:, i] for i, name in enumerate(header) if name}
            progress = (before, before := file.progress())
            yield Parcel(
                columns, [line for line, _ in batch], str(path), "line", progress, delimiter == ";"
            )


def _find_header(lines: list[str], known_names: set[str], path: Path) -> tuple[int, str]:
    """The lines above the header, and the delimiter."""
    delimiters = "\t;," if path.suffix.lower() == ".tsv" else ",;\t"
    splits = []
    for number, line in enumerate(lines):
        options = {
            d: next(
                csv.reader([line[: csv.field_size_limit()]], delimiter=d, skipinitialspace=True), []
            )
            for d in delimiters
        }
        splits.append(max(options.items(), key=lambda option: len(option[1])))
        for delimiter, cells in options.items():
            if _width(cells) > 1 and known_names & {cell.strip().lower() for cell in cells}:
                return number, delimiter
    # With no name to go by, a title is a line narrower than the table.
    widest = max((_width(cells) for _, cells in splits), default=0)
    for number, (delimiter, cells) in enumerate(splits):
        if _width(cells) >= min(widest, 2) and widest:
            return number, delimiter
    return len(lines), delimiters[0]


def _are_positions(names: list[str], first_row: list[str]) -> bool:
    if not names or not all(name.isdecimal() and int(name) < len(first_row) for name in names):
        return False
    # pandas heads columns that have no names with 0, 1, 2 ..., after any that do.
    numbers = [cell for cell in first_row if _NUMBER.fullmatch(cell)]
    return len(numbers) < 3 or numbers != [str(position) for position in range(len(numbers))]


def _is_mostly_numbers(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    return bool(cells) and 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= len(cells)


def _width(cells: list[str]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _records(lines: Iterable[str], delimiter: str, skipped: int, path: Path) -> Iterator[_Record]:
    # In TSV a stray quote is ordinary text, so it must not open a cell that swallows lines.
    tabs = delimiter == "\t"
    quoting: Any = csv.QUOTE_NONE if tabs else csv.QUOTE_MINIMAL
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=not tabs
    )
    number = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, [_unquoted(cell) for cell in cells] if tabs else cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, line {number}: a cell is badly quoted or too long: {error}"
        ) from None


def _unquoted(cell: str) -> str:
    match = cell.startswith('"') and _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _fitted(record: _Record, header: list[str], path: Path) -> list[str]:
    line, cells = record
    if len(cells) == len(header) and header[-1]:
        return cells
    width = _width(header)
    if len(cells) < width or _width(cells) > width:
        count = max(_width(cells), min(len(cells), width))
        raise DataError(f"{path}, line {line}: there are {count} cells, and the header has {width}")
    return cells[:width] + [""] * (len(header) - width)
