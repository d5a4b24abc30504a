"""Writes each scored row's label, prediction, rank and loss as it is computed."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from ortmetrics._data.arrays import on_host
from ortmetrics._data.batches import Batch
from ortmetrics._files import replacing
from ortmetrics._options import PathLike
from ortmetrics._subject import Subject
from ortmetrics.reference import IGNORED_RANK


def per_sample_facts(subject: Subject) -> list[str]:
    return ["rank", "prediction", *["nll"] * subject.scores.has_probabilities]


class PerSampleWriter:
    def __init__(self, path: Path, as_parquet: bool, subject: Subject) -> None:
        self._path, self._as_parquet, self._offset = path, as_parquet, subject.label_offset
        names = subject.class_names
        self._names = names and pa.array(names if as_parquet else list(map(_inert, names)))
        self._writer: Any = None
        self._samples = 0
        self.problem: str | None = None  # a note for the report, once writing has failed

    def write(self, batch: Batch, facts: Mapping[str, Any]) -> None:
        rank = facts["rank"].reshape(len(facts["rank"]), -1)
        sample, position = np.nonzero(rank != IGNORED_RANK)
        values = {**facts, "label": on_host(batch.labels).astype(np.int64) + self._offset}
        scored = {
            name: value.reshape(rank.shape)[sample, position] for name, value in values.items()
        }
        columns = {"sample": sample + self._samples} | (
            {"position": position} if facts["rank"].ndim > 1 else {}
        )
        for name in ("label", "prediction"):
            missing = scored[name] < 0
            columns[name] = pa.array(scored[name] - self._offset, mask=missing)
            if self._names:
                columns[f"{name}_name"] = self._names.take(pa.array(scored[name], mask=missing))
        columns["rank"] = pa.array(scored["rank"], mask=scored["rank"] < 0)
        table = pa.table(columns | ({"nll": scored["nll"]} if "nll" in scored else {}))
        if self._writer is None:
            self._writer = (parquet.ParquetWriter if self._as_parquet else csv.CSVWriter)(
                str(self._path), table.schema
            )
        self._writer.write_table(table)
        self._samples += len(batch.chunk)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


@contextlib.contextmanager
def per_sample_file(path: PathLike | None, subject: Subject) -> Iterator[PerSampleWriter | None]:
    if path is None:
        yield None
        return
    as_parquet = Path(path).suffix.lower() == ".parquet"
    with (
        replacing(path) as draft,
        contextlib.closing(PerSampleWriter(draft, as_parquet, subject)) as writer,
    ):
        yield writer


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{text}"
        if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] in ("\t", "\r")
        else text
    )
