"""The options that say how to read a model's outputs. A grafted model remembers them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from ortmetrics._options import Option, PathLike, integer, number, text

if TYPE_CHECKING:
    from ortmetrics.ops import ScoreKind

# Those that decide what a graft computes.
STORED = ("output", "axis", "scores", "threshold", "ignore_index", "label_offset")
_CLASSES = "labels of classes"


def _kind(name: str, value: Any) -> str:
    from ortmetrics.ops import check_kind

    return check_kind(value)


class OutputOptions(TypedDict, total=False):
    output: Annotated[str | None, Option("The tensor to score.", text, metavar="NAME")]
    axis: Annotated[
        int | None,
        Option("Its class axis.", integer(), int, applies_to="a tensor with a class axis"),
    ]
    scores: Annotated[
        "ScoreKind | None",
        Option(
            "logits, log_probabilities or probabilities.",
            _kind,
            metavar="KIND",
            applies_to="scores, not to a label, class ids or the margins behind a label",
        ),
    ]
    threshold: Annotated[
        float | None,
        Option("For two classes: above this is class 1.", number, float, applies_to=_CLASSES),
    ]
    ignore_index: Annotated[
        int | None,
        Option("The label of rows to skip. Default: -100.", integer(), int, applies_to=_CLASSES),
    ]
    label_offset: Annotated[
        int | None,
        Option(
            "Added to each label, as for a background class.", integer(), int, applies_to=_CLASSES
        ),
    ]
    classes: Annotated[
        Sequence[str | int] | PathLike | None,
        Option(
            "The model's classes in order: their names, or a file that lists them.",
            metavar="FILE|NAMES",
            applies_to=_CLASSES,
        ),
    ]
