"""Cuts running text into the windows that a language model is scored on."""

import dataclasses
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.arrays import as_column, on_host
from ortmetrics._data.chunks import Chunk, Stream
from ortmetrics._data.decoder import LAST_POSITION_ONLY, token_input
from ortmetrics._data.text_files import TextFile
from ortmetrics._data.tokens import context_length, load_tokenizer, tokenizer_path
from ortmetrics._errors import DataError, ModelError, OptionError
from ortmetrics._subject import Subject

LONGEST_DEFAULT_WINDOW = 2048
_BLOCK_CHARACTERS = 1 << 16
_CONTEXT_CHARACTERS = 1 << 10

_Tokens = Iterator[tuple[NDArray[np.int64], float]]  # some ids, and the share read so far


@dataclasses.dataclass(frozen=True)
class Text:
    """Running text for a language model: a string, a `Path`, or a sequence of token ids."""

    content: Any


def open_text(text: Text, subject: Subject) -> Stream:
    dims = subject.scores.dims
    if len(dims) != 3 or subject.scores.axis != 2 or dims[1] == 1:
        raise ModelError(
            f"{subject.scores.value.name!r} has shape {list(dims)}: {LAST_POSITION_ONLY}"
        )
    spec = token_input(subject.inputs)
    if spec is None:
        raise ModelError("running text needs a model that takes 'input_ids'")
    options, fixed, context = subject.options, spec.size(1), context_length(subject)
    window = options.window or fixed or (context and min(context, LONGEST_DEFAULT_WINDOW))
    if not window:
        raise OptionError("set window: neither the graph nor a config.json gives a context length")
    if (longest := fixed or context) and window > longest:
        raise OptionError(f"window is {window}, and the model takes at most {longest} tokens")
    stride = options.stride or window
    if stride > window:
        raise OptionError(f"stride {stride} is over window {window}, which would skip tokens")

    settings: dict[str, Any] = {"window": window, "stride": stride}
    source = str(text.content) if isinstance(text.content, Path) else "the text"
    if isinstance(text.content, str | Path):
        path = tokenizer_path(subject)
        tokens = _tokenized(text.content, load_tokenizer(path))
        settings["tokenizer"] = str(path)
    else:
        tokens = _given_ids(text.content)
    windows = _windows(tokens, window, stride, subject.ignore_index)
    return Stream(
        _chunks(windows, spec.name, fixed, subject.ignore_index, source), settings, is_text=True
    )


def _given_ids(content: Any) -> _Tokens:
    ids = on_host(as_column(content))
    if ids.size and (ids.dtype.kind not in "iu" or ids.size != ids.shape[-1]):
        raise DataError(f"token ids must be one sequence of integers, not {ids.dtype} {ids.shape}")
    ids = ids.ravel()
    for start in range(0, len(ids), _CONTEXT_CHARACTERS):
        yield ids[start : start + _CONTEXT_CHARACTERS].astype(np.int64), start / len(ids)


def _tokenized(content: str | Path, tokenizer: Any) -> _Tokens:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if isinstance(content, Path):
        with TextFile(content) as file:
            yield from _encoded(file.read, file.progress, tokenizer)
    else:
        stream = io.StringIO(content)
        yield from _encoded(stream.read, lambda: stream.tell() / max(len(content), 1), tokenizer)


def _encoded(read: Callable[[int], str], progress: Callable[[], float], tokenizer: Any) -> _Tokens:
    """The ids that the whole text would get, a block at a time.

    Each block is encoded with context on both sides, and only the tokens in between are kept.
    """
    sample = tokenizer.encode("a")
    opening = len(list(itertools.takewhile(bool, sample.special_tokens_mask)))
    closing = len(list(itertools.takewhile(bool, reversed(sample.special_tokens_mask[opening:]))))
    yield np.array(sample.ids[:opening], np.int64), 0.0
    buffer, kept_from = "", 0
    while True:
        block = read(max(_BLOCK_CHARACTERS, len(buffer)))
        buffer += block
        encoding = tokenizer.encode(buffer, add_special_tokens=False)
        ids, starts = np.array(encoding.ids, np.int64), _starts(encoding)
        if not block:
            yield ids[starts >= kept_from], 1.0
            yield np.array(sample.ids[len(sample.ids) - closing :], np.int64), 1.0
            return
        before_margin = starts[starts <= len(buffer) - _CONTEXT_CHARACTERS]
        cut = int(before_margin[-1]) if len(before_margin) else 0
        restart = max(cut - _CONTEXT_CHARACTERS, 0)
        again = tokenizer.encode(buffer[restart:], add_special_tokens=False)
        # Where a shorter context gives other tokens, as in a very long word, read on instead.
        if cut > kept_from and np.array_equal(
            np.array(again.ids)[_starts(again) >= cut - restart], ids[starts >= cut]
        ):
            yield ids[(starts >= kept_from) & (starts < cut)], progress()
            buffer, kept_from = buffer[restart:], cut - restart


def _starts(encoding: Any) -> NDArray[np.int64]:
    return np.array([start for start, _ in encoding.offsets], np.int64)


def _windows(
    tokens: _Tokens, window: int, stride: int, ignored: int
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64], float]]:
    """Each window's ids, and as labels the next tokens that no earlier window has scored."""
    ids = np.empty(0, np.int64)
    seen = 1  # a window's first token has nothing before it
    done = 0.0

    def cut() -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        labels = np.append(ids[1:window], ignored)
        labels[: seen - 1] = ignored
        return ids[:window], labels

    for more, share in tokens:
        ids = np.concatenate([ids, more])
        while len(ids) >= window:
            done += (share - done) * stride / len(ids)
            yield *cut(), done
            ids, seen = ids[stride:], max(window - stride, 1)
    if len(ids) > seen:
        yield *cut(), 1.0


def _chunks(
    windows: Iterator[tuple[Any, Any, float]],
    name: str,
    length: int | None,
    ignored: int,
    source: str,
) -> Iterator[Chunk]:
    for number, (ids, labels, done) in enumerate(windows):
        padding = (0, (length or len(ids)) - len(ids))
        columns = {
            name: np.pad(ids, padding),
            "attention_mask": np.pad(np.ones_like(ids), padding),
            "labels": np.pad(labels, padding, constant_values=ignored),
        }
        yield Chunk(
            {k: v[None] for k, v in columns.items()}, [number], source, "window", (done, done)
        )
