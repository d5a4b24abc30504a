"""Finds the columns of a table that hold its text."""

import re

from ortmetrics._data.description import Description
from ortmetrics._data.features import is_id_name, is_scalar
from ortmetrics._data.labels import require_column
from ortmetrics._data.parcels import Parcel
from ortmetrics._errors import DataError, OptionError, listing

_WORDS = re.compile(r"[^\d\s.,+-]")  # anything but numerals
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # JSON can spell half a character
_WORD_LISTS = (
    "and a text is one string. Lists of words are not tokenized: give input_ids, with a label for "
    "each token, and -100 for those to skip"
)
_PAIRS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text", "text_pair"),
]


def choose_text_columns(model: Description, parcel: Parcel, spare: list[str]) -> list[str]:
    """One column, or the two of a pair. `spare` are the columns with no other use."""
    if given := model.options.get("text_columns"):
        if len(given) > 2:
            raise OptionError("text_columns takes one column, or the two of a pair")
        return [require_column(parcel, [name], "the text") for name in given]
    spare = [name for name in spare if not is_id_name(name)]
    texts = columns_of_text(parcel, spare)
    if not texts and (lists := [name for name in spare if not is_scalar(parcel.columns[name])]):
        raise parcel.error(f"{lists[0]!r} holds lists, {_WORD_LISTS}")
    if pair := as_pair(texts):
        return pair
    if len(texts) != 1:
        raise DataError(
            f"{parcel.source} has no 'input_ids', and which column holds the text is unclear; set "
            f"text_columns to one or two of {listing(texts or spare)}"
        )
    return texts


def columns_of_text(parcel: Parcel, spare: list[str]) -> list[str]:
    """Those that have words. If none has, as a first row may be blank, those that have strings."""
    strings = {
        name: [cell for cell in parcel.columns[name] if isinstance(cell, str)]
        for name in spare
        if parcel.columns[name].ndim == 1
    }
    with_words = [name for name, cells in strings.items() if any(map(_WORDS.search, cells))]
    return with_words or [name for name, cells in strings.items() if cells]


def as_pair(names: list[str]) -> list[str] | None:
    """The names in their order, if they are those of a usual pair."""
    by_lower = {name.lower(): name for name in names}
    for pair in _PAIRS:
        if by_lower.keys() == set(pair):
            return [by_lower[name] for name in pair]
    return None


def texts_in(parcel: Parcel, name: str) -> list[str]:
    if name not in parcel.columns:
        raise parcel.error(f"the column {name!r} is missing")
    if not is_scalar(parcel.columns[name]):
        raise parcel.error(f"{name!r} holds lists, {_WORD_LISTS}")
    cells = parcel.columns[name].tolist()
    for row, cell in enumerate(cells):
        if not isinstance(cell, str) or _SURROGATE.search(cell):
            raise parcel.error(f"{name!r} is {cell!r:.80}, which is not text", row)
    return cells
