"""Finds the label column, and turns its names, ids or numbers into the graph's labels."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.class_matching import Classes, whole_number
from ortmetrics._data.description import Description
from ortmetrics._data.options import DataOptions
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.values import TRUTH, Numbers, distinct_texts, holds_lists, stacked
from ortmetrics._errors import DataError, OptionError, listing
from ortmetrics._runtime.arrays import Column, dtype_of, is_image, is_on_gpu, object_array, on_host

DEFAULT_NAMES = ("label", "labels")
_INT64 = np.dtype(np.int64)
_UNLABELLED = -1  # in a Hugging Face ClassLabel column
_NO_CLASS = np.iinfo(np.int64).min
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?")
_REGRESSION = "which is no class id; these look like regression targets, which are not scored"


def label_names(options: DataOptions) -> Sequence[str]:
    """What the label column may be called."""
    given = options.get("label_column")
    return [given] if given else DEFAULT_NAMES


def find_column(parcel: Parcel, wanted: Iterable[str]) -> str | None:
    """The exact name if it is there, or else the same in another case."""
    names = list(wanted)
    found = [name for name in parcel.columns if name.lower() in map(str.lower, names)]
    if len(names) == 1 and names[0] in found:
        return names[0]
    if len(found) > 1:
        raise DataError(f"{parcel.source} has columns {listing(found)}; set label_column to one")
    return found[0] if found else None


def require_column(parcel: Parcel, wanted: Iterable[str], purpose: str, advice: str = "") -> str:
    names = list(wanted)
    if (name := find_column(parcel, names)) is None:
        raise DataError(
            f"{parcel.source} has no column {' or '.join(map(repr, names))} for {purpose}; "
            f"its columns are {listing(parcel.columns)}{advice}"
        )
    return name


class LabelReader:
    """Labels leave here as the graph takes them, before it adds the offset."""

    def __init__(self, model: Description, folders: list[str] | None) -> None:
        self._model = model
        self._classes = Classes(model)
        self._numbers = Numbers()
        self._dtype: np.dtype[Any] | None = None
        self._declared: tuple[list[str], NDArray[np.int64] | None] | None = None
        self._unlabelled = 0
        self._notes: dict[str, None] = {}
        self.settings: dict[str, Any] = {}

        given = model.given_classes
        # A config's numbers name only labels that are text, as integer columns hold its ids.
        self._integers_are_names = bool(model.class_ids) or (
            bool(given) and self._classes.numbers_are_names
        )
        self._names_waste_offset = model.label_offset not in (0, model.stored_label_offset)
        if given:
            names = self._classes.names
            self.settings["classes"] = _summary(names)
            if len(given) < len(names):  # the offset says where the list starts
                self._names_waste_offset = False

        order = self._classes.order_of_folders(folders) if folders else None
        self._folder_labels = {name.strip(): label for label, name in enumerate(order or [])}
        if order:
            self.settings["class_order"] = "sorted folder names"
            self._notes["Classes are numbered in the sorted order of the folder names"] = None
        elif folders:
            self._notes["Each folder's name is taken as its class's name or number"] = None

    @property
    def notes(self) -> list[str]:
        unlabelled = f"{self._unlabelled:,} labels are -1, which means unlabelled, and were skipped"
        return [*self._notes, *([unlabelled] if self._unlabelled else [])]

    def read(self, parcel: Parcel, name: str, column: Column, narrow_ok: bool) -> Column:
        """Labels keep the first batch's type if it is uint8 or int32, which saves copying masks."""
        ignored = self._model.ignore_index
        is_mapped = self._integers_are_names or name in parcel.class_names
        if is_mapped or not narrow_ok or dtype_of(column).kind not in "iu":
            column = on_host(column)
        if dtype_of(column) == object and is_image(column.flat[0]):  # segmentation masks
            column = object_array([np.asarray(mask) for mask in column])
        if holds_lists(column):
            column = stacked(parcel, name, column, pad=ignored)
        if self._is_one_hot(column):
            column = self._from_one_hot(parcel, name, on_host(column))
        elif name in parcel.class_names and not _is_text(column):
            column = self._from_declared_ids(parcel, name, column)
        elif self._integers_are_names or _is_text(column):
            column = self._looked_up(parcel, name, column)
        elif dtype_of(column).kind in "fO":
            column = self._whole(parcel, name, column)
        if self._dtype is None:
            kept = narrow_ok and (is_on_gpu(column) or dtype_of(column) in (np.uint8, np.int32))
            self._dtype = dtype_of(column) if kept else _INT64
        return self._numbers.convert(parcel, [name], column, self._dtype)

    def _whole(self, parcel: Parcel, name: str, column: NDArray[Any]) -> NDArray[Any]:
        if column.dtype == object:
            column = self._numbers.convert(parcel, [name], column, np.dtype(np.float64))
        if (fractions := np.isfinite(column) & (column != np.floor(column))).any():
            raise parcel.cell_error([name], column, int(fractions.argmax()), _REGRESSION)
        return column

    def _is_one_hot(self, column: Column) -> bool:
        model = self._model
        if len(model.row_dims) != 1 or column.ndim != 2 or column.shape[1] == 1:
            return False
        return model.classes in (None, column.shape[1] + model.label_offset)

    def _from_one_hot(self, parcel: Parcel, name: str, column: NDArray[Any]) -> NDArray[Any]:
        values = self._numbers.convert(parcel, [name], column, np.dtype(np.float64))
        is_one_hot = ((values == 1).sum(1) == 1) & ((values != 0).sum(1) == 1)
        if not is_one_hot.all():
            raise parcel.error(
                f"{name!r} has {values.shape[1]} values for the sample, and they are not one-hot; "
                "soft labels, several classes at once and regression targets are not scored",
                int(is_one_hot.argmin()),
            )
        positions = values.argmax(1)
        if name in parcel.class_names:
            return self._from_declared_ids(parcel, name, positions)
        is_reordered = set(self._classes.names) == set(map(str, range(values.shape[1])))
        if self._integers_are_names and is_reordered:
            return self._looked_up(parcel, name, positions)
        return positions

    def _from_declared_ids(self, parcel: Parcel, name: str, column: NDArray[Any]) -> NDArray[Any]:
        """For a column of ids into the data's own list of class names."""
        names, ignored = parcel.class_names[name], self._model.ignore_index
        if self._declared is None or self._declared[0] != names:  # each shard has its own list
            earlier = self._declared
            self._declared = names, self._labels_of(names, f"{name!r} in {parcel.source}")
            if earlier and earlier[1] is None and self._declared[1] is None:
                raise parcel.error(
                    f"{name!r} has the classes {listing(names)}, and earlier rows have "
                    f"{listing(earlier[0])}; set classes to them in the model's order"
                )
        ids = self._numbers.convert(parcel, [name], column, _INT64)
        self._unlabelled += int((ids[: len(parcel) - parcel.padding] == _UNLABELLED).sum())
        skipped = (ids == _UNLABELLED) | (ids == ignored)
        if (table := self._declared[1]) is None:
            return np.where(skipped, ignored, ids)
        if (outside := ~skipped & ((ids < 0) | (ids >= len(names)))).any():
            problem = (
                f"but the data names only {len(names)} classes; "
                "if it marks rows to skip, set ignore_index to it"
            )
            raise parcel.cell_error([name], ids, int(outside.argmax()), problem)
        labels = np.where(skipped, ignored, table[np.where(skipped, 0, ids)])
        if (unknown := labels == _NO_CLASS).any():
            text = names[ids.flat[unknown.argmax()]]
            problem = f"the id of {text!r}, {self._classes.why_not(text)}"
            raise parcel.cell_error([name], ids, int(unknown.argmax()), problem)
        return labels

    def _labels_of(self, names: list[str], column: str) -> NDArray[np.int64] | None:
        """The label of each of the data's ids, or None if they are the labels already."""
        if self._classes.keeps_ids_of(names, column):
            if names != self._classes.names and not any(map(self._classes.fitting, names)):
                note = f"The model's classes are taken to be in the data's order: {listing(names)}"
                self._notes[note] = None
                self.settings["class_order"] = _summary(names)
            return None
        labels = [self._by_name(name) for name in names]
        self._check_not_ignored(names, labels, labels_in_data=range(len(names)))
        if labels != list(range(len(names))):
            self._notes["The data numbers its classes differently; they were matched by name"] = (
                None
            )
        return np.array(labels, np.int64)

    def _looked_up(self, parcel: Parcel, name: str, column: NDArray[Any]) -> NDArray[Any]:
        distinct, inverse = distinct_texts(column)
        is_real = column.dtype.kind == "f"  # its missing labels must not pass for a class "nan"
        texts = ["" if is_real and cell == "nan" else cell.strip() for cell in distinct]
        found = [self._label_of(cell) for cell in texts]
        labels = np.array(found, np.int64)[inverse].reshape(column.shape)
        if _NO_CLASS in found:
            place = int((labels == _NO_CLASS).argmax())
            cell = texts[inverse[place]]
            if not cell:
                problem = "but every row needs a label"
            elif _FRACTION.fullmatch(cell):
                problem = _REGRESSION
            else:
                problem = self._classes.why_not(cell)
            raise parcel.cell_error([name], column, place, problem)
        if self._classes.numbers_are_names:
            self._check_not_ignored(texts, found, map(whole_number, texts))
        return labels

    def _label_of(self, text: str) -> int:
        if text in self._folder_labels:
            return self._folder_labels[text]
        number = whole_number(text)
        if number is not None and (
            number == self._model.ignore_index or not self._classes.numbers_are_names
        ):
            return number
        if text.lower() in TRUTH and not self._classes.fitting(text):
            return self._label_of(TRUTH[text.lower()])
        return self._by_name(text)

    def _by_name(self, name: str) -> int:
        positions = self._classes.fitting(name)
        if len(positions) != 1:
            return _NO_CLASS
        if self._names_waste_offset:
            raise OptionError(
                f"label_offset has no effect here, as the label {name!r} is the name of a class; "
                "leave it out"
            )
        return positions[0] - self._model.label_offset

    def _check_not_ignored(
        self, names: list[str], labels: list[int], labels_in_data: Iterable[int | None]
    ) -> None:
        """The graph skips a label by its position, which need not be its number in the data."""
        ignored = self._model.ignore_index
        for name, label, in_data in zip(names, labels, labels_in_data, strict=True):
            if label == ignored and in_data not in (None, ignored):
                raise OptionError(
                    f"ignore_index is {ignored}, which is also the model's position for the class "
                    f"{name!r}; mark the rows to skip with a label such as -100"
                )


def _summary(names: list[str]) -> str:
    """Short enough for a report's settings, and enough to keep unlike reports from merging."""
    return f"{len(names)} names ({hashlib.sha256(json.dumps(names).encode()).hexdigest()[:8]})"


def _is_text(column: Column) -> bool:
    if dtype_of(column) == object:
        return any(isinstance(cell, str) for cell in column.flat)
    return dtype_of(column).kind in "US"
