"""The flags that several commands share. Each mirrors the Python keyword of the same name."""

import inspect
from collections.abc import Callable
from itertools import pairwise, takewhile
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from ortmetrics._engine.options import GraftOptions, RunOptions
from ortmetrics._errors import OptionError
from ortmetrics._options import declared

_Command = TypeVar("_Command", bound=Callable[..., None])


def _flag(kind: Any, help_text: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[
        kind | None, typer.Option(*names, help=help_text, metavar=metavar, show_default=False)
    ]


def _flags_of(options: type) -> dict[str, Any]:
    flags = {}
    for keyword, option in declared(options).items():
        name = keyword.replace("_", "-")
        names = [f"--{name}/--no-{name}" if option.flag is bool else f"--{name}"]
        names += [option.second_flag] if option.second_flag else []
        help_text = option.help + " Repeat it for more." * (option.flag == list[str])
        if option.flag is not None:
            flags[keyword] = _flag(option.flag, help_text, *names, metavar=option.metavar)
    return flags


_METRICS = {
    "metrics": _flag(
        list[str],
        "topK, errorK, mrr, ndcgK, nll, perplexity, ece, per_class, balanced_accuracy, f1, miou, "
        "confusion or curve. Repeat it for more.",
        "--metrics",
        "--metric",
        "-m",
        metavar="NAME",
    ),
}
# These build a Python object: `session_options`, or `preprocessing`.
_PARTS = {
    "graph_optimization": _flag(
        str, "disable, basic, extended or all. Default: all.", metavar="LEVEL"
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

GRAFT_FLAGS = _METRICS | _flags_of(GraftOptions)
RUN_FLAGS = _METRICS | _flags_of(RunOptions) | _PARTS
JsonPath = _flag(str, "Write the result as JSON; - is standard output.", "--json", metavar="PATH")


def with_flags(flags: dict[str, Any]) -> Callable[[_Command], _Command]:
    """Offers each flag on a command, which receives them as `**flags`."""

    def decorate(command: _Command) -> _Command:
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
