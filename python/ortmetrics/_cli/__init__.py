"""The command line. Heavy modules load inside the commands, so that --help is quick."""

import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import ortmetrics as om
from ortmetrics._cli.flags import RUNNING, SCORING, JsonPath, keywords, with_flags
from ortmetrics._errors import import_extra, listing, printable
from ortmetrics._files import check_writable

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130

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


@app.command()
@with_flags(SCORING, RUNNING)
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
    _check_outputs([json_path, html, per_sample], [model, data])
    if html:
        import_extra("jinja2", "html"), import_extra("matplotlib", "html")
    report = _reported(
        lambda: om.evaluate(
            model, data, per_sample=per_sample, details=bool(html), progress=True, **keywords(flags)
        ),
        json_path,
    )
    if html:
        report.save_html(html)
    raise typer.Exit(INTERRUPTED if report.partial else 0)


@app.command()
@with_flags(SCORING, RUNNING)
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
    _check_outputs([json_path], [reference, candidate, data])
    if min_ratio is not None and not min_ratio > 0:
        raise om.OptionError(f"--min-ratio is {min_ratio}, but must be above 0")
    result = _reported(
        lambda: om.compare(reference, candidate, data, progress=True, **keywords(flags)), json_path
    )
    if result.partial:
        raise typer.Exit(INTERRUPTED)
    if min_ratio is not None and (failures := result.failures(min_ratio)):
        _say(f"FAILED: below {min_ratio:g} of the reference on {listing(failures)}")
        raise typer.Exit(FAILED)


@app.command()
@with_flags(SCORING)
def attach(
    model: Model,
    save_to: Annotated[Path, typer.Argument(help="Where to write the grafted model.")],
    keep_outputs: Annotated[bool, typer.Option(help="Keep the model's own outputs.")] = True,
    **flags: Any,
) -> None:
    """Graft metrics onto a model, and save it."""
    grafted = om.attach(model, save_to=save_to, keep_outputs=keep_outputs, **keywords(flags))
    print(printable(f"Saved {save_to}"))
    for title, values in (("inputs", grafted.graph.input), ("outputs", grafted.graph.output)):
        print(printable(f"{title}: {', '.join(value.name for value in values)}"))


@app.command()
@with_flags(SCORING, RUNNING)
def validate(model: Model, data: Data, **flags: Any) -> None:
    """Check the grafted graph against NumPy, on your data."""
    print(om.validate(model, data, progress=True, **keywords(flags)))


@app.command()
def info() -> None:
    """Show versions, providers, the SIMD target and CUDA support."""
    from ortmetrics._cli.info import installation

    for name, value in installation().items():
        print(f"{name:<15} {value}")


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app(prog_name="ortmetrics")
    except om.Mismatch as error:
        _say(f"MISMATCH: {error}")
        sys.exit(FAILED)
    except (om.Error, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}")
        sys.exit(BAD_INPUT)


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def _check_outputs(outputs: Sequence[str | Path | None], inputs: Sequence[Path]) -> None:
    """Before the run, whose result would otherwise be lost."""
    paths = [Path(path) for path in outputs if path not in (None, "-")]
    for position, path in enumerate(paths):
        if path.resolve() in (other.resolve() for other in (*inputs, *paths[:position])):
            raise om.OptionError(f"writing {path} would overwrite an input or another output")
        check_writable(path)


def _reported(run: Callable[[], Any], json_path: str | None) -> Any:
    """Runs, then prints the result, which after Ctrl-C is partial."""
    try:
        result = run()
    except om.Interrupted as interrupt:
        if (result := interrupt.result) is None:
            raise
    from ortmetrics._report.storage import to_json

    print(result, file=sys.stderr if json_path == "-" else sys.stdout)
    if json_path == "-":
        sys.stdout.write(to_json(result.to_dict()))
    elif json_path:
        result.save(json_path)
    return result
