"""What a grafted graph should output for a batch, from the NumPy reference ops."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx_ir.convenience import get_const_tensor
from scipy import ndimage

from ortmetrics import reference
from ortmetrics._metrics.definitions import CALIBRATION_BINS, CONFUSION, Metric, Table, sums_for
from ortmetrics._metrics.rows import Rows
from ortmetrics._metrics.sums import Sums, confusion_matrix
from ortmetrics._subject import Subject

Array = NDArray[Any]

_ELEMENTS_AT_ONCE = 1 << 24  # the reference holds several float64 copies
_EDGE_WIDTH = 1e-5


@np.errstate(all="ignore")
def rows_of(subject: Subject, scores: Array, labels: Array) -> Rows:
    found = subject.scores
    scores = scores[..., None] if found.axis is None else np.moveaxis(scores, found.axis, -1)
    positions = labels + subject.label_offset
    ignored = subject.ignore_index + subject.label_offset
    if found.form == "ids":
        matches = scores.reshape(*labels.shape, -1) == positions[..., None]
        rank = np.where(matches.any(-1), matches.argmax(-1), matches.shape[-1])
        rank = np.where(positions == ignored, reference.IGNORED_RANK, rank)
        return Rows(np, {"rank": rank, "above": rank, "ties": 0 * rank}, positions, None)

    if found.is_integer:
        scaling = [np.asarray(get_const_tensor(value)).item() for value in found.scaling]
        scale, zero = scaling + [1, 0][len(scaling) :]
        scores = (scores.astype(np.float32) - zero) * scale
    if labels.ndim == 3 and scores.shape[:3] != labels.shape:
        zoom = (1, *np.divide(labels.shape[1:], scores.shape[1:3]), 1)
        wide = ndimage.zoom(
            scores.astype(np.float64), zoom, order=1, mode="nearest", grid_mode=True
        )
        scores = wide.astype(scores.dtype)
    ranked = distribution = scores.reshape(labels.size, -1)
    if subject.threshold is not None:
        yes = ranked if ranked.dtype == np.float64 else ranked.astype(np.float32)
        no = {"logits": np.zeros_like(yes), "probabilities": 1 - yes}.get(
            found.kind or "", np.log(1 - np.exp(yes))
        )
        ranked, distribution = (
            np.hstack([np.full_like(yes, subject.threshold), yes]),
            np.hstack([no, yes]),
        )

    parts = []
    step = max(_ELEMENTS_AT_ONCE // ranked.shape[1], 1)
    for rows in (slice(start, start + step) for start in range(0, labels.size, step)):
        wanted = positions.ravel()[rows]
        part = reference.label_stats(
            distribution[rows], wanted, -1, ignored, found.kind or "logits"
        )._asdict()
        if ranked is not distribution:
            decided = reference.label_stats(ranked[rows], wanted, -1, ignored)
            part |= {"rank": decided.rank, "ties": decided.ties, "prediction": decided.prediction}
        parts.append(part | {"above": reference.scores_above(ranked[rows], wanted, -1, ignored)})
    facts = {
        name: np.concatenate([p[name] for p in parts]).reshape(labels.shape) for name in parts[0]
    }
    return Rows(np, facts, positions, ranked.shape[1])


@np.errstate(all="ignore")
def sums_of(metrics: list[Metric], rows: Rows, weights: Array | None, groups: Array | None) -> Sums:
    """With groups, every sum but the confusion matrix has them as its first axis."""
    row_weights, row_groups = _per_row(weights, rows, 1.0), _per_row(groups, rows, 0)
    group_count = row_groups.max() + 1
    sums: Sums = {}
    for item in sums_for(metrics):
        index, size = (
            (item.index(rows).ravel(), item.size(rows)) if isinstance(item, Table) else (0, 1)
        )
        for term in item.columns if isinstance(item, Table) else [item]:
            values = term.of(rows).ravel().astype(np.float64)
            if term.weighted:
                values = np.where(row_weights == 0, 0, values * row_weights)
            if item == CONFUSION:
                sums[term.name] = confusion_matrix(index, values, rows.classes)
                continue
            total = reference.sparse_to_dense(
                row_groups * size + index, values, None, group_count * size
            )
            shape = [group_count] * (groups is not None) + [size] * isinstance(item, Table)
            sums[term.name] = total.reshape(shape)
    return sums


@np.errstate(all="ignore")
def values_of(metrics: list[Metric], sums: Sums, by_group: bool) -> dict[str, Array]:
    totals = {name: value.sum(0) for name, value in sums.items()} if by_group else sums
    return {
        metric.name: np.asarray(metric.value(totals, np), np.float32)
        for metric in metrics
        if metric.scalar
    }


def confusions(
    actual: Mapping[str, Array], names: Mapping[str, str], wanted: Any
) -> tuple[Array, Array]:
    """Both matrices, or for a sparse one their values wherever either is not zero."""
    if "sums/confusion" in names:
        return actual[names["sums/confusion"]], wanted.toarray()
    cells, weights = actual[names["sums/confusion_cells"]].T
    got = confusion_matrix(cells.astype(np.int64), weights, wanted.shape[0])
    used = (abs(got) + abs(wanted)).nonzero()
    return (got[used], wanted[used]) if len(used[0]) else (np.zeros(0), np.zeros(0))


def near_bin_edges(rows: Rows, weights: Array | None) -> float:
    """The weight of the rows that float32 rounding could put in the next calibration bin."""
    scaled = rows.real("confidence").ravel() * CALIBRATION_BINS
    edge = scaled.round()
    near = (
        (abs(scaled - edge) < _EDGE_WIDTH * CALIBRATION_BINS)
        & (edge > 0)
        & (edge < CALIBRATION_BINS)
    )
    return float(_per_row(weights, rows, 1.0)[near].sum())


def _per_row(per_sample: Array | None, rows: Rows, default: float) -> Array:
    count = rows.labels.size
    return (
        np.full(count, default)
        if per_sample is None
        else per_sample.repeat(count // len(per_sample))
    )
