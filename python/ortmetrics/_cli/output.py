"""Gets a result to its files and to the terminal, whichever of them still work."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from ortmetrics._cli.signals import stop
from ortmetrics._errors import Error, Interrupted, printable
from ortmetrics._files import check_outputs, writing
from ortmetrics._read_files import ReadFiles, planning

STANDARD_OUTPUT = "-"


def show(*lines: object) -> None:
    with writing("standard output"):
        _write(sys.stdout, (f"{line}\n" for line in lines))


def say(message: str) -> None:
    _to_standard_error(printable(message))


def result_of(
    run: Callable[[], Any], outputs: Iterable[str | Path | None], inputs: Sequence[Path]
) -> Any:
    """It is partial after Ctrl-C. A run that would read one of `outputs` fails instead."""
    paths = [Path(path) for path in outputs if path not in (None, STANDARD_OUTPUT)]
    check_outputs(paths)
    with planning(paths):
        for path in inputs:  # at once, as a model takes a while to open
            ReadFiles().add(path)
        try:
            result = run()
        except Interrupted as interrupt:
            if (result := interrupt.result) is None:
                say("Interrupted before there was a result, so nothing was written")
                raise
        stop.is_saving = True
    return result


def deliver(result: Any, json_path: str | None, html: Path | None = None) -> bool:
    """Saves, then prints. Returns whether every output was written; a failed one stops no other."""
    steps: list[Callable[[], None]] = []
    if json_path not in (None, STANDARD_OUTPUT):
        steps.append(lambda: result.save(json_path))
    if html:
        steps.append(lambda: result.save_html(html))
    if json_path == STANDARD_OUTPUT:
        steps += [lambda: _show_json(result), lambda: _to_standard_error(result)]
    else:
        steps.append(lambda: show(result))
    errors = []
    for step in steps:
        try:
            step()
        except Error as error:
            errors.append(f"error: {error}")
    for message in errors:
        say(message)
    return not errors


def _show_json(result: Any) -> None:
    from ortmetrics._results import json_form

    with writing("standard output"):
        _write(sys.stdout, chain(json_form.pieces(json_form.content(result)), ["\n"]))


def _to_standard_error(text: object) -> None:
    with contextlib.suppress(OSError):  # there is nowhere left to say so
        _write(sys.stderr, [f"{text}\n"])


def _write(stream: TextIO | None, pieces: Iterable[str]) -> None:
    """A reader that has left, as `head` does, is no error."""
    if stream is None:
        return
    try:
        stream.writelines(pieces)
        stream.flush()
    except OSError as error:
        # Python would try the unwritten text again as it exits, and fail there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
