"""Streams a data set of the `datasets` library, with the class names of its features."""

import dataclasses
from pathlib import Path
from typing import Any

from ortmetrics._data.description import Description
from ortmetrics._data.formats.arrow import arrow_parcels, declared_classes
from ortmetrics._data.formats.in_memory import open_in_memory
from ortmetrics._data.stream import Stream
from ortmetrics._errors import DataError, listing


def is_dataset(data: Any) -> bool:
    modules = [kind.__module__ for kind in type(data).__mro__]
    return hasattr(data, "with_format") and any(name.startswith("datasets.") for name in modules)


def open_dataset(data: Any, model: Description, batch_size: int) -> Stream:
    if isinstance(data, dict):
        raise DataError(f"the data has the splits {listing(map(str, data))}; give one of them")
    for file in getattr(data, "cache_files", []):
        model.files.reads.add(Path(file["filename"]))
    form = getattr(data, "format", None)
    if form and form["type"] != "custom":
        if form["columns"] and not form["output_all_columns"]:
            data = data.select_columns([n for n in data.column_names if n in form["columns"]])
        batches = data.with_format("arrow").iter(batch_size)
        return Stream(arrow_parcels(batches, data.features.arrow_schema, len(data)))
    # A streamed or transformed data set makes its samples in Python.
    names = declared_classes(data.features.arrow_schema, "the data") if data.features else {}
    return open_named(NamedIds(iter(data), names), model)


@dataclasses.dataclass(frozen=True)
class NamedIds:
    """Data in Python that has lost its schema, and the class names that the schema declared."""

    data: Any
    class_names: dict[str, list[str]]  # by column


def open_named(named: NamedIds, model: Description) -> Stream:
    stream = open_in_memory(named.data, model)
    stream.parcels = (dataclasses.replace(c, class_names=named.class_names) for c in stream.parcels)
    return stream
