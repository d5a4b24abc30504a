"""The JSON form of sums, and the header that reports and comparisons share."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import ortmetrics
from ortmetrics._errors import DataError
from ortmetrics._files import replacing
from ortmetrics._metrics.sums import Sums, confusion_matrix
from ortmetrics._options import PathLike

FORMAT = 1


def header(kind: str) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, "ortmetrics": ortmetrics.__version__}


@contextlib.contextmanager
def reading(content: Mapping[str, Any], kind: str) -> Iterator[None]:
    if content.get("kind") != kind:
        raise DataError(f"this is not an ortmetrics {kind}")
    if content.get("format") != FORMAT:
        raise DataError(
            f"the {kind} has format {content.get('format')}; upgrade ortmetrics to read it"
        )
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise DataError(f"the {kind} is damaged: {error!r}") from None


def plain(value: Any) -> Any:
    """Strict JSON: NaN becomes null, and an infinity becomes a string."""
    if sparse.issparse(value):
        cells = value.tocoo()
        return {
            "classes": value.shape[0],
            "labels": plain(cells.row),
            "predictions": plain(cells.col),
            "counts": plain(cells.data),
        }
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def sums_from(stored: Mapping[str, Any]) -> Sums:
    sums: Sums = {}
    for name, value in stored.items():
        if isinstance(value, Mapping):
            cells = np.array(value["labels"], np.int64) * value["classes"] + np.array(
                value["predictions"], np.int64
            )
            sums[name] = confusion_matrix(
                cells, np.array(value["counts"], np.float64), value["classes"]
            )
        else:
            sums[name] = np.array(value, np.float64)[()]
    return sums


def to_json(content: Mapping[str, Any]) -> str:
    return json.dumps(content, allow_nan=False) + "\n"


def write_text(path: PathLike, text: str) -> None:
    with replacing(Path(path)) as draft:
        draft.write_text(text, encoding="utf-8")
