"""A source's parcels, and how they are cut into batches."""

import dataclasses
from collections.abc import Generator, Iterable, Iterator
from typing import Any

from ortmetrics._data.needs import Needs
from ortmetrics._data.parcels import Parcel, joined
from ortmetrics._runtime.arrays import is_on_gpu


@dataclasses.dataclass
class Stream:
    parcels: Iterator[Parcel]
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # stated in the report
    notes: list[str] = dataclasses.field(default_factory=list)  # may grow during reading
    batched: bool = False  # the parcels are the user's own batches
    has_free_batches: bool = False  # neither the user nor the model settles them
    reuses_memory: bool = False  # the source may overwrite a parcel when asked for the next
    is_text: bool = False
    folder_classes: list[str] | None = None
    needs: Needs | None = None  # of a source whose cells have no types of their own
    reader: Iterator[Parcel] = dataclasses.field(init=False)  # before `parcels` is wrapped

    def __post_init__(self) -> None:
        self.reader = self.parcels

    def close(self) -> None:
        """Ends the reader's threads and files now, as an error's traceback could keep them."""
        if isinstance(self.reader, Generator):
            self.reader.close()


def limited(parcels: Iterable[Parcel], limit: int | None) -> Iterator[Parcel]:
    """Also leaves out empty parcels. It never asks for a parcel past the limit."""
    done = 0
    for parcel in filter(len, parcels):
        if limit is not None:
            parcel = parcel[: limit - done]
            before, after = parcel.progress or (0, 0)
            progress = (max(before, done / limit), max(after, (done + len(parcel)) / limit))
            parcel = dataclasses.replace(parcel, progress=progress)
        yield parcel
        done += len(parcel)
        if done == limit:
            return


def rebatched(parcels: Iterable[Parcel], size: int) -> Iterator[Parcel]:
    """Batches of `size` rows. One falls short at the end, or where rows change shape."""
    waiting: list[Parcel] = []
    count = 0
    form = None
    for parcel in parcels:
        form, earlier_form = form_of(parcel), form
        if waiting and form != earlier_form:
            yield joined(waiting)
            waiting, count = [], 0
        start = 0
        while start < len(parcel):
            part = parcel[start : start + size - count]
            waiting.append(part)
            start, count = start + len(part), count + len(part)
            if count == size or any(map(is_on_gpu, part.columns.values())):
                yield joined(waiting)
                waiting, count = [], 0
    if waiting:
        yield joined(waiting)


def form_of(parcel: Parcel) -> list[Any]:
    """Parcels of equal form can be joined. Text of any length is of one form."""
    columns = {}
    for name, column in parcel.columns.items():
        is_text = getattr(column.dtype, "kind", None) == "U"
        columns[name] = (column.shape[1:], is_text, None if is_text else column.dtype)
    return [parcel.source, columns]
