"""Finds images: a folder for each class, a list of files, or a column of a table."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.arrays import object_array
from ortmetrics._data.chunks import Chunk, Stream
from ortmetrics._data.images import SUFFIXES, Preprocessing
from ortmetrics._data.text_files import TextFile
from ortmetrics._errors import DataError, Error, OptionError, listing
from ortmetrics._subject import Input


def open_image_folder(folder: Path) -> Stream:
    """Without class folders, the images have no labels."""
    classes = [entry for entry in _visible(folder) if entry.is_dir()]
    names = [entry.name for entry in classes]
    stream = Stream(iter([]), folder_classes=names or None)
    if classes and (
        loose := [f.name for f in _visible(folder) if _is_image_name(f.name) and f.is_file()]
    ):
        raise DataError(f"{folder} has images outside any class folder: {listing(loose, 3)}")
    stream.chunks = _folder_chunks(folder, classes, stream.notes)
    return stream


def read_image_list(path: Path) -> Iterator[Chunk]:
    """Lines of "file label"."""
    with TextFile(path) as file:
        for number, line in enumerate(file.lines(), 1):
            if not (cells := line.strip().rsplit(maxsplit=1)):
                continue
            if len(cells) != 2 or not _is_image_name(cells[0]):
                raise DataError(
                    f"{path}, line {number}: each line must be an image file and a label"
                )
            columns = {"image": object_array(cells[:1]), "label": object_array(cells[1:])}
            yield Chunk(columns, [number], str(path), "line", (file.progress(),) * 2)


def holds_images(column: Any) -> bool:
    cell = column[0] if isinstance(column, np.ndarray) and column.ndim == 1 else None
    if isinstance(cell, dict):  # Hugging Face's Parquet form
        return "bytes" in cell
    return isinstance(cell, bytes) or (isinstance(cell, str | Path) and _is_image_name(str(cell)))


class ImageLoader:
    def __init__(self, spec: Input, column: str, preprocessing: Preprocessing) -> None:
        self._column = column
        self._channels_last = spec.size(3) in (1, 3) and spec.size(1) not in (1, 3)
        self._channels = spec.size(3 if self._channels_last else 1) or 3
        self._preprocessing = preprocessing
        if spec.dtype.kind in "iu" and preprocessing.scale != 1:
            raise OptionError(
                f"{spec.name!r} takes {spec.dtype} pixels; set the preprocessing's scale to 1"
            )
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))

    def load(self, chunk: Chunk) -> NDArray[np.float32]:
        images = list(self._pool.map(lambda row: self._load_row(chunk, row), range(len(chunk))))
        for row, image in enumerate(images):
            if image.shape != images[0].shape:
                raise chunk.error("the images in a batch differ in size; set resize and crop", row)
        batch = np.stack(images)
        return batch.transpose(0, 2, 3, 1) if self._channels_last else batch

    def _load_row(self, chunk: Chunk, row: int) -> NDArray[np.float32]:
        cell = chunk.columns[self._column][row]
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        try:
            if not isinstance(cell, bytes | Path):  # a table's paths start from its own folder
                cell = Path(chunk.source).parent / cell.strip()
            return self._preprocessing.apply(cell, self._channels)
        except Error:
            raise
        except Exception as error:  # Pillow's decoders raise many kinds
            name = "the image" if isinstance(cell, bytes) else repr(str(cell))
            raise chunk.error(
                f"cannot read {name}: {getattr(error, 'strerror', None) or error}", row
            ) from None


def _is_image_name(name: str) -> bool:
    return Path(name.strip()).suffix.lower() in SUFFIXES


def _visible(folder: Path) -> list[Path]:
    return sorted(
        f for f in folder.iterdir() if not f.name.startswith(".") and f.name != "__MACOSX"
    )


def _files_under(folder: Path) -> Iterator[Path]:
    for entry in _visible(folder):
        yield from _files_under(entry) if entry.is_dir() else [entry]


def _folder_chunks(root: Path, classes: list[Path], notes: list[str]) -> Iterator[Chunk]:
    done = skipped = 0
    examples: list[str] = []
    for position, folder in enumerate(classes or [root]):
        files = list(_files_under(folder))
        images = [file for file in files if _is_image_name(file.name)]
        if others := [file.name for file in files if not _is_image_name(file.name)]:
            skipped, examples = skipped + len(others), (examples + others)[:3]
            notes[:] = [note for note in notes if not note.startswith("Skipped")]
            notes.append(
                f"Skipped {skipped} files that are not images, such as {listing(examples)}"
            )
        columns = {"image": object_array(images)}
        if classes:
            columns["label"] = object_array([folder.name] * len(images))
        progress = (position / max(len(classes), 1), (position + 1) / max(len(classes), 1))
        yield Chunk(columns, range(done, done + len(images)), str(root), "image", progress)
        done += len(images)
