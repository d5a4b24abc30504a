"""Turns a column into the type that a model takes, or names the cell that prevents it."""

import contextlib
import re
from math import isnan
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ortmetrics._data.parcels import Parcel
from ortmetrics._inputs import Categories
from ortmetrics._runtime.arrays import Column, dtype_of, is_on_gpu

_COULD_GROUP_THOUSANDS = r"^[-+]?[1-9]\d{0,2}%s\d{3}$"
TRUTH = {"true": "1", "false": "0"}
# How R, pandas, spreadsheets and databases write a missing value, in lower case.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")


class Numbers:
    """Parses one source's numbers. A source keeps to one decimal mark throughout."""

    def __init__(self, missing_ok: bool = False) -> None:
        """With `missing_ok`, an empty cell becomes NaN where the type can hold one."""
        self._missing_ok = missing_ok
        self.mark: str | None = None  # of decimals, once a number has had one

    def convert(
        self,
        parcel: Parcel,
        names: list[str],
        column: Column,
        dtype: np.dtype[Any],
        pad: int | None = None,
    ) -> Column:
        """`names` has one name, or one for each feature. `pad` fills short rows."""
        if is_on_gpu(column):
            if dtype_of(column) != dtype:
                raise parcel.error(
                    f"{names[0]!r} is {dtype_of(column)} on the GPU, and must be {dtype}"
                )
            return column

        def refuse(flat_index: int, problem: str) -> Exception:
            return parcel.cell_error(names, column, int(flat_index), problem)

        if holds_lists(column):
            column = stacked(parcel, names[0], column, pad)
        numbers = column
        if column.dtype.kind in "OUS":
            missing_ok = self._missing_ok and dtype.kind not in "iub"
            numbers = self._parse(column, parcel.decimal_comma, missing_ok, refuse)
        if numbers.dtype.kind in "cMm" or numbers.dtype.names:
            raise refuse(0, "which is not a real number")
        with np.errstate(invalid="ignore", over="ignore"):
            converted = np.ascontiguousarray(numbers, dtype)
        if not np.can_cast(numbers.dtype, dtype):
            if dtype.kind in "iub":
                changed = converted != numbers
            elif (changed := np.isinf(converted)).any():
                changed &= ~np.isinf(numbers)
            if changed.any():
                place = int(changed.argmax())
                is_empty = np.isnan(numbers.flat[place])
                raise refuse(
                    place, "but needs a value" if is_empty else f"which {dtype} cannot hold"
                )
        return converted

    def _parse(
        self, column: NDArray[Any], decimal_comma: bool, missing_ok: bool, refuse: Any
    ) -> NDArray[Any]:
        cells = column.ravel()
        try:
            text = pa.array(cells if cells.dtype == object else cells.astype(str))
        except (pa.ArrowException, OverflowError):  # mixed types
            text = pa.array([None if cell is None else str(cell) for cell in cells])
        if text.null_count and not missing_ok:
            raise refuse(_first(text.is_null()), "but needs a value")
        if pa.types.is_null(text.type) or pa.types.is_decimal(text.type):
            text = text.cast(pa.string())
        if pa.types.is_primitive(text.type):
            if text.null_count and not pa.types.is_temporal(text.type):
                text = text.cast(pa.float64(), safe=False)
            return text.to_numpy(zero_copy_only=False).reshape(column.shape)
        if not pa.types.is_string(text.type) and not pa.types.is_large_string(text.type):
            raise refuse(0, "which is not a number")
        text = self._with_points(compute.utf8_trim_whitespace(text), decimal_comma, refuse)
        with contextlib.suppress(pa.ArrowInvalid):
            return _cast(text).reshape(column.shape)
        if missing_ok:
            is_missing = compute.is_in(compute.utf8_lower(text), pa.array(MISSING))
            text = compute.if_else(is_missing, "nan", text).fill_null("nan")
            with contextlib.suppress(pa.ArrowInvalid):
                return _cast(text).reshape(column.shape)
        encoded, numbers = text.dictionary_encode(), []
        for cell in encoded.dictionary.to_pylist():
            try:
                numbers.append(float(TRUTH.get(cell.lower(), cell.replace("\N{MINUS SIGN}", "-"))))
            except ValueError:
                problem = "which is not a number" if cell else "but needs a value"
                raise refuse(compute.index(text, cell).as_py(), problem) from None
        return np.array(numbers)[encoded.indices.to_numpy()].reshape(column.shape)

    def _with_points(self, text: Any, decimal_comma: bool, refuse: Any) -> Any:
        found = {mark: compute.match_substring(text, mark) for mark in ",."}
        marks = [mark for mark in found if found[mark].true_count]
        if not marks:
            return text
        if self.mark is None:
            expected = "," if decimal_comma else "."
            self.mark = expected
            if expected not in marks:
                grouping = compute.match_substring_regex(
                    text, _COULD_GROUP_THOUSANDS % re.escape(marks[0])
                )
                if grouping.true_count == found[marks[0]].true_count:
                    raise refuse(
                        _first(grouping), f"where {marks[0]!r} may mark decimals or thousands"
                    )
                self.mark = marks[0]
        for mark in marks:
            if mark != self.mark:
                raise refuse(
                    _first(found[mark]), f"but other numbers mark decimals with {self.mark!r}"
                )
        return compute.replace_substring(text, ",", ".") if self.mark == "," else text


