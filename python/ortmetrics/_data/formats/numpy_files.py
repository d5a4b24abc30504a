"""Streams an .npz archive, or a folder of .npy files. Each array is a column."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ortmetrics._data.parcels import MAX_SAMPLE_BYTES, Parcel, row_count
from ortmetrics._errors import DataError

_UNREADABLE = (
    ValueError,
    EOFError,
    RuntimeError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


class _Reader:
    """Reads an array's rows in order. np.load would hold a compressed one whole."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        self.shape, by_column, self._dtype = header
        if self._dtype.hasobject:
            raise DataError(
                f"{name} holds pickled objects, which are never loaded; save plain arrays"
            )
        self._whole = None
        if by_column and len(self.shape) > 1:
            self._whole = self._read(
                self.shape[::-1], "is in Fortran order, so it is read whole, and"
            ).T

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        if self._whole is not None:
            return self._whole[start:stop]
        return self._read((stop - start, *self.shape[1:]), "has batches so large that one")

    def _read(self, shape: tuple[int, ...], why: str) -> NDArray[Any]:
        size = math.prod(shape) * self._dtype.itemsize
        if size > MAX_SAMPLE_BYTES:
            raise DataError(
                f"{self._name} {why} needs {size:,} bytes; the limit is {MAX_SAMPLE_BYTES:,}"
            )
        array = np.empty(shape, self._dtype)
        if self._file.readinto(array.reshape(-1).view(np.uint8)) != size:  # type: ignore[attr-defined]
            raise DataError(f"{self._name} is truncated")
        return array


def read_arrays(path: Path, batch_size: int) -> Iterator[Parcel]:
    try:
        with contextlib.ExitStack() as stack:
            readers = _open(path, stack)
            total = row_count(readers, str(path))
            for start in range(0, total, batch_size):
                stop = min(start + batch_size, total)
                columns = {name: reader.rows(start, stop) for name, reader in readers.items()}
                yield Parcel(
                    columns, range(start, stop), str(path), progress=(start / total, stop / total)
                )
    except DataError:
        raise
    except _UNREADABLE as error:
        raise DataError(f"{path} is not a readable NumPy file: {error}") from None


def npy_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.npy") if not file.name.startswith("."))


def _open(path: Path, stack: contextlib.ExitStack) -> dict[str, _Reader]:
    if path.is_dir() or path.suffix.lower() == ".npy":
        files = npy_files(path) if path.is_dir() else [path]
        return {f.stem: _Reader(stack.enter_context(f.open("rb")), str(f)) for f in files}
    archive = stack.enter_context(zipfile.ZipFile(path))
    return {
        name.removesuffix(".npy"): _Reader(
            stack.enter_context(archive.open(name)), f"{name} in {path}"
        )
        for name in archive.namelist()
    }
