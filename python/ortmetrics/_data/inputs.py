"""Matches a parcel's columns to a model's inputs."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data import features
from ortmetrics._data.description import Description
from ortmetrics._data.images.files import holds_images
from ortmetrics._data.images.pixels import Pixels, open_pixels
from ortmetrics._data.labels import require_column
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.text import decoder
from ortmetrics._data.text.model_types import is_encoder
from ortmetrics._data.text.sorting import sizes_of
from ortmetrics._data.text.token_rows import check_lengths
from ortmetrics._data.text.tokens import (
    TextEncoder,
    padded_ids,
    padding_settings,
    refuse_long_rows,
    refuse_padded_ids,
)
from ortmetrics._data.values import Numbers, as_text, holds_lists, stacked
from ortmetrics._errors import DataError, listing
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import Column, dtype_of, on_host


class InputReader:
    """Settles from the first parcel where each input comes from, and then does the same for all."""

    def __init__(
        self,
        model: Description,
        context: Description,
        first: Parcel,
        reserved: set[str],
        label_column: str | None = None,
    ) -> None:
        """`context` supplies the tokenizer and preprocessing. `reserved` columns are taken."""
        self._model, self._context = model, context
        self.numbers = Numbers(missing_ok=True)
        self._text: TextEncoder | None = None
        self.pixels: dict[str, Pixels] = {}
        self._tokens = decoder.token_input(model.inputs)
        self._missing_values = 0
        self._left_out: list[str] = []
        self._inferred_from: set[str] | None = None
        self.settings: dict[str, Any] = {}
        # Where the last batch's tokens are, if it was padded here.
        self.layout: NDArray[np.bool_] | None = None

        self._sources = features.columns_named_for(model.inputs, list(first.columns))
        fed = [spec for spec in model.inputs if not (self._tokens and decoder.is_derived(spec))]
        if given := features.listed_features(context.options):
            chosen = features.given_features(given, fed, first, label_column)
            self._sources |= chosen
            self.settings["feature_columns"] = [
                name for spec in fed for name in chosen.get(spec.name, [])
            ]
        taken = reserved.union(first.index_columns, *self._sources.values())
        spare = [name for name in first.columns if name not in taken]
        missing = [spec for spec in fed if spec.name not in self._sources]
        if len(missing) == 1 and spare and not given:
            self._adopt(missing.pop(), first, spare)
        # A causal model needs no mask, as it never sees the padding on its right.
        is_causal = decoder.predicts_tokens(model) and not is_encoder(model)
        self._can_pad = is_causal or any(spec.name == "attention_mask" for spec in model.inputs)
        self._pads_tokens = self._can_pad and self._is_ragged(first)
        if self._pads_tokens:
            self.settings |= padding_settings(context)
        for spec in model.inputs:
            names = self._sources.get(spec.name, [])
            if names and (pixels := open_pixels(spec, names, first, context)):
                self.pixels[spec.name] = pixels
                self.settings |= pixels.settings
        # Without a mask, padding in the ids would go unnoticed; a causal model does not see it.
        has_mask = self._text or "attention_mask" in first.columns or self._is_ragged(first)
        if not (has_mask or decoder.predicts_tokens(model) or model.options.get("shift_labels")):
            missing += [
                spec
                for spec in model.inputs
                if spec.name == "attention_mask" and spec not in missing
            ]
        if missing:
            raise DataError(
                f"{first.source} has no column for the input "
                f"{listing(spec.name for spec in missing)}; "
                f"its columns are {listing(first.columns)}. Rename them, or set feature_columns"
            )

    @property
    def notes(self) -> list[str]:
        notes = list(self._text.notes) if self._text else []
        if self._left_out:
            notes.append(f"Left out of the features, as an id: {listing(self._left_out)}")
        if self._missing_values:
            notes.append(f"{self._missing_values:,} missing values reached the model as NaN")
        return notes

    def relabelled(self, labels: Column) -> Column:
        """An image processor may renumber the classes of a segmentation mask."""
        for pixels in self.pixels.values():
            labels = pixels.relabelled(labels)
        return labels

    @property
    def ragged_columns(self) -> list[str]:
        """Those of texts or of lists of token ids, if the model takes nothing else."""
        is_free = self._tokens is not None and not self._tokens.size(1)
        others = [spec for spec in self._model.inputs if spec is not self._tokens]
        if not (self._tokens and is_free and all(map(decoder.is_derived, others))):
            return []
        if self._text:
            return self._text.columns
        return self._sources[self._tokens.name] if self._pads_tokens else []

    def measure(self, parcel: Parcel) -> tuple[Parcel, NDArray[np.int64]]:
        """With its texts tokenized, and each row's count of tokens."""
        if self._text:
            parcel = self._text.start(parcel)
            return parcel, sizes_of(parcel.prepared[self._text])
        self.check_columns(parcel)
        return parcel, sizes_of(parcel.columns[self.ragged_columns[0]])

    def column_types(self) -> dict[str, np.dtype[Any] | None]:
        """For each column that feeds an input, the type to parse it as. None leaves it as it is."""
        types: dict[str, np.dtype[Any] | None] = {}
        for spec in self._model.inputs:
            names, pixels = self._sources.get(spec.name, []), self.pixels.get(spec.name)
            has_fixed_shape = len(names) > 1 or (features.width(spec) and not pixels)
            if spec.dtype == object or self._tokens or not has_fixed_shape:
                types |= dict.fromkeys(names)
            else:
                is_whole = spec.dtype.kind in "iu" and not pixels
                types |= dict.fromkeys(names, np.dtype(np.int64 if is_whole else np.float64))
        return types

    def read(self, parcel: Parcel) -> dict[str, Column]:
        specs = {spec.name: spec for spec in self._model.inputs}
        self.check_columns(parcel)
        given: dict[str, Column] = {}
        self.layout = None
        if self._text and self._tokens:
            given = self._text.encode(parcel)
            self.layout = given["attention_mask"].astype(bool)
            given[self._tokens.name] = given.pop("input_ids")
        elif self._pads_tokens or (self._can_pad and self._is_ragged(parcel)):
            given = self._padded_tokens(parcel)
        for name, names in self._sources.items():
            if name in self.pixels:
                numbers = functools.partial(self._numbers_for, parcel, specs[name])
                given[name] = self.pixels[name].read(parcel, numbers)
            elif name not in given:
                given[name] = _side_by_side(parcel, names)
        pad = 0 if self._tokens and "attention_mask" in specs else None
        feeds = {
            name: self._fitted(parcel, specs[name], given[name], pad)
            for name in specs
            if name in given
        }
        for name, names in self._sources.items():
            if name not in self.pixels:
                self._count_missing(parcel, parcel.columns[names[0]], feeds[name])
        if self._tokens:
            mask = feeds.get("attention_mask", self.layout)
            refuse_long_rows(self._context, parcel, feeds[self._tokens.name], mask)
        for name in specs.keys() - feeds.keys():
            assert self._tokens
            shape = tuple(feeds[self._tokens.name].shape)
            feeds[name] = decoder.derive(
                specs[name],
                shape,
                feeds.get("attention_mask"),
                self._context,
                feeds[self._tokens.name],
            )
        return feeds

    def check_columns(self, parcel: Parcel) -> None:
        for names in self._sources.values():
            if absent := [name for name in names if name not in parcel.columns]:
                raise parcel.error(f"the column {absent[0]!r} is missing")
        if self._inferred_from and (new := parcel.columns.keys() - self._inferred_from):
            raise parcel.error(
                f"earlier rows have no column {listing(sorted(new))}, so which columns are "
                "features is unclear; set feature_columns"
            )

    def _count_missing(self, parcel: Parcel, source: Column, feed: Column) -> None:
        """Only in tables: an array of floats has no empty cells, and may be large."""
        is_cells = source.ndim == 1 or dtype_of(source) == object or parcel.unit == "line"
        if is_cells and isinstance(feed, np.ndarray) and feed.dtype.kind == "f":
            self._missing_values += int(np.isnan(feed[: len(parcel) - parcel.padding]).sum())

    def _padded_tokens(self, parcel: Parcel) -> dict[str, Column]:
        """The token ids, and the inputs that go with them, each padded in the same places."""
        assert self._tokens
        columns = {name: _side_by_side(parcel, names) for name, names in self._sources.items()}
        rows = columns.pop(self._tokens.name)
        if "attention_mask" not in parcel.columns:
            refuse_padded_ids(self._context, parcel, rows)
        companions = dict(columns)
        # The data's own mask may hide tokens too, so it is kept apart from that of the padding.
        if "attention_mask" in companions:
            companions["own_mask"] = companions.pop("attention_mask")
        given = padded_ids(self._context, rows, self._tokens.size(1), companions)
        given[self._tokens.name] = given.pop("input_ids")
        if "attention_mask" in given:
            self.layout = given["attention_mask"].astype(bool)
            for name in columns.keys() & {"attention_mask", "token_type_ids"}:
                check_lengths(parcel, self._sources[name][0], self.layout)
            given["attention_mask"] = given.pop("own_mask", given["attention_mask"])
        return given

    def _numbers_for(self, parcel: Parcel, spec: Input) -> Column:
        return self._fitted(parcel, spec, _side_by_side(parcel, self._sources[spec.name]), None)

    def _is_ragged(self, parcel: Parcel) -> bool:
        """Token ids as lists, which may differ in length and are not padded yet."""
        names = self._sources.get(self._tokens.name, []) if self._tokens else []
        column = parcel.columns[names[0]] if len(names) == 1 else None
        return column is not None and column.ndim == 1 and holds_lists(column)

    def _adopt(self, spec: Input, first: Parcel, spare: list[str]) -> None:
        """Finds the one input that no column is named after."""
        images = [name for name in spare if holds_images(first.columns[name])]
        has_words = any(
            dtype_of(c).kind in "OU" and isinstance(c[0], str)
            for c in map(first.columns.__getitem__, spare)
        )
        wants_text = (
            spec.name == "input_ids"
            or self._context.options.get("tokenizer")
            or self._context.options.get("text_columns")
        )
        if spec is self._tokens and has_words and wants_text:
            self._text = TextEncoder(self._context, first, spare, spec.size(1))
            self.settings |= self._text.settings
            return
        given_texts = self._context.options.get("text_columns")
        if len(images) == 1 and len(spec.dims or ()) in (3, 4):
            chosen = images
        elif spec.dtype == object and given_texts:
            chosen = [require_column(first, [name], "the text") for name in given_texts]
            self.settings["text_columns"] = chosen
        else:
            chosen = self._inferred(spec, first, spare)
        self._sources[spec.name] = chosen

    def _inferred(self, spec: Input, first: Parcel, spare: list[str]) -> list[str]:
        # Among inputs that are each named after a column, any other column is the wrong one.
        others = [first.columns[names[0]] for names in self._sources.values()]
        if features.width(spec) == 1 and any(map(features.is_scalar, others)):
            raise DataError(
                f"{first.source} has no column for the input {spec.name!r}; rename one of "
                f"{listing(spare)}, or set feature_columns to it"
            )
        chosen = features.inferred_features(spec, spare, first)
        if len(chosen) > 1:
            self.settings["feature_columns"] = chosen
            self._inferred_from = set(first.columns)
        if features.is_scalar(first.columns[chosen[0]]):
            self._left_out = [name for name in spare if name not in chosen]
        return chosen

    def _fitted(self, parcel: Parcel, spec: Input, column: Column, pad: int | None) -> Column:
        names = self._sources.get(spec.name, [spec.name])
        if spec.categories is not None:
            column = stacked(parcel, names[0], column, None) if holds_lists(column) else column
            column = as_text(parcel, names, column, spec.categories)
        else:
            column = self.numbers.convert(parcel, names, column, spec.dtype, pad)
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
        raise parcel.error(
            f"{listing(names, 3)} has shape {list(column.shape)}, "
            f"and the input {spec.name!r} takes {list(spec.dims)}"
            + "; set feature_columns to all of its features"
            * (not shape)
        )


def _side_by_side(parcel: Parcel, names: list[str]) -> Column:
    if len(names) == 1:
        return parcel.columns[names[0]]
    columns = [on_host(parcel.columns[name]) for name in names]
    for name, column in zip(names, columns, strict=True):
        if column.dtype.kind in "Mm":
            raise parcel.error(f"{name!r} holds dates or times, which are not numbers")
        if column.ndim > 1:
            raise parcel.error(f"{name!r} holds lists, where one number is needed")
    if any(column.dtype.kind in "OUS" for column in columns):
        columns = [column.astype(object) for column in columns]
    return np.stack(columns, 1)
