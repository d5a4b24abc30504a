"""Compares a graph's outputs with NumPy's, and finds the row where they part."""

import dataclasses
from typing import Any

import numpy as np
import scipy

from ortmetrics._data.batches import Batch
from ortmetrics._engine.feed import Feed
from ortmetrics._engine.graft import SUM_PREFIX
from ortmetrics._engine.validation.graphs import CheckedGraph, Outputs
from ortmetrics._errors import Mismatch
from ortmetrics._metrics.expected import Array, expected_sum, expected_value
from ortmetrics._metrics.sums import ROWS, Index, Unit
from ortmetrics._runtime.arrays import on_host
from ortmetrics._tasks.task import Task

# Losses and confidences are float32 for each row. Counts must be equal.
_RELATIVE = 2e-5
_FOR_EACH_ROW = 1e-5
_WEIGHTED_COUNT = 2e-7  # a stored graft takes its weights as float32
# How far one matrix product may be from itself in another shape, relative to the largest score.
_PRODUCT_PRECISION = {"full": 4e-6, "reduced": 2e-3}


def with_wide_labels(batch: Batch) -> Batch:
    """On the host, and in a type that can hold the ignored label."""
    labels = on_host(batch.labels)
    wide = np.float64 if labels.dtype.kind == "f" else np.int64
    return dataclasses.replace(batch, labels=labels.astype(wide))


class Checker:
    def __init__(self, task: Task, graph: CheckedGraph, feed: Feed) -> None:
        self._task, self._graph, self._ignored = task, graph, feed.description.ignore_index
        dtype = task.tensors_to_check()["scores"].dtype
        is_reduced = feed.device.has_cuda or (dtype is not None and dtype.itemsize < 4)
        self._precision = _PRODUCT_PRECISION["reduced" if is_reduced else "full"]
        self.batches = 0

    def check(self, batch: Batch) -> None:
        batch = with_wide_labels(batch)
        outputs = self._graph.run(batch)
        problem = self._first_difference(batch, outputs)
        if problem and self._graph.recomputes_scores:
            scores = outputs.tensors["scores"]
            clear = ~self._task.close_calls(scores, batch.labels, self._precision)
            batch = self._only(batch, clear)
            problem = self._first_difference(batch, self._graph.run(batch))
        if problem:
            raise Mismatch(self._located(batch, problem))
        self.batches += 1

    def _only(self, batch: Batch, kept: Array) -> Batch:
        """Ignoring the other rows changes no score."""
        labels = np.where(kept, batch.labels, self._ignored)
        return dataclasses.replace(batch, labels=labels)

    def _located(self, batch: Batch, problem: str) -> str:
        """Halves the rows that count until one is left."""
        labels = batch.labels
        low, high = 0, labels.size
        positions = np.arange(labels.size).reshape(labels.shape)
        while high - low > 1:
            middle = (low + high) // 2
            for start, stop in ((low, middle), (middle, high)):
                part = self._only(batch, (positions >= start) & (positions < stop))
                if narrower := self._first_difference(part, self._graph.run(part)):
                    low, high, problem = start, stop, narrower
                    break
            else:
                return f"batch {self.batches}, rows {low} to {high - 1}: {problem}"
        sample = min(low // (labels.size // len(labels)), len(batch.parcel) - 1)
        return f"batch {self.batches}, row {low} ({batch.parcel.error(problem, sample)})"

    @np.errstate(all="ignore")
    def _first_difference(self, batch: Batch, outputs: Outputs) -> str | None:
        labels = batch.labels
        rows = self._task.expected_rows(outputs.tensors, labels)
        repeats = labels.size // len(labels)
        weights = np.ones(labels.size) if batch.weights is None else batch.weights.repeat(repeats)
        groups = None if batch.groups is None else batch.groups.repeat(repeats)
        rounding = _FOR_EACH_ROW + self._rounding_of(outputs)
        near_edges = rows.near_bin_edges(weights, rounding)

        totals = {}
        for key, got in outputs.sums.items():
            if (want := expected_sum(key, rows, weights, groups)) is None:
                continue
            totals[key] = want if groups is None else want.sum(0)
            relative, slack = _WEIGHTED_COUNT * (batch.weights is not None), 0.0
            if key.unit in (Unit.CREDIT, Unit.REAL):
                relative, slack = _RELATIVE, rounding * weights.sum()
            slack += near_edges * (key.by == Index.CONFIDENCE)
            if problem := _difference(f"{SUM_PREFIX}{key}", got, want, relative, slack):
                return problem
        for name, got in outputs.values.items():
            relative = _RELATIVE + 20 * rounding * (name == "perplexity")
            slack = rounding + np.nan_to_num(2 * near_edges / totals[ROWS]) * (name == "ece")
            want = np.float32(expected_value(name, totals))
            if problem := _difference(name, np.float32(got), want, relative, slack):
                return problem
        return None

    def _rounding_of(self, outputs: Outputs) -> float:
        """How far a loss can move when the scores are computed a second time."""
        if not self._graph.recomputes_scores:
            return 0.0
        scores = outputs.tensors["scores"]
        return 2 * self._precision * float(np.abs(scores).max(initial=0, where=np.isfinite(scores)))


def _difference(name: str, got: Any, want: Any, relative: float, slack: float) -> str | None:
    if scipy.sparse.issparse(want):  # only the cells that either has
        got = scipy.sparse.csr_array(got)
        used = (abs(got) + abs(want)).nonzero()
        if not len(used[0]):
            return None
        got, want = got[used], want[used]
    got, want = np.asarray(got), np.asarray(want)
    close = np.isclose(got, want, relative, slack, equal_nan=True)
    if close.all():
        return None
    at = np.unravel_index(close.argmin(), close.shape)
    index = str([int(i) for i in at]) if at else ""
    return f"{name}{index} is {got[at]:.9g} in the graph and {want[at]:.9g} in NumPy"
