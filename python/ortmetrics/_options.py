"""How options are declared. Each part lists its own in a TypedDict, with an `Option` for each.

That one declaration gives the typed keyword, its checks, its help text and its flag. The modules
that hold them import nothing heavy, so that `ortmetrics --help` is quick.
"""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from ortmetrics._errors import OptionError, listing

PathLike = str | os.PathLike[str]

_Options = TypeVar("_Options", bound=Mapping[str, Any])
# Takes an option's name and value. Returns the value in its plain form, or raises.
Check = Callable[[str, Any], Any]


def _any(name: str, value: Any) -> Any:
    return value


@dataclasses.dataclass(frozen=True)
class Option:
    help: str
    check: Check = _any
    flag: Any = str  # what the command line reads it as, or None if it has no flag
    metavar: str | None = None
    second_flag: str | None = None
    # For an option that a run may have no use for: what it needs of the model and the data.
    applies_to: str | None = None


def declared(kind: type) -> dict[str, Option]:
    return {name: hint.__metadata__[0] for name, hint in kind.__annotations__.items()}


def checked(kind: type[_Options], given: Mapping[str, Any]) -> _Options:
    """The options that were given, in their plain forms. None is the same as leaving one out."""
    options = declared(kind)
    if unknown := given.keys() - options.keys():
        raise OptionError(
            f"unknown option {listing(unknown)}; the choices are {listing(options, 99)}"
        )
    plain = {n: options[n].check(n, value) for n, value in given.items() if value is not None}
    return cast(_Options, plain)


def part(kind: type[_Options], options: Mapping[str, Any]) -> _Options:
    """Those that belong to one part."""
    return cast(_Options, {name: options[name] for name in options.keys() & declared(kind).keys()})


def check_used(kind: type, given: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """A run states the options that it applied. Any other would be accepted and ignored."""
    for name, option in declared(kind).items():
        if option.applies_to and name in given and settings.get(name) is None:
            raise OptionError(f"{name} has no effect here: it applies only to {option.applies_to}")


def integer(least: int | None = None) -> Check:
    def check(name: str, value: Any) -> int:
        if not isinstance(value, Integral) or abs(int(value)) >= 2**62:
            raise OptionError(f"{name} is {value!r}, but must be an integer below 2**62")
        if least is not None and int(value) < least:
            raise OptionError(f"{name} is {value}, but must be at least {least}")
        return int(value)

    return check


def number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or math.isnan(value):
        raise OptionError(f"{name} is {value!r}, but must be a number")
    return float(value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise OptionError(f"{name} must be a name, not {type(value).__name__}")
    return value


def one_or_more(name: str, value: Any) -> Iterable[Any]:
    return [value] if isinstance(value, str) else value


def path(name: str, value: Any) -> PathLike:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"{name} must be a path, not {type(value).__name__}")
    return value
