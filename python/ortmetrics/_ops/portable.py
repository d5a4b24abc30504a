"""Each op as a model-local function of standard ops, for runtimes without the library.

A function cannot raise, so a bad label or index poisons its outputs as in a replayed CUDA graph.
A model has one body for each op, read under the model's own opset.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from ortmetrics._graph.builder import DOUBLE, FLOAT, INT64, LAST, Builder, Tensor
from ortmetrics._graph.editing import raise_ir_version
from ortmetrics.ops import DOMAIN
from ortmetrics.reference import BAD_LABEL_RANK, IGNORED_RANK, NAN_RANK

_FUNCTIONS_IR_VERSION = 8
_POISON = -1
_DEFAULTS = {"axis": -1, "ignore_index": -100, "top_k": 1, "output_first_dim": 0}


class _Form(NamedTuple):
    """What a body cannot leave to its caller's attributes."""

    inputs: int
    outputs: int
    k_list: bool
    kind: str
    work_type: ir.DataType  # holds the scores, or the sums of the values, exactly


class _Body(Builder):
    def __init__(self, opset: int, form: _Form) -> None:
        super().__init__(opset)
        self.form = form
        self.inputs = [Tensor(self, ir.Value(name=f"input_{i}")) for i in range(form.inputs)]
        self.attributes: set[str] = set()

    def attribute(self, name: str, is_list: bool = False) -> Tensor:
        self.attributes.add(name)
        if is_list:
            reference = ir.RefAttr("value_ints", name, ir.AttributeType.INTS)
        else:
            reference = ir.RefAttr("value_int", name, ir.AttributeType.INT)
        return self.op("Constant", dtype=INT64, **{reference.name: reference})

    def count(self, mask: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return mask.astype(INT64).sum(axis, keepdims)


class _Scores:
    """An input as [outer, classes, inner]. Per-row values are [outer, 1, inner]."""

    def __init__(self, body: _Body, position: int = 0) -> None:
        self.body = body
        dims = body.inputs[position].dims()
        axis = body.attribute("axis").reshape(1)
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


class _Ranked(_Scores):
    def __init__(self, body: _Body, ignores: bool = True) -> None:
        super().__init__(body)
        labels = body.inputs[1].astype(INT64).reshape(self.outer, 1, self.inner)
        self.in_range = (labels > -1) & (labels < self.classes)
        self.labels = body.where(self.in_range, labels, 0)
        self.target = self.at_label(self.values)
        self.above = self.count(self.values > self.target)
        if not ignores:
            return
        self.ignored = labels == body.attribute("ignore_index")
        self.bad = ~self.in_range & ~self.ignored
        self.usable = self.in_range & ~self.ignored & ~self.has_nan
        equal = self.values == self.target
        earlier = body.arange(self.classes).reshape(1, self.classes, 1) < self.labels
        self.rank = self.above + self.count(equal & earlier)
        self.equal = self.count(equal)

    def at_label(self, values: Tensor) -> Tensor:
        return self.body.op("GatherElements", values, self.labels, axis=1)


def _counts(body: _Body, bad: Tensor, correct: Tensor, *others: Tensor) -> list[Tensor]:
    """The accuracy, then `correct`, then the total and any other counts."""
    poisoned = body.count(bad) > 0
    share = (correct.astype(DOUBLE) / others[0].astype(DOUBLE)).astype(FLOAT)
    counts = [body.where(poisoned, _POISON, count) for count in (correct, *others)]
    return [body.where(poisoned, np.nan, share), *counts]


def _accuracy(body: _Body) -> list[Tensor]:
    rows = _Ranked(body)
    top_k = body.attribute("top_k", body.form.k_list)
    ks = top_k.reshape(-1, 1, 1, 1)

    def per_k(mask: Tensor) -> Tensor:
        flat = body.op("Flatten", rows.usable & mask, axis=1)
        return body.count(flat, 1).reshape(top_k.dims())

    tied = per_k((rows.above < ks) & (rows.above + rows.equal > ks))
    nan_rows = body.count(rows.has_nan & ~rows.ignored)
    return _counts(body, rows.bad, per_k(rows.rank < ks), body.count(~rows.ignored), tied, nan_rows)


def _classification_error(body: _Body) -> list[Tensor]:
    rows = _Ranked(body)
    missed = ~rows.ignored & ~(rows.usable & (rows.rank < body.attribute("top_k")))
    return [rows.per_row(body.where(rows.bad, np.nan, missed.astype(FLOAT)))]


def _in_top_k(body: _Body) -> list[Tensor]:
    rows = _Ranked(body, ignores=False)
    k = body.inputs[2].astype(INT64).reshape() if body.form.inputs == 3 else body.attribute("k")
    finite = rows.count(~(abs(rows.values) < np.inf)) == 0
    return [rows.per_row(rows.in_range & finite & (rows.above < k))]


def _accuracy_from_indices(body: _Body) -> list[Tensor]:
    indices = body.inputs[0].astype(INT64)
    dims = indices.dims()
    rows = body.ints(dims[:-1], 1).prod(keepdims=True)
    labels = body.inputs[1].astype(INT64).reshape(rows, 1)
    scored = ~(labels == body.attribute("ignore_index"))
    listed = body.count(indices.reshape(rows, dims[-1:]) == labels, 1, keepdims=True) > 0
    return _counts(body, scored & (labels < 0), body.count(scored & listed), body.count(scored))


def _label_stats(body: _Body) -> list[Tensor]:
    rows = _Ranked(body)
    peak = body.op("GatherElements", rows.values, rows.argmax, axis=1)
    if body.form.kind == "logits":
        logs = rows.half_log_softmax(rows.values) * 2
        log_label = rows.at_label(logs)
        confidence = body.exp(body.op("GatherElements", logs, rows.argmax, axis=1))
    elif body.form.kind == "log_probabilities":
        log_label, confidence = rows.target, body.exp(peak)
    else:
        log_label, confidence = body.log(rows.target.astype(DOUBLE)), peak
    mark = body.where(rows.bad, BAD_LABEL_RANK, body.constant(NAN_RANK))
    mark = body.where(rows.ignored, IGNORED_RANK, mark)
    blank = body.where(rows.ignored, 0, body.constant(np.nan, FLOAT))
    outputs: list[tuple[Tensor, Any]] = [
        (rows.rank, mark),
        (rows.equal - 1, 0),
        (rows.argmax, _POISON),
        ((0 - log_label).astype(FLOAT), blank),
        (confidence.astype(FLOAT), blank),
        (rows.above, mark),
    ]
    return [rows.per_row(body.where(rows.usable, value, other)) for value, other in outputs]


def _divergence(body: _Body) -> list[Tensor]:
    a, b = _Scores(body, 0), _Scores(body, 1)
    half_p, half_q = (
        side.half_log_softmax(
            body.log(side.values) if body.form.kind == "probabilities" else side.values
        )
        for side in (a, b)
    )
    terms = body.where(half_q == -np.inf, np.inf, body.exp(half_p + half_p) * (half_p - half_q))
    half_kl = body.where(half_p == -np.inf, 0, terms).astype(DOUBLE).sum(1, keepdims=True)
    kl = (half_kl * 2).astype(FLOAT)
    has_nan = a.has_nan | b.has_nan
    kl = body.where(has_nan, np.nan, body.where(kl < 0, 0, kl))
    return [a.per_row(kl), a.per_row((a.argmax == b.argmax) & ~has_nan)]


def _sparse_to_dense(body: _Body) -> list[Tensor]:
    indices, values = body.inputs[0].astype(INT64), body.inputs[1]
    if body.form.inputs == 3:
        rows = body.inputs[2].dims()[:1]
    else:
        given = body.attribute("output_first_dim").reshape(1)
        rows = body.where(given > 0, given, body.ints(indices, -1).max(keepdims=True) + 1)
    tail = values.dims()[1:]
    width = body.ints(tail, 1).prod(keepdims=True)
    addends = values.reshape(indices.dims(), width).astype(body.form.work_type)
    in_range = (indices > -1) & (indices < rows)
    # Bad indices go to a spare row. ScatterND is no choice: on the CPU it loses updates.
    targets = body.op("Expand", body.where(in_range, indices, rows).unsqueeze(1), addends.dims())
    zeros = body.op("Expand", body.constant(0, addends.dtype), body.ints(rows + 1, width))
    sums = body.op("ScatterElements", zeros, targets, addends, axis=0, reduction="add")
    poison = _POISON if addends.dtype == INT64 else np.nan
    dense = body.where(body.count(~in_range) > 0, poison, sums.slice(0, rows)).reshape(rows, tail)
    return body.node("CastLike", [dense, values], [None])


class _Recipe(NamedTuple):
    write: Callable[[_Body], list[Tensor]]
    oldest_opset: int = 12  # for Constant's value_int


_RECIPES = {
    "Accuracy": _Recipe(_accuracy),
    "AccuracyFromIndices": _Recipe(_accuracy_from_indices),
    "ClassificationError": _Recipe(_classification_error),
    "Divergence": _Recipe(_divergence),
    "InTopK": _Recipe(_in_top_k),
    "LabelStats": _Recipe(_label_stats),
    "SparseToDense": _Recipe(_sparse_to_dense, 16),  # for ScatterElements' reduction
}


def embed_functions(model: ir.Model) -> str | None:
    """Adds a function for each op that the model uses, or returns why it cannot."""
    opset = model.opset_imports[""]
    users: dict[str, list[ir.Node]] = {}
    for node in model.graph.all_nodes():
        if node.domain == DOMAIN:
            users.setdefault(node.op_type, []).append(node)
    forms = {op: {_form_of(node) for node in nodes} for op, nodes in users.items()}
    for op in users:
        if opset < (oldest := _RECIPES[op].oldest_opset):
            return f"the portable form of {op} needs opset {oldest}, and the model has {opset}"
        if len(forms[op]) > 1:
            return f"the model's {op} nodes differ in form or type, and cannot share one function"
    for op, nodes in users.items():
        function = _function(op, forms[op].pop(), opset, nodes)
        model.functions[function.identifier()] = function
    raise_ir_version(model, _FUNCTIONS_IR_VERSION)
    return None


def _form_of(node: ir.Node) -> _Form:
    inputs = [value for value in node.inputs if value is not None]
    if node.op_type == "SparseToDense":
        dtype = inputs[1].dtype or DOUBLE
        work_type = INT64 if dtype.is_integer() else DOUBLE
    else:
        scores = inputs[: 2 if node.op_type == "Divergence" else 1]
        work_type = DOUBLE if any(value.dtype in (DOUBLE, None) for value in scores) else FLOAT
    top_k = node.attributes.get("top_k")
    k_list = top_k is not None and top_k.type == ir.AttributeType.INTS
    outputs = max(position for position, value in enumerate(node.outputs, 1) if value.name)
    kind = node.attributes.get_string("scores", "logits")
    return _Form(len(inputs), outputs, k_list, kind, work_type)


def _function(op: str, form: _Form, opset: int, callers: list[ir.Node]) -> ir.Function:
    body = _Body(opset, form)
    outputs = _RECIPES[op].write(body)[: form.outputs]
    for node in body.nodes:
        for value in node.outputs:
            value.type = None  # the types that depend on the caller's are not known
    graph = ir.Graph(
        [tensor.value for tensor in body.inputs],
        [tensor.value for tensor in outputs],
        nodes=body.nodes_for(outputs),
        opset_imports={"": opset},
    )
    for node in callers:  # onnx.reference does not apply a function's own defaults
        for name in sorted((body.attributes & _DEFAULTS.keys()) - node.attributes.keys()):
            node.attributes[name] = ir.AttrInt64(name, _DEFAULTS[name])
    declared = {name: given.type for node in callers for name, given in node.attributes.items()}
    attributes = [ir.Attr(name, declared[name], None) for name in sorted(declared)]
    return ir.Function(DOMAIN, op, graph=graph, attributes=attributes)
