"""Turns parcels into batches: each model's feeds, with the labels, weights and groups."""

import dataclasses
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.description import Description
from ortmetrics._data.inputs import InputReader
from ortmetrics._data.labels import find_column, label_names, require_column
from ortmetrics._data.needs import Needs
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.stream import Stream
from ortmetrics._data.text import decoder
from ortmetrics._data.text.token_rows import check_lengths, laid_out
from ortmetrics._data.values import Numbers, distinct_texts, holds_lists, stacked
from ortmetrics._errors import OptionError
from ortmetrics._runtime.arrays import Column, on_host


@dataclasses.dataclass(frozen=True)
class Batch:
    """For a frozen batch size, the arrays go on past the parcel's length, with ignored labels."""

    parcel: Parcel
    feeds: list[dict[str, Column]]  # for each model
    labels: Column  # without a label column, it only marks the ignored rows
    weights: NDArray[np.float64] | None
    groups: NDArray[np.int64] | None
    group_names: Sequence[str]

    @property
    def extras(self) -> dict[str, Column]:
        extras = {"labels": self.labels, "weights": self.weights, "groups": self.groups}
        return {role: value for role, value in extras.items() if value is not None}


def frozen_batch(models: Sequence[Description]) -> int | None:
    sizes = {model.frozen_batch for model in models} - {None}
    if len(sizes) > 1:
        raise OptionError(
            f"the models have different frozen batch sizes: {sorted(filter(None, sizes))}"
        )
    return sizes.pop() if sizes else None


