"""Tokenizes a text of any length in flat memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ortmetrics._data.parcels import Parcel
from ortmetrics._data.text.columns import texts_in
from ortmetrics._data.text.tokenizer import Tokenizer, shared_start
from ortmetrics._text_files import text_file

_BLOCK_CHARACTERS = 1 << 16
_CONTEXT_CHARACTERS = 1 << 10
_ROW_SEPARATOR = "\n\n"

Pieces = Iterator[tuple[str, float]]  # some of the text, and the share read so far


def pieces_of_file(path: Path) -> Pieces:
    with text_file(path) as file:
        while piece := file.read(_BLOCK_CHARACTERS):
            yield piece, file.progress()


def pieces_of_string(text: str) -> Pieces:
    for start in range(0, len(text), _BLOCK_CHARACTERS):
        end = min(start + _BLOCK_CHARACTERS, len(text))
        yield text[start:end], end / len(text)


def pieces_of_column(parcels: Iterable[Parcel], name: str) -> Pieces:
    separator = ""
    for parcel in parcels:
        before, after = parcel.progress or (0.0, 0.0)
        for row, text in enumerate(texts_in(parcel, name), 1):
            for piece, _ in pieces_of_string(separator + text):
                yield piece, before + (after - before) * row / len(parcel)
            separator = _ROW_SEPARATOR


def tokenized(pieces: Pieces, tokenizer: Tokenizer) -> Iterator[tuple[list[int], float]]:
    """The ids that the whole text would get, without special tokens, and the share read so far.

    A token can depend on the text on both sides of it, so the end of each block is encoded again as
    the start of the next.
    """
    text = ""
    done = 0  # how many of the tokens of `text` are already out
    block_size = _BLOCK_CHARACTERS
    for piece, share in pieces:
        text += piece
        if len(text) < block_size:
            continue
        ids = tokenizer.plain_ids(text)
        tail = text[-2 * _CONTEXT_CHARACTERS :]
        tail_ids = tokenizer.plain_ids(tail)
        # The tokens of the tail's first half that its second half leaves unchanged are final.
        final = shared_start(tail_ids, tokenizer.plain_ids(tail[:_CONTEXT_CHARACTERS]))
        waiting = tail_ids[final:]
        cut = len(ids) - len(waiting)
        if waiting and cut >= done and ids[cut:] == waiting:
            yield ids[done:cut], share
            text, done, block_size = tail, final, _BLOCK_CHARACTERS
        else:  # the tail alone gives other tokens, as in a very long word
            block_size = 2 * len(text)
    yield tokenizer.plain_ids(text)[done:], 1.0
