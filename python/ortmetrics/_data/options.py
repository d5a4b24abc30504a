"""The options that say how to read the data."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from ortmetrics._options import Option, PathLike, integer, one_or_more, path, text

if TYPE_CHECKING:
    from ortmetrics._data.preprocessing.steps import Preprocessing

_RUNNING_TEXT = "running text: a .txt file, a text column, om.Text, or token ids"


def _column(name: str, value: Any) -> str:
    """A position too, as for a CSV with no header."""
    return str(value) if isinstance(value, Integral) else text(name, value)


class SampleOptions(TypedDict, total=False):
    weights: Annotated[str | None, Option("The column of sample weights.", text, metavar="NAME")]
    group_by: Annotated[
        str | None, Option("The column to break results down by.", text, metavar="NAME")
    ]


class DataOptions(SampleOptions, total=False):
    batch_size: Annotated[int | None, Option("Samples or windows in a batch.", integer(1), int)]
    limit: Annotated[
        int | None, Option("Stop after this many samples or windows.", integer(1), int)
    ]
    label_column: Annotated[
        str | None,
        Option(
            "The column of labels. Default: label or labels.",
            _column,
            metavar="NAME",
            applies_to="data with a column of labels",
        ),
    ]
    feature_columns: Annotated[
        Sequence[str] | None,
        Option(
            "The model's features, in order.",
            one_or_more,
            list[str],
            "NAMES",
            applies_to="a table whose columns form one input",
        ),
    ]
    text_columns: Annotated[
        Sequence[str] | None,
        Option(
            "The column of text, or two for a pair.",
            one_or_more,
            list[str],
            "NAMES",
            second_flag="--text-column",
            applies_to="a column of text that the model takes, or has tokenized",
        ),
    ]
    tokenizer: Annotated[
        PathLike | None,
        Option(
            "A tokenizer.json. Default: the one beside the model.",
            path,
            Path,
            applies_to="text that has to be tokenized",
        ),
    ]
    preprocessing: Annotated[
        "Preprocessing | PathLike | None",
        Option(
            "How images are prepared. Default: the config beside the model.",
            flag=Path,
            applies_to="images and pixels",
        ),
    ]
    window: Annotated[
        int | None,
        Option("Tokens in a window of running text.", integer(2), int, applies_to=_RUNNING_TEXT),
    ]
    stride: Annotated[
        int | None,
        Option(
            "Tokens between windows. Default: the window.",
            integer(1),
            int,
            applies_to=_RUNNING_TEXT,
        ),
    ]
    shift_labels: Annotated[
        bool | None,
        Option(
            "Score each next token of the given ids.",
            flag=bool,
            applies_to="batches of token ids, for a model that scores each position",
        ),
    ]
