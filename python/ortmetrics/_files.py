"""Writing files without ever leaving half of one, and reading small JSON files."""

import contextlib
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ortmetrics._errors import DataError, OptionError

_NEW_FILE_MODE = 0o666  # less the umask


class Draft:
    """An empty file that takes the place of `target`, or of what that links to, on `commit`."""

    def __init__(self, target: Path) -> None:
        self._old = _status(target)
        self._target: Path | None = None
        self.path = target
        if self._old and stat.S_ISDIR(self._old.st_mode):
            raise OptionError(f"cannot write {target}: it is a folder")
        if self._old and not stat.S_ISREG(self._old.st_mode):
            return  # a device or pipe, which is written in place
        self._descriptor = _descriptor_behind(target)
        self._target = target.resolve()
        self._target.parent.mkdir(parents=True, exist_ok=True)
        self.path = self._target.with_name(f".ortmetrics-{secrets.token_hex(8)}.tmp")
        private = stat.S_IRUSR | stat.S_IWUSR  # until it has the old file's owner and group
        self.path.touch(private if self._old else _NEW_FILE_MODE, exist_ok=False)

    def commit(self) -> None:
        if self._target is None:
            return
        if self._descriptor is not None:  # a stream, which others write to as well
            with self.path.open("rb") as draft, open(self._descriptor, "wb", closefd=False) as out:
                return shutil.copyfileobj(draft, out)
        with self.path.open("rb") as file:
            os.fsync(file.fileno())
        if self._old:
            for owner, group in ((-1, self._old.st_gid), (self._old.st_uid, -1)):
                with contextlib.suppress(OSError):  # only some users may
                    os.chown(self.path, owner, group)
            self.path.chmod(stat.S_IMODE(self._old.st_mode))
        self.path.replace(self._target)

    def discard(self) -> None:
        """Does nothing after `commit`."""
        if self._target is not None:
            with contextlib.suppress(OSError):
                self.path.unlink()


@contextlib.contextmanager
def writing(target: Path | str) -> Iterator[None]:
    """Turns the system's errors into one that names `target`."""
    try:
        yield
    except OSError as error:
        raise OptionError(f"cannot write {target}: {error.strerror or error}") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty file, which takes the place of `path` if the block succeeds."""
    with writing(Path(path)):
        draft = Draft(Path(path))
        try:
            yield draft.path
            draft.commit()
        finally:
            draft.discard()


def check_outputs(paths: Sequence[Path]) -> None:
    """Before a run, whose result would otherwise be lost."""
    for position, path in enumerate(paths):
        with writing(path):
            _check_writable(path)
            for other in paths[:position]:
                if _collide(path, other):
                    raise OptionError(f"writing {path} would overwrite another output, {other}")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} does not hold a JSON object")
    return content


def _descriptor_behind(path: Path) -> int | None:
    """For a name such as /dev/stdout, when the shell has sent that stream to a file."""
    while path.is_symlink():
        if path.parent.resolve() == Path("/proc/self/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _check_writable(path: Path) -> None:
    exists = _status(path) is not None
    if path.is_dir():
        raise OptionError(f"cannot write {path}: it is a folder")
    places = [path] if exists else []
    if path.is_file() or not exists:  # its draft goes in the same folder
        places.append(next(folder for folder in path.resolve().parents if folder.exists()))
    for place in places:
        if not os.access(place, os.W_OK):
            raise OptionError(f"cannot write {path}: {place} is read-only")


def _collide(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.is_file() and path.samefile(other)
    path, other = path.resolve(), other.resolve()
    return path.is_relative_to(other) or other.is_relative_to(path)
