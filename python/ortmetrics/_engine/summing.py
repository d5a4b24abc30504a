"""The nodes that turn per-row facts into sums."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ortmetrics._engine.blocks import SHARED, Block, Owner, Slot
from ortmetrics._graph.builder import BOOL, DOUBLE, FLOAT, INT64, Builder, Tensor
from ortmetrics._metrics.groups import MAX_GROUPS
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import ROWS, SAMPLES, UNWEIGHTED_ROWS, Index, Moment, Sum, Unit
from ortmetrics._metrics.terms import entries, term
from ortmetrics._ops.nodes import add_op
from ortmetrics._ops.sum_rows import EACH_SAMPLE, Table, sum_rows

_MOST_DENSE_CELLS = 256**2  # past this, a batch has fewer rows than the matrix has cells


class Summed(NamedTuple):
    tensor: Tensor
    block: Block


class Summer:
    """Collects sums, for one SumRows node or else for standard ones.

    To save launches, the standard nodes stack the sums that have one index, and add them at once.
    """

    def __init__(
        self, b: Builder, row_rank: int, weights: Tensor | None, groups: Tensor | None, fuses: bool
    ) -> None:
        """Weights and groups are for each sample."""
        self._b = b
        self._row_rank = row_rank
        self._weights = weights and weights.astype(DOUBLE)
        self._groups = groups
        self._fuses = fuses
        self._terms: dict[Slot, Tensor] = {}
        self._tables: list[tuple[Table, Block]] = []
        self._listed: list[Summed] = []

    def add(self, owner: Owner, keys: Iterable[Sum], rows: Rows) -> None:
        by_index: dict[Index, list[Slot]] = {}
        for key in keys:
            if key.by:
                by_index.setdefault(key.by, []).append(Slot(owner, key))
            else:
                self.add_term(owner, key, term(key, rows))
        for index, slots in by_index.items():
            self._add_by_index(index, slots, rows)

    def add_term(self, owner: Owner, key: Sum, values: Tensor) -> None:
        self._terms.setdefault(Slot(SHARED if key == ROWS else owner, key), values)

    def finish(self, moments: bool) -> list[Summed]:
        """With `moments`, also sums the products of per-sample totals that intervals need."""
        if self._weights and moments:
            self.add_term(SHARED, UNWEIGHTED_ROWS, self._terms[Slot(SHARED, ROWS)])
        slots = sorted(self._terms, key=lambda slot: self._terms[slot].dtype != BOOL)
        tables = [table for table, _ in self._tables]
        if self._fuses:
            sums = self._fused(slots, moments, tables)
        else:
            sums = [self._over_samples(self._stack(slots, moments), slots, moments)]
            sums += map(self._table_sums, tables)
        if moments:
            slots = [Slot(owner, key.with_moment(m)) for m in Moment for owner, key in slots]
            slots.append(Slot(SHARED, SAMPLES))
        blocks = [Block(slots, by_group=bool(self._groups)), *(block for _, block in self._tables)]
        return [*map(Summed, sums, blocks), *self._listed]

    def _fused(self, slots: list[Slot], moments: bool, tables: list[Table]) -> list[Tensor]:
        b, columns = self._b, [self._terms[slot].astype(DOUBLE) for slot in slots]
        if self._row_rank > 1:
            by_sample, *others = sum_rows(b, [Table(columns, entries=EACH_SAMPLE), *tables])
            return [self._over_samples(b.op("Transpose", by_sample), slots, moments), *others]
        for position, slot in enumerate(slots):
            if self._weights and slot.key.unit != Unit.COUNT:
                columns[position] = _weighed(columns[position], self._weights)
        if moments:
            columns = _with_moments(columns, rows=columns[0])
        entries = self._group_count if self._groups else 1
        return sum_rows(b, [Table(columns, self._groups, entries), *tables])

    def _stack(self, slots: list[Slot], moments: bool) -> Tensor:
        """As [slots, samples]; or as [slots, rows], where the samples need not be told apart."""
        b, terms = self._b, [self._terms[slot] for slot in slots]
        flags = b.concatenate([values for values in terms if values.dtype == BOOL])
        reals = [values for values in terms if values.dtype != BOOL]
        stack = b.concatenate([flags.astype(DOUBLE), *reals])
        if self._row_rank > 1 and (moments or self._weights or self._groups):
            return stack.reshape(len(slots), terms[0].dims()[:1], -1).sum(2)
        return stack.reshape(len(slots), -1)

    def _over_samples(self, stack: Tensor, slots: list[Slot], moments: bool) -> Tensor:
        b = self._b
        if self._weights:
            weighted = b.constant([[slot.key.unit != Unit.COUNT] for slot in slots], BOOL)
            stack = _weighed(stack, b.where(weighted, self._weights, 1))
        if moments:
            stack = b.concatenate(_with_moments([stack], rows=stack[:1]))
        if self._groups:
            return self._scatter(self._groups, b.op("Transpose", stack), self._group_count)
        return stack.sum(1)

    @property
    def _group_count(self) -> Tensor:
        """An id past the limit then fails as a bad index, without a table being made for it."""
        assert self._groups
        largest = self._b.ints(self._groups, 0).astype(DOUBLE).max(keepdims=True).astype(INT64)
        return self._b.where(largest < MAX_GROUPS, largest + 1, 1)

    def _for_each_row(self, per_sample: Tensor) -> Tensor:
        return (
            per_sample.reshape(-1, *[1] * (self._row_rank - 1))
            if self._row_rank > 1
            else per_sample
        )

    def _add_by_index(self, index: Index, slots: Sequence[Slot], rows: Rows) -> None:
        columns = [term(slot.key, rows).astype(DOUBLE) for slot in slots]
        if self._weights:
            columns = [_weighed(column, self._for_each_row(self._weights)) for column in columns]
        places = entries(index, rows)
        size = functools.reduce(operator.mul, index.shape(rows.classes))
        is_matrix = index == Index.LABEL_AND_PREDICTION
        if is_matrix and not (isinstance(size, int) and size <= _MOST_DENSE_CELLS):
            pairs = self._side_by_side([places.astype(DOUBLE), *columns])
            self._listed.append(Summed(pairs, Block(slots, listed=True)))
            return
        groups = None if is_matrix else self._groups
        if groups:
            places, size = self._for_each_row(groups) * size + places, self._group_count * size
        self._tables.append((Table(columns, places, size), Block(slots, by_group=bool(groups))))

    def _side_by_side(self, columns: Sequence[Tensor]) -> Tensor:
        return self._b.concatenate([column.reshape(-1, 1) for column in columns], 1)

    def _table_sums(self, table: Table) -> Tensor:
        assert table.index
        values = self._side_by_side(table.columns)
        return self._scatter(table.index.reshape(-1), values, table.entries)

    def _scatter(self, index: Tensor, values: Tensor, size: int | Tensor) -> Tensor:
        """Always float64 and with a shape source, so that one portable function serves them all."""
        b = self._b
        shape_source = b.op("ConstantOfShape", b.ints(size, 0), dtype=FLOAT)
        inputs = [index, values, shape_source]
        # Only group ids are unchecked by now, and so worth waiting for.
        return add_op(
            "SparseToDense", inputs, {"dense": (DOUBLE, 2)}, wait=int(bool(self._groups))
        )["dense"]


def _with_moments(totals: list[Tensor], rows: Tensor) -> list[Tensor]:
    """In the order of `Moment`, and then whether each sample counts."""
    squares, products = [t * t for t in totals], [t * rows for t in totals]
    return [*totals, *squares, *products, (rows > 0).astype(DOUBLE)]


def _weighed(values: Tensor, weights: Tensor) -> Tensor:
    """A weight of zero cancels even an infinite loss."""
    return values.builder.where(abs(weights) > 0, values * weights, 0)
