"""Lets a public module present what the ops' modules define as its own."""

import sys
from types import FunctionType


def adopt(module: str) -> None:
    """Gives each exported function and class the name that `help`, errors and pickle should use."""
    front = sys.modules[module]
    for name in front.__all__:
        if isinstance(member := getattr(front, name), FunctionType | type):
            member.__module__, member.__name__, member.__qualname__ = module, name, name
