"""Cuts a text file into blocks of whole lines, which can be parsed at the same time."""

import codecs
import contextlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from ortmetrics._data.ahead import mapped_ahead
from ortmetrics._data.needs import Needs

LONGEST_RECORD = 1 << 26  # bytes
OPENING_LINES = 128  # enough to find a header, or the keys of records
_FIRST_BYTES = 1 << 17
_LATER_BYTES = 1 << 22
_Parsed = TypeVar("_Parsed")


class Lines(NamedTuple):
    text: bytes
    progress: tuple[float, float]
    problem: str | None = None  # with the line after these, where the file cannot be read on


def line_blocks(path: Path, needs: Needs) -> Iterator[Lines]:
    """Each is UTF-8, and ends with a line break. They are small until the needs are known.

    The first has `OPENING_LINES`, unless the file is shorter or those are very long.
    """
    size, done, rest = max(path.stat().st_size, 1), 0, b""
    with path.open("rb") as file:
        data = file.read(_FIRST_BYTES).removeprefix(codecs.BOM_UTF8)
        while _lines_in(data) <= OPENING_LINES and len(data) < LONGEST_RECORD // 2:
            if not (more := file.read(max(len(data), 1))):
                data += b"\n" * (not data.endswith(b"\n"))
                break
            data += more
        while data:
            # A last CR may be half of a CRLF.
            if cut := (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1):
                text, rest = b"".join([rest, memoryview(data)[:cut]]), data[cut:]
                yield _checked(text, (done / size, (done + len(text)) / size))
                done += len(text)
            elif len(rest := rest + data) > LONGEST_RECORD:
                yield Lines(b"", (1, 1), f"longer than {LONGEST_RECORD:,} bytes")
                return
            data = file.read(_LATER_BYTES if needs.is_known else _FIRST_BYTES)
    if rest:
        yield _checked(rest + b"\n", (done / size, 1))


def _checked(text: bytes, progress: tuple[float, float]) -> Lines:
    try:
        if not text.isascii():
            text.decode()
    except UnicodeDecodeError as error:
        sound = max(text.rfind(ending, 0, error.start) for ending in b"\r\n") + 1
        return Lines(text[:sound], progress, f"not UTF-8 text ({error.reason}); save it as UTF-8")
    return Lines(text, progress)


def _lines_in(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def parsed_blocks(
    parse: Callable[[Lines], _Parsed], blocks: Iterator[Lines], needs: Needs
) -> contextlib.closing[Generator[tuple[Lines, _Parsed]]]:
    """One at a time until the needs are known, and then on all cores, until it is closed."""

    def parsed() -> Generator[tuple[Lines, _Parsed]]:
        for block in blocks:
            yield block, parse(block)
            if needs.is_known:
                yield from mapped_ahead(lambda block: (block, parse(block)), blocks)
                return

    return contextlib.closing(parsed())
