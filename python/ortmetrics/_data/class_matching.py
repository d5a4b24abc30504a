"""Decides which of a model's classes a name in the data means, or refuses to guess."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ortmetrics._data.description import Description
from ortmetrics._errors import DataError, listing

_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:[.,]0{0,2})?")
_SET_CLASSES = "set classes to the data's names in the model's order"


def whole_number(text: str) -> int | None:
    match = _WHOLE.fullmatch(text)
    return int(match[1]) if match else None


class Classes:
    """A model's classes. A position is a class's place among the scores."""

    def __init__(self, model: Description) -> None:
        self.names = model.class_names or []
        self._count, self._offset = model.classes, model.label_offset
        own_ids = [str(name) for name in model.class_ids or []]
        given = set(self.names)  # a name that the user gave means the class that they gave it to
        also_called = [(i, name) for i, name in enumerate(own_ids) if name not in given]
        named = [*enumerate(self.names), *also_called]
        self._exact = _index(named)
        self._folded = _index((position, _folded(name)) for position, name in named)
        self._parts = _index((position, part) for position, name in named for part in _parts(name))
        # Where the first class is called "1", the label 1 cannot also mean the second.
        self.numbers_are_names = bool(own_ids) or any(
            whole_number(name) not in (None, position) for position, name in named
        )
        self._are_placeholders = not self.numbers_are_names and all(
            re.fullmatch(rf"(LABEL_|class)?{position}", name) for position, name in named
        )

    def fitting(self, name: str) -> list[int]:
        """The positions of the classes that `name` fits best. More than one is ambiguous."""
        if (number := whole_number(name)) is not None and name not in self._exact:
            return self._exact.get(str(number), [])
        folded = _folded(name)
        return self._exact.get(name) or self._folded.get(folded) or self._parts.get(folded, [])

    def why_not(self, name: str) -> str:
        """Ends a sentence about a name that does not fit exactly one class."""
        if len(positions := self.fitting(name)) > 1:
            return f"which fits the classes {listing(positions)} alike; {_SET_CLASSES}"
        if not self.names:
            return f"which is no class: the model has no class names; {_SET_CLASSES}"
        return (
            f"which is no class; the model's classes are {listing(self.names)}. "
            f"Rename it, or {_SET_CLASSES}"
        )

    def order_of_folders(self, folders: Sequence[str]) -> list[str] | None:
        """The folders in class order, or None if each is a class's name or number."""
        unknown = [folder for folder in folders if len(self.fitting(folder)) != 1]
        if not unknown:
            return None
        counted_names = self._are_placeholders and self._offset
        if any(map(self.fitting, folders)) and not counted_names:
            others = f" (so are {listing(unknown[1:], 3)})" if unknown[1:] else ""
            raise DataError(f"a folder is named {unknown[0]!r}{others}, {self.why_not(unknown[0])}")
        readings = {}
        if numbers := self._as_numbers(folders):
            readings["the number in the name"] = numbers
        if self._are_all(folders):
            self._refuse_other_words(folders, "the folders")
            for way, order in (
                ("sorted order (torchvision)", sorted(folders)),
                ("natural order (timm)", sorted(folders, key=_natural_key)),
            ):
                readings[way] = {folder: label for label, folder in enumerate(order)}
        if not readings:
            raise DataError(
                f"the folders {listing(unknown, 3)} are not classes of the model, and "
                f"{len(folders)} folders cannot stand in order for its "
                f"{self._count or 'unknown number of'} classes; "
                f"name them by class name or number, set label_offset, or {_SET_CLASSES}"
            )
        _require_agreement(readings, "the folder")
        return None if numbers else sorted(folders)

    def keeps_ids_of(self, names: Sequence[str], column: str) -> bool:
        """Whether ids that the data declares as `names` are labels as they are, or go by name."""
        unknown = [name for name in names if not self.fitting(name)]
        ids = {name: label for label, name in enumerate(names)}
        if self._as_numbers(names) == ids:
            return True
        if len(unknown) == len(names) or (unknown and self._are_placeholders):
            self._refuse_other_words(names, f"the classes of {column}")
            if numbers := self._as_numbers(names):
                readings = {"the number in the name": numbers, "its id in the data": ids}
                _require_agreement(readings, f"in {column}, the class")
            elif self._count and len(names) < self._count - self._offset:
                raise DataError(
                    f"{column} has {len(names)} classes, such as {names[0]!r}, which cannot stand "
                    f"in order for the model's {self._count}; set classes to all of the model's, "
                    "as the data spells them, or label_offset for a background class"
                )
            return True
        if not self._offset and not self.numbers_are_names and self._is_same_list(names):
            return True
        # Names beyond the model's classes are an error only when a row has one.
        if unknown and len(names) - len(unknown) < len(self.names):
            raise DataError(f"{column} has the class {unknown[0]!r}, {self.why_not(unknown[0])}")
        return False

    def _is_same_list(self, names: Sequence[str]) -> bool:
        """Lists of ImageNet's classes differ in how they tell its two "crane" apart."""
        if len(names) != len(self.names):
            return False
        for position, (name, own) in enumerate(zip(names, self.names, strict=True)):
            fitting = self.fitting(name)
            if position not in fitting and (fitting or len(self.fitting(own)) == 1):
                return False
        return True

    def _are_all(self, folders: Sequence[str]) -> bool:
        if self._count is not None:
            return len(folders) == self._count - self._offset
        numbers = set(map(whole_number, folders))
        return not self._offset and numbers == set(range(len(folders)))

    def _as_numbers(self, names: Sequence[str]) -> dict[str, int] | None:
        """None unless each name can be read as a valid label."""
        numbers = {}
        for name in names:
            number = whole_number(name)
            if number is None or self.numbers_are_names or number + self._offset < 0:
                return None
            if self._count and number + self._offset >= self._count:
                return None
            numbers[name] = number
        return numbers

    def _refuse_other_words(self, names: Sequence[str], what: str) -> None:
        """Codes such as n01440764 only have an order. Two sets of words may each have their own."""
        stems = {re.sub(r"\d+", "", name) for name in names}
        are_codes = len(stems) == 1 or all(len(stem) <= 1 for stem in stems)
        if self.numbers_are_names or not (are_codes or self._are_placeholders):
            raise DataError(
                f"{what} are {listing(names)}, and the model's classes are {listing(self.names)}; "
                f"to say which is which, {_SET_CLASSES}"
            )


def _require_agreement(readings: dict[str, dict[str, int]], what: str) -> None:
    for name in next(iter(readings.values())):
        if len({labels[name] for labels in readings.values()}) > 1:
            ways = ", ".join(f"{labels[name]} by {way}" for way, labels in readings.items())
            raise DataError(
                f"{what} {name!r} is class {ways}, and nothing says which the model was trained "
                f"with; {_SET_CLASSES}"
            )


def _natural_key(name: str) -> list[str | int]:
    pieces = re.split(r"(\d+)", name.lower())  # text and numbers take turns
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()  # macOS stores accents apart


def _parts(name: str) -> list[str]:
    """The synonyms in "ant, emmet", and the WordNet id in "n02219486 ant, emmet"."""
    return [_folded(part) for part in re.split(r",|(?<=^n\d{8})\s", name) if part.strip()]


def _index(named: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in dict.fromkeys(named):
        positions[name].append(position)
    return dict(positions)
