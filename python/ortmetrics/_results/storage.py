"""Strict JSON, and the header that reports and comparisons share."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

import ortmetrics
from ortmetrics._errors import DataError
from ortmetrics._files import replacing
from ortmetrics._options import PathLike
from ortmetrics._read_files import ReadFiles
from ortmetrics._typed_json import typed_fields

FORMAT = 2

_Value = TypeVar("_Value")
_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OnDemand(Mapping[str, _Value]):
    """Makes each value when it is asked for, as there may be too many to hold."""

    names: Mapping[str, Any]
    make: Callable[[str], _Value]

    def __getitem__(self, name: str) -> _Value:
        return self.make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(dict(self))


def header(kind: str) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, "ortmetrics": ortmetrics.__version__}


@contextlib.contextmanager
def reading(content: Mapping[str, Any], kind: str) -> Iterator[None]:
    if not isinstance(content, Mapping) or content.get("kind") != kind:
        raise DataError(f"this is not an ortmetrics {kind}")
    try:
        if not 1 <= (version := typed_fields(content, {"format": int})["format"]) <= FORMAT:
            raise DataError(f"the {kind} has format {version}; upgrade ortmetrics to read it")
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"the {kind} is damaged: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise DataError(f"the {kind} is damaged: {error}") from None


def plain(value: Any) -> Any:
    """Strict JSON: NaN becomes null, and an infinity becomes a string."""
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        return None if math.isnan(value) else json.dumps(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if sparse.issparse(value):
        cells = value.tocoo()
        return {
            "classes": value.shape[0],
            "labels": plain(cells.row),
            "predictions": plain(cells.col),
            "counts": plain(cells.data),
        }
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    return value


def whole(content: Mapping[str, Any]) -> dict[str, Any]:
    """With every group made."""
    return {
        key: dict(value) if isinstance(value, OnDemand) else _whole_part(value)
        for key, value in content.items()
    }


def _whole_part(value: Any) -> Any:
    return whole(value) if isinstance(value, dict) else value


def json_pieces(content: Mapping[str, Any]) -> Iterator[str]:
    """The JSON text, with one group made at a time."""
    yield "{"
    for position, (key, value) in enumerate(content.items()):
        yield f"{', ' if position else ''}{_encode(str(key))}: "
        if isinstance(value, Mapping) and not isinstance(content, OnDemand):
            yield from json_pieces(value)
        else:
            yield _encode(value)
    yield "}"


def write_text(path: PathLike, pieces: Iterable[str], reads: ReadFiles) -> None:
    reads.check_output(Path(path))
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(pieces)
        file.write("\n")
