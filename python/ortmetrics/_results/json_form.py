"""Writes results as strict JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import ortmetrics
from ortmetrics._files import replacing
from ortmetrics._options import PathLike
from ortmetrics._read_files import ReadFiles
from ortmetrics._results.on_demand import OnDemand
from ortmetrics._results.pairing import Difference, Pairing
from ortmetrics._results.scorecard import Score, Scorecard

FORMAT = 2
RUN_FIELDS = {
    "model": str | None,
    "checksum": str,
    "fingerprint": str | None,
    "provider": str,
    "settings": dict[str, Any],
    "class_names": list[str] | None,
    "samples": int,
    "partial": bool,
    "notes": list[str],
}

_encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def content(result: Scorecard | Pairing[Scorecard]) -> dict[str, Any]:
    """The JSON form, but that each group is made only when it is read."""

    def group(name: str) -> dict[str, Any]:
        return {"samples": result.group_sums.samples_of(name)} | _figures(result.groups[name])

    if isinstance(result, Pairing):
        kind = "comparison"
        parts = {"reference": content(result.reference), "candidate": content(result.candidate)}
    else:
        kind, parts = "report", plain({name: getattr(result.run, name) for name in RUN_FIELDS})
    header = {"format": FORMAT, "kind": kind, "ortmetrics": ortmetrics.__version__}
    return header | parts | _figures(result) | {"groups": OnDemand(result.group_sums, group)}


def _figures(result: Scorecard | Pairing[Scorecard]) -> dict[str, Any]:
    figures: dict[str, Any] = {"metrics": dict(result)}
    if isinstance(result, Pairing):
        figures |= {"agreement": result.agreement, "kl": result.kl}
    else:
        figures["nan_rows"] = result.nan_rows
    return plain(figures | {"sums": {str(key): value for key, value in result.sums.items()}})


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
    if isinstance(value, Score | Difference):
        return plain(vars(value))
    if hasattr(value, "tocoo"):  # a sparse matrix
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


def pieces(content: Mapping[str, Any]) -> Iterator[str]:
    """The JSON text, with one group made at a time."""
    yield "{"
    for position, (key, value) in enumerate(content.items()):
        yield f"{', ' if position else ''}{_encode(str(key))}: "
        if isinstance(value, Mapping) and not isinstance(content, OnDemand):
            yield from pieces(value)
        else:
            yield _encode(value)
    yield "}"


def write_text(path: PathLike, text: Iterable[str], reads: ReadFiles) -> None:
    reads.check_output(Path(path))
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(text)
        file.write("\n")
