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

_MOST_DENSE_CELLS = 256**2  # past this, a batch has fewer rows than the matrix has cells


class Summed(NamedTuple):
    tensor: Tensor
    block: Block


class Summer:
    """Collects sums. Those with the same index are stacked and summed at once, to save launches."""

    def __init__(
        self, b: Builder, row_rank: int, weights: Tensor | None, groups: Tensor | None
    ) -> None:
        """Weights and groups are for each sample."""
        self._b = b
        self._row_rank = row_rank
        self._weights = weights and weights.astype(DOUBLE)
        self._groups = groups
        self._terms: dict[Slot, Tensor] = {}
        self._indexed: list[Summed] = []

    def add(self, owner: Owner, keys: Iterable[Sum], rows: Rows) -> None:
        by_index: dict[Index, list[Slot]] = {}
        for key in keys:
            if key.by:
                by_index.setdefault(key.by, []).append(Slot(owner, key))
            else:
                self.add_term(owner, key, term(key, rows))
        self._indexed += [self._by_index(index, slots, rows) for index, slots in by_index.items()]

    def add_term(self, owner: Owner, key: Sum, values: Tensor) -> None:
        self._terms.setdefault(Slot(SHARED if key == ROWS else owner, key), values)

    def finish(self, moments: bool) -> list[Summed]:
        """With `moments`, also sums the products of per-sample totals that intervals need."""
        b, scored = self._b, self._terms[Slot(SHARED, ROWS)]
        if self._weights and moments:
            self.add_term(SHARED, UNWEIGHTED_ROWS, scored)
        flags = {slot: values for slot, values in self._terms.items() if values.dtype == BOOL}
        reals = {slot: values for slot, values in self._terms.items() if slot not in flags}
        slots = [*flags, *reals]
        stack = b.concatenate([b.concatenate([*flags.values()]).astype(DOUBLE), *reals.values()])
        if self._row_rank > 1 and (moments or self._weights or self._groups):
            stack = stack.reshape(len(slots), scored.dims()[:1], -1).sum(2)
        else:
            stack = stack.reshape(len(slots), -1)
        if self._weights:
            weighted = b.constant([[slot.key.unit != Unit.COUNT] for slot in slots], BOOL)
            stack = _weighed(stack, b.where(weighted, self._weights, 1))
        if moments:
            rows = stack[:1]
            stack = b.concatenate([stack, stack * stack, stack * rows, (rows > 0).astype(DOUBLE)])
            slots = [Slot(owner, key.with_moment(m)) for m in Moment for owner, key in slots]
            slots.append(Slot(SHARED, SAMPLES))
        if self._groups:
            total = self._scatter(self._groups, b.op("Transpose", stack), self._group_count)
        else:
            total = stack.sum(1)
        return [Summed(total, Block(slots, by_group=bool(self._groups))), *self._indexed]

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

    def _by_index(self, index: Index, slots: Sequence[Slot], rows: Rows) -> Summed:
        b = self._b
        columns = [term(slot.key, rows).astype(DOUBLE) for slot in slots]
        if self._weights:
            columns = [_weighed(column, self._for_each_row(self._weights)) for column in columns]
        columns = [column.reshape(-1, 1) for column in columns]
        places = entries(index, rows)
        size = functools.reduce(operator.mul, index.shape(rows.classes))
        is_matrix = index == Index.LABEL_AND_PREDICTION
        if is_matrix and not (isinstance(size, int) and size <= _MOST_DENSE_CELLS):
            pairs = b.concatenate([places.astype(DOUBLE).reshape(-1, 1), *columns], 1)
            return Summed(pairs, Block(slots, listed=True))
        groups = None if is_matrix else self._groups
        if groups:
            places, size = self._for_each_row(groups) * size + places, self._group_count * size
        total = self._scatter(places.reshape(-1), b.concatenate(columns, 1), size)
        return Summed(total, Block(slots, by_group=bool(groups)))

    def _scatter(self, index: Tensor, values: Tensor, size: int | Tensor) -> Tensor:
        """Always float64 and with a shape source, so that one portable function serves them all."""
        b = self._b
        shape_source = b.op("ConstantOfShape", b.ints(size, 0), dtype=FLOAT)
        inputs = [index, values, shape_source]
        # Only group ids are unchecked by now, and so worth waiting for.
        return add_op(
            "SparseToDense", inputs, {"dense": (DOUBLE, 2)}, wait=int(bool(self._groups))
        )["dense"]


def _weighed(values: Tensor, weights: Tensor) -> Tensor:
    """A weight of zero cancels even an infinite loss."""
    return values.builder.where(abs(weights) > 0, values * weights, 0)
