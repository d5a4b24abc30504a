"""A report's content as tables of strings, for the terminal and the HTML page alike."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ortmetrics._metrics import sums
from ortmetrics._metrics.intervals import Interval
from ortmetrics._results.pairing import Pairing
from ortmetrics._results.scorecard import Score, Scorecard

FULL_TABLE_CLASSES = 20  # past this, only the worst are listed
_MOST_GROUPS = 100
_LONGEST_LIST = 8  # items of a setting


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def summary(report: Scorecard) -> list[str]:
    """What ran, and every setting that was given or inferred."""
    run = report.run
    settings = {name: value for name, value in run.settings.items() if value is not None}
    has_steps = isinstance(settings.get("preprocessing"), dict)
    preprocessing = settings.pop("preprocessing") if has_steps else None
    scored = f"{run.samples:,} samples"
    if "window" in settings:
        scored = f"{_count(report.sums[sums.ROWS])} tokens in {run.samples:,} windows"
    lines = [f"{run.model or 'model'} on {run.provider}: {scored}", _pairs(settings)]
    if preprocessing:
        lines.append(f"preprocessing: {_pairs(preprocessing)}")
    return ["PARTIAL RESULT: the run was interrupted", *lines] if run.partial else lines


def report_tables(report: Scorecard) -> list[Table]:
    rows = [[name, *_score_cells(report[name])] for name in report.scalars]
    tables = [Table("", ["metric", "value", "95% interval", "count"], rows)] if rows else []
    if report.groups:
        cells = [
            [group, name, *_score_cells(part[name])]
            for group, part in islice(report.groups.items(), _MOST_GROUPS)
            for name in part
        ]
        tables.append(
            Table(
                _groups_title(report), ["group", "metric", "value", "95% interval", "count"], cells
            )
        )
    if "per_class" in report:
        tables.append(_per_class(report))
    if "confusion" in report:
        tables.append(_confusion(report))
    if "curve" in report:
        curve = report["curve"].value
        ks = [k for k in (1, 2, 3, 5, 10, 20) if k == 1 or curve[k - 2] < 1]
        tables.append(
            Table(
                "Top-k accuracy", ["k", *map(str, ks)], [["", *(_number(curve[k - 1]) for k in ks)]]
            )
        )
    return tables


def comparison_tables(comparison: Pairing[Scorecard]) -> list[Table]:
    header = ["metric", "reference", "candidate", "difference", "95% interval", "ratio"]
    tables = [Table("", header, _difference_rows(comparison))] if comparison else []
    flips = [
        [
            name,
            _fraction(pair.reference),
            _fraction(pair.candidate),
            f"{pair.lost:,}",
            f"{pair.gained:,}",
            f"{pair.p_value:.3g}",
        ]
        for name, pair in comparison.items()
        if pair.p_value is not None
    ]
    if flips:
        tables.append(
            Table("", ["metric", "reference", "candidate", "lost", "gained", "McNemar p"], flips)
        )
    shared = {"top-1 agreement": comparison.agreement, "KL": comparison.kl}
    rows = [[name, *_score_cells(score)] for name, score in shared.items() if score]
    if "perplexity" in comparison:
        pair = comparison["perplexity"]
        rows.append(["perplexity ratio", _number(pair.ratio), _interval(pair.ratio_interval), ""])
    if rows:
        tables.append(Table("", ["measure", "value", "95% interval", "count"], rows))
    if comparison and comparison.groups:
        groups = islice(comparison.groups.items(), _MOST_GROUPS)
        cells = [[group, *row] for group, part in groups for row in _difference_rows(part)]
        tables.append(Table(_groups_title(comparison.reference), ["group", *header], cells))
    for side in ("reference", "candidate"):
        report = getattr(comparison, side)
        extras = [
            make(report)
            for name, make in (("per_class", _per_class), ("confusion", _confusion))
            if name in report
        ]
        tables += [table._replace(title=f"{table.title}, {side}") for table in extras]
    return tables


def comparison_notes(comparison: Pairing[Scorecard]) -> list[str]:
    shared = comparison.reference.run.notes
    sides = {"Reference": comparison.reference, "Candidate": comparison.candidate}
    notes = [
        f"{side}: {note}"
        for side, report in sides.items()
        for note in report.notes
        if note not in shared
    ]
    if comparison.agreement and comparison.kl is None:
        notes.append("No KL: the graphs do not say what kind of scores these are; set scores")
    rows = comparison.sums.get(sums.UNWEIGHTED_ROWS) or comparison.sums[sums.ROWS]
    if comparison and rows > comparison.reference.run.samples:
        notes.append(
            "McNemar's test takes rows as independent, which within a sample they are not; "
            "the intervals allow for that"
        )
    return notes + shared


def class_labels(report: Scorecard) -> Callable[[int], str]:
    """From a class's position to its name. Classes that share a name get their position too."""
    names = report.run.class_names or []
    uses = Counter(names)

    def label(position: int) -> str:
        if position >= len(names):
            return str(position)
        return names[position] + (f" ({position})" if uses[names[position]] > 1 else "")

    return label


