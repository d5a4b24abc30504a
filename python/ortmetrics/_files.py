"""Writing files without ever leaving half of one, and reading small JSON files."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ortmetrics._errors import DataError, OptionError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty file beside `path`, which takes its place if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise OptionError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():  # a device or pipe, which must not be replaced
        yield target
        return
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OptionError(f"cannot write {target}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def check_writable(path: Path) -> None:
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
        raise OptionError(f"cannot write {path}: {existing} is in the way, or is read-only")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise DataError(f"{path} does not hold a JSON object")
    return content
