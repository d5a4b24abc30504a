"""All that the data layer knows of a model."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

from ortmetrics._data.options import DataOptions
from ortmetrics._data.parcels import Parcel
from ortmetrics._inputs import Dim, Input
from ortmetrics._runtime.arrays import Column
from ortmetrics._side_files import SideFiles


class Labels(Protocol):
    """Turns a column into the labels that a task's graph takes."""

    settings: dict[str, Any]

    @property
    def notes(self) -> list[str]: ...

    def read(self, parcel: Parcel, name: str, column: Column, narrow_ok: bool) -> Column:
        """Unless `narrow_ok`, they are on the host, in a type that holds `ignore_index`."""


@dataclasses.dataclass(eq=False)
class Description:
    """The inputs to make, the labels to make, and the user's options for making them."""

    inputs: list[Input]
    files: SideFiles
    options: DataOptions
    weight_count: int
    normalizes_each_batch: bool

    output_name: str
    output_dims: tuple[Dim, ...]
    row_dims: tuple[Dim, ...]  # the labels' shape
    label_reader: Callable[["Description", list[str] | None], Labels]  # with any class folders
    ignore_index: int  # the label of a row that is not scored

    pools_last_position: bool = False  # it reads a sequence's last token, be that padding
    # For labels that are classes
    class_axis: int | None = None
    classes: int | None = None
    class_names: list[str] | None = None
    class_ids: list[Any] | None = None  # the model's own, unless they are 0, 1, 2 and so on
    given_classes: list[str] | None = None  # the user's, which may leave out a background class
    label_offset: int = 0
    stored_label_offset: int | None = None  # a graft's

    @property
    def frozen_batch(self) -> int | None:
        return self.inputs[0].size(0) if self.inputs else None
