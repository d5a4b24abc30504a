"""A report as one page that needs no network and runs no script."""

import base64
import io
import warnings
from importlib import resources
from typing import Any

import numpy as np

from ortmetrics._errors import import_extra, printable
from ortmetrics._metrics import sums
from ortmetrics._results import tables
from ortmetrics._results.names import shortened
from ortmetrics._results.scorecard import Scorecard

_INK = "#2563eb"
_LARGEST_FULL_PLOT = 40  # classes
_LONGEST_TICK = 16


def render(report: Scorecard) -> str:
    jinja = import_extra("jinja2", "html")
    source = resources.files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    plots = {"confusion": _confusion, "curve": _curve, "ece": _calibration}
    return jinja.Template(
        source, autoescape=True, finalize=lambda value: printable(str(value))
    ).render(
        summary=tables.summary(report),
        notes=report.notes,
        plots=[_drawn(plot, report) for name, plot in plots.items() if name in report],
        tables=tables.report_tables(report),
    )


def _drawn(plot: Any, report: Scorecard) -> tuple[str, str]:
    """The plot's title, and its SVG as a data address."""
    matplotlib, figures = (
        import_extra(name, "html") for name in ("matplotlib", "matplotlib.figure")
    )
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Glyph")  # the tables show such names in full
        figure = figures.Figure(figsize=(4.6, 4.2), layout="constrained")
        title = plot(figure.subplots(), report)
        svg = io.BytesIO()
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return title, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _confusion(axes: Any, report: Scorecard) -> str:
    matrix, support = report.sums[sums.CONFUSION], report.sums[sums.SUPPORT]
    whole = len(support) <= _LARGEST_FULL_PLOT
    classes = list(range(len(support)) if whole else tables.worst_classes(report))
    image = axes.imshow(
        matrix[classes][:, classes].toarray() / support[classes, None], cmap="Blues", vmin=0, vmax=1
    )
    names = _tick_labels(report, classes)
    size = min(9, 200 / max(len(classes), 1))
    axes.set_xticks(
        range(len(classes)), names, rotation=90 * any(len(n) > 2 for n in names), size=size
    )
    axes.set_yticks(range(len(classes)), names, size=size)
    axes.set(xlabel="prediction", ylabel="label")
    axes.figure.colorbar(image, shrink=0.7, label="share of the label's rows")
    return "Confusion matrix" if whole else "Confusion among the worst classes"


def _tick_labels(report: Scorecard, classes: list[int]) -> list[str]:
    """A plot has no room for whole names, so those that would look alike get their position."""
    label = tables.class_labels(report)
    names = [shortened(label(position), _LONGEST_TICK).strip() for position in classes]
    return [
        f"{name} ({position})" if names.count(name) > 1 else name
        for name, position in zip(names, classes, strict=True)
    ]


def _curve(axes: Any, report: Scorecard) -> str:
    curve = report["curve"].value[: len(report.sums.get(sums.SUPPORT, ())) or None]
    axes.plot(range(1, len(curve) + 1), curve, "o-", color=_INK, markersize=4)
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="k", ylabel="accuracy")
    axes.grid(alpha=0.3)
    return "Top-k accuracy"


def _calibration(axes: Any, report: Scorecard) -> str:
    rows = report.sums[sums.BIN_ROWS]
    confidence, accuracy = (report.sums[key] / rows for key in (sums.BIN_CONFIDENCE, sums.BIN_HITS))
    edges = np.linspace(0, 1, len(rows) + 1)
    axes.stairs(rows / rows.sum(), edges, fill=True, color="#cbd5e1", label="share of rows")
    axes.plot([0, 1], [0, 1], "--", color="#64748b", linewidth=1, label="perfectly calibrated")
    axes.plot(
        confidence[rows > 0], accuracy[rows > 0], "o-", color=_INK, markersize=4, label="accuracy"
    )
    axes.set(xlabel="confidence", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(frameon=False, loc="best")
    return "Calibration"
