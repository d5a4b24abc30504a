"""Matches a chunk's columns to a model's inputs."""

import functools
import math
from typing import Any

import numpy as np

from ortmetrics._data import decoder
from ortmetrics._data.arrays import Column, dtype_of, on_host
from ortmetrics._data.chunks import Chunk
from ortmetrics._data.image_files import holds_images
from ortmetrics._data.pixels import Pixels, open_pixels
from ortmetrics._data.tokens import TextEncoder, padded_ids
from ortmetrics._data.values import Numbers
from ortmetrics._errors import DataError, listing
from ortmetrics._subject import Input, Subject


class InputReader:
    """Settles from the first chunk where each input comes from, and then does the same for all."""

    def __init__(
        self, subject: Subject, context: Subject, first: Chunk, reserved: set[str]
    ) -> None:
        """`context` supplies the tokenizer and preprocessing. `reserved` columns are taken."""
        self._subject, self._context = subject, context
        self._numbers = Numbers()
        self._text: TextEncoder | None = None
        self._pixels: dict[str, Pixels] = {}
        self._tokens = decoder.token_input(subject.inputs)
        self.settings: dict[str, Any] = {}

        self._sources = {
            spec.name: [spec.name] for spec in subject.inputs if spec.name in first.columns
        }
        spare = [
            name for name in first.columns if name not in reserved and name not in self._sources
        ]
        missing = [spec for spec in subject.inputs if spec.name not in self._sources]
        if self._tokens:
            missing = [spec for spec in missing if not decoder.is_derived(spec)]
        if len(missing) == 1 and spare:
            self._adopt(missing.pop(), first, spare)
        for spec in subject.inputs:
            names = self._sources.get(spec.name, [])
            if names and (pixels := open_pixels(spec, names, first, context)):
                self._pixels[spec.name] = pixels
                self.settings |= pixels.settings
        # Without a mask, padding in the ids would go unnoticed; a causal model does not see it.
        has_mask = self._text or "attention_mask" in first.columns or self._is_ragged(first)
        if not (has_mask or decoder.predicts_tokens(subject) or subject.options.shift_labels):
            missing += [
                spec
                for spec in subject.inputs
                if spec.name == "attention_mask" and spec not in missing
            ]
        if missing:
            raise DataError(
                f"{first.source} has no column for the input "
                f"{listing(spec.name for spec in missing)}; "
                f"its columns are {listing(first.columns)}"
            )

    @property
    def notes(self) -> list[str]:
        return self._text.notes if self._text else []

    def relabelled(self, labels: Column) -> Column:
        """An image processor may renumber the classes of a segmentation mask."""
        for pixels in self._pixels.values():
            labels = pixels.relabelled(labels)
        return labels

    def read(self, chunk: Chunk) -> dict[str, Column]:
        specs = {spec.name: spec for spec in self._subject.inputs}
        given: dict[str, Column] = {}
        if self._text and self._tokens:
            given = self._text.encode(chunk)
            given[self._tokens.name] = given.pop("input_ids")
        elif self._tokens and "attention_mask" in specs and self._is_ragged(chunk):
            rows = chunk.columns[self._sources[self._tokens.name][0]]
            given = padded_ids(self._context, rows, self._tokens.size(1))
            given[self._tokens.name] = given.pop("input_ids")
        pad = 0 if self._tokens and "attention_mask" in specs else None
        for name, names in self._sources.items():
            if absent := [column for column in names if column not in chunk.columns]:
                raise chunk.error(f"the column {absent[0]!r} is missing")
            if name in self._pixels:
                numbers = functools.partial(self._numbers_for, chunk, specs[name])
                given[name] = self._pixels[name].read(chunk, numbers)
            elif name not in given:
                given[name] = _side_by_side(chunk, names)
        feeds = {
            name: self._fitted(chunk, specs[name], given[name], pad)
            for name in specs
            if name in given
        }
        for name in specs.keys() - feeds.keys():
            assert self._tokens
            shape = tuple(feeds[self._tokens.name].shape)
            feeds[name] = decoder.derive(
                specs[name], shape, feeds.get("attention_mask"), self._context
            )
        return feeds

    def _numbers_for(self, chunk: Chunk, spec: Input) -> Column:
        return self._fitted(chunk, spec, _side_by_side(chunk, self._sources[spec.name]), None)

    def _is_ragged(self, chunk: Chunk) -> bool:
        """Token ids as lists, which may differ in length and are not padded yet."""
        names = self._sources.get(self._tokens.name, []) if self._tokens else []
        column = chunk.columns[names[0]] if len(names) == 1 else None
        return column is not None and dtype_of(column) == object and column.ndim == 1

    def _adopt(self, spec: Input, first: Chunk, spare: list[str]) -> None:
        """Finds the one input that no column is named after."""
        images = [name for name in spare if holds_images(first.columns[name])]
        has_words = any(
            dtype_of(c).kind in "OU" and isinstance(c[0], str)
            for c in map(first.columns.__getitem__, spare)
        )
        wants_text = (
            spec.name == "input_ids"
            or self._context.options.tokenizer
            or self._context.options.text_columns
        )
        if spec is self._tokens and has_words and wants_text:
            self._text = TextEncoder(self._context, first, spare, spec.size(1))
            self.settings |= self._text.settings
            return
        if len(images) == 1 and len(spec.dims or ()) == 4:
            spare = images
        elif spec.dtype == object and self._context.options.text_columns:
            spare = list(self._context.options.text_columns)
        elif len(spare) > 1:
            sizes = [spec.size(axis) for axis in range(1, len(spec.dims or ()))]
            features = math.prod(size or 0 for size in sizes) if spec.dims else 0
            if features not in (0, len(spare)) or any(
                first.columns[name].ndim > 1 for name in spare
            ):
                raise DataError(
                    f"{first.source} has no column {spec.name!r}, and its other {len(spare)} "
                    "columns do not "
                    f"form that input of shape {list(spec.dims or ())}: {listing(spare)}"
                )
        self._sources[spec.name] = spare
        if len(spare) > 1:
            self.settings["features"] = f"{len(spare)} columns from {spare[0]} to {spare[-1]}"

    def _fitted(self, chunk: Chunk, spec: Input, column: Column, pad: int | None) -> Column:
        names = self._sources.get(spec.name, [spec.name])
        if spec.dtype == object:
            column = column.astype(str).astype(object) if column.dtype != object else column
            for row, cells in enumerate(column.reshape(len(column), -1)):
                if not all(isinstance(cell, str) for cell in cells):
                    raise chunk.error(f"{names[0]!r} is {cells[0]!r:.80}, which is not text", row)
        else:
            column = self._numbers.convert(chunk, names, column, spec.dtype, pad)
        if spec.dims is None:
            return column
        sizes = [spec.size(axis) for axis in range(1, len(spec.dims))]
        shape = tuple(column.shape[1:])
        if len(shape) == len(sizes) and all(
            size in (None, got) for size, got in zip(sizes, shape, strict=True)
        ):
            return column
        # Flat features fill any shape of that size. Other shapes may only gain or lose axes of one.
        wanted = [size or 1 for size in sizes]
        wide, wanted_wide = ([size for size in s if size != 1] for s in (shape, wanted))
        if wide == wanted_wide or (len(shape) == 1 and shape[0] == math.prod(wanted)):
            return column.reshape(len(column), *wanted)
        raise chunk.error(
            f"{listing(names, 3)} has shape {list(column.shape)}, "
            f"and the input {spec.name!r} takes {list(spec.dims)}"
        )


def _side_by_side(chunk: Chunk, names: list[str]) -> Column:
    if len(names) == 1:
        return chunk.columns[names[0]]
    columns = [on_host(chunk.columns[name]) for name in names]
    if any(column.dtype.kind in "OUS" for column in columns):
        columns = [column.astype(object) for column in columns]
    return np.stack(columns, 1)
