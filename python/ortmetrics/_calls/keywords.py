"""Shows a call's options in `help()`, in notebooks and in editors that read signatures."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from ortmetrics._options import declared

_Call = TypeVar("_Call", bound=Callable[..., Any])


def with_options(kind: type) -> Callable[[_Call], _Call]:
    """Spells out `**options` in the signature, and in the docstring's line for it."""

    def decorate(call: _Call) -> _Call:
        signature = inspect.signature(call)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        lines = []
        for name, option in declared(kind).items():
            hint = kind.__annotations__[name].__origin__
            shown = getattr(hint, "__forward_arg__", hint)
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=None, annotation=shown))
            lines.append(f"{name}: {option.help}")
        call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        listed = textwrap.indent("\n".join(lines), "    ")
        call.__doc__ = (inspect.getdoc(call) or "").replace("    **options", listed)
        return call

    return decorate