def worst_classes(report: Scorecard) -> Sequence[int]:
    """All the classes if they are few, and otherwise those with the lowest recall."""
    support, hits = report.sums[sums.SUPPORT], report.sums[sums.TRUE_POSITIVES]
    if len(support) <= FULL_TABLE_CLASSES:
        return range(len(support))
    present = np.flatnonzero(support)
    order = np.lexsort((-support[present], hits[present] / support[present]))
    return present[order[:FULL_TABLE_CLASSES]].tolist()


def _per_class(report: Scorecard) -> Table:
    columns = report["per_class"].value
    classes, label = worst_classes(report), class_labels(report)
    rows = [
        [
            label(c),
            _count(columns["support"][c]),
            *(_number(columns[n][c]) for n in list(columns)[1:]),
        ]
        for c in classes
    ]
    title = "Classes" if len(classes) == len(columns["support"]) else "Worst classes, by recall"
    return Table(title, ["class", *columns], rows)


def _confusion(report: Scorecard) -> Table:
    matrix, label = report.sums[sums.CONFUSION], class_labels(report)
    if matrix.shape[0] <= FULL_TABLE_CLASSES:
        names = [label(position) for position in range(matrix.shape[0])]
        rows = [
            [name, *map(_count, row)] for name, row in zip(names, matrix.toarray(), strict=True)
        ]
        return Table("Confusion (rows are labels, columns are predictions)", ["", *names], rows)
    cells = matrix.tocoo()
    wrong = np.flatnonzero(cells.row != cells.col)
    worst = wrong[np.argsort(-cells.data[wrong], kind="stable")[:FULL_TABLE_CLASSES]]
    rows = [[label(cells.row[i]), label(cells.col[i]), _count(cells.data[i])] for i in worst]
    return Table("Most frequent confusions", ["label", "prediction", "rows"], rows)


def _difference_rows(comparison: Pairing[Scorecard]) -> list[list[str]]:
    return [
        [
            name,
            _number(p.reference.value),
            _number(p.candidate.value),
            f"{p.difference:+.4f}",
            _interval(p.interval),
            _number(p.ratio),
        ]
        for name, p in comparison.items()
    ]


def _groups_title(report: Scorecard) -> str:
    shown = f" (the first {_MOST_GROUPS} of {len(report.groups):,})" * (
        len(report.groups) > _MOST_GROUPS
    )
    return f"By {report.settings.get('group_by', 'group')}{shown}"


def _score_cells(score: Score) -> list[str]:
    return [_number(score.value), _interval(score.interval), _fraction(score)]


def _fraction(score: Score) -> str:
    return (
        _count(score.total)
        if score.correct is None
        else f"{_count(score.correct)}/{_count(score.total)}"
    )


def _interval(interval: Interval | None) -> str:
    return f"{_number(interval[0])} to {_number(interval[1])}" if interval else ""


def _number(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:.2e}" if 0 < abs(value) < 1e-3 or abs(value) >= 1e7 else f"{value:.4f}"


def _count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def _pairs(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={_setting(value)}" for name, value in settings.items())


def _setting(value: Any) -> str:
    if isinstance(value, list) and len(value) > _LONGEST_LIST:
        first, last = (", ".join(map(repr, end)) for end in (value[:3], value[-2:]))
        return f"[{first}, ..., {last}] ({len(value):,} in all)"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
