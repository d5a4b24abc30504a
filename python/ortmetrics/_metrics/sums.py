"""Sums on the host: how a graph's outputs become named sums, and how those merge."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ortmetrics._errors import DataError

MAX_GROUPS = 100_000
MAX_GROUP_CELLS = 100_000_000  # groups times the entries of their per-class tables
_PENDING_CELLS = 1_000_000

SIDES = ("reference/", "candidate/")  # prefixes of the sums in a comparison
MOMENTS = ("^2", "*rows")  # suffixes of the sums that a term's interval needs

# Each is a float64 number or vector, apart from "confusion", which is a sparse matrix.
# Whole numbers are exact up to 2**53.
Sums = dict[str, Any]


def add_sums(a: Sums, b: Sums) -> Sums:
    """A sum that only one has would cover only part of the rows, and is left out."""
    shared = [name for name in a if name in b]
    for name in shared:
        if np.shape(a[name]) != np.shape(b[name]):
            raise DataError(
                f"the class count changed: {name} has {np.shape(a[name])} and {np.shape(b[name])}"
            )
    return {name: a[name] + b[name] for name in shared}


@dataclasses.dataclass(frozen=True, eq=False)
class Groups(Mapping[str, Sums]):
    """The sums of each group, in order of name. They are held by column, as groups may be many."""

    rows: Mapping[str, int] = dataclasses.field(default_factory=dict)  # by the group's name
    samples: NDArray[np.int64] = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Sums = dataclasses.field(default_factory=dict)  # with the groups as the first axis

    @classmethod
    def of(cls, groups: Mapping[str, Sums]) -> "Groups":
        """Sums alone tell only of the samples that had a row to score."""
        if isinstance(groups, Groups):
            return groups
        terms = next(iter(groups.values()), {})
        columns = {term: np.array([sums[term] for sums in groups.values()]) for term in terms}
        samples = np.array(columns.get("samples", []), np.int64)
        return cls({name: row for row, name in enumerate(groups)}, samples, columns)

    def __getitem__(self, name: str) -> Sums:
        row = self.rows[name]
        return {term: column[row] for term, column in self.columns.items()}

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

    def with_columns(self, columns: Sums) -> "Groups":
        return dataclasses.replace(self, columns=columns)

    def _laid_out(self, rows: Mapping[str, int]) -> "Groups":
        places = [rows[name] for name in self.rows]

        def spread(column: NDArray[Any]) -> NDArray[Any]:
            wide = np.zeros((len(rows), *column.shape[1:]), column.dtype)
            wide[places] = column
            return wide

        return Groups(rows, spread(self.samples), {n: spread(c) for n, c in self.columns.items()})


def by_k(sums: Sums, term: str) -> dict[int, Any]:
    """The sums named `term@K`, without their moments."""
    parts = {name: name.partition("@") for name in sums}
    return {int(k): sums[name] for name, (t, _, k) in parts.items() if t == term and k.isdigit()}


def with_prefix(sums: Sums, prefix: str) -> Sums:
    """The sums of one side of a comparison, beside those that both share."""
    shared = {name: value for name, value in sums.items() if "/" not in name}
    return shared | {n.removeprefix(prefix): v for n, v in sums.items() if n.startswith(prefix)}


def confusion_matrix(cells: Any, weights: Any, classes: int) -> Any:
    """From positions in the flattened matrix. Duplicates sum, and zeros take no room."""
    kept = weights != 0
    return sparse.csr_array((weights[kept], np.divmod(cells[kept], classes)), (classes, classes))


@dataclasses.dataclass(frozen=True)
class Block:
    """One graph output: [groups, entries, columns], flattened or without the axes it lacks."""

    columns: Sequence[str]
    is_table: bool = False
    by_group: bool = False
    # A confusion matrix too large to be dense comes as a (cell, weight) pair for each row.
    listed: bool = False

    @property
    def is_by_class(self) -> bool:
        return self.columns[0].endswith(("support", "predicted"))


class Accumulator:
    """Adds up a graph's outputs batch by batch, in memory that the data's length cannot grow."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self._totals: list[Any] = [None] * len(blocks)
        self._pending: list[list[NDArray[Any]]] = [[] for _ in blocks]
        self._pending_cells = 0
        self._group_rows: dict[str, int] = {}
        self._group_samples = np.zeros(0, np.int64)
        self._group_totals: dict[int, NDArray[np.float64]] = {}  # by the block's position

    def admit(self, group_names: Sequence[str], classes: int | None) -> None:
        """Before a batch runs, refuses it if its groups' tables would take too much memory."""
        if not group_names:
            return
        count = len(self._group_rows) + sum(name not in self._group_rows for name in group_names)
        if count > MAX_GROUPS:
            raise DataError(f"too many groups: the limit is {MAX_GROUPS:,}; check group_by")
        for position, block in enumerate(self._blocks):
            if not (block.by_group and block.is_by_class):
                continue
            known = self._totals[position]
            entries = (classes or 0) if known is None else len(known)
            if count * entries * len(block.columns) > MAX_GROUP_CELLS:
                raise DataError(
                    f"too many groups: {count:,} groups of {entries:,} classes need over "
                    f"{MAX_GROUP_CELLS:,} sums; drop group_by, or the metrics that count by class"
                )

    def add(
        self,
        outputs: Sequence[NDArray[Any]],
        group_names: Sequence[str] = (),
        groups: NDArray[np.int64] | None = None,
    ) -> None:
        """`groups` is each real sample's index into `group_names`."""
        by_group = {}
        for position, (block, output) in enumerate(zip(self._blocks, outputs, strict=True)):
            if block.listed:
                self._pending[position].append(output)
                self._pending_cells += len(output)
                continue
            parts = output.reshape(
                len(group_names) if block.by_group else 1, -1, len(block.columns)
            )
            self._add_to_total(position, parts[0] if len(parts) == 1 else parts.sum(0))
            if block.by_group:
                by_group[position] = parts
        if by_group:
            self._add_to_groups(by_group, group_names, groups)
        if self._pending_cells > _PENDING_CELLS:
            self._merge_pending()

    def totals(self) -> Sums:
        self._merge_pending()
        return self._named(self._totals)

    def groups(self) -> Groups:
        """A view, which costs nothing however many there are. It holds until the next `add`."""
        count = len(self._group_rows)
        columns = {}
        for position, totals in self._group_totals.items():
            block = self._blocks[position]
            entries = slice(None) if block.is_table else 0
            for column, name in enumerate(block.columns):
                columns[name] = totals[:count, entries, column]
        return Groups(self._group_rows, self._group_samples[:count], columns)

    def _add_to_total(self, position: int, part: NDArray[Any]) -> None:
        if self._totals[position] is None:
            self._totals[position] = part.astype(np.float64)
        elif self._totals[position].shape != part.shape:
            raise DataError("the number of classes changed from one batch to the next")
        else:
            self._totals[position] += part

    def _add_to_groups(
        self,
        parts_by_block: Mapping[int, NDArray[Any]],
        names: Sequence[str],
        groups: NDArray[np.int64] | None,
    ) -> None:
        self.admit(names, None)  # the class count may not have been known before the batch ran
        known = self._group_rows
        rows = np.array([known.setdefault(name, len(known)) for name in names])
        self._group_samples = _with_room(self._group_samples, len(known))
        if groups is not None:
            self._group_samples[rows] += np.bincount(groups, minlength=len(names))
        for position, parts in parts_by_block.items():
            totals = self._group_totals.get(position, np.zeros((0, *parts.shape[1:])))
            self._group_totals[position] = totals = _with_room(totals, len(known))
            totals[rows] += parts

    def _merge_pending(self) -> None:
        for position, pending in enumerate(self._pending):
            if pending:
                known = [] if self._totals[position] is None else [self._totals[position]]
                pairs = np.concatenate([*known, *pending])
                cells, inverse = np.unique(pairs[:, 0], return_inverse=True)
                self._totals[position] = np.stack([cells, np.bincount(inverse, pairs[:, 1])], 1)
                pending.clear()
        self._pending_cells = 0

    def _named(self, arrays: list[Any]) -> Sums:
        sums: Sums = {}
        for block, array in zip(self._blocks, arrays, strict=True):
            if array is None:
                continue
            name = block.columns[0]
            if name.endswith("confusion"):
                classes = len(sums[name.removesuffix("confusion") + "support"])
                cells = array[:, 0].astype(np.int64) if block.listed else np.arange(len(array))
                sums[name] = confusion_matrix(cells, array[:, -1], classes)
            else:
                sums |= zip(
                    block.columns, array.T.copy() if block.is_table else array[0], strict=True
                )
        return sums


def _with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Doubles as it grows, so that groups that come one at a time are not copied each time."""
    if len(array) >= rows:
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def with_unit_moments(sums: Sums) -> Sums:
    """Counts from an accuracy op are sums of zeros and ones, which are their own squares."""
    if "samples" in sums or "rows" not in sums:
        return sums
    moments = {name + suffix: count for name, count in sums.items() for suffix in MOMENTS}
    return sums | moments | {"samples": sums["rows"]}
