"""How a graph's outputs hold its sums."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ortmetrics._metrics.sums import Index, Sum

# The positions of the models that a fact or a sum is about: one, or the reference and a candidate.
Owner = tuple[int, ...]
SHARED: Owner = ()  # as the row count is


class Slot(NamedTuple):
    owner: Owner
    key: Sum


@dataclasses.dataclass(frozen=True)
class Block:
    """One graph output: [groups, entries, slots], flattened or without the axes that it lacks."""

    slots: Sequence[Slot]  # all with one index
    by_group: bool = False
    # A confusion matrix too large to be dense comes as a (cell, weight) pair for each row.
    listed: bool = False

    @property
    def index(self) -> Index | None:
        return self.slots[0].key.by

    def with_all_axes(self, output: NDArray[Any], groups: int) -> NDArray[Any]:
        return output.reshape(groups if self.by_group else 1, -1, len(self.slots))
