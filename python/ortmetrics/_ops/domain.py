"""The names and marks that every form of every op agrees on."""

from typing import Literal, get_args

from onnx import helper

from ortmetrics._errors import OptionError, listing

DOMAIN = "ai.ortmetrics"
OPSET = helper.make_opsetid(DOMAIN, 1)
MAX_TOP_KS = 256

ScoreKind = Literal["logits", "log_probabilities", "probabilities"]
SCORE_KINDS: tuple[str, ...] = get_args(ScoreKind)

IGNORED_RANK = -1
NAN_RANK = -2
BAD_LABEL_RANK = -3
POISON = -1  # in an integer output, where a float one has NaN


def check_kind(kind: str) -> str:
    """Checks that a kind of scores is one of `SCORE_KINDS`.

    Args:
        kind: The name to check.

    Returns:
        `kind`, unchanged.

    Raises:
        OptionError: It is not one of them. The message lists the choices.

    Example:
        >>> import ortmetrics as om
        >>> om.ops.check_kind("logits")
        'logits'
    """
    if kind not in SCORE_KINDS:
        raise OptionError(f"the kind of scores is {kind!r}; the choices are {listing(SCORE_KINDS)}")
    return kind
