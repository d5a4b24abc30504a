"""Rows as a reader yields them, each knowing where it came from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ortmetrics._errors import DataError
from ortmetrics._runtime.arrays import Column, is_on_gpu

MAX_SAMPLE_BYTES = 1 << 30  # for one sample that a file declares or compresses


@dataclasses.dataclass(frozen=True)
class Parcel:
    columns: dict[str, Column]
    numbers: Sequence[int]  # of each row, as its source counts them
    source: str = "the data"
    unit: str = "row"
    progress: tuple[float, float] | None = None  # the share of the data before and after it
    decimal_comma: bool = False  # the source's format suggests it
    # For each column of ids whose source names them, the names.
    class_names: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    index_columns: Sequence[str] = ()  # the source says that they are not features
    padding: int = 0  # rows at the end that only repeat the last, to fill a frozen batch

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> Parcel:
        if rows.indices(len(self)) == (0, len(self), 1):
            return self
        progress = self.progress
        if progress:
            start, stop, _ = rows.indices(len(self))
            step = (progress[1] - progress[0]) / len(self)
            progress = (progress[0] + start * step, progress[0] + stop * step)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return dataclasses.replace(
            self, columns=columns, numbers=self.numbers[rows], progress=progress
        )

    def error(self, message: str, row: int | None = None) -> DataError:
        """About one row, or else the whole parcel."""
        if row is None and len(self) > 1:
            return DataError(
                f"{self.source}, {self.unit}s {self.numbers[0]} to {self.numbers[-1]}: {message}"
            )
        return DataError(f"{self.source}, {self.unit} {self.numbers[row or 0]}: {message}")

    def cell_error(self, names: list[str], column: Column, place: int, problem: str) -> DataError:
        """About `column.flat[place]`. `names` has one name, or one for each feature."""
        row, cell = divmod(place, max(column.size // len(column), 1))
        value = column.flat[place]
        shown = repr(value.item() if isinstance(value, np.generic) else value)[:80]
        return self.error(f"{names[cell % len(names)]!r} is {shown}, {problem}", row)


@dataclasses.dataclass
class Stream:
    parcels: Iterator[Parcel]
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # stated in the report
    notes: list[str] = dataclasses.field(default_factory=list)  # may grow during reading
    batched: bool = False  # the parcels are the user's own batches
    reuses_memory: bool = False  # the source may overwrite a parcel when asked for the next
    is_text: bool = False
    folder_classes: list[str] | None = None


def row_count(columns: dict[str, Column], source: str) -> int:
    lengths = {name: column.shape[0] if column.shape else None for name, column in columns.items()}
    if len(set(lengths.values())) != 1 or None in lengths.values():
        found = ", ".join(f"{name!r} has shape {tuple(c.shape)}" for name, c in columns.items())
        raise DataError(
            f"{source}: every column needs the same first dimension; {found or 'there are none'}"
        )
    return next(iter(lengths.values())) or 0


def limited(parcels: Iterable[Parcel], limit: int | None) -> Iterator[Parcel]:
    """Also leaves out empty parcels. It never asks for a parcel past the limit."""
    done = 0
    for parcel in filter(len, parcels):
        if limit is not None:
            parcel = parcel[: limit - done]
            before, after = parcel.progress or (0, 0)
            progress = (max(before, done / limit), max(after, (done + len(parcel)) / limit))
            parcel = dataclasses.replace(parcel, progress=progress)
        yield parcel
        done += len(parcel)
        if done == limit:
            return


def rebatched(parcels: Iterable[Parcel], size: int) -> Iterator[Parcel]:
    """Batches of `size` rows. One falls short at the end, or where rows change shape."""
    waiting: list[Parcel] = []
    count = 0
    form = None
    for parcel in parcels:
        form, earlier_form = _form(parcel), form
        if waiting and form != earlier_form:
            yield joined(waiting)
            waiting, count = [], 0
        start = 0
        while start < len(parcel):
            part = parcel[start : start + size - count]
            waiting.append(part)
            start, count = start + len(part), count + len(part)
            if count == size or any(map(is_on_gpu, part.columns.values())):
                yield joined(waiting)
                waiting, count = [], 0
    if waiting:
        yield joined(waiting)


def _form(parcel: Parcel) -> list[Any]:
    """Parcels of equal form can be joined. Text of any length is of one form."""
    columns = {}
    for name, column in parcel.columns.items():
        is_text = getattr(column.dtype, "kind", None) == "U"
        columns[name] = (column.shape[1:], is_text, None if is_text else column.dtype)
    return [parcel.source, columns]


def joined(parts: list[Parcel]) -> Parcel:
    first, last = parts[0], parts[-1]
    if first is last:
        return first
    return dataclasses.replace(
        first,
        columns={name: np.concatenate([p.columns[name] for p in parts]) for name in first.columns},
        numbers=[number for part in parts for number in part.numbers],
        progress=first.progress and last.progress and (first.progress[0], last.progress[1]),
    )
