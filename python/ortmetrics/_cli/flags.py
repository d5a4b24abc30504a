"""The flags that several commands share. Each mirrors the Python keyword of the same name."""

import inspect
from collections.abc import Callable
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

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
        "--metrics",
        "--metric",
        "-m",
        metavar="NAME",
    ),
    "output": _flag(str, "The tensor to score.", metavar="NAME"),
    "axis": _flag(int, "Its class axis."),
    "scores": _flag(str, "logits, log_probabilities or probabilities.", metavar="KIND"),
    "threshold": _flag(float, "For two classes: above this is class 1."),
    "ignore_index": _flag(int, "The label of rows to skip. Default: -100."),
    "label_offset": _flag(int, "Added to each label, as for a background class."),
    "classes": _flag(
        str, "The model's classes in order: a file, or names with commas.", metavar="FILE|NAMES"
    ),
    "weights": _flag(str, "The column of sample weights.", metavar="NAME"),
    "group_by": _flag(str, "The column to break results down by.", metavar="NAME"),
}

RUNNING = {
    "device": _flag(
        str, "auto, cpu, cuda, cuda:N, or another provider. Default: auto.", metavar="NAME"
    ),
    "providers": _flag(
        list[str],
        "An ONNX Runtime provider, in place of --device. Repeat it, in order of preference.",
        "--providers",
        "--provider",
        metavar="NAME",
    ),
    "provider_options": _flag(
        list[str],
        "An option of the first provider, or of --device. Repeat it for more.",
        "--provider-options",
        "--provider-option",
        metavar="KEY=VALUE",
    ),
    "graph_optimization": _flag(
        str, "disable, basic, extended or all. Default: all.", metavar="LEVEL"
    ),
    "session_options": _flag(
        list[str],
        "A config entry of ONNX Runtime's session. Repeat it for more.",
        "--session-options",
        "--session-option",
        metavar="KEY=VALUE",
    ),
    "threads": _flag(int, "CPU threads for the model."),
    "batch_size": _flag(int, "Samples or windows in a batch."),
    "limit": _flag(int, "Stop after this many samples or windows."),
    "label_column": _flag(str, "Default: label or labels.", metavar="NAME"),
    "feature_columns": _flag(
        list[str], "The model's features, in order. Repeat it, or use commas.", metavar="NAMES"
    ),
    "text_columns": _flag(
        list[str],
        "The column of text, or two for a pair. Repeat it, or use commas.",
        "--text-columns",
        "--text-column",
        metavar="NAMES",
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
    "channel_order": _flag(str, "Images: RGB (default) or BGR.", metavar="ORDER"),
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


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left alone, a flag whose value was forgotten would take the next flag for it."""
        flags = {
            name: option
            for option in self.get_params(ctx)
            for name in (*option.opts, *option.secondary_opts)
            if name.startswith("-")
        }
        for name, following in pairwise(takewhile(lambda word: word != "--", args)):
            takes_value = name in flags and not getattr(flags[name], "is_flag", False)
            if takes_value and (following.startswith("--") or following in flags):
                raise OptionError(f"{name} needs a value, and {following} is a flag")
        return super().parse_args(ctx, args)
