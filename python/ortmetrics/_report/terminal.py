"""Reports as plain text. Users' text can neither style the terminal nor send it commands."""

import io

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from ortmetrics._errors import printable
from ortmetrics._report import tables
from ortmetrics._report.comparison import Comparison
from ortmetrics._report.report import Report

_NEVER_WRAP = 100_000
_LONGEST_CELL = 40


def as_text(result: Report | Comparison) -> str:
    if isinstance(result, Report):
        lines, content, notes = tables.summary(result), tables.report_tables(result), result.notes
    else:
        sides = zip(tables.summary(result.reference), tables.summary(result.candidate), strict=True)
        lines = [
            line
            for a, b in sides
            for line in ([a] if a == b else [f"reference: {a}", f"candidate: {b}"])
        ]
        content, notes = tables.comparison_tables(result), tables.comparison_notes(result)
    blocks = [
        "\n".join(map(printable, lines)),
        *map(_drawn, content),
        "\n".join(map(printable, notes)),
    ]
    return "\n\n".join(filter(None, blocks))


def _drawn(table: tables.Table) -> str:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for position, name in enumerate(table.header):
        left = position == 0 or name in ("metric", "prediction")
        drawn.add_column(
            Text(printable(name)),
            justify="left" if left else "right",
            max_width=_LONGEST_CELL,
            no_wrap=True,
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    output = io.StringIO()
    Console(file=output, width=_NEVER_WRAP, color_system=None, force_jupyter=False).print(drawn)
    return "\n".join(
        filter(None, [printable(table.title), *map(str.rstrip, output.getvalue().splitlines())])
    )
