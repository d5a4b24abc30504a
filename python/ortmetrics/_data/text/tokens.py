"""Rows of text, or of token ids, as the padded arrays that a model takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.description import Description
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.text import decoder
from ortmetrics._data.text.columns import choose_text_columns, texts_in
from ortmetrics._data.text.model_types import context_length, has_position_table
from ortmetrics._data.text.padding import Padding, notices_padding, padding_side
from ortmetrics._data.text.tokenizer import Tokenizer
from ortmetrics._data.text.tokenizer_files import tokenizer_files, tokenizer_settings
from ortmetrics._runtime.arrays import Column, on_host


def padding_changes_results(model: Description) -> bool:
    """Whether a row's score can depend on the lengths of the other rows in its batch."""
    tokens, options = decoder.token_input(model.inputs), model.options
    if tokens is None or tokens.size(1):
        return False
    has_mask = any(spec.name == "attention_mask" for spec in model.inputs)
    is_padded = (
        tokens.name == "input_ids"
        or has_mask
        or options.get("tokenizer")
        or options.get("text_columns")
    )
    return bool(is_padded) and notices_padding(model)


class TextEncoder:
    def __init__(
        self, model: Description, parcel: Parcel, spare: list[str], length: int | None
    ) -> None:
        """`spare` are the columns with no other use. `length` is the model's, if it is fixed."""
        self._model, self._length = model, length
        self.columns = choose_text_columns(model, parcel, spare)
        self._files = tokenizer_files(model)
        self._tokenizer = Tokenizer(self._files)
        limits = [length, self._files.longest, context_length(model)]
        self._longest = min(filter(None, limits), default=None)
        self._truncated = 0

    @property
    def settings(self) -> dict[str, Any]:
        settings = padding_settings(self._model) | {"text_columns": self.columns}
        if self._longest and self._files.truncation_side == "left":
            settings["truncation_side"] = "left"
        return settings

    @property
    def notes(self) -> list[str]:
        if not self._truncated:
            return []
        texts = "1 text was" if self._truncated == 1 else f"{self._truncated:,} texts were"
        return [f"{texts} cut to {self._longest} tokens"]

    def start(self, parcel: Parcel) -> Parcel:
        """Tokenizes its texts, for `encode` to pad."""
        encodings, were_cut = self._encodings(parcel)
        return parcel.with_prepared(self, encodings).with_prepared((self, "cut"), were_cut)

    def encode(self, parcel: Parcel) -> dict[str, NDArray[Any]]:
        prepared = (parcel if self in parcel.prepared else self.start(parcel)).prepared
        encodings = prepared[self]
        self._truncated += sum(prepared[self, "cut"][: len(parcel) - parcel.padding])
        ids = [encoding.ids for encoding in encodings]
        padding = Padding(self._model, [len(row) for row in ids], self._length)
        if self._files.passes_type_ids:
            type_ids = padding.apply([encoding.type_ids for encoding in encodings], 0)
        else:
            type_ids = np.zeros(padding.mask.shape, np.int64)
        return {
            "input_ids": padding.apply(ids, padding.pad_id),
            "attention_mask": padding.mask.astype(np.int64),
            "token_type_ids": type_ids,
        }

    def _encodings(self, parcel: Parcel) -> tuple[list[Any], list[bool]]:
        """And whether each text was cut."""
        columns = [texts_in(parcel, name) for name in self.columns]
        texts = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        if self._longest is None:
            return self._tokenizer.encode(texts), [False] * len(texts)
        # The library does not tell which texts it cut, so it is first allowed one token more.
        encodings = self._tokenizer.encode(texts, self._longest + 1)
        were_cut = [len(found) > self._longest for found in encodings]
        long_rows = [row for row, was_cut in enumerate(were_cut) if was_cut]
        shortened = self._tokenizer.encode([texts[row] for row in long_rows], self._longest)
        for row, encoding in zip(long_rows, shortened, strict=True):
            encodings[row] = encoding
        return encodings, were_cut


def padding_settings(model: Description) -> dict[str, Any]:
    """What the report states of rows that were padded."""
    path = tokenizer_files(model).path
    settings = tokenizer_settings(path) if path else {}
    if padding_side(model) == "left":
        settings["padding_side"] = "left"
    return settings


def padded_ids(
    model: Description,
    rows: NDArray[Any],
    length: int | None,
    companions: Mapping[str, Any] | None = None,
) -> dict[str, NDArray[Any]]:
    """Lists of token ids as `input_ids` and `attention_mask`. `length` is the model's, if fixed.

    `companions` are the data's own columns for other inputs. Those with a value for each token are
    padded alike, and returned too.
    """
    lengths = _lengths(rows)
    if lengths is None:  # the caller's conversion to numbers names the bad cell
        return {"input_ids": rows}
    padding = Padding(model, lengths, length)
    padded = {
        "input_ids": padding.apply(list(rows), padding.pad_id),
        "attention_mask": padding.mask,
    }
    for name, column in (companions or {}).items():
        padded[name] = padding.apply(column, 0) if _lengths(column) == lengths else column
    return padded


def refuse_padded_ids(model: Description, parcel: Parcel, rows: NDArray[Any]) -> None:
    """Lists that come with no mask get one that attends to every id."""
    if _lengths(rows) is None:
        return
    padding = [tokenizer_files(model).pad_id or 0] * 2  # once may be an end-of-text token
    for row, ids in enumerate(rows):
        if padding in (list(ids[:2]), list(ids[-2:])):
            raise parcel.error(
                "the token ids seem to be padded already; give their attention_mask as a column",
                row,
            )


def refuse_long_rows(model: Description, parcel: Parcel, ids: Column, mask: Column | None) -> None:
    """On CUDA, a position past the model's table would silently embed as zeros."""
    longest = context_length(model)
    if not longest or ids.ndim != 2 or ids.shape[1] <= longest or not has_position_table(model):
        return
    is_token = np.ones(ids.shape, bool) if mask is None else on_host(mask) != 0
    for row, count in enumerate(is_token.sum(1)):
        if count > longest:
            raise parcel.error(
                f"there are {count} token ids, and the model takes at most {longest}; "
                "tokenize with truncation",
                row,
            )


def _lengths(rows: Any) -> list[int] | None:
    """None unless every row is a flat list."""
    try:
        shapes = [np.shape(row) for row in rows]
    except ValueError:  # lists within lists, of unequal length
        return None
    return [shape[0] for shape in shapes] if all(len(shape) == 1 for shape in shapes) else None
