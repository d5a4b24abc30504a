"""UTF-8 text, with or without a byte-order mark, and with any line ending."""

import os
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType

from ortmetrics._errors import DataError

MAX_LINE_CHARACTERS = 1 << 26


class TextFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = path.stat().st_size
        self._file = path.open(encoding="utf-8-sig")

    def __enter__(self) -> "TextFile":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._file.close()
        if isinstance(error, UnicodeDecodeError):
            raise DataError(
                f"{self._path} is not UTF-8 text ({error.reason}); save it as UTF-8"
            ) from None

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
