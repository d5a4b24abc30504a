"""Checks a CSV's quotes before PyArrow sees them, as it lets a stray one swallow rows."""

import re
from collections.abc import Iterator

from ortmetrics._data.formats.lines import LONGEST_RECORD, Lines

BADLY_QUOTED = "a cell is badly quoted"
# Stands for a line break inside a cell, so that each record is one line.
INNER_BREAK = b"\r"

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def unquoted(cell: str) -> str:
    """In TSV a stray quote is ordinary text, so only a cell that is quoted whole loses them."""
    match = cell.startswith('"') and _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def whole_records(blocks: Iterator[Lines], delimiter: bytes) -> Iterator[Lines]:
    """Cut between records, with each on one line, and with no spaces before a cell."""
    rest = b""
    for block in blocks:
        text = rest + block.text
        if b"\r" in text and (b'"' in text or b" " in text):
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = _without_leading_spaces(text, delimiter)
        if b'"' not in text:
            yield block._replace(text=text)
            continue
        text, rest, is_bad = _records_in(text, delimiter)
        problem = BADLY_QUOTED if is_bad or len(rest) > LONGEST_RECORD else block.problem
        yield Lines(text, block.progress, problem, INNER_BREAK in text)
    if rest:
        yield Lines(b"", (1, 1), BADLY_QUOTED)


def _without_leading_spaces(text: bytes, delimiter: bytes) -> bytes:
    starts = [start for start in (delimiter, b"\n") if b" " in text and start + b" " in text]
    if starts and b'"' in text:
        return re.sub(rb'(?<![^%b\n]) *+("(?:[^"]++|"")*+"?)?' % delimiter, rb"\1", text)
    for start in starts:  # many times quicker than the pattern
        while start + b" " in text:
            text = text.replace(start + b" ", start)
    return text.lstrip(b" ")


def _records_in(text: bytes, delimiter: bytes) -> tuple[bytes, bytes, bool]:
    """The sound records, the rest, and whether the rest is bad or only unfinished."""
    # A quote opens a cell only at the cell's start. Elsewhere it is text, as in 5" nails.
    single_lines = re.compile(
        rb'(?:[^"]++|(?<=[^%b\n])"|"(?:[^"\n]++|"")*+"(?=[%b\n]))*+' % (delimiter, delimiter)
    )
    any_cell = re.compile(rb'"(?:[^"]++|"")*+("(?=[%b\n]))?' % delimiter)
    pieces, start = [], 0
    while plain := single_lines.match(text, start):
        pieces.append(plain[0])
        if not (cell := any_cell.match(text, plain.end())):
            break
        if not cell[1]:
            sound, ending, unfinished = b"".join(pieces).rpartition(b"\n")
            rest = text[plain.end() - len(unfinished) :]
            return sound + ending, rest, cell.end() < len(text)
        pieces.append(cell[0].replace(b"\n", INNER_BREAK))
        start = cell.end()
    return b"".join(pieces), b"", False
