"""The flags that several commands share. Each mirrors the Python keyword of the same name."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from ortmetrics._errors import OptionError

_Command = TypeVar("_Command", bound=Callable[..., None])


def _flag(kind: Any, help_text: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[
        kind | None, typer.Option(*names, help=help_text, metavar=metavar, show_default=False)
    ]


SCORING = {
    "metrics": _flag(
        list[str],
        "topK, errorK, mrr, ndcgK, nll, perplexity, ece, per_class, balanced_accuracy, f1, miou, "
        "confusion or curve. Repeat it for more.",
        "--metric",
        "-m",
        metavar="NAME",
    ),
    "output": _flag(str, "The tensor to score.", metavar="NAME"),
    "axis": _flag(int, "Its class axis."),
    "scores": _flag(str, "logits, log_probabilities or probabilities.", metavar="KIND"),
    "threshold": _flag(float, "For one score in each row: above this is class 1."),
    "ignore_index": _flag(int, "The label of rows to skip. Default: -100."),
    "label_offset": _flag(int, "Added to each label, as for a background class."),
    "weights": _flag(str, "The column of sample weights.", metavar="NAME"),
    "group_by": _flag(str, "The column to break results down by.", metavar="NAME"),
}

RUNNING = {
    "device": _flag(
        str, "auto, cpu, cuda, cuda:N, or another provider. Default: auto.", metavar="NAME"
    ),
    "threads": _flag(int, "CPU threads for the model."),
    "batch_size": _flag(int, "Samples or windows in a batch."),
    "limit": _flag(int, "Stop after this many samples or windows."),
    "label_column": _flag(str, "Default: label or labels.", metavar="NAME"),
    "text_columns": _flag(
        list[str], "The column of text. Give it twice for a pair.", "--text-column", metavar="NAME"
    ),
    "tokenizer": _flag(Path, "A tokenizer.json. Default: the one beside the model."),
    "window": _flag(int, "Tokens in a window of running text."),
    "stride": _flag(int, "Tokens between windows. Default: the window."),
    "shift_labels": _flag(
        bool, "Score each next token of the given ids.", "--shift-labels/--no-shift-labels"
    ),
    "chunk_rows": _flag(int, "Rows of logits held at once; 0 holds them all."),
    "preprocessing": _flag(
        Path, "A Hugging Face or timm image config. Default: the one beside the model."
    ),
    "resize": _flag(str, "Images: the shorter side, or HEIGHT,WIDTH.", metavar="SIZE"),
    "crop": _flag(str, "Images: the centre crop's side, or HEIGHT,WIDTH.", metavar="SIZE"),
    "interpolation": _flag(
        str, "Images: bilinear (default), bicubic, nearest or lanczos.", metavar="NAME"
    ),
    "scale": _flag(float, "Images: multiplies each pixel. Default: 1/255."),
    "mean": _flag(str, "Images: subtracted after scaling.", metavar="R,G,B"),
    "std": _flag(str, "Images: then divided by this.", metavar="R,G,B"),
}

JsonPath = _flag(str, "Write the result as JSON; - is standard output.", "--json", metavar="PATH")


def with_flags(*groups: dict[str, Any]) -> Callable[[_Command], _Command]:
    """Offers each flag on a command, which receives them as `**flags`."""

    def decorate(command: _Command) -> _Command:
        flags = {name: kind for group in groups for name, kind in group.items()}
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=k)
            for n, k in flags.items()
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ |= flags
        return command

    return decorate


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as Python keywords."""
    given = {name: value for name, value in flags.items() if value is not None}
    if "metrics" in given:
        given["metrics"] = [name.strip() for names in given["metrics"] for name in names.split(",")]
    image = {
        name: given.pop(name)
        for name in ("resize", "crop", "interpolation", "scale", "mean", "std")
        if name in given
    }
    if not image:
        return given
    if "preprocessing" in given:
        raise OptionError("give --preprocessing or the image flags, not both")
    for name, kind in (("resize", int), ("crop", int), ("mean", float), ("std", float)):
        if name not in image:
            continue
        try:
            numbers = tuple(kind(part) for part in image[name].replace("x", ",").split(","))
        except ValueError:
            numbers = ()
        if not 0 < len(numbers) <= (2 if kind is int else 3):
            raise OptionError(f"cannot read --{name} {image[name]!r}; see --help for its form")
        image[name] = numbers[0] if kind is int and len(numbers) == 1 else numbers
    from ortmetrics._data.images import Preprocessing

    return given | {"preprocessing": Preprocessing(**image)}
