"""The command line. Heavy modules load inside the commands, so that --help is quick."""

import gc
import math
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import ortmetrics as om
from ortmetrics._cli.flags import GRAFT_FLAGS, RUN_FLAGS, Command, JsonPath, with_flags
from ortmetrics._cli.keywords import keywords, warn_of_unstated_entries
from ortmetrics._cli.output import deliver, result_of, say, show
from ortmetrics._cli.signals import stop
from ortmetrics._errors import import_extra, listing, printable

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # at the usual 700, a fifth of the imports' time

app = typer.Typer(
    help="Exact evaluation metrics inside the ONNX graph.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[Path, typer.Argument(help="An ONNX file.", show_default=False)]
Data = Annotated[
    Path,
    typer.Argument(
        help="An .npz, .parquet, .jsonl, .csv, .tsv or .txt file, or a folder of "
        ".npy files or images."
    ),
]


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"ortmetrics {om.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


@app.command(cls=Command)
@with_flags(RUN_FLAGS)
def evaluate(
    model: Model,
    data: Data,
    json_path: JsonPath = None,
    html: Annotated[
        Path | None, typer.Option(help="Write a self-contained page with plots.")
    ] = None,
    per_sample: Annotated[
        Path | None, typer.Option(help="Write each row's result, as CSV or .parquet.")
    ] = None,
    **flags: Any,
) -> None:
    """Score a model on a data set."""
    from ortmetrics._engine.per_sample import NOT_WRITTEN

    if html:
        import_extra("jinja2", "html"), import_extra("matplotlib", "html")
    report = result_of(
        lambda: om.evaluate(
            model, data, per_sample=per_sample, details=bool(html), progress=True, **keywords(flags)
        ),
        outputs=[json_path, html, per_sample],
        inputs=[model, data],
    )
    delivered = deliver(report, json_path, html)
    warn_of_unstated_entries(flags, report.settings)
    if report.partial:
        raise typer.Exit(INTERRUPTED)
    if not delivered or any(note.startswith(NOT_WRITTEN) for note in report.notes):
        raise typer.Exit(BAD_INPUT)


@app.command(cls=Command)
@with_flags(RUN_FLAGS)
def compare(
    reference: Model,
    candidate: Model,
    data: Data,
    min_ratio: Annotated[
        float | None,
        typer.Option(help="Exit 1 if the candidate keeps less than this share of any metric."),
    ] = None,
    json_path: JsonPath = None,
    **flags: Any,
) -> None:
    """Run two models on the same data, and pair their results."""
    options = keywords(flags)
    if min_ratio is not None:
        _check_gate(min_ratio, options.get("metrics"))
        options["require_labels"] = True
    result = result_of(
        lambda: om.compare(reference, candidate, data, progress=True, **options),
        outputs=[json_path],
        inputs=[reference, candidate, data],
    )
    delivered = deliver(result, json_path)
    warn_of_unstated_entries(flags, result.reference.settings)
    if result.partial:
        raise typer.Exit(INTERRUPTED)
    failures = [] if min_ratio is None else result.failures(min_ratio)
    if failures:
        say(f"FAILED: below {min_ratio:g} of the reference on {listing(failures)}")
    if not delivered:
        raise typer.Exit(BAD_INPUT)
    if failures:
        raise typer.Exit(FAILED)


@app.command(cls=Command)
@with_flags(GRAFT_FLAGS)
def attach(
    model: Model,
    save_to: Annotated[Path, typer.Argument(help="Where to write the grafted model.")],
    keep_outputs: Annotated[bool, typer.Option(help="Keep the model's own outputs.")] = True,
    **flags: Any,
) -> None:
    """Graft metrics onto a model, and save it."""
    grafted = om.attach(model, save_to=save_to, keep_outputs=keep_outputs, **keywords(flags))
    show(printable(f"Saved {save_to}"))
    for title, values in (("inputs", grafted.graph.input), ("outputs", grafted.graph.output)):
        show(printable(f"{title}: {', '.join(value.name for value in values)}"))


@app.command(cls=Command)
@with_flags(RUN_FLAGS)
def validate(model: Model, data: Data, **flags: Any) -> None:
    """Check the graph that evaluate runs, and any graft, against NumPy on your data."""
    show(om.validate(model, data, progress=True, **keywords(flags)))


@app.command(cls=Command)
def info() -> None:
    """Show versions, providers, the SIMD target and CUDA support."""
    from ortmetrics._cli.info import installation

    for name, value in installation().items():
        show(f"{name:<15} {value}")


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    if sys.stdout:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    stop.listen()
    status: int | str | None = 0
    try:
        app(prog_name="ortmetrics")
    except SystemExit as ending:
        status = ending.code
    except KeyboardInterrupt:
        status = INTERRUPTED
    except om.Mismatch as error:
        say(f"MISMATCH: {error}")
        status = FAILED
    except (om.Error, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}")
        status = BAD_INPUT
    gc.freeze()  # or the exit would go through every module's objects
    sys.exit(stop.exit_status or status)


def _check_gate(min_ratio: float, metrics: Sequence[str] | None) -> None:
    """Before the run, as a gate with nothing to judge could only fail after it."""
    from ortmetrics._metrics.definitions import metrics_named

    if not 0 < min_ratio < math.inf:
        raise om.OptionError(f"--min-ratio is {min_ratio}, but must be finite and above 0")
    if metrics and not any(metric.scalar for metric in metrics_named(metrics)):
        raise om.OptionError(
            f"--min-ratio needs a metric that is one number, such as top1, not {listing(metrics)}"
        )
