"""Decides which columns are a model's features, and keeps ids and indexes out of them."""

import math
import re
from collections.abc import Iterable, Sequence, Set

from ortmetrics._data.labels import require_column
from ortmetrics._data.options import DataOptions
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.values import holds_lists
from ortmetrics._errors import DataError, OptionError, listing
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import Column, dtype_of

_PLAIN_ID = re.compile(r"_?id|idx|index|u?uid|row[ _.]?(id|number|names?)|unnamed: \d+", re.I)
_COMPOUND_ID = re.compile(r".*([ _.-](?i:id)|[a-z]I[dD])|(?i:id)[ _.-].*")  # as in PassengerId
_SHORTEST_COUNT = 8  # rows; fewer may go up by one by chance
_ADVICE = "set feature_columns to the model's features, in its order"


def width(spec: Input) -> int | None:
    """How many values a sample has. None unless the graph fixes it."""
    sizes = [spec.size(axis) for axis in range(1, len(spec.dims or ()))]
    return math.prod(size or 0 for size in sizes) or None if spec.dims else None


def is_id_name(name: str) -> bool:
    return bool(_PLAIN_ID.fullmatch(name) or _COMPOUND_ID.fullmatch(name))


def is_scalar(column: Column) -> bool:
    return column.ndim == 1 and not holds_lists(column)


def columns_named_for(inputs: Sequence[Input], columns: Sequence[str]) -> dict[str, list[str]]:
    """By input. skl2onnx makes "home.dest" into an input "home_dest", and "2nd" into "_2nd"."""
    sources = {spec.name: [spec.name] for spec in inputs if spec.name in columns}
    spelled: dict[str, list[str]] = {}
    for name in columns:
        if name not in sources:
            spelled.setdefault(re.sub(r"[^\w+]|^(?=\d)", "_", name).lower(), []).append(name)
    for spec in inputs:
        fitting = spelled.get(spec.name.lower(), [])
        if len(inputs) > 1 and spec.name not in sources and len(fitting) == 1:
            sources[spec.name] = fitting
    return sources


def listed_features(options: DataOptions) -> list[str]:
    """The `feature_columns` option, which may also be an array or hold positions."""
    given = options.get("feature_columns")
    if given is None:
        return []
    names = [str(name) for name in given] if isinstance(given, Iterable) else []
    if not names or len(set(names)) < len(names) or isinstance(given, Set):
        raise OptionError(
            f"feature_columns must list each feature once, in order, not {given!r:.200}"
        )
    return names


def given_features(
    given: Sequence[str], inputs: Sequence[Input], first: Parcel, label_column: str | None
) -> dict[str, list[str]]:
    """By input. A column goes to the input of its name, and the rest fill the others in order."""
    names = [require_column(first, [name], "feature_columns") for name in given]
    if label_column in names:
        raise OptionError(f"feature_columns has {label_column!r}, which holds the labels")
    sources = columns_named_for(inputs, names) if len(inputs) > 1 else {}
    rest = [name for name in names if [name] not in sources.values()]
    unfed = [spec for spec in inputs if spec.name not in sources]
    if not rest:
        return sources
    if len(unfed) > 1 and sum(width(spec) or math.inf for spec in unfed) != len(rest):
        unfed = [spec for spec in unfed if spec.name not in first.columns]
    if len(unfed) == 1 and _fits(unfed[0], rest, first):
        return sources | {unfed[0].name: rest}
    widths = [width(spec) or 0 for spec in unfed]
    if 0 in widths or sum(widths) != len(rest):
        shapes = ", ".join(f"{spec.name!r} takes {list(spec.dims or ())}" for spec in unfed)
        raise OptionError(
            f"feature_columns has {len(rest)} columns that no input is named after "
            f"({listing(rest, 3)}), and {shapes or 'no input is left for them'}"
        )
    for spec, count in zip(unfed, widths, strict=True):
        sources[spec.name], rest = rest[:count], rest[count:]
    return sources


def inferred_features(spec: Input, spare: list[str], first: Parcel) -> list[str]:
    """Those of the `spare` columns that form the input, in the data's order."""
    scalars = [name for name in spare if is_scalar(first.columns[name])]
    ids = [name for name in scalars if is_id_name(name)]
    rest = [name for name in spare if name not in ids]
    # Further along a table, a name such as store_id is as likely to be a feature.
    surely_ids = all(_PLAIN_ID.fullmatch(name) or name == spare[0] for name in ids)
    is_one_array = len(rest) == 1 and rest[0] not in scalars
    if ids and (is_one_array or (surely_ids and len(rest) == width(spec))):
        spare, ids = rest, []
    if not _fits(spec, spare, first):
        raise DataError(
            f"{first.source} has no column {spec.name!r}, and its other {len(spare)} columns do "
            f"not form that input of shape {list(spec.dims or ())}: {listing(spare)}; {_ADVICE}"
        )
    if len(spare) > 1:
        ids += [name for name in spare if _counts_rows(first.columns[name])]
    if ids:
        raise DataError(
            f"{first.source} has a column {ids[0]!r} that looks like an id, and it would be fed to "
            f"the input {spec.name!r} of shape {list(spec.dims or ())}; {_ADVICE}"
        )
    return spare


def _fits(spec: Input, names: list[str], first: Parcel) -> bool:
    if len(names) == 1:  # its shape is checked when it is read
        return True
    return width(spec) in (None, len(names)) and all(first.columns[n].ndim == 1 for n in names)


def _counts_rows(column: Column) -> bool:
    if len(column) < _SHORTEST_COUNT or dtype_of(column).kind not in "iuO":
        return False
    start = str(column[0]).strip()
    if not re.fullmatch(r"[0-9]{1,18}", start):
        return False
    return all(str(cell).strip() == str(int(start) + row) for row, cell in enumerate(column))
