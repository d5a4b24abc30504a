"""Sums for each value of the `group_by` column."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._metrics.sums import Sums, add_sums

MAX_GROUPS = 100_000
MAX_GROUP_CELLS = 100_000_000  # groups times the entries of their sums by class


@dataclasses.dataclass(frozen=True, eq=False)
class Groups(Mapping[str, Sums]):
    """The sums of each group, in order of name. They are held by column, as groups may be many."""

    rows: Mapping[str, int] = dataclasses.field(default_factory=dict)  # by the group's name
    samples: NDArray[np.int64] = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Sums = dataclasses.field(default_factory=dict)  # with the groups as the first axis

    def __getitem__(self, name: str) -> Sums:
        row = self.rows[name]
        return {key: column[row] for key, column in self.columns.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.rows))

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Groups") -> "Groups":
        if not self or not other:
            return self or other
        names = dict.fromkeys([*self.rows, *other.rows])
        rows = {name: row for row, name in enumerate(names)}
        ours, theirs = self._laid_out(rows), other._laid_out(rows)
        return Groups(rows, ours.samples + theirs.samples, add_sums(ours.columns, theirs.columns))

    def samples_of(self, name: str) -> int:
        return int(self.samples[self.rows[name]])

    def _laid_out(self, rows: Mapping[str, int]) -> "Groups":
        places = [rows[name] for name in self.rows]

        def spread(column: NDArray[Any]) -> NDArray[Any]:
            wide = np.zeros((len(rows), *column.shape[1:]), column.dtype)
            wide[places] = column
            return wide

        return Groups(rows, spread(self.samples), {k: spread(c) for k, c in self.columns.items()})
