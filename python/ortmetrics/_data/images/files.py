"""Finds images: a folder for each class, a list of files, or a column of a table."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ortmetrics._data.parcels import Parcel
from ortmetrics._data.preprocessing.decoding import SUFFIXES
from ortmetrics._data.stream import Stream
from ortmetrics._errors import DataError, listing
from ortmetrics._runtime.arrays import is_image, object_array
from ortmetrics._text_files import text_file


def open_image_folder(folder: Path) -> Stream:
    """Without class folders, the images have no labels."""
    classes = [folder / entry.name for entry in _visible(folder) if entry.is_dir()]
    names = [entry.name for entry in classes]
    stream = Stream(iter([]), folder_classes=names or None)
    if classes and (
        loose := [f.name for f in _visible(folder) if _is_image_name(f.name) and f.is_file()]
    ):
        raise DataError(f"{folder} has images outside any class folder: {listing(loose, 3)}")
    visited: dict[Path, Path] = {}
    for entry in (folder, *classes):
        _visit(entry, visited)
    stream.parcels = _folder_parcels(folder, classes, visited, stream.notes)
    return stream


def read_image_list(path: Path) -> Iterator[Parcel]:
    """Lines of "file label"."""
    with text_file(path) as file:
        for number, line in enumerate(file.lines(), 1):
            if not (cells := line.strip().rsplit(maxsplit=1)):
                continue
            if len(cells) != 2 or not _is_image_name(cells[0]):
                raise DataError(
                    f"{path}, line {number}: each line must be an image file and a label"
                )
            columns = {"image": object_array(cells[:1]), "label": object_array(cells[1:])}
            yield Parcel(columns, [number], str(path), "line", (file.progress(),) * 2)


def holds_images(column: Any) -> bool:
    cell = column[0] if isinstance(column, np.ndarray) and column.ndim == 1 else None
    if isinstance(cell, dict):  # Hugging Face's Parquet form
        return "bytes" in cell
    if isinstance(cell, str | Path):
        return _is_image_name(str(cell))
    return isinstance(cell, bytes) or is_image(cell)


def _is_image_name(name: str) -> bool:
    return os.path.splitext(name.strip())[1].lower() in SUFFIXES  # noqa: PTH122 (a Path is slow)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    """Unlike paths, entries know their kind without a system call."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    return sorted(kept, key=lambda entry: entry.name)


def _visit(folder: Path, visited: dict[Path, Path]) -> None:
    """`visited` maps each folder's real place to the path by which it was reached."""
    real = folder.resolve()
    if real in visited:
        raise DataError(
            f"{folder} and {visited[real]} are the same folder, so its images would count twice; "
            "remove the link"
        )
    if visited and folder.parent.resolve().is_relative_to(real):
        raise DataError(f"{folder} links to a folder that holds it; remove the link")
    visited[real] = folder


def _files_under(folder: Path, visited: dict[Path, Path]) -> Iterator[Path]:
    for entry in _visible(folder):
        path = folder / entry.name
        if entry.is_dir():
            _visit(path, visited)
            yield from _files_under(path, visited)
        elif entry.is_symlink() and _links_to_sibling(path):
            raise DataError(f"{path} links to a file beside it, which would count twice; remove it")
        else:
            yield path


def _links_to_sibling(link: Path) -> bool:
    target = link.resolve()
    return target.parent == link.parent.resolve() and _is_image_name(target.name)


def _folder_parcels(
    root: Path, classes: list[Path], visited: dict[Path, Path], notes: list[str]
) -> Iterator[Parcel]:
    done = skipped = 0
    examples: list[str] = []
    for position, folder in enumerate(classes or [root]):
        images, others = [], []
        for file in _files_under(folder, visited):
            if _is_image_name(file.name):
                images.append(file)
            else:
                others.append(file.name)
        if others:
            skipped, examples = skipped + len(others), (examples + others)[:3]
            notes[:] = [note for note in notes if not note.startswith("Skipped")]
            notes.append(
                f"Skipped {skipped} files that are not images, such as {listing(examples)}"
            )
        columns = {"image": object_array(images)}
        if classes:
            columns["label"] = object_array([folder.name] * len(images))
        progress = (position / max(len(classes), 1), (position + 1) / max(len(classes), 1))
        yield Parcel(columns, range(done, done + len(images)), str(root), "image", progress)
        done += len(images)
