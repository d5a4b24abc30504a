"""Sums on the host: how a graph's outputs become named sums, and how those merge."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ortmetrics._errors import DataError

MAX_GROUPS = 100_000
MAX_GROUP_CELLS = 100_000_000  # groups times the entries of their per-class tables
_PENDING_CELLS = 1_000_000

SIDES = ("reference/", "candidate/")  # prefixes of the sums in a comparison

# Each is a float64 number or vector, apart from "confusion", which is a sparse matrix.
# Whole numbers are exact up to 2**53.
Sums = dict[str, Any]


def add_sums(a: Sums, b: Sums) -> Sums:
    for name in a.keys() & b.keys():
        if np.shape(a[name]) != np.shape(b[name]):
            raise DataError(
                f"the class count changed: {name} has {np.shape(a[name])} and {np.shape(b[name])}"
            )
    return a | b | {name: a[name] + b[name] for name in a.keys() & b.keys()}


def add_groups(a: Mapping[str, Sums], b: Mapping[str, Sums]) -> dict[str, Sums]:
    return {name: add_sums(a.get(name, {}), b.get(name, {})) for name in a.keys() | b.keys()}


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
        self._groups: dict[str, list[Any]] = {}
        self._pending: list[list[NDArray[Any]]] = [[] for _ in blocks]
        self._pending_cells = 0

    def admit(self, group_names: Sequence[str], classes: int | None) -> None:
        """Before a batch runs, refuses it if its groups' tables would take too much memory."""
        count = len(self._groups) + sum(name not in self._groups for name in group_names)
        widths = [len(b.columns) for b in self._blocks if b.by_group and b.is_by_class]
        if count > MAX_GROUPS or count * (classes or 0) * max(widths, default=0) > MAX_GROUP_CELLS:
            raise DataError(f"too many groups: the limit is {MAX_GROUPS:,}")

    def add(
        self,
        outputs: Sequence[NDArray[Any]],
        group_names: Sequence[str] = (),
        groups: NDArray[np.int64] | None = None,
    ) -> None:
        """`groups` is each real sample's index into `group_names`."""
        for position, (block, output) in enumerate(zip(self._blocks, outputs, strict=True)):
            if block.listed:
                self._pending[position].append(output)
                self._pending_cells += len(output)
                continue
            parts = output.reshape(
                len(group_names) if block.by_group else 1, -1, len(block.columns)
            )
            self._add_to(self._totals, position, parts[0] if len(parts) == 1 else parts.sum(0))
            if block.by_group:
                for name, part in zip(group_names, parts, strict=True):
                    self._add_to(self._group(name, part.size), position, part)
        if self._pending_cells > _PENDING_CELLS:
            self._merge_pending()

    def totals(self) -> Sums:
        self._merge_pending()
        return self._named(self._totals)

    def groups(self) -> Mapping[str, Sums]:
        return {name: self._named(arrays) for name, arrays in self._groups.items()}

    def _group(self, name: str, cells: int) -> list[Any]:
        count = len(self._groups) + (name not in self._groups)
        if count > MAX_GROUPS or count * cells > MAX_GROUP_CELLS:
            raise DataError(
                f"too many groups at {name!r}: the limits are {MAX_GROUPS:,} groups, and "
                f"{MAX_GROUP_CELLS:,} groups times per-class entries"
            )
        return self._groups.setdefault(name, [None] * len(self._blocks))

    @staticmethod
    def _add_to(arrays: list[Any], position: int, part: NDArray[Any]) -> None:
        if arrays[position] is None:
            arrays[position] = part.astype(np.float64)
        elif arrays[position].shape != part.shape:
            raise DataError("the number of classes changed from one batch to the next")
        else:
            arrays[position] += part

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


def with_unit_moments(sums: Sums) -> Sums:
    """Counts from an accuracy op are sums of zeros and ones, which are their own squares."""
    if "samples" in sums or "rows" not in sums:
        return sums
    moments = {name + suffix: count for name, count in sums.items() for suffix in ("^2", "*rows")}
    return sums | moments | {"samples": sums["rows"]}
