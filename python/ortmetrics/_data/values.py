"""Turns a column into the type that a model takes, or names the cell that prevents it."""

import contextlib
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from ortmetrics._data.arrays import Column, dtype_of, is_on_gpu
from ortmetrics._data.chunks import Chunk

_COULD_GROUP_THOUSANDS = r"^[-+]?[1-9]\d{0,2}%s\d{3}$"
TRUTH = {"true": "1", "false": "0"}


class Numbers:
    """Parses one source's numbers. A source keeps to one decimal mark throughout."""

    def __init__(self) -> None:
        self._mark: str | None = None

    def convert(
        self,
        chunk: Chunk,
        names: list[str],
        column: Column,
        dtype: np.dtype[Any],
        pad: int | None = None,
    ) -> Column:
        """`names` has one name, or one for each feature. `pad` fills short rows."""
        if is_on_gpu(column):
            if dtype_of(column) != dtype:
                raise chunk.error(
                    f"{names[0]!r} is {dtype_of(column)} on the GPU, and must be {dtype}"
                )
            return column

        def refuse(flat_index: int, problem: str) -> Exception:
            row, cell = divmod(int(flat_index), max(column.size // len(column), 1))
            value = column.flat[flat_index]
            shown = repr(value.item() if isinstance(value, np.generic) else value)[:80]
            return chunk.error(f"{names[cell % len(names)]!r} is {shown}, {problem}", row)

        if column.dtype == object and isinstance(
            column.flat[0] if column.size else 0, list | np.ndarray
        ):
            column = _stacked(chunk, names[0], column, pad)
        numbers = column
        if column.dtype.kind in "OUS":
            numbers = self._parse(column, chunk.decimal_comma, refuse)
        if numbers.dtype.kind in "cMm" or numbers.dtype.names:
            raise refuse(0, "which is not a real number")
        with np.errstate(invalid="ignore", over="ignore"):
            converted = np.ascontiguousarray(numbers, dtype)
        if not np.can_cast(numbers.dtype, dtype):
            if dtype.kind in "iub":
                changed = converted != numbers
            else:
                changed = np.isinf(converted) & ~np.isinf(numbers)
            if changed.any():
                raise refuse(int(changed.argmax()), f"which {dtype} cannot hold")
        return converted

    def _parse(self, column: NDArray[Any], decimal_comma: bool, refuse: Any) -> NDArray[Any]:
        cells = column.ravel()
        try:
            text = pa.array(cells if cells.dtype == object else cells.astype(str))
        except (pa.ArrowException, OverflowError):  # mixed types
            text = pa.array([None if cell is None else str(cell) for cell in cells])
        if text.null_count:
            raise refuse(_first(text.is_null()), "but needs a value")
        if pa.types.is_primitive(text.type):
            return text.to_numpy(zero_copy_only=False).reshape(column.shape)
        if not pa.types.is_string(text.type) and not pa.types.is_large_string(text.type):
            raise refuse(0, "which is not a number")
        text = self._with_points(compute.utf8_trim_whitespace(text), decimal_comma, refuse)
        with contextlib.suppress(pa.ArrowInvalid):
            reals = text.cast(pa.float64()).to_numpy()
            rounded = (abs(reals) >= 2**53).any() and compute.all(
                compute.match_substring_regex(text, r"^-?\d+$")
            ).as_py()
            return (text.cast(pa.int64()).to_numpy() if rounded else reals).reshape(column.shape)
        numbers = np.empty(len(text))
        for position, cell in enumerate(text.to_pylist()):
            try:
                numbers[position] = float(
                    TRUTH.get(cell.lower(), cell.replace("\N{MINUS SIGN}", "-"))
                )
            except ValueError:
                raise refuse(
                    position, "which is not a number" if cell else "but needs a value"
                ) from None
        return numbers.reshape(column.shape)

    def _with_points(self, text: Any, decimal_comma: bool, refuse: Any) -> Any:
        found = {mark: compute.match_substring(text, mark) for mark in ",."}
        marks = [mark for mark in found if found[mark].true_count]
        if not marks:
            return text
        if self._mark is None:
            expected = "," if decimal_comma else "."
            self._mark = expected
            if expected not in marks:
                grouping = compute.match_substring_regex(
                    text, _COULD_GROUP_THOUSANDS % re.escape(marks[0])
                )
                if grouping.true_count == found[marks[0]].true_count:
                    raise refuse(
                        _first(grouping), f"where {marks[0]!r} may mark decimals or thousands"
                    )
                self._mark = marks[0]
        for mark in marks:
            if mark != self._mark:
                raise refuse(
                    _first(found[mark]), f"but other numbers mark decimals with {self._mark!r}"
                )
        return compute.replace_substring(text, ",", ".") if self._mark == "," else text


def _first(mask: Any) -> int:
    return compute.index(mask, True).as_py()


def _stacked(chunk: Chunk, name: str, column: NDArray[Any], pad: int | None) -> NDArray[Any]:
    rows = []
    for position, cell in enumerate(column.ravel()):
        try:
            rows.append(np.asarray(cell))
        except ValueError:
            raise chunk.error(f"{name!r} has lists of unequal length", position) from None
        if rows[-1].shape != rows[0].shape and not (
            pad is not None and rows[-1].ndim == rows[0].ndim == 1
        ):
            message = f"{name!r} has shape {rows[-1].shape}, and {rows[0].shape} in an earlier row"
            raise chunk.error(message, position)
    if pad is not None and rows[0].ndim == 1:
        longest = max(map(len, rows))
        rows = [np.pad(row, (0, longest - len(row)), constant_values=pad) for row in rows]
    return np.stack(rows).reshape(*column.shape, *rows[0].shape)