class BatchMaker:
    """The first model supplies the options, the tokenizer and the class names."""

    def __init__(
        self, models: Sequence[Description], stream: Stream, first: Parcel, needs_labels: bool
    ) -> None:
        self._model = model = models[0]
        options = model.options
        self._frozen = frozen_batch(models)
        self._is_text = stream.is_text
        for name in ("label_column", "shift_labels"):
            if stream.is_text and options.get(name) is not None:
                raise OptionError(
                    f"{name} has no effect on running text, whose labels are its next tokens"
                )
        names = label_names(options)
        self._label_column = find_column(first, names)
        if options.get("label_column") or (needs_labels and not options.get("shift_labels")):
            advice = ". Set label_column to the one that holds them"
            self._label_column = require_column(first, names, "the labels", advice)
        weights, groups = options.get("weights"), options.get("group_by")
        self._weights = weights and require_column(first, [weights], "the weights")
        self._groups = groups and require_column(first, [groups], "the groups")
        reserved = {name for name in (self._label_column, self._weights, self._groups) if name}
        self._labels = model.label_reader(
            model, stream.folder_classes if self._label_column else None
        )
        self._numbers = Numbers()
        self._readers = [
            InputReader(other, model, first, reserved, self._label_column)
            if other is model or other.inputs != model.inputs
            else None  # the same inputs are prepared once
            for other in models
        ]
        self._checked_shift = stream.is_text or options.get("shift_labels") is not None
        if stream.needs:
            self._tell(stream.needs)

    @property
    def has_labels(self) -> bool:
        return bool(self._label_column or self._model.options.get("shift_labels"))

    @property
    def settings(self) -> dict[str, Any]:
        """How the data was read, as the report states it."""
        settings = dict(self.reader.settings)
        if self._label_column and not self._is_text:
            settings["label_column"] = self._label_column
            settings |= self._labels.settings
        return settings

    @property
    def notes(self) -> list[str]:
        return [*self._labels.notes, *self.reader.notes]

    @property
    def readers(self) -> list[InputReader]:
        return [reader for reader in self._readers if reader]

    @property
    def reader(self) -> InputReader:
        return self.readers[0]

    def _tell(self, needs: Needs) -> None:
        needs.as_written = {name for name in (self._label_column, self._groups) if name}
        for types in (reader.column_types() for reader in self.readers):
            needs.as_written |= {name for name in types if types[name] is None}
            for name, dtype in types.items():
                if dtype is not None and needs.numbers.setdefault(name, dtype) != dtype:
                    needs.as_written.add(name)
        for name in needs.as_written:
            needs.numbers.pop(name, None)
        needs.parser, needs.is_known = self.reader.numbers, True

    def make(self, parcel: Parcel) -> Batch:
        count = len(parcel)
        padded = parcel
        if self._frozen and count < self._frozen:
            padded = parcel.take(np.minimum(np.arange(self._frozen), count - 1))
            padded = dataclasses.replace(padded, padding=self._frozen - count)
        for name in filter(None, (self._label_column, self._weights, self._groups)):
            if name not in parcel.columns:
                raise parcel.error(f"the column {name!r} is missing")
        feeds: list[dict[str, Column]] = []
        for reader in self._readers:
            feeds.append(reader.read(padded) if reader else feeds[0])
        labels = self._read_labels(padded, feeds[0])
        if padded is not parcel:
            labels = labels.copy()
            labels[count:] = self._model.ignore_index
        return Batch(parcel, feeds, labels, self._read_weights(padded), *self._read_groups(padded))

    def _read_labels(self, parcel: Parcel, feeds: dict[str, Column]) -> Column:
        model = self._model
        shift = model.options.get("shift_labels") and not self._is_text
        tokens = decoder.token_input(model.inputs)
        mask = feeds.get("attention_mask", parcel.columns.get("attention_mask", self.reader.layout))
        if mask is not None and holds_lists(mask):
            mask = stacked(parcel, "attention_mask", mask, pad=0)
        rank = len(model.row_dims)
        if shift and (tokens is None or rank != 2):
            raise OptionError(
                "shift_labels needs a model that takes token ids and scores each position"
            )
        if self._label_column:
            column = parcel.columns[self._label_column]
            labels = self._labels.read(
                parcel, self._label_column, column, not (self._frozen or shift)
            )
            labels = self.reader.relabelled(labels)
            if (layout := self.reader.layout) is not None and rank == 2:
                check_lengths(parcel, self._label_column, layout)
                labels = laid_out(self._in_row_shape(parcel, labels), layout, model.ignore_index)
        elif shift and tokens:
            labels = feeds[tokens.name]
        else:
            counted = (
                on_host(mask) != 0 if mask is not None and rank == 2 else np.ones(len(parcel), bool)
            )
            counted = counted.reshape(*counted.shape, *[1] * (rank - counted.ndim))
            return np.where(counted, 0 if model.ignore_index else 1, model.ignore_index)
        labels = self._in_row_shape(parcel, labels)
        if shift:
            return decoder.shifted(on_host(labels), mask, model.ignore_index)
        if not self._checked_shift and tokens and decoder.predicts_tokens(model):
            self._checked_shift = True
            ids, wanted = on_host(feeds[tokens.name]), on_host(labels)
            scored = wanted != model.ignore_index
            if ids.shape == wanted.shape and scored.sum() > 1 and (ids == wanted)[scored].all():
                raise OptionError(
                    "the labels equal the input ids; set shift_labels to True to score each next "
                    "token, or to False to use them as they are"
                )
        return labels

    def _in_row_shape(self, parcel: Parcel, labels: Column) -> Column:
        model = self._model
        shape, rank = tuple(labels.shape), len(model.row_dims)
        if len(shape) == rank:
            return labels
        if rank == 1 and all(size == 1 for size in shape[1:]):
            return labels.reshape(-1)
        if len(shape) == rank + 1 and model.class_axis and shape[model.class_axis] == 1:
            return labels.reshape(*shape[: model.class_axis], *shape[model.class_axis + 1 :])
        raise parcel.error(
            f"the labels have shape {list(shape)}, and scores of shape {list(model.output_dims)} "
            f"need class ids of shape {list(model.row_dims)}"
        )

    def _per_sample(self, parcel: Parcel, name: str) -> NDArray[Any]:
        column = on_host(parcel.columns[name])
        if column.size != len(column):
            raise parcel.error(
                f"{name!r} has shape {list(column.shape)}, but takes one value for each sample"
            )
        return column.reshape(-1)

    def _read_weights(self, parcel: Parcel) -> NDArray[np.float64] | None:
        if not (name := self._weights):
            return None
        weights = self._numbers.convert(
            parcel, [name], self._per_sample(parcel, name), np.dtype(np.float64)
        )
        if (bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))).size:
            raise parcel.error(
                f"{name!r} is {weights[bad[0]]}, but must be finite and not negative", int(bad[0])
            )
        return weights

    def _read_groups(self, parcel: Parcel) -> tuple[NDArray[np.int64] | None, list[str]]:
        if not (name := self._groups):
            return None, []
        column = self._per_sample(parcel, name)
        texts, positions = distinct_texts(column)
        if column.dtype == object:
            texts = [normalize("NFC", text).strip() for text in texts]
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        return np.array([places[text] for text in texts])[positions], list(places)
