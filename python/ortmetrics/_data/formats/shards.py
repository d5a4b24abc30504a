"""Streams a folder of Parquet files as one table."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ortmetrics._data.formats.arrow import read_parquet
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.preprocessing.decoding import SUFFIXES
from ortmetrics._errors import DataError, listing

PARQUET_SUFFIXES = (".parquet", ".pq")
_MAGIC = b"PAR1"
_SPLITS = {"train", "training", "test", "testing", "validation", "valid", "val", "dev", "eval"}
_HUGGING_FACE_SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}.*")  # starts with its split's name
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parquet_shards(folder: Path) -> list[Path]:
    """Empty for a folder of images, which may have a table of metadata among them."""
    shards: dict[Path, Path] = {}
    visited = set()
    for place, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := Path(place).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(_is_data, folders))
        paths = [Path(place, name) for name in sorted(filter(_is_data, files))]
        has_images = any(path.suffix.lower() in SUFFIXES for path in paths)
        if has_images and Path(place) != folder:
            return []
        tables = [
            path for path in paths if path.suffix.lower() not in SUFFIXES and _is_parquet(path)
        ]
        if has_images and tables:  # else the image is just a README's figure
            return []
        for table in tables:
            shards.setdefault(table.resolve(), table)  # a link to a shard is no further shard
    return list(shards.values())


def _is_parquet(path: Path) -> bool:
    """Hive gives its shards no suffix, and others end theirs in .parquet.gzip or .parq."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _is_data(name: str) -> bool:
    return not name.startswith((".", "_"))  # as Spark's _SUCCESS and _temporary


def _raise(error: OSError) -> None:
    raise error


def read_shards(folder: Path, shards: list[Path], batch_size: int) -> Iterator[Parcel]:
    _refuse_mixed_splits(folder, shards)
    sizes = [shard.stat().st_size for shard in shards]
    total, done = sum(sizes), 0
    expected: set[str] | None = None
    for shard, size in zip(shards, sizes, strict=True):
        partitions = _partitions(shard.relative_to(folder))
        with contextlib.closing(read_parquet(shard, batch_size)) as parcels:
            for parcel in parcels:
                added = {
                    name: np.full(len(parcel), value, object)
                    for name, value in partitions.items()
                    if name not in parcel.columns
                }
                columns = parcel.columns | added
                expected = expected or set(columns)
                if different := expected ^ columns.keys():
                    raise DataError(
                        f"{shard} and {shards[0]} are not shards of one table: only one has the "
                        f"columns {listing(sorted(different))}"
                    )
                before, after = parcel.progress or (0, 0)
                yield dataclasses.replace(
                    parcel,
                    columns=columns,
                    progress=((done + before * size) / total, (done + after * size) / total),
                    # A partition has lost its place among the features, so is not inferred as one.
                    index_columns=[*parcel.index_columns, *added],
                )
        done += size


def _partitions(shard: Path) -> dict[str, str | None]:
    """Folders such as "label=cat" stand for a column that their files leave out."""
    pairs = [part.split("=", 1) for part in shard.parent.parts if "=" in part]
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }


def _refuse_mixed_splits(folder: Path, shards: list[Path]) -> None:
    examples: dict[frozenset[str], str] = {}
    for shard in shards:
        name = str(shard.relative_to(folder))
        split = _SPLITS.intersection(re.findall("[a-z]+", name.lower()))
        if match := _HUGGING_FACE_SHARD.fullmatch(shard.name):
            split.add(match[1])
        examples.setdefault(frozenset(split), name)
    if len(examples) > 1:
        raise DataError(
            f"{folder} holds several splits, such as {listing(examples.values(), 3)}; "
            "give one file, or a folder with the shards of only one split"
        )
