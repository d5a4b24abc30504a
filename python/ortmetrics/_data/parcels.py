"""Rows as a reader yields them, each knowing where it came from."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._errors import DataError
from ortmetrics._runtime.arrays import Column, object_array

MAX_SAMPLE_BYTES = 1 << 30  # for one sample that a file declares or compresses


@dataclasses.dataclass(frozen=True)
class Parcel:
    columns: dict[str, Column]
    numbers: Sequence[int] | NDArray[np.int64]  # of each row, as its source counts them
    source: str = "the data"
    unit: str = "row"
    progress: tuple[float, float] | None = None  # the share of the data before and after it
    decimal_comma: bool = False  # the source's format suggests it
    # For each column of ids whose source names them, the names.
    class_names: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)
    index_columns: Sequence[str] = ()  # the source says that they are not features
    padding: int = 0  # rows at the end that only repeat the last, to fill a frozen batch
    # Work that was started ahead, with an entry for each row, under whatever started it.
    prepared: Mapping[object, NDArray[Any]] = dataclasses.field(default_factory=dict)
    # Where samples are sorted within a window: each one's place in the data.
    places: NDArray[np.int64] | None = None
    ends_window: bool = True  # it completes all the samples up to some place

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

    def take(self, rows: NDArray[np.int64]) -> Parcel:
        positions = rows.tolist()  # which a GPU tensor takes too
        return dataclasses.replace(
            self,
            columns={name: column[positions] for name, column in self.columns.items()},
            numbers=np.asarray(_as_array(self.numbers))[rows],
            prepared={owner: work[rows] for owner, work in self.prepared.items()},
        )

    def with_prepared(self, owner: object, work: Sequence[Any]) -> Parcel:
        return dataclasses.replace(self, prepared={**self.prepared, owner: object_array(work)})

    def error(self, message: str, row: int | None = None) -> DataError:
        """About one row, or else the whole parcel."""
        if row is None and len(self) > 1:
            rows = f"{self.unit}s {min(self.numbers)} to {max(self.numbers)}"
            some = "" if self.places is None else "some of "
            return DataError(f"{self.source}, {some}{rows}: {message}")
        return DataError(f"{self.source}, {self.unit} {self.numbers[row or 0]}: {message}")

    def cell_error(self, names: list[str], column: Column, place: int, problem: str) -> DataError:
        """About `column.flat[place]`. `names` has one name, or one for each feature."""
        row, cell = divmod(place, max(column.size // len(column), 1))
        value = column.flat[place]
        shown = repr(value.item() if isinstance(value, np.generic) else value)[:80]
        return self.error(f"{names[cell % len(names)]!r} is {shown}, {problem}", row)


def row_count(columns: dict[str, Column], source: str) -> int:
    lengths = {name: column.shape[0] if column.shape else None for name, column in columns.items()}
    if len(set(lengths.values())) != 1 or None in lengths.values():
        found = ", ".join(f"{name!r} has shape {tuple(c.shape)}" for name, c in columns.items())
        raise DataError(
            f"{source}: every column needs the same first dimension; {found or 'there are none'}"
        )
    return next(iter(lengths.values())) or 0


def joined(parts: list[Parcel]) -> Parcel:
    first, last = parts[0], parts[-1]
    if first is last:
        return first
    return dataclasses.replace(
        first,
        columns={name: np.concatenate([p.columns[name] for p in parts]) for name in first.columns},
        numbers=np.concatenate([_as_array(part.numbers) for part in parts]),
        progress=first.progress and last.progress and (first.progress[0], last.progress[1]),
    )


def _as_array(numbers: Any) -> Any:
    """NumPy would go through a range one number at a time."""
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
