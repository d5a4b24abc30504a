"""The files that a run reads, which none of its outputs may replace."""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from ortmetrics._errors import OptionError

_planned: ContextVar[tuple[Path, ...]] = ContextVar("planned_outputs", default=())


@contextlib.contextmanager
def planning(outputs: Iterable[Path]) -> Iterator[None]:
    """A run that starts inside this block fails as soon as it reads one of `outputs`."""
    token = _planned.set((*_planned.get(), *outputs))
    try:
        yield
    finally:
        _planned.reset(token)


class ReadFiles:
    def __init__(self) -> None:
        self._files: set[Path] = set()
        self._suffixes: set[str] = set()

    def add(self, path: Path) -> Path:
        self._files.add(path.absolute())
        self._check_planned()
        return path

    def add_every(self, suffixes: Iterable[str]) -> None:
        """For files too many to list, such as images: any that has one of these suffixes."""
        self._suffixes.update(suffixes)
        self._check_planned()

    def check_output(self, output: Path) -> None:
        if not output.is_file():
            return
        is_listed = any(file.exists() and output.samefile(file) for file in self._files)
        if is_listed or {output.suffix.lower(), output.resolve().suffix.lower()} & self._suffixes:
            raise OptionError(f"writing {output} would overwrite an input")

    def _check_planned(self) -> None:
        for output in _planned.get():
            self.check_output(output)
