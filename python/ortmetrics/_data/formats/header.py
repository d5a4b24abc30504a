"""Finds a CSV or TSV file's delimiter and its header, under any titles."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from ortmetrics._data.formats.quoting import BADLY_QUOTED, unquoted
from ortmetrics._errors import DataError, listing

_SEARCHED_LINES = 50
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Header(NamedTuple):
    names: list[str]  # up to the last that is not empty
    delimiter: str
    lines: int  # above the data
    is_spaced: bool  # as in "1, 2, 3", where the spaces are no part of the cells


def read_header(
    lines: list[str], path: Path, given_names: list[str], usual_names: list[str], notes: list[str]
) -> Header:
    """It is the first line with a column that the user named, or one of a usual name.

    Where the user gives columns by position, there is no header.
    """
    # A number could be any row's cell, so it cannot mark the header.
    known = {name.lower() for name in (*given_names, *usual_names) if not name.isdecimal()}
    skipped, delimiter = _find_header(lines[:_SEARCHED_LINES], known, path)
    if titles := [line.strip() for line in lines[:skipped] if line.strip(" \t\r\n,;")]:
        notes.append(f"Skipped above the header of {path.name}: {listing(titles, 3)}")
    start, end, names = _first_row(lines, skipped, delimiter, path)
    is_spaced = _is_spaced(lines[start:end], delimiter, 1) or _is_spaced(lines[end:], delimiter, 2)
    if _are_positions(given_names, names):
        notes.append(f"Read {path.name} with no header, as its columns are given by position")
        return Header(
            [str(position) for position in range(len(names))], delimiter, start, is_spaced
        )
    if _is_mostly_numbers(names) and not {n.lower() for n in names} & (known | set(given_names)):
        raise DataError(
            f"{path}, line {start + 1}: the first row must name the columns; for a file with no "
            "header, set label_column or feature_columns to positions, counted from 0"
        )
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise DataError(f"{path}: more than one column is named {listing(repeated)}")
    names = names[: _width(names)]
    if not all(names):
        notes.append(f"Left out the columns of {path.name} that have no name")
    return Header(names, delimiter, end, is_spaced)


def _is_spaced(lines: list[str], delimiter: str, fewest: int) -> bool:
    """`fewest` is the delimiters that a line needs. With one, its texts might all start so."""
    bare = [re.sub(r'"[^"]*"', "x", line).rstrip(f"{delimiter} \r\n") for line in lines]
    counts = [(line.count(delimiter), line.count(f"{delimiter} ")) for line in bare if line]
    return bool(counts) and all(fewest <= count == spaced for count, spaced in counts)


def _first_row(
    lines: list[str], skipped: int, delimiter: str, path: Path
) -> tuple[int, int, list[str]]:
    """The lines before it, those up to its end, and its cells."""
    reader = csv.reader(
        lines[skipped:],
        delimiter=delimiter,
        quotechar=None if delimiter == "\t" else '"',
        quoting=csv.QUOTE_NONE if delimiter == "\t" else csv.QUOTE_MINIMAL,
        strict=True,
        skipinitialspace=True,
    )
    start = skipped
    try:
        for cells in reader:
            if _width(cells):
                cells = [unquoted(cell) for cell in cells] if delimiter == "\t" else cells
                return start, skipped + reader.line_num, [cell.strip() for cell in cells]
            start = skipped + reader.line_num
    except csv.Error:
        raise DataError(f"{path}, line {start + 1}: {BADLY_QUOTED}") from None
    return start, start, []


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
