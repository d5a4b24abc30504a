"""Reports as plain text. Users' text can neither style the terminal nor send it commands."""

import io
from itertools import chain, zip_longest

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ortmetrics._errors import printable
from ortmetrics._results import tables
from ortmetrics._results.names import display_names
from ortmetrics._results.pairing import Pairing
from ortmetrics._results.scorecard import Scorecard

_NEVER_WRAP = 100_000
_LONGEST_CELL = 40


def report_text(report: Scorecard) -> str:
    return _text(tables.summary(report), tables.report_tables(report), report.notes)


def comparison_text(comparison: Pairing[Scorecard]) -> str:
    content, notes = tables.comparison_tables(comparison), tables.comparison_notes(comparison)
    return _text(_summaries(comparison), content, notes)


def _text(lines: list[str], content: list[tables.Table], notes: list[str]) -> str:
    cells = chain.from_iterable(row for table in content for row in (table.header, *table.rows))
    shown = display_names(cells, _LONGEST_CELL)
    blocks = [
        "\n".join(map(printable, lines)),
        *(_drawn(table, shown) for table in content),
        "\n".join(map(printable, notes)),
    ]
    return "\n\n".join(filter(None, blocks))


def _summaries(comparison: Pairing[Scorecard]) -> list[str]:
    """A line that both sides share is given once."""
    lines = []
    reference, candidate = map(tables.summary, (comparison.reference, comparison.candidate))
    for a, b in zip_longest(reference, candidate, fillvalue=""):
        lines += [a] if a == b else [f"reference: {a}", f"candidate: {b}"]
    return lines


def _drawn(table: tables.Table, shown: dict[str, str]) -> str:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, name in enumerate(table.header):
        left = position == 0 or name in ("metric", "prediction")
        drawn.add_column(Text(shown[name]), justify="left" if left else "right", no_wrap=True)
    for row in table.rows:
        drawn.add_row(*(Text(shown[cell]) for cell in row))
    output = io.StringIO()
    Console(file=output, width=_NEVER_WRAP, color_system=None, force_jupyter=False).print(drawn)
    return "\n".join(
        filter(None, [printable(table.title), *map(str.rstrip, output.getvalue().splitlines())])
    )
