"""om.Report: a scorecard, with the ways to add, store and show it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ortmetrics._files import read_json
from ortmetrics._options import PathLike
from ortmetrics._results import html, json_form, loading, merging, terminal
from ortmetrics._results.scorecard import Scorecard


class Report(Scorecard):
    """Maps each metric's name to its `Score`. Reports of the same model and settings add up.

    `evaluate` makes one, and `Report.load` reads one that was saved.

    Raises:
        DataError: From `load`, for a file that is no report. From `+`, for another model or
            other settings.

    Example:
        >>> half = om.evaluate("models/digits.onnx", "models/digits_test.npz", "top1", limit=270)
        >>> (half + half)["top1"].total
        540
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self.to_dict() == other.to_dict()

    def __add__(self, other: Self) -> Self:
        return merging.merged(self, other) if isinstance(other, Report) else NotImplemented

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return terminal.report_text(self)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return json_form.whole(json_form.content(self))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Self:
        """Reads the JSON form, of this release or an earlier one."""
        return loading.scorecard_from(cls, content)

    def save(self, path: PathLike) -> None:
        """Writes the JSON form."""
        json_form.write_text(path, json_form.pieces(json_form.content(self)), self.run.reads)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads what `save` wrote."""
        return cls.from_dict(read_json(Path(path)))

    def save_html(self, path: PathLike) -> None:
        """One self-contained page. Evaluate with `details=True` to get all of its plots."""
        json_form.write_text(path, [html.render(self)], self.run.reads)
