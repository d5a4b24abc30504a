"""Checks a CSV's quotes before PyArrow sees them, as it lets a stray one swallow rows."""

import re
from collections.abc import Iterator

from ortmetrics._data.formats.lines import LONGEST_RECORD, Lines

BADLY_QUOTED = "a cell is badly quoted"
# Within a cell, bytes that UTF-8 never has stand for line breaks. So each record is one line.
_HIDE, _SHOW = bytes.maketrans(b"\r\n", b"\xfe\xff"), bytes.maketrans(b"\xfe\xff", b"\r\n")
_CELL = rb'"(?:[^"]++|"")*+'  # up to its closing quote

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def unquoted(cell: str) -> str:
    """In TSV a stray quote is ordinary text, so only a cell that is quoted whole loses them."""
    match = cell.startswith('"') and _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def has_hidden_breaks(text: bytes) -> bool:
    return b"\xfe" in text or b"\xff" in text


def with_breaks_shown(text: bytes) -> bytes:
    return text.translate(_SHOW) if has_hidden_breaks(text) else text


def lines_of(record: bytes) -> int:
    return 1 + record.count(b"\xfe") + record.count(b"\xff") - record.count(b"\xfe\xff")


def whole_records(blocks: Iterator[Lines], delimiter: bytes, is_spaced: bool) -> Iterator[Lines]:
    """Cut between records, with each on one line.

    Spaces before a quoted cell are dropped, and if the file `is_spaced`, those before any cell.
    """
    rest, edges = b"", delimiter + b"\r\n"
    for block in blocks:
        text = rest + block.text
        if b'"' not in text:
            yield block._replace(text=_unspaced(text, edges) if is_spaced else text)
            continue
        if is_spaced or b' "' in text:
            optional = b"?" if is_spaced else b""
            text = re.sub(rb'(?<![^%b]) *+(%b"?)%b' % (edges, _CELL, optional), rb"\1", text)
        text, rest, is_bad = _records_in(text, edges)
        problem = BADLY_QUOTED if is_bad or len(rest) > LONGEST_RECORD else block.problem
        yield Lines(text, block.progress, problem)
    if rest:
        yield Lines(b"", (1, 1), BADLY_QUOTED)


def _unspaced(text: bytes, edges: bytes) -> bytes:
    """With no quotes to respect, this is many times quicker than a pattern."""
    for edge in edges:
        while bytes([edge]) + b" " in text:
            text = text.replace(bytes([edge]) + b" ", bytes([edge]))
    return text.lstrip(b" ")


def _records_in(text: bytes, edges: bytes) -> tuple[bytes, bytes, bool]:
    """The sound records, the rest, and whether the rest is bad or only unfinished."""
    # A quote opens a cell only at the cell's start. Elsewhere it is text, as in 5" nails.
    single_lines = re.compile(
        rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"\r\n]++|"")*+"(?=[%b]))*+' % (edges, edges)
    )
    any_cell = re.compile(rb'%b("(?=[%b]))?' % (_CELL, edges))
    pieces, start = [], 0
    while plain := single_lines.match(text, start):
        pieces.append(plain[0])
        if not (cell := any_cell.match(text, plain.end())):
            break
        if not cell[1]:
            before = b"".join(pieces)
            cut = max(before.rfind(b"\r"), before.rfind(b"\n")) + 1
            return before[:cut], text[cut:], cell.end() < len(text)
        pieces.append(cell[0].translate(_HIDE))
        start = cell.end()
    return b"".join(pieces), b"", False
