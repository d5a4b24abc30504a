"""Divergence: for each row, how far two models' scores lie apart."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ortmetrics._errors import DataError
from ortmetrics._ops import arrays
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.domain import ScoreKind, check_kind
from ortmetrics._ops.nodes import BOOL, FLOAT, Built, Operand, make_node, row_shape

if TYPE_CHECKING:
    from ortmetrics._ops.body import Body, Tensor


class Divergence(NamedTuple):
    kl: Array
    agree: Array


def build(
    reference: Operand,
    candidate: Operand,
    outputs: Sequence[str] = ("kl", "agree"),
    *,
    kind: ScoreKind = "logits",
    axis: int = -1,
    name: str = "Divergence",
) -> Built:
    """Builds a `Divergence` node, which compares two models' scores row by row.

    Args:
        reference: The first model's scores, by name or as a `ValueInfoProto`.
        candidate: The second model's, of the same shape.
        outputs: Names for KL(reference || candidate), and for whether the argmaxes are equal. ""
            skips one.
        kind: "logits", "log_probabilities" or "probabilities".
        axis: The class axis of the scores.
        name: The node's name.

    Returns:
        The node, and the declarations of its outputs.

    Raises:
        OptionError: `kind` is unknown; `axis` is out of the scores' declared rank; `outputs` is a
            string, names nothing or is too long; or an integer attribute is not an integer.

    Example:
        >>> import ortmetrics as om
        >>> node, outputs = om.ops.divergence("fp32_logits", "int8_logits")
        >>> node.op_type, [output.name for output in outputs]
        ('Divergence', ['kl', 'agree'])
    """
    shape = row_shape(reference, axis)
    attributes = {"scores": check_kind(kind), "axis": axis}
    declared = [(FLOAT, shape), (BOOL, shape)]
    return make_node("Divergence", name, [reference, candidate], outputs, declared, attributes)


@np.errstate(all="ignore")
def compute(
    reference: ArrayLike, candidate: ArrayLike, axis: int = -1, kind: ScoreKind = "logits"
) -> Divergence:
    """Compares two models' scores row by row.

    Args:
        reference: The first model's scores, of any rank.
        candidate: The second model's, of the same shape.
        axis: The class axis of the scores.
        kind: "logits", "log_probabilities" or "probabilities". Every kind is normalized.

    Returns:
        For each row: `kl`, which is KL(reference || candidate) in nats, and `agree`, whether the
        argmaxes are equal. A NaN in either row gives NaN and false.

    Raises:
        DataError: The two shapes differ.
        OptionError: `kind` is unknown, or `axis` is out of range.

    Example:
        >>> import ortmetrics as om
        >>> kl, agree = om.reference.divergence([[1, 0]], [[0.5, 0.5]], kind="probabilities")
        >>> round(kl.item(), 3), agree.item()
        (0.693, True)
    """
    a, b = arrays.classes_last(reference, axis), arrays.classes_last(candidate, axis)
    if a.shape != b.shape:
        raise DataError(f"reference is {np.shape(reference)}, but candidate {np.shape(candidate)}")
    has_nan = np.isnan(a).any(-1) | np.isnan(b).any(-1)
    agree = (a.argmax(-1) == b.argmax(-1)) & ~has_nan
    if check_kind(kind) == "probabilities":
        a, b = np.log(a), np.log(b)
    half_p, half_q = arrays.half_log_softmax(a), arrays.half_log_softmax(b)
    terms = np.where(half_q == -np.inf, np.inf, np.exp(2 * half_p) * (half_p - half_q))
    kl = 2 * np.where(half_p == -np.inf, 0, terms).sum(-1)
    return Divergence(np.where(has_nan, np.nan, kl).astype(np.float32), np.asarray(agree))


def portable(body: "Body") -> list["Tensor"]:
    a, b = body.scores(0), body.scores(1)
    half_p, half_q = (
        side.half_log_softmax(
            body.log(side.values) if body.form.kind == "probabilities" else side.values
        )
        for side in (a, b)
    )
    root_p = body.exp(half_p)  # squared, as a float64 Exp never reaches 0 in ONNX Runtime 1.20
    terms = body.where(half_q == -np.inf, np.inf, root_p * root_p * (half_p - half_q))
    half_kl = body.where(half_p == -np.inf, 0, terms).astype(np.float64).sum(1, keepdims=True)
    kl = (half_kl * 2).astype(np.float32)
    has_nan = a.has_nan | b.has_nan
    kl = body.where(has_nan, np.nan, body.where(kl < 0, 0, kl))
    return [a.per_row(kl), a.per_row((a.argmax == b.argmax) & ~has_nan)]
