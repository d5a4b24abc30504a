"""What the portable forms share: a function's body under construction, and its rows of scores."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from ortmetrics._graph.builder import DOUBLE, FLOAT, INT64, LAST, Builder
from ortmetrics._graph.builder import Tensor as Tensor
from ortmetrics._ops.domain import POISON


class Form(NamedTuple):
    """What a body cannot leave to its caller's attributes."""

    inputs: int
    outputs: int
    k_list: bool
    kind: str
    work_type: ir.DataType  # holds the scores, or the sums of the values, exactly


class Body(Builder):
    def __init__(self, opset: int, form: Form) -> None:
        super().__init__(opset)
        self.form = form
        self.inputs = [Tensor(self, ir.Value(name=f"input_{i}")) for i in range(form.inputs)]
        self.defaults: dict[str, int] = {}

    def attribute(self, name: str, default: int | None = None, is_list: bool = False) -> Tensor:
        if default is not None:
            self.defaults[name] = default
        if is_list:
            reference = ir.RefAttr("value_ints", name, ir.AttributeType.INTS)
        else:
            reference = ir.RefAttr("value_int", name, ir.AttributeType.INT)
        return self.op("Constant", dtype=INT64, **{reference.name: reference})

    def count(self, mask: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return mask.astype(INT64).sum(axis, keepdims)

    def scores(self, position: int) -> "Slab":
        return Slab(self, position)

    def ranked(self, ignores: bool = True) -> "Ranked":
        return Ranked(self, ignores)

    def nan(self) -> Tensor:
        return self.constant(np.nan, FLOAT)

    def counts(self, bad: Tensor, correct: Tensor, *others: Tensor) -> list[Tensor]:
        """The accuracy, then `correct`, then the total and any other counts."""
        poisoned = self.count(bad) > 0
        share = (correct.astype(DOUBLE) / others[0].astype(DOUBLE)).astype(FLOAT)
        counts = [self.where(poisoned, POISON, count) for count in (correct, *others)]
        return [self.where(poisoned, np.nan, share), *counts]


class Slab:
    """An input as [outer, classes, inner]. Per-row values are [outer, 1, inner]."""

    def __init__(self, body: Body, position: int = 0) -> None:
        self.body = body
        dims = body.inputs[position].dims()
        axis = body.attribute("axis", default=-1).reshape(1)
        axis = body.where(axis < 0, axis + dims.dims(), axis)
        before, after = dims.slice(0, axis), dims.slice(axis + 1, LAST)
        self.classes = dims.take(axis)
        self.row_dims = body.ints(before, after)
        self.outer, self.inner = (body.ints(d, 1).prod(keepdims=True) for d in (before, after))
        # Cast comes last: on the CPU, a leading one can see a float16 producer's unrounded values.
        shaped = body.inputs[position].reshape(self.outer, self.classes, self.inner)
        self.values = shaped.astype(body.form.work_type)

    def count(self, mask: Tensor) -> Tensor:
        # int32 halves the temporaries. A row of 2**31 classes is past what these bodies can hold.
        return mask.astype(ir.DataType.INT32).sum(1, keepdims=True).astype(INT64)

    def per_row(self, values: Tensor) -> Tensor:
        return values.reshape(self.row_dims)

    @cached_property
    def has_nan(self) -> Tensor:
        return self.count(self.body.isnan(self.values)) > 0

    @cached_property
    def argmax(self) -> Tensor:
        return self.body.op("ArgMax", self.values, dtype=INT64, axis=1, keepdims=1)

    def half_log_softmax(self, logits: Tensor) -> Tensor:
        """Halved, because two finite scores can lie further apart than their type holds."""
        body = self.body
        peak = body.op("GatherElements", logits, self.argmax, axis=1)
        half = body.where(logits == peak, 0, logits * 0.5 - peak * 0.5)
        total = body.exp(half + half).astype(DOUBLE).sum(1, keepdims=True)
        return half - body.log(total).astype(half.dtype) * 0.5


class Ranked(Slab):
    def __init__(self, body: Body, ignores: bool = True) -> None:
        super().__init__(body)
        labels = body.inputs[1].astype(INT64).reshape(self.outer, 1, self.inner)
        self.in_range = (labels > -1) & (labels < self.classes)
        self.labels = body.where(self.in_range, labels, 0)
        self.target = self.at_label(self.values)
        self.above = self.count(self.values > self.target)
        if not ignores:
            return
        self.ignored = labels == body.attribute("ignore_index", default=-100)
        self.bad = ~self.in_range & ~self.ignored
        self.usable = self.in_range & ~self.ignored & ~self.has_nan
        equal = self.values == self.target
        earlier = body.arange(self.classes).reshape(1, self.classes, 1) < self.labels
        self.rank = self.above + self.count(equal & earlier)
        self.equal = self.count(equal)

    def at_label(self, values: Tensor) -> Tensor:
        return self.body.op("GatherElements", values, self.labels, axis=1)
