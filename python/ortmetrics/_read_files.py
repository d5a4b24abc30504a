"""The files that a run reads, which none of its outputs may replace."""

import contextlib
import os
import stat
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

    def __or__(self, other: "ReadFiles") -> "ReadFiles":
        both = ReadFiles()
        both._files, both._suffixes = self._files | other._files, self._suffixes | other._suffixes
        return both

    def add(self, path: Path) -> Path:
        self._files.add(path.absolute())
        for output in _planned.get():
            self._check(output, [path])
        return path

    def add_open_files(self) -> None:
        """Data given in Python may stream from one, as a lazy np.load or a CSV reader does."""
        for link in Path("/proc/self/fd").glob("*"):
            try:
                is_read_only = not link.lstat().st_mode & stat.S_IWUSR
                file = link.readlink() if is_read_only and link.is_file() else None
            except OSError:  # closed since it was listed
                continue
            if file:
                self.add(file)

    def add_every(self, suffixes: Iterable[str]) -> None:
        """For files too many to list, such as images: any that has one of these suffixes."""
        self._suffixes.update(suffixes)
        for output in _planned.get():
            self._check(output, [])

    def check_output(self, output: Path) -> None:
        self._check(output, self._files)

    def _check(self, output: Path, files: Iterable[Path]) -> None:
        if not os.path.isfile(output):  # noqa: PTH113, as Path's raises on a path that is too long
            return
        is_listed = any(_is_same(output, file) for file in files)
        if is_listed or {output.suffix.lower(), output.resolve().suffix.lower()} & self._suffixes:
            raise OptionError(f"writing {output} would overwrite an input")


def _is_same(output: Path, file: Path) -> bool:
    """Through links of both kinds."""
    try:
        return output.samefile(file)
    except (OSError, ValueError):  # no such file can exist
        return False
