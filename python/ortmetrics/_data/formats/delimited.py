"""Streams CSV and TSV. Every line is data, empty, a noted title, or an error."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, csv

from ortmetrics._data.formats.header import Header, read_header
from ortmetrics._data.formats.lines import Lines, line_blocks, parsed_blocks
from ortmetrics._data.formats.quoting import (
    has_hidden_breaks,
    lines_of,
    unquoted,
    whole_records,
    with_breaks_shown,
)
from ortmetrics._data.needs import Needs
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.values import MISSING
from ortmetrics._errors import DataError
from ortmetrics._runtime.arrays import object_array

# Any other spelling leaves its column as text, which is slower but reads the same.
_NULLS = [case(word) for word in MISSING for case in (str.lower, str.upper, str.title)] + ["NaN"]
_is_empty = re.compile(rb'(\s|\xc2\xa0)*+("\s*")?\s*').fullmatch  # spaces may be non-breaking


class _Rows(NamedTuple):
    columns: dict[str, NDArray[Any]]
    starts: NDArray[np.int64]  # each row's line, counted from the block's first as 0
    lines: int  # up to any problem
    problem: str | None
    decimal_mark: str | None  # if any number was read with one


def read_delimited(
    path: Path, given_names: list[str], usual_names: list[str], needs: Needs, notes: list[str]
) -> Iterator[Parcel]:
    blocks = line_blocks(path, needs)
    start = next(blocks)
    lines = start.text.splitlines(keepends=True)
    header = read_header([line.decode() for line in lines], path, given_names, usual_names, notes)
    blocks = itertools.chain([start._replace(text=b"".join(lines[header.lines :]))], blocks)
    if header.delimiter != "\t":
        blocks = whole_records(blocks, header.delimiter.encode(), header.is_spaced)
    parser, line = _Parser(header, needs), header.lines + 1
    with parsed_blocks(parser.parse, blocks, needs) as parsed:
        for block, rows in parsed:
            needs.parser.mark = needs.parser.mark or rows.decimal_mark
            if rows.decimal_mark not in (None, needs.parser.mark):  # settled since it was parsed
                rows = parser.parse(block)
            numbers, is_european = rows.starts + line, header.delimiter == ";"
            yield Parcel(rows.columns, numbers, str(path), "line", block.progress, is_european)
            line += rows.lines
            if problem := rows.problem or block.problem:
                raise DataError(f"{path}, line {line}: {problem}")


class _Parser:
    """Parses any block by itself, on any thread."""

    def __init__(self, header: Header, needs: Needs) -> None:
        self._needs, self._delimiter = needs, header.delimiter
        self._names = {str(position): name for position, name in enumerate(header.names)}

    def parse(self, block: Lines) -> _Rows:
        mark = self._needs.parser.mark or ("," if self._delimiter == ";" else ".")
        table, misfits = self._table(block.text, mark)
        starts, problem = np.arange(len(table) + 1), None
        if misfits or has_hidden_breaks(block.text) or _may_have_empty_rows(table):
            kept, starts, problem = self._tidied(block, misfits)
            table, _ = self._table(b"".join(kept), mark)
        columns = {
            name: self._cells(table[position])
            for position, name in self._names.items()
            if name and len(table)
        }
        has_mark = (
            any(map(pa.types.is_floating, table.schema.types)) and mark.encode() in block.text
        )
        return _Rows(columns, starts[:-1], int(starts[-1]), problem, mark if has_mark else None)

    def _table(self, text: bytes, mark: str) -> tuple[pa.Table, dict[int, int]]:
        """A row for each line that has the header's cells. For any other line, how many it has."""
        misfits: dict[int, int] = {}

        def note(row: Any) -> str:
            misfits[row.number - 1] = row.actual_columns
            return "skip"

        if not text or not self._names:
            return pa.table({}), misfits
        # PyArrow would take 0x10 for 16.
        may_be_hex = any(letter in text and b"0" + letter in text for letter in (b"x", b"X"))
        numbers = {} if may_be_hex else self._needs.numbers
        table = csv.read_csv(
            pa.py_buffer(with_breaks_shown(text)),
            csv.ReadOptions(use_threads=False, block_size=len(text), column_names=[*self._names]),
            csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char=self._delimiter != "\t" and '"',
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types={p: pa.string() for p, n in self._names.items() if n not in numbers},
                null_values=_NULLS,
                decimal_point=mark,
            ),
        )
        return table, misfits

    def _tidied(
        self, block: Lines, misfits: dict[int, int]
    ) -> tuple[list[bytes], NDArray[np.int64], str | None]:
        """The records that are not empty, without empty cells past the header's, up to any problem.

        Also the line of each, and then of where they end.
        """
        delimiter, width = self._delimiter.encode(), len(self._names)
        kept, starts, line, problem = [], [], 0, None
        for position, record in enumerate(block.text.splitlines()):
            if not all(map(_is_empty, record.split(delimiter))):
                count = misfits.get(position, width)
                fitted, *extra = record.rsplit(delimiter, max(count - width, 0))
                if count < width or not all(map(_is_empty, extra)):
                    problem = f"there are {count} cells, and the header has {width}"
                    break
                kept.append(fitted + b"\n")
                starts.append(line)
            line += lines_of(record)
        return kept, np.array([*starts, line]), problem

    def _cells(self, column: Any) -> NDArray[Any]:
        if pa.types.is_temporal(column.type):  # where numbers were expected
            column = column.cast(pa.string())
        if not pa.types.is_string(column.type):
            return column.to_numpy()
        encoded = column.combine_chunks().dictionary_encode()  # labels repeat
        texts = encoded.dictionary.to_pylist()
        if self._delimiter == "\t" and compute.starts_with(encoded.dictionary, '"').true_count:
            texts = [unquoted(text) for text in texts]
        return object_array(texts)[encoded.indices.to_numpy()]


def _may_have_empty_rows(table: pa.Table) -> bool:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if pa.types.is_string(column.type):
            empty &= compute.equal(compute.utf8_trim(column, ' \t\xa0"'), "").to_numpy()
        else:
            empty &= column.is_null().to_numpy()
        if not empty.any():
            return False
    return True