def _cast(text: Any) -> NDArray[Any]:
    """To float64, or to int64 where that keeps digits that float64 would round."""
    reals = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_rounded = not text.null_count and (abs(reals) >= 2**53).any()
    if is_rounded and compute.all(compute.match_substring_regex(text, r"^-?\d+$")).as_py():
        return text.cast(pa.int64()).to_numpy()
    return reals


def _first(mask: Any) -> int:
    return compute.index(mask, True).as_py()


def as_text(
    parcel: Parcel, names: list[str], column: NDArray[Any], categories: Categories
) -> NDArray[Any]:
    """For a text input. A missing cell becomes what the graph takes for one, or else is empty."""
    if column.dtype.kind == "S":
        column = column.astype(str)
    cells = column.astype(object, order="C")
    cells[are_null(cells)] = ""
    for place, cell in enumerate(cells.ravel()):
        if not isinstance(cell, str | Real):
            raise parcel.cell_error(names, column, place, "which is not text")
        text = str(cell)
        if categories.missing is not None and text.strip().lower() in MISSING:
            text = text if text in categories.known else categories.missing
        cells.flat[place] = text
    return cells


def are_null(column: NDArray[Any]) -> NDArray[np.bool_]:
    """Which cells are None, NaN or pandas' NA."""
    if column.dtype != object:
        return np.isnan(column)
    nulls = [
        cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, float) and isnan(cell))
        for cell in column.flat
    ]
    return np.array(nulls, bool).reshape(column.shape)


def distinct_texts(column: NDArray[Any]) -> tuple[list[str], NDArray[Any]]:
    """The cells as text, each once, and every cell's position among those. A null is empty."""
    cells = column.ravel()
    if cells.dtype == object:
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError):
            if (array := pa.array(cells)).type in (pa.string(), pa.int64(), pa.bool_()):
                encoded = array.dictionary_encode("encode")
                texts = [
                    "" if cell is None else str(cell) for cell in encoded.dictionary.to_pylist()
                ]
                return texts, encoded.indices.to_numpy()
        cells = np.where(are_null(cells), "", cells).astype(str)
    distinct, positions = np.unique(cells, return_inverse=True)
    return distinct.astype(str).tolist(), positions


def holds_lists(column: Column) -> bool:
    if dtype_of(column) != object or not column.size:
        return False
    return isinstance(column.flat[0], list | tuple | np.ndarray)


def stacked(parcel: Parcel, name: str, column: NDArray[Any], pad: int | None) -> NDArray[Any]:
    """A column of lists as one array. `pad` fills short rows on the right."""
    rows = []
    for position, cell in enumerate(column.ravel()):
        try:
            rows.append(np.asarray(cell))
        except ValueError:
            raise parcel.error(f"{name!r} has lists of unequal length", position) from None
        if rows[-1].shape != rows[0].shape and not (
            pad is not None and rows[-1].ndim == rows[0].ndim == 1
        ):
            message = f"{name!r} has shape {rows[-1].shape}, and {rows[0].shape} in an earlier row"
            raise parcel.error(message, position)
    if pad is not None and rows[0].ndim == 1:
        longest = max(map(len, rows))
        rows = [_padded(row, longest, pad) for row in rows]
    return np.stack(rows).reshape(*column.shape, *rows[0].shape)


def _padded(row: NDArray[Any], length: int, pad: int) -> NDArray[Any]:
    if len(row) == length:
        return row
    # Appending widens the type, so that the filler also fits beside names and bytes.
    filler = np.full(length - len(row), str(pad) if row.dtype.kind == "U" else pad)
    return np.append(row, filler) if len(row) else filler
