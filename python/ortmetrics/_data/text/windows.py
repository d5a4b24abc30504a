"""Cuts running text into the windows that a language model is scored on."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.description import Description
from ortmetrics._data.labels import DEFAULT_NAMES
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.stream import Stream
from ortmetrics._data.text import running_text
from ortmetrics._data.text.columns import as_pair, choose_text_columns, columns_of_text
from ortmetrics._data.text.decoder import LAST_POSITION_ONLY, predicts_tokens, token_input
from ortmetrics._data.text.model_types import context_length, is_encoder
from ortmetrics._data.text.tokenizer import Tokenizer
from ortmetrics._data.text.tokenizer_files import tokenizer_files, tokenizer_settings
from ortmetrics._errors import DataError, ModelError, OptionError, listing
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import as_column, on_host

LONGEST_DEFAULT_WINDOW = 2048
_IDS_AT_A_TIME = 1 << 10

_Tokens = Iterator[tuple[Any, float]]  # some ids, and the share read so far


@dataclasses.dataclass(frozen=True)
class Text:
    """Running text for a language model. As data, a plain string would be a file's name.

    Args:
        content: A string, a `Path`, or a sequence of token ids.

    Example:
        >>> data = om.Text("A string of text.")
    """

    content: Any


def open_text(text: Text, model: Description) -> Stream:
    if isinstance(text.content, Path):
        path = model.files.reads.add(text.content)
        return _open_pieces(running_text.pieces_of_file(path), model, str(path))
    if isinstance(text.content, str):
        return _open_pieces(running_text.pieces_of_string(text.content), model, "the text")
    return _open_ids(text.content, model)


def is_running_text(first: Parcel, model: Description) -> bool:
    """Whether a table's rows are the parts of one text, rather than samples of their own."""
    options, tokens = model.options, token_input(model.inputs)
    if tokens is None or tokens.name in first.columns or "input_ids" in first.columns:
        return False
    if not predicts_tokens(model) or is_encoder(model):
        return False
    if options.get("shift_labels") is not None or options.get("label_column"):
        return False
    # One label for a whole row, as reviews have, cannot be meant for a model that scores tokens.
    labels = [first.columns[name] for name in _label_columns(first)]
    if any(cells.ndim > 1 or isinstance(cells[0], list | np.ndarray) for cells in labels):
        return False
    if given := options.get("text_columns"):
        return len(given) == 1
    texts = columns_of_text(first, _unlabelled_columns(first))
    return bool(texts) and not as_pair(texts)


def open_text_column(parcels: Iterator[Parcel], model: Description) -> Stream:
    """One column's rows as running text, with two newlines between them."""
    parcels = filter(len, parcels)
    first = next(parcels, None)
    if first is None:
        return Stream(parcels)
    for option in ("weights", "group_by"):
        if model.options.get(option):
            raise OptionError(
                f"{option} needs rows, and those of {first.source} are joined into one text; set "
                "shift_labels to True to score each row alone"
            )
    names = choose_text_columns(model, first, _unlabelled_columns(first))
    if len(names) > 1:
        raise OptionError(
            f"running text is one column; set text_columns to one of {listing(names)}"
        )
    pieces = running_text.pieces_of_column(itertools.chain([first], parcels), names[0])
    stream = _open_pieces(pieces, model, f"the text of {first.source}")
    stream.settings |= {"text_columns": names, "rows_joined_by": "two newlines"}
    for name in _label_columns(first):
        stream.notes.append(f"The column {name!r} is not used: each token is scored on the next")
    return stream


def _label_columns(parcel: Parcel) -> list[str]:
    return [name for name in parcel.columns if name.lower() in DEFAULT_NAMES]


def _unlabelled_columns(parcel: Parcel) -> list[str]:
    return [name for name in parcel.columns if name.lower() not in DEFAULT_NAMES]


def _open_pieces(pieces: running_text.Pieces, model: Description, source: str) -> Stream:
    spec = _text_input(model)
    files = tokenizer_files(model)
    tokenizer = Tokenizer(files)
    opening, closing = tokenizer.special_ids()
    tokens = itertools.chain(running_text.tokenized(pieces, tokenizer), [(closing, 1.0)])
    stream = _open_windows(tokens, opening, spec, model, source)
    stream.settings |= tokenizer_settings(files.path)
    return stream


