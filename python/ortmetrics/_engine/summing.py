"""The nodes that turn per-row facts into sums."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ortmetrics._graph.builder import BOOL, DOUBLE, FLOAT, INT64, Builder, Tensor
from ortmetrics._metrics.definitions import CONFUSION, Table, Term
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import MAX_GROUPS, Block
from ortmetrics._ops.nodes import add_op

LARGEST_DENSE_CONFUSION = (
    256  # classes; past this, a batch has fewer rows than the matrix has cells
)


class Summed(NamedTuple):
    tensor: Tensor
    block: Block
    counts: Sequence[str] = ()  # the columns that hold whole numbers


class Summer:
    """Collects terms and tables. All terms are stacked and summed at once, to save launches."""

    def __init__(
        self, b: Builder, rows: Tensor, row_rank: int, weights: Tensor | None, groups: Tensor | None
    ) -> None:
        """`rows` is anything in the rows' shape. Weights and groups are for each sample."""
        self._b = b
        self._rows = rows
        self._row_rank = row_rank
        self._weights = weights and weights.astype(DOUBLE)
        self._groups = groups
        self._terms: dict[str, tuple[Tensor, bool]] = {}
        self._tables: list[Summed] = []

    def add(self, sums: Iterable[Term | Table], rows: Rows, prefix: str = "") -> None:
        for item in sums:
            if isinstance(item, Table):
                self._tables.append(self._table(item, rows, prefix))
            else:
                self.add_term(
                    item.name if item.name == "rows" else prefix + item.name,
                    item.of(rows),
                    item.weighted,
                )

    def add_term(self, name: str, values: Tensor, weighted: bool = True) -> None:
        self._terms.setdefault(name, (values, weighted))

    def finish(self, moments: bool) -> list[Summed]:
        """With `moments`, also sums the products of per-sample totals that intervals need."""
        b = self._b
        if self._weights and moments:
            self.add_term("unweighted_rows", self._terms["rows"][0], weighted=False)
        flags = [name for name, (values, _) in self._terms.items() if values.dtype == BOOL]
        names = [*flags, *(name for name in self._terms if name not in flags)]
        parts = [self._terms[name][0] for name in names]
        stack = b.concatenate(
            [b.concatenate(parts[: len(flags)]).astype(DOUBLE), *parts[len(flags) :]]
        )
        if self._row_rank > 1 and (moments or self._weights or self._groups):
            stack = stack.reshape(len(names), self._rows.dims()[:1], -1).sum(2)
        else:
            stack = stack.reshape(len(names), -1)
        if self._weights:
            weighted = b.constant([[self._terms[name][1]] for name in names], BOOL)
            stack = _weighed(stack, b.where(weighted, self._weights, 1))
            flags = [name for name in flags if not self._terms[name][1]]
        if moments:
            rows = stack[:1]
            stack = b.concatenate([stack, stack * stack, stack * rows, (rows > 0).astype(DOUBLE)])
            names = [*names, *(f"{n}^2" for n in names), *(f"{n}*rows" for n in names), "samples"]
        if self._groups:
            total = self._scatter(self._groups, b.op("Transpose", stack), self._group_count)
        else:
            total = stack.sum(1)
        return [Summed(total, Block(names, by_group=bool(self._groups)), flags), *self._tables]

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

    def _table(self, table: Table, rows: Rows, prefix: str) -> Summed:
        b = self._b
        columns = [column.of(rows) for column in table.columns]
        counts = not self._weights and all(column.dtype == BOOL for column in columns)
        if self._weights:
            weights = self._for_each_row(self._weights)
            columns = [_weighed(column.astype(DOUBLE), weights) for column in columns]
        columns = [column.astype(DOUBLE).reshape(-1, 1) for column in columns]
        names = [prefix + column.name for column in table.columns]
        index, size = table.index(rows), table.size(rows)
        by_group = bool(self._groups) and table != CONFUSION
        if table == CONFUSION and not (
            isinstance(size, int) and size <= LARGEST_DENSE_CONFUSION**2
        ):
            pairs = b.concatenate([index.astype(DOUBLE).reshape(-1, 1), *columns], 1)
            return Summed(pairs, Block(names, is_table=True, listed=True))
        if self._groups and by_group:
            index, size = self._for_each_row(self._groups) * size + index, self._group_count * size
        total = self._scatter(index.reshape(-1), b.concatenate(columns, 1), size)
        return Summed(
            total, Block(names, is_table=True, by_group=by_group), names if counts else ()
        )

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
