"""UTF-8 text, with or without a byte-order mark, and with any line ending."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from ortmetrics._errors import DataError

MAX_LINE_CHARACTERS = 1 << 26


@contextlib.contextmanager
def text_file(path: Path) -> Iterator["TextFile"]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield TextFile(path, file)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from None


class TextFile:
    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file, self._size = path, file, path.stat().st_size

    def lines(self) -> Iterator[str]:
        for number, line in enumerate(
            iter(lambda: self._file.readline(MAX_LINE_CHARACTERS), ""), 1
        ):
            if len(line) == MAX_LINE_CHARACTERS:
                raise DataError(
                    f"{self._path}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters"
                )
            yield line

    def read(self, characters: int) -> str:
        return self._file.read(characters)

    def progress(self) -> float:
        return os.lseek(self._file.fileno(), 0, os.SEEK_CUR) / self._size if self._size else 0.0
