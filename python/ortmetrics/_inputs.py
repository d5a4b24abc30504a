"""What a model's input takes. The model says it, and the data is made to fit."""

import dataclasses
from typing import Any

import numpy as np

Dim = int | str | None  # a size, the name of one, or unknown


@dataclasses.dataclass(frozen=True)
class Categories:
    missing: str | None  # the text that stands for a missing value, if the graph has one
    known: frozenset[str]


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    dims: tuple[Dim, ...] | None
    categories: Categories | None = None  # for an input of text

    def size(self, axis: int) -> int | None:
        """None unless the graph fixes it."""
        dim = self.dims[axis] if self.dims and axis < len(self.dims) else None
        return dim if isinstance(dim, int) else None
