"""om.Comparison: a pairing, with the ways to add, store and show it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ortmetrics._files import read_json
from ortmetrics._metrics.sums import AGREE, KL, add_sums
from ortmetrics._options import PathLike
from ortmetrics._results import json_form, loading, merging, terminal
from ortmetrics._results.pairing import Pairing
from ortmetrics._results.report import Report


class Comparison(Pairing[Report]):
    """Maps each scalar metric's name to its `Difference`. Comparisons of the same pair add up.

    `compare` makes one, and `Comparison.load` reads one that was saved. `reference` and
    `candidate` are each model's own `Report`.

    Raises:
        DataError: From `load`, for a file that is no comparison. From `+`, for other models or
            other settings.

    Example:
        >>> model = "models/digits.onnx"
        >>> om.compare(model, model, "models/digits_test.npz").agreement.value
        1.0
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Comparison) and self.to_dict() == other.to_dict()

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Comparison):
            return NotImplemented
        sides = self.reference + other.reference, self.candidate + other.candidate
        merging.check_same_sums(self.sums, other.sums, [AGREE, KL])
        sums = add_sums(self.sums, other.sums)
        return type(self)(*sides, sums, self.group_sums + other.group_sums)

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return terminal.comparison_text(self)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return json_form.whole(json_form.content(self))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Reads the JSON form, of this release or an earlier one."""
        return cls(*loading.pairing_parts(Report, content))

    def save(self, path: PathLike) -> None:
        """Writes the JSON form."""
        reads = self.reference.run.reads | self.candidate.run.reads
        json_form.write_text(path, json_form.pieces(json_form.content(self)), reads)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads what `save` wrote."""
        return cls.from_dict(read_json(Path(path)))
