"""What the models make of a text file's columns, so that its reader can parse numbers directly."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ortmetrics._data.parcels import Parcel
from ortmetrics._data.values import Numbers, holds_lists


@dataclasses.dataclass
class Needs:
    """Filled in from the first batch, which is read as it is written."""

    is_known: bool = False
    numbers: dict[str, np.dtype[Any]] = dataclasses.field(default_factory=dict)  # by column
    as_written: set[str] = dataclasses.field(default_factory=set)  # where 1 is not 1.0
    parser: Numbers = dataclasses.field(default_factory=Numbers)  # it knows the decimal mark

    def met(self, parcels: Iterable[Parcel], batch_size: int) -> Iterator[Parcel]:
        """After the first batch, each column of numbers has one type, however it was read."""
        owed = batch_size
        for parcel in parcels:
            if owed:
                first, parcel = parcel[:owed], parcel[owed:]
                owed -= len(first)
                yield first
            if not len(parcel):
                continue
            columns = dict(parcel.columns)
            self._settle_mark(parcel)
            for name, dtype in self.numbers.items():
                if columns[name].dtype != dtype:
                    columns[name] = self.parser.convert(parcel, [name], columns[name], dtype)
            yield dataclasses.replace(parcel, columns=columns)

    def _settle_mark(self, parcel: Parcel) -> None:
        """One column's 2,5 can tell what another's 1,125 is."""
        texts = {n: c for n in self.numbers if (c := parcel.columns[n]).dtype == object}
        if not self.parser.mark and len(texts) > 1 and not any(map(holds_lists, texts.values())):
            cells = np.stack(list(texts.values()), 1)
            self.parser.convert(parcel, list(texts), cells, np.dtype(np.float64))
