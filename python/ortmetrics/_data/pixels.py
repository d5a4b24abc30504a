"""Prepares the columns that feed an image input."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ortmetrics._data.arrays import Column
from ortmetrics._data.chunks import Chunk
from ortmetrics._data.image_files import ImageLoader, holds_images
from ortmetrics._data.images import preprocessing_for
from ortmetrics._subject import Input, Subject


class Pixels:
    def __init__(self, spec: Input, column: str, context: Subject) -> None:
        preprocessing = preprocessing_for(context)
        self._loader = ImageLoader(spec, column, preprocessing)
        self.settings: dict[str, Any] = {"preprocessing": dataclasses.asdict(preprocessing)}

    def read(self, chunk: Chunk, numbers: Callable[[], Column]) -> Column:
        """`numbers` gives the columns as they are, in the input's shape and type."""
        return self._loader.load(chunk)

    def relabelled(self, labels: Column) -> Column:
        return labels


def open_pixels(spec: Input, columns: list[str], first: Chunk, context: Subject) -> Pixels | None:
    """None if the columns feed the input as they are."""
    if len(spec.dims or ()) == 4 and holds_images(first.columns[columns[0]]):
        return Pixels(spec, columns[0], context)
    return None
