"""From models and metrics to the nodes that sum them: predictions, then facts, then sums.

Every graph comes from here. A stored graft gives the sums names, and a run's graph stacks them.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from ortmetrics._engine.blocks import Owner
from ortmetrics._engine.chunks import over_chunks
from ortmetrics._engine.summing import Summed, Summer
from ortmetrics._graph.builder import DOUBLE, Builder, Tensor
from ortmetrics._metrics.definitions import Metric, sums_for
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import BAD_LABELS, GAINED, LOST, Sum
from ortmetrics._metrics.terms import facts_for, term
from ortmetrics._model.head import Head
from ortmetrics._tasks.task import Fetch, Predictions, Task, TopK
from ortmetrics.ops import MAX_TOP_KS

_Facts = dict[tuple[Owner, str], Tensor]


@dataclasses.dataclass(frozen=True)
class Side:
    """One model in the graph."""

    task: Task
    fetch: Fetch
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
    fuses: bool = False  # into SumRows, for a graph that only the CPU will run


@dataclasses.dataclass(frozen=True)
class Compiled:
    rows: list[Rows]  # for each side
    summed: Sequence[Summed] = ()
    top_k: TopK | None = None  # in place of `summed`, where that is all that is wanted


def compile_sums(b: Builder, sides: Sequence[Side], request: Request) -> Compiled:
    """Each side after the first is also judged against the first."""
    for side in sides:
        side.task.check(request.metrics)
    task, labels = sides[0].task, request.labels
    if ks := _top_ks(sides, request):
        predictions = _whole_predictions(sides[0], request)
        if top_k := predictions.top_k(labels, ks):
            watched = task.watched_facts if request.is_run else set()
            found = predictions.facts(labels, watched) if watched else {}
            return Compiled(
                [Rows(b, found, task.status_fact, labels, predictions.classes)], (), top_k
            )

    facts, classes = _facts(b, sides, request)
    all_rows = [
        Rows(b, _owned_by((i,), facts), task.status_fact, labels, classes)
        for i in range(len(sides))
    ]
    summer = Summer(b, task.row_rank, request.weights, request.groups, request.fuses)
    for position, (side, rows) in enumerate(zip(sides, all_rows, strict=True)):
        summer.add((position,), _sums(side, request), rows)
        if position > 0:
            pair = (0, position)
            terms = task.paired_terms(labels, _owned_by(pair, facts))
            for key, values in (terms | _changes(request.metrics, all_rows[0], rows)).items():
                summer.add_term(pair, key, values)
    return Compiled(all_rows, summer.finish(moments=request.is_run))


def _top_ks(sides: Sequence[Side], request: Request) -> list[int] | None:
    """The ks, if one accuracy op can give all that is asked for."""
    task = sides[0].task
    if len(sides) > 1 or request.weights or request.groups or request.per_row or request.chunk_rows:
        return None
    # Where a sample has many rows, an interval needs each sample's own count.
    if request.is_run and (task.row_rank > 1 or task.watched_sums):
        return None
    ks = sorted({metric.k or 0 for metric in request.metrics})
    return ks if ks[0] > 0 and len(ks) <= MAX_TOP_KS else None


def _sums(side: Side, request: Request) -> list[Sum]:
    if not request.metrics:
        return []
    watched = [BAD_LABELS, *side.task.watched_sums] if request.is_run else []
    return [*sums_for(request.metrics), *watched]


def _whole_predictions(side: Side, request: Request) -> Predictions:
    return side.task.predictions(side.fetch, request.labels if request.resize else None)


def _facts(b: Builder, sides: Sequence[Side], request: Request) -> tuple[_Facts, int | Tensor]:
    """Those of each side and of each pair, and the class count."""

    def of(predictions: list[Predictions], labels: Tensor) -> _Facts:
        facts: _Facts = {}
        for position, (side, own) in enumerate(zip(sides, predictions, strict=True)):
            if position > 0:
                facts |= {((0, position), n): t for n, t in predictions[0].against(own).items()}
            if request.metrics:
                wanted = facts_for(_sums(side, request)) | {side.task.status_fact, *request.per_row}
                wanted |= side.task.watched_facts if request.is_run else set()
                facts |= {((position,), n): t for n, t in own.facts(labels, wanted).items()}
        return facts

    if request.chunk_rows is None:
        whole = [_whole_predictions(side, request) for side in sides]
        return of(whole, request.labels), whole[0].classes

    heads = [side.head for side in sides if side.head]

    def of_chunk(inner: Builder, hidden: list[Tensor], labels: Tensor) -> _Facts:
        predictions = [
            side.task.head_predictions(head.apply(inner, rows, side.moved))
            for side, head, rows in zip(sides, heads, hidden, strict=True)
        ]
        return of(predictions, labels)

    hidden = [side.fetch(head.hidden) for side, head in zip(sides, heads, strict=True)]
    return over_chunks(b, hidden, request.labels, request.chunk_rows, of_chunk), heads[0].classes


def _owned_by(owner: Owner, facts: _Facts) -> dict[str, Tensor]:
    return {name: tensor for (whose, name), tensor in facts.items() if whose == owner}


def _changes(metrics: Sequence[Metric], reference: Rows, candidate: Rows) -> dict[Sum, Tensor]:
    terms = {}
    for metric in metrics:
        if (key := metric.mean_of) is None:
            continue
        before, after = term(key, reference), term(key, candidate)
        terms[key.change] = after.astype(DOUBLE) - before.astype(DOUBLE)
        if metric.k:
            terms[LOST.at(metric.k)] = before & ~after
            terms[GAINED.at(metric.k)] = after & ~before
    return terms
