"""Cuts two models into trunks, and builds the third graph that scores their outputs together.

The models stay apart because their opsets may differ. When both have a row-wise head, the heads
move to the third graph, which runs them in chunks.
"""

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from ortmetrics._data.batches import Batch
from ortmetrics._engine import scoring
from ortmetrics._engine.summing import Summer
from ortmetrics._graph import editing
from ortmetrics._graph.builder import DOUBLE, Builder, Tensor
from ortmetrics._metrics.definitions import Metric, facts_of
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import SIDES
from ortmetrics._model.head import Head, over_chunks
from ortmetrics._model.lineage import is_constant
from ortmetrics._tasks import facts
from ortmetrics._tasks.labels import label_positions
from ortmetrics._tasks.subject import Subject

_OLDEST_OPSET = 13
_IR_VERSION = 10


@dataclasses.dataclass(frozen=True)
class Pairing:
    model: ir.Model
    plan: scoring.Plan
    links: Sequence[Sequence[str]]  # for each trunk, the inputs that its outputs feed


class _Trunk:
    """Moves values out of a model: constants are copied, and the rest become its outputs."""

    def __init__(self, subject: Subject, b: Builder, side: str) -> None:
        self.subject, self._b, self._side = subject, b, side
        self.moved: dict[ir.Value, ir.Value] = {}
        self.links: dict[ir.Value, Tensor] = {}
        self.weights: list[ir.Value] = []

    def link(self, value: ir.Value) -> Tensor:
        if value not in self.links:
            assert value.dtype is not None
            self.links[value] = self._b.input(f"{self._side}{len(self.links)}", value.dtype, None)
        return self.links[value]

    def fetch(self, value: ir.Value) -> Tensor:
        return Tensor(self._b, self.move(value)) if is_constant(value) else self.link(value)

    def move(self, value: ir.Value) -> ir.Value:
        if value not in self.moved:
            self.moved[value] = self._moved(value)
        return self.moved[value]

    def _moved(self, value: ir.Value) -> ir.Value:
        node = value.producer()
        if node is None:
            name = f"{self._side}weight{len(self.weights)}"
            self.weights.append(ir.Value(name=name, const_value=value.const_value))
            return self.weights[-1]
        if node.op_type == "DynamicQuantizeLinear":
            return self.link(value).value
        inputs = [Tensor(self._b, self.move(v)) if v else None for v in node.inputs]
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        return self._b.node(node.op_type, inputs, [value.dtype], node.domain, **attributes)[0].value

    def cut(self) -> list[str]:
        model = self.subject.model
        model.graph.outputs[:] = list(self.links)
        editing.prune(model)
        editing.drop_unused_inputs(model)
        return [tensor.value.name or "" for tensor in self.links.values()]


