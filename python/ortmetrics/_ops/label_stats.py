"""LabelStats: for each row, the facts that the metrics are summed from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._ops import arrays
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.domain import (
    BAD_LABEL_RANK,
    IGNORED_RANK,
    NAN_RANK,
    POISON,
    ScoreKind,
    check_kind,
)
from ortmetrics._ops.nodes import FLOAT, INT64, Built, Operand, make_node, row_shape

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


class LabelStats(NamedTuple):
    rank: Array
    ties: Array
    prediction: Array
    nll: Array
    confidence: Array


def build(
    scores: Operand,
    labels: Operand,
    outputs: Sequence[str] = ("rank", "ties", "prediction", "nll", "confidence"),
    *,
    kind: ScoreKind = "logits",
    axis: int = -1,
    ignore_index: int = -100,
    wait: bool = True,
    name: str = "LabelStats",
) -> Built:
    """Builds a `LabelStats` node, which gives each row's rank, prediction and loss from one read.

    Args:
        scores: The scores, by name or as a `ValueInfoProto`.
        labels: The integer labels, shaped as the scores without `axis`, or with 1 there.
        outputs: Names for the rank, the ties, the prediction, the loss, the confidence and the
            count of scores above the label's. Later ones may be left off, and "" skips one.
        kind: "logits", "log_probabilities" or "probabilities".
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.
        wait: If false, a bad label on CUDA poisons the outputs instead of failing the run.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: `kind` is unknown; `axis` is out of the scores' declared rank; `outputs` is a
            string, names nothing or is too long; or an integer attribute is not an integer.

    Example:
        >>> import ortmetrics as om
        >>> from onnx import TensorProto, helper
        >>> scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", 10])
        >>> node, outputs = om.ops.label_stats(scores, "labels", ["rank", "", "", "nll"])
        >>> [helper.printable_value_info(output) for output in outputs]
        ['%rank[INT64, N]', '%nll[FLOAT, N]']
    """
    shape = row_shape(scores, axis)
    declared = [(dtype, shape) for dtype in (INT64, INT64, INT64, FLOAT, FLOAT, INT64)]
    attributes = {"scores": check_kind(kind), "axis": axis, "ignore_index": ignore_index}
    return make_node("LabelStats", name, [scores, labels], outputs, declared, attributes, wait)


@np.errstate(all="ignore")
def compute(
    scores: ArrayLike,
    labels: ArrayLike,
    axis: int = -1,
    ignore_index: int = -100,
    kind: ScoreKind = "logits",
) -> LabelStats:
    """Gives each row's rank, prediction and loss.

    Args:
        scores: Scores of any rank.
        labels: Integers, shaped as the scores without `axis`, or with 1 there.
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.
        kind: "logits", "log_probabilities" or "probabilities". Only logits are normalized.

    Returns:
        For each row: the label's `rank`, the number of other classes that it `ties` with, the
        `prediction`, the label's `nll`, and the prediction's probability as `confidence`. An
        ignored row has `IGNORED_RANK`, 0, -1, 0 and 0. A row with a NaN has `NAN_RANK`, 0, -1, NaN
        and NaN.

    Raises:
        DataError: The labels are not integers, do not fit the scores' shape, or name no class.
        OptionError: `kind` is unknown, or `axis` is out of range.

    Example:
        >>> import ortmetrics as om
        >>> stats = om.reference.label_stats([[0.25, 0.5, 0.25]], [2], kind="probabilities")
        >>> stats.rank.tolist(), stats.ties.tolist(), stats.prediction.tolist()
        ([2], [1], [1])
        >>> round(stats.nll.item(), 3), stats.confidence.item()
        (1.386, 0.5)
    """
    rows, wanted = arrays.labelled_rows(scores, labels, axis)
    rank = arrays.ranks(rows, wanted, ignore_index)
    logs = np.log(rows) if check_kind(kind) == "probabilities" else rows
    if kind == "logits":
        logs = 2 * arrays.half_log_softmax(rows)
    usable = rank >= 0
    blank = np.where(rank == IGNORED_RANK, 0, np.nan)
    peak = rows.max(-1, initial=-np.inf)
    confidence = peak if kind == "probabilities" else np.exp(logs.max(-1, initial=-np.inf))
    return LabelStats(
        rank,
        np.where(usable, (rows == arrays.score_at(rows, wanted)[..., None]).sum(-1) - 1, 0),
        np.where(usable, rows.argmax(-1) if rows.shape[-1] else -1, -1),
        np.where(usable, -arrays.score_at(logs, wanted), blank).astype(np.float32),
        np.where(usable, confidence, blank).astype(np.float32),
    )


@np.errstate(all="ignore")
def scores_above(
    scores: ArrayLike, labels: ArrayLike, axis: int = -1, ignore_index: int = -100
) -> Array:
    """Gives the sixth output of `LabelStats`: the rank if the label won every tie.

    Args:
        scores: Scores of any rank.
        labels: Integers, shaped as the scores without `axis`, or with 1 there.
        axis: The class axis of the scores.
        ignore_index: The label of rows that count nowhere.

    Returns:
        For each row, the number of scores above the label's, or `IGNORED_RANK` or `NAN_RANK`.

    Raises:
        DataError: The labels are not integers, do not fit the scores' shape, or name no class.
        OptionError: `axis` is out of range.

    Example:
        >>> import ortmetrics as om
        >>> om.reference.scores_above([[1, 2, 1]], [2]).tolist()
        [1]
    """
    rows, wanted = arrays.labelled_rows(scores, labels, axis)
    rank = arrays.ranks(rows, wanted, ignore_index)
    return np.where(rank >= 0, (rows > arrays.score_at(rows, wanted)[..., None]).sum(-1), rank)


def portable(body: "Body") -> list["Tensor"]:
    rows = body.ranked()
    peak = body.op("GatherElements", rows.values, rows.argmax, axis=1)
    if body.form.kind == "logits":
        logs = rows.half_log_softmax(rows.values) * 2
        log_label = rows.at_label(logs)
        confidence = body.exp(body.op("GatherElements", logs, rows.argmax, axis=1))
    elif body.form.kind == "log_probabilities":
        log_label, confidence = rows.target, body.exp(peak)
    else:
        log_label, confidence = body.log(rows.target.astype(np.float64)), peak
    mark = body.where(rows.bad, BAD_LABEL_RANK, body.constant(NAN_RANK))
    mark = body.where(rows.ignored, IGNORED_RANK, mark)
    blank = body.where(rows.ignored, 0, body.nan())
    outputs: list[tuple[Tensor, Any]] = [
        (rows.rank, mark),
        (rows.equal - 1, 0),
        (rows.argmax, POISON),
        ((0 - log_label).astype(np.float32), blank),
        (confidence.astype(np.float32), blank),
        (rows.above, mark),
    ]
    return [rows.per_row(body.where(rows.usable, value, other)) for value, other in outputs]
