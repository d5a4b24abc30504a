"""All that the data layer knows of a model."""

import dataclasses
from typing import Any

from ortmetrics._data.options import DataOptions
from ortmetrics._inputs import Dim, Input
from ortmetrics._side_files import SideFiles


@dataclasses.dataclass(eq=False)
class Description:
    """The inputs to make, the labels to make, and the user's options for making them."""

    inputs: list[Input]
    files: SideFiles
    options: DataOptions
    weight_count: int
    normalizes_each_batch: bool
    pools_last_position: bool  # it reads a sequence's last token, be that padding

    output_name: str
    output_dims: tuple[Dim, ...]
    class_axis: int | None
    row_dims: tuple[Dim, ...]  # the labels' shape

    classes: int | None
    class_names: list[str] | None
    class_ids: list[Any] | None  # the model's own, unless they are 0, 1, 2 and so on
    given_classes: list[str] | None  # the user's, which may leave out a background class
    ignore_index: int
    label_offset: int
    stored_label_offset: int | None  # a graft's

    @property
    def frozen_batch(self) -> int | None:
        return self.inputs[0].size(0) if self.inputs else None
