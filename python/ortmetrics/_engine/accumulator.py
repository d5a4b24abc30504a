"""Adds up a graph's outputs batch by batch, in memory that the data's length cannot grow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._engine.blocks import SHARED, Block, Owner
from ortmetrics._errors import DataError
from ortmetrics._metrics.groups import MAX_GROUP_CELLS, MAX_GROUPS, Groups
from ortmetrics._metrics.sums import CONFUSION, SUPPORT, Sums, confusion_matrix

_PENDING_CELLS = 1_000_000


class Accumulator:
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
            if not (block.by_group and block.index and block.index.is_by_class):
                continue
            known = self._totals[position]
            entries = (classes or 0) if known is None else len(known)
            if count * entries * len(block.slots) > MAX_GROUP_CELLS:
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
            parts = block.with_all_axes(output, len(group_names))
            self._add_to_total(position, parts[0] if len(parts) == 1 else parts.sum(0))
            if block.by_group:
                by_group[position] = parts
        if by_group:
            self._add_to_groups(by_group, group_names, groups)
        if self._pending_cells > _PENDING_CELLS:
            self._merge_pending()

    def totals(self, owner: Owner) -> Sums:
        """With those that all share."""
        self._merge_pending()
        sums: Sums = {}
        for block, array in zip(self._blocks, self._totals, strict=True):
            for column, slot in enumerate(block.slots):
                if array is None or slot.owner not in (SHARED, owner):
                    continue
                if slot.key == CONFUSION:
                    cells = array[:, 0] if block.listed else np.arange(len(array))
                    sums[CONFUSION] = confusion_matrix(cells, array[:, -1], len(sums[SUPPORT]))
                else:
                    sums[slot.key] = array[:, column].copy() if block.index else array[0, column]
        return sums

    def groups(self, owner: Owner) -> Groups:
        """A view, which costs nothing however many there are. It holds until the next `add`."""
        count = len(self._group_rows)
        columns = {}
        for position, totals in self._group_totals.items():
            block = self._blocks[position]
            entries = slice(None) if block.index else 0
            for column, slot in enumerate(block.slots):
                if slot.owner in (SHARED, owner):
                    columns[slot.key] = totals[:count, entries, column]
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


def _with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    """Doubles as it grows, so that groups that come one at a time are not copied each time."""
    if len(array) >= rows:
        return array
    larger = np.zeros((max(rows, 2 * len(array)), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
