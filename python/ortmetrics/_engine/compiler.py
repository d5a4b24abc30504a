"""From models and metrics to the nodes that sum them: predictions, then facts, then sums.

Every graph comes from here. A stored graft gives the sums names, and a run's graph stacks them.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ortmetrics._engine.chunks import over_chunks
from ortmetrics._engine.summing import Summed, Summer
from ortmetrics._graph.builder import DOUBLE, Builder, Tensor
from ortmetrics._metrics.definitions import BAD_LABELS, Metric, Table, Term, facts_of, sums_for
from ortmetrics._metrics.rows import Rows
from ortmetrics._model.head import Head
from ortmetrics._tasks.task import Fetch, Predictions, Task
from ortmetrics.ops import MAX_TOP_KS


@dataclasses.dataclass(frozen=True)
class Side:
    """One model in the graph."""

    task: Task
    fetch: Fetch
    prefix: str = ""  # of its facts and sums
    head: Head | None = None  # to run in chunks
    moved: Mapping[ir.Value, ir.Value] = dataclasses.field(default_factory=dict)  # its weights


@dataclasses.dataclass(frozen=True)
class Request:
    metrics: Sequence[Metric]  # with none, the labels only mark the ignored rows
    labels: Tensor  # encoded
    weights: Tensor | None
    groups: Tensor | None
    resize: bool
    # A run also needs the sums for intervals, and what its tasks watch.
    is_run: bool
    chunk_rows: int | None = None
    per_row: Sequence[str] = ()  # further facts


@dataclasses.dataclass(frozen=True)
class Compiled:
    rows: list[Rows]  # for each side
    summed: Sequence[Summed] = ()
    # In place of `summed` where top-k is all that is wanted: scalar sums, and each `accuracy@K`.
    top_k_counts: Mapping[str, Tensor] = dataclasses.field(default_factory=dict)


def compile_sums(b: Builder, sides: Sequence[Side], request: Request) -> Compiled:
    """With two sides, the second is also judged against the first."""
    for side in sides:
        side.task.check(request.metrics)
    labels = request.labels
    if ks := _top_ks(sides, request):
        predictions = _whole_predictions(sides[0], request)
        watched = sides[0].task.watched_facts if request.is_run else set()
        facts = predictions.facts(labels, watched) if watched else {}
        rows = Rows(b, facts, labels, predictions.classes)
        return Compiled([rows], top_k_counts=predictions.top_k_counts(labels, ks))

    facts, classes = _facts(b, sides, request)
    all_rows = [Rows(b, _without_prefix(facts, side.prefix), labels, classes) for side in sides]
    task = sides[0].task
    paired = task.paired_terms(labels, facts) if len(sides) > 1 else {}
    summer = Summer(b, paired.get("rows", labels), task.row_rank, request.weights, request.groups)
    for name, values in paired.items():
        summer.add_term(name, values)
    for side, rows in zip(sides, all_rows, strict=True):
        summer.add(_sums(side, request), rows, side.prefix)
    if len(sides) > 1:
        _add_differences(summer, request.metrics, *all_rows)
    return Compiled(all_rows, summer.finish(moments=request.is_run))


def _top_ks(sides: Sequence[Side], request: Request) -> list[int] | None:
    """The ks, if one accuracy op can give all that is asked for."""
    task = sides[0].task
    if len(sides) > 1 or request.weights or request.groups or request.per_row or request.chunk_rows:
        return None
    # Where a sample has many rows, an interval needs each sample's own count.
    if request.is_run and (task.row_rank > 1 or task.watched_terms):
        return None
    ks = sorted({metric.k or 0 for metric in request.metrics})
    return ks if ks[0] > 0 and len(ks) <= MAX_TOP_KS else None


def _sums(side: Side, request: Request) -> list[Term | Table]:
    if not request.metrics:
        return []
    watched = [BAD_LABELS, *side.task.watched_terms] if request.is_run else []
    return [*sums_for(request.metrics), *watched]


def _whole_predictions(side: Side, request: Request) -> Predictions:
    return side.task.predictions(side.fetch, request.labels if request.resize else None)


def _facts(
    b: Builder, sides: Sequence[Side], request: Request
) -> tuple[dict[str, Tensor], int | Tensor]:
    """Every side's facts under its prefix, those of the pair, and the class count."""

    def of(predictions: list[Predictions], labels: Tensor) -> dict[str, Tensor]:
        facts = predictions[0].against(predictions[1]) if len(sides) > 1 else {}
        for side, own in zip(sides, predictions, strict=True):
            if request.metrics:
                wanted = facts_of(_sums(side, request)) | set(request.per_row)
                wanted |= side.task.watched_facts if request.is_run else set()
                facts |= {side.prefix + n: fact for n, fact in own.facts(labels, wanted).items()}
        return facts

    if request.chunk_rows is None:
        whole = [_whole_predictions(side, request) for side in sides]
        return of(whole, request.labels), whole[0].classes

    heads = [side.head for side in sides if side.head]

    def of_chunk(inner: Builder, hidden: list[Tensor], labels: Tensor) -> dict[str, Tensor]:
        predictions = [
            side.task.head_predictions(head.apply(inner, rows, side.moved))
            for side, head, rows in zip(sides, heads, hidden, strict=True)
        ]
        return of(predictions, labels)

    hidden = [side.fetch(head.hidden) for side, head in zip(sides, heads, strict=True)]
    return over_chunks(b, hidden, request.labels, request.chunk_rows, of_chunk), heads[0].classes


def _without_prefix(facts: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): t for name, t in facts.items() if name.startswith(prefix)}


def _add_differences(
    summer: Summer, metrics: Sequence[Metric], reference: Rows, candidate: Rows
) -> None:
    for metric in metrics:
        if (term := metric.mean_of) is None:
            continue
        before, after = term.of(reference), term.of(candidate)
        summer.add_term(f"change:{term.name}", after.astype(DOUBLE) - before.astype(DOUBLE))
        if metric.k:
            summer.add_term(f"lost@{metric.k}", before & ~after, weighted=False)
            summer.add_term(f"gained@{metric.k}", after & ~before, weighted=False)