def pair(subjects: Sequence[Subject], metrics: list[Metric], batch: Batch, on_gpu: bool) -> Pairing:
    """Edits the subjects' models into trunks. With no metrics, labels only mark ignored rows."""
    imports = {"": _OLDEST_OPSET, "com.microsoft": 1}
    imports[""] = max(imports[""], *(subject.model.opset_imports[""] for subject in subjects))
    b = Builder(imports[""], "ortmetrics/")
    inputs = scoring.extra_inputs(b, batch)
    first = subjects[0]
    labels = label_positions(first, inputs["labels"])
    trunks = [_Trunk(subject, b, side) for subject, side in zip(subjects, SIDES, strict=True)]
    sums = [scoring.sums_to_run(subject, metrics) for subject in subjects]
    with_pairs = bool(metrics) and scoring.wants_pairs(first, b.opset)
    heads = [head for subject in subjects if (head := _movable_head(subject))]
    resize = bool(metrics) and any(
        scoring.needs_resize(subject, feeds, batch.labels)
        for subject, feeds in zip(subjects, batch.feeds, strict=True)
    )

    def score(sides: list[facts.Scored], labels: Tensor) -> dict[str, Tensor]:
        results = facts.divergence(*sides)
        for side, scored, side_sums in zip(SIDES, sides, sums, strict=True):
            if metrics:
                wanted = facts_of(side_sums) | ({"prediction"} if with_pairs else set())
                results |= {side + name: t for name, t in scored.facts(labels, wanted).items()}
        return results

    chunk_rows = None
    if (
        len(heads) == 2
        and not resize
        and (metrics or batch.labels.shape[-1] > 1 or batch.labels.ndim == 1)
    ):
        chunk_rows = max(
            scoring.rows_per_chunk(first, heads[0], on_gpu)
            // (1 if first.options.chunk_rows else 2),
            1,
        )
        for trunk, head in zip(trunks, heads, strict=True):
            for value in head.side_inputs:
                trunk.move(value)

        def score_chunk(inner: Builder, rows: list[Tensor], part: Tensor) -> dict[str, Tensor]:
            parts = zip(trunks, heads, rows, strict=True)
            return score(
                [facts.Scored(t.subject, h.apply(inner, r, t.moved)) for t, h, r in parts], part
            )

        hidden = [trunk.link(head.hidden) for trunk, head in zip(trunks, heads, strict=True)]
        results = over_chunks(b, hidden, labels, chunk_rows, score_chunk)
        classes: int | Tensor = heads[0].classes
    else:
        sides = [facts.Scored.of(t.subject, t.fetch, labels if resize else None) for t in trunks]
        results, classes = score(sides, labels), sides[0].classes

    summer = Summer(
        b, results["agree"], len(first.scores.row_dims), inputs.get("weights"), inputs.get("groups")
    )
    scored = b.op(
        "Expand", ~(labels == first.ignore_index + first.label_offset), results["agree"].dims()
    )
    summer.add_term("rows", scored)
    summer.add_term("agree", scored & results["agree"])
    if "kl" in results:
        summer.add_term("kl", b.where(scored, results["kl"].astype(DOUBLE), 0))
    if metrics:
        rows = [Rows(b, _facts_of(side, results), labels, classes) for side in SIDES]
        for side, side_rows, side_sums in zip(SIDES, rows, sums, strict=True):
            summer.add(side_sums, side_rows, side)
        _add_differences(summer, metrics, *rows)
    summed = summer.finish(moments=True)
    others = {
        side: scoring.pairs_of(first, labels, results[f"{side}prediction"])
        for side in (SIDES if with_pairs else ())
    }
    if strays := [t.link(count) for t in trunks if (count := scoring.stray_labels(t.subject))]:
        others["stray_labels"] = b.op("Sum", *strays)
    if named := scoring.unchecked_names(first):
        others["classes"] = scoring.readable(b.ints(classes))

    weights = [weight for trunk in trunks for weight in trunk.weights]
    graph = ir.Graph([], [], nodes=[], initializers=weights, opset_imports=imports, name="pair")
    model = ir.Model(graph, ir_version=_IR_VERSION)
    links = [tensor for trunk in trunks for tensor in trunk.links.values()]
    outputs = [*(item.tensor for item in summed), *others.values()]
    editing.extend(model, b, [*links, *inputs.values()], outputs)
    scoring.never_wait(model, b)
    settings = scoring.path_settings(chunk_rows, resize)
    plan = scoring.Plan(
        scoring.names_of(inputs), [item.block for item in summed], list(others), settings, named
    )
    return Pairing(model, plan, [trunk.cut() for trunk in trunks])


def _movable_head(subject: Subject) -> Head | None:
    """The hidden rows become an input of the third graph, which must declare their type."""
    head = scoring.head_to_chunk(subject)
    if head is None:
        return None
    for value in (head.hidden, *head.side_inputs):
        _infer_type(value)
    if head.hidden.dtype is None:  # a float product keeps its input's type
        product = head.steps[0][0]
        floats = [
            v.dtype for v in product.inputs[1:] if v and v.dtype and v.dtype.is_floating_point()
        ]
        if product.op_type in ("MatMul", "Gemm", "FusedMatMul", "MatMulNBits") and floats:
            head.hidden.dtype = floats[0]
    return head if head.hidden.dtype is not None else None


def _infer_type(value: ir.Value) -> None:
    """For the few ops that lead into a head. ONNX's own inference stops at contrib ops."""
    node = value.producer()
    if node is None:
        return
    if node.op_type == "DynamicQuantizeLinear":
        for output, dtype in zip(node.outputs, ("UINT8", "FLOAT", "UINT8"), strict=True):
            output.dtype = ir.DataType[dtype]
    elif value.dtype is None and node.op_type in (
        "Transpose",
        "QuantizeLinear",
        "DequantizeLinear",
    ):
        source = node.inputs[{"Transpose": 0, "DequantizeLinear": 1}.get(node.op_type, -1)]
        if source and source.dtype:
            value.dtype = source.dtype


def _facts_of(side: str, results: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(side): t for name, t in results.items() if name.startswith(side)}


def _add_differences(
    summer: Summer, metrics: list[Metric], reference: Rows, candidate: Rows
) -> None:
    for metric in metrics:
        if (term := metric.mean_of) is None:
            continue
        before, after = term.of(reference), term.of(candidate)
        summer.add_term(f"change:{term.name}", after.astype(DOUBLE) - before.astype(DOUBLE))
        if metric.k:
            summer.add_term(f"lost@{metric.k}", before & ~after, weighted=False)
            summer.add_term(f"gained@{metric.k}", after & ~before, weighted=False)