def _open_ids(content: Any, model: Description) -> Stream:
    spec = _text_input(model)
    ids = on_host(as_column(content))
    if ids.size and (ids.dtype.kind not in "iu" or ids.shape[-1:] != (ids.size,)):
        raise DataError(f"token ids must be one sequence of integers, not {ids.dtype} {ids.shape}")
    ids = ids.ravel()
    files = tokenizer_files(model)
    opening = Tokenizer(files).special_ids()[0] if files.may_add_tokens else []
    if ids[: len(opening)].tolist() == opening:
        ids = ids[len(opening) :]  # the first window gets them as the others do
    starts = range(0, len(ids), _IDS_AT_A_TIME)
    tokens = ((ids[start : start + _IDS_AT_A_TIME], start / len(ids)) for start in starts)
    stream = _open_windows(tokens, opening, spec, model, "the text")
    if opening:
        stream.settings |= tokenizer_settings(files.path)
    return stream


def _text_input(model: Description) -> Input:
    dims = model.output_dims
    if len(dims) != 3 or model.class_axis != 2 or dims[1] == 1:
        raise ModelError(f"{model.output_name!r} has shape {list(dims)}: {LAST_POSITION_ONLY}")
    spec = token_input(model.inputs)
    if spec is None:
        raise ModelError("running text needs a model that takes 'input_ids'")
    return spec


def _open_windows(
    tokens: _Tokens, opening: list[int], spec: Input, model: Description, source: str
) -> Stream:
    """`opening` are the ids, such as BOS, that start every window."""
    options, fixed, context = model.options, spec.size(1), context_length(model)
    window = options.get("window") or fixed or (context and min(context, LONGEST_DEFAULT_WINDOW))
    if not window:
        raise OptionError("set window: neither the graph nor a config.json gives a context length")
    if (longest := fixed or context) and window > longest:
        raise OptionError(f"window is {window}, and the model takes at most {longest} tokens")
    if window <= len(opening):
        raise OptionError(f"window is {window}, which the tokenizer's opening tokens fill")
    stride = options.get("stride") or window
    if stride > window:
        raise OptionError(f"stride {stride} is over window {window}, which would skip tokens")
    stride = min(stride, window - len(opening))

    settings: dict[str, Any] = {"window": window, "stride": stride}
    if opening:
        settings["bos_ids"] = opening
    windows = _windows(tokens, opening, window, stride, model.ignore_index)
    return Stream(
        _parcels(windows, spec.name, fixed, model.ignore_index, source), settings, is_text=True
    )


def _windows(
    tokens: _Tokens, opening: list[int], window: int, stride: int, ignored: int
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64], float]]:
    """Each window's ids, and as labels the next tokens that no earlier window has scored."""
    room = window - len(opening)  # for the text
    unscorable = 0 if opening else 1  # a window's first token has nothing before it
    ids = np.empty(0, np.int64)
    skipped = unscorable  # how many of `ids` the next window leaves unscored
    done = 0.0

    def cut() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        inputs = np.concatenate([np.array(opening, np.int64), ids[:room]])
        labels = np.append(inputs[1:], ignored)
        labels[: len(opening) + skipped - 1] = ignored
        return inputs, labels

    for more, share in tokens:
        ids = np.concatenate([ids, np.array(more, np.int64)])
        while len(ids) >= room:
            done += (share - done) * stride / len(ids)
            yield *cut(), done
            ids, skipped = ids[stride:], max(room - stride, unscorable)
    if len(ids) > skipped:
        yield *cut(), 1.0


def _parcels(
    windows: Iterator[tuple[Any, Any, float]],
    name: str,
    length: int | None,
    ignored: int,
    source: str,
) -> Iterator[Parcel]:
    for number, (ids, labels, done) in enumerate(windows):
        padding = (0, (length or len(ids)) - len(ids))
        columns = {
            name: np.pad(ids, padding),
            "attention_mask": np.pad(np.ones_like(ids), padding),
            "labels": np.pad(labels, padding, constant_values=ignored),
        }
        yield Parcel(
            {k: v[None] for k, v in columns.items()}, [number], source, "window", (done, done)
        )
