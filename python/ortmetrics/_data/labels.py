"""Finds the label column, and turns its names, ids or numbers into the graph's labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.arrays import Column, dtype_of, is_on_gpu, on_host
from ortmetrics._data.chunks import Chunk
from ortmetrics._data.values import TRUTH, Numbers
from ortmetrics._errors import DataError, listing
from ortmetrics._subject import Subject

DEFAULT_NAMES = ("label", "labels")
_INT64 = np.dtype(np.int64)
_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:[.,]0{0,2})?")


def find_column(chunk: Chunk, wanted: Iterable[str]) -> str | None:
    """The exact name if it is there, or else the same in another case."""
    names = list(wanted)
    found = [name for name in chunk.columns if name.lower() in map(str.lower, names)]
    if len(names) == 1 and names[0] in found:
        return names[0]
    if len(found) > 1:
        raise DataError(f"{chunk.source} has columns {listing(found)}; set label_column to one")
    return found[0] if found else None


def require_column(chunk: Chunk, wanted: Iterable[str], purpose: str) -> str:
    names = list(wanted)
    if (name := find_column(chunk, names)) is None:
        raise DataError(
            f"{chunk.source} has no column {' or '.join(map(repr, names))} for {purpose}; "
            f"its columns are {listing(chunk.columns)}"
        )
    return name


class LabelReader:
    def __init__(
        self, subject: Subject, folder_classes: list[str] | None, notes: list[str]
    ) -> None:
        self._subject = subject
        self._numbers = Numbers()
        self._dtype: np.dtype[Any] | None = None
        # Labels leave here as the graph takes them, before it adds the offset.
        names = subject.class_names or []
        ids = [position - subject.label_offset for position in range(len(names))]
        self._ids = _unambiguous(names, ids)
        self._folded = _unambiguous([_folded(name) for name in names], ids)
        # Where the classes are themselves called "1", "2", ..., such a label is a name.
        self._numbers_are_names = bool(subject.class_ids) or bool(
            names and all(map(_WHOLE.fullmatch, names))
        )
        if folder_classes:
            self._adopt_folders(folder_classes, notes)

    def read(self, chunk: Chunk, name: str, column: Column, narrow_ok: bool) -> Column:
        """Labels keep the first batch's type if it is uint8 or int32, which saves copying masks."""
        subject = self._subject
        if (
            subject.class_ids
            or not narrow_ok
            or (is_on_gpu(column) and dtype_of(column).kind not in "iu")
        ):
            column = on_host(column)
        is_text = dtype_of(column).kind in "US" or (
            column.dtype == object and any(isinstance(v, str) for v in column.flat)
        )
        if is_text or subject.class_ids:
            column = self._looked_up(chunk, name, column)
        if self._dtype is None:
            kept = narrow_ok and (is_on_gpu(column) or dtype_of(column) in (np.uint8, np.int32))
            self._dtype = dtype_of(column) if kept else _INT64
        return self._numbers.convert(chunk, [name], column, self._dtype, pad=subject.ignore_index)

    def _looked_up(self, chunk: Chunk, name: str, column: NDArray[Any]) -> NDArray[Any]:
        if column.dtype == object:  # or a missing label would pass for a class called "None"
            column = np.where(column == None, "", column)  # noqa: E711
        distinct, first, inverse = np.unique(
            column.astype(str), return_index=True, return_inverse=True
        )
        ids = [self._id_of(text.strip()) for text in distinct.tolist()]
        if unknown := [
            (at, str(text)) for at, text, i in zip(first, distinct, ids, strict=True) if i is None
        ]:
            at, text = min(unknown)
            known = (
                f"the model's classes are {listing(self._ids)}"
                if self._ids
                else ("there are no class names in the model, or in a config.json beside it")
            )
            raise chunk.error(
                f"{name!r} is {text[:80]!r}, which is no class; {known}",
                at // (column.size // len(column)),
            )
        return np.array(ids, np.int64)[inverse].reshape(column.shape)

    def _id_of(self, text: str) -> int | None:
        if whole := _WHOLE.fullmatch(text):
            number = int(whole[1])
            if not self._numbers_are_names or number == self._subject.ignore_index:
                return number
            return self._ids.get(text, self._ids.get(str(number)))
        named = self._ids.get(text, self._folded.get(_folded(text)))
        if named is None and text.lower() in TRUTH:
            return self._id_of(TRUTH[text.lower()])
        return named

    def _adopt_folders(self, folders: list[str], notes: list[str]) -> None:
        """Folder names that the model does not know are numbered in order, as torchvision does."""
        if all(self._id_of(folder) is not None for folder in folders):
            notes.append("Each folder's name is taken as its class's name or number")
            return
        classes = self._subject.classes
        if classes is None or len(folders) != classes - self._subject.label_offset:
            unknown = [folder for folder in folders if self._id_of(folder) is None]
            raise DataError(
                f"the folders {listing(unknown, 3)} are not classes of the model, and "
                f"{len(folders)} folders cannot stand in order for its "
                f"{classes or 'unknown number of'} classes; "
                "name them by class name or number, or set label_offset"
            )
        self._ids = {folder: position for position, folder in enumerate(folders)}
        self._numbers_are_names = True
        notes.append("Classes are numbered in the sorted order of the folder names")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores accents apart


def _unambiguous(names: list[str], ids: list[int]) -> dict[str, int]:
    counts = Counter(names)
    return {name: i for name, i in zip(names, ids, strict=True) if counts[name] == 1}
