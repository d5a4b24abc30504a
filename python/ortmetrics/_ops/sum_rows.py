"""SumRows: one node in place of the elementwise nodes behind some sums, and of their scatter-adds.

Its steps are read from those nodes, so a new term needs nothing here. It has only a CPU kernel.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ortmetrics._graph.builder import BOOL, DOUBLE, FLOAT, INT64, Builder, Tensor
from ortmetrics._ops.nodes import add_op

EACH_SAMPLE = -1  # as a table's entries

_READ_AS_THEY_ARE = (FLOAT, DOUBLE, ir.DataType.INT32, INT64)
# Steps compute in float64, which is exact for these too: no count or class comes near 2**53.
_EXACT_TYPES = (DOUBLE, INT64, BOOL)
_SAME_STEP = ("Abs", "Add", "Equal", "Less", "Mul", "Sub", "Where")
_SAME_STEP_ON_REALS = ("Div", "Log")


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Sums of shape [entries, columns]. Values for each sample have axes of 1 after the first."""

    columns: Sequence[Tensor]
    index: Tensor | None = None  # each row's entry. Without it, the only one or its sample's
    entries: int | Tensor = 1


def sum_rows(b: Builder, tables: Sequence[Table]) -> list[Tensor]:
    steps, lines = _Steps(b), []
    for table in tables:
        if table.index:
            index = steps.of(table.index.value)
        elif isinstance(table.entries, int) and table.entries == EACH_SAMPLE:
            index = steps.add("Sample")
        else:
            index = steps.constant(0)
        columns = [steps.of(column.value) for column in table.columns]
        lines.append(" ".join(map(str, [index, *columns])))
    inputs = [b.ints(*(table.entries for table in tables)), *steps.inputs]
    outputs = {f"table{position}": (DOUBLE, 2) for position in range(len(tables))}
    made = add_op("SumRows", inputs, outputs, steps="\n".join(steps.lines), tables="\n".join(lines))
    return list(made.values())


class _Steps:
    def __init__(self, b: Builder) -> None:
        self._b, self._ours = b, set(b.nodes)
        self._known: dict[ir.Value, int] = {}
        self.lines: dict[str, int] = {}  # each once, with its position
        self.inputs: list[Tensor] = []

    def add(self, operation: str, *operands: int) -> int:
        return self.lines.setdefault(" ".join(map(str, [operation, *operands])), len(self.lines))

    def constant(self, number: float) -> int:
        return self.add("Constant", int(np.float64(number).view(np.int64)))

    def of(self, value: ir.Value) -> int:
        """The step that gives this value."""
        if value not in self._known:
            step = self._in_place_of(value)
            self._known[value] = self._input(value) if step is None else step
        return self._known[value]

    def _input(self, value: ir.Value) -> int:
        tensor = self._b.wrap(value)
        self.inputs.append(tensor if value.dtype in _READ_AS_THEY_ARE else tensor.astype(DOUBLE))
        return self.add("Input", len(self.inputs) - 1)

    def _in_place_of(self, value: ir.Value) -> int | None:
        """None where the value's node has to stay."""
        node = value.producer()
        if node is None or node not in self._ours:
            return None
        op, sources = node.op_type, [source for source in node.inputs if source]
        if op == "Constant":
            array = node.attributes["value"].as_tensor().numpy()
            return self.constant(array.item()) if array.size == 1 else None
        has_numbers = all(s.dtype not in (None, ir.DataType.STRING) for s in sources)
        if value.dtype not in _EXACT_TYPES or not has_numbers:
            return None
        operands = map(self.of, sources)
        if op in _SAME_STEP or (op in _SAME_STEP_ON_REALS and value.dtype == DOUBLE):
            return self.add(op, *operands)
        match op:
            case "And":
                return self.add("Mul", *operands)
            case "Greater":
                return self.add("Less", *reversed([*operands]))
            case "Not":
                return self.add("Equal", *operands, self.constant(0))
            case "Cast" if value.dtype != BOOL:
                is_real = sources[0].dtype is not None and sources[0].dtype.is_floating_point()
                drops_fraction = is_real and value.dtype == INT64
                return self.add("Trunc", *operands) if drops_fraction else next(operands)
        return None
