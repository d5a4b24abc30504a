"""Writes each scored row's label and facts as the run goes."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv, parquet

from ortmetrics._data.batches import Batch
from ortmetrics._data.formats.shards import PARQUET_SUFFIXES
from ortmetrics._errors import OptionError, printable
from ortmetrics._files import Draft, check_outputs, writing
from ortmetrics._options import PathLike
from ortmetrics._runtime.arrays import on_host
from ortmetrics._tasks.task import Task
from ortmetrics.reference import IGNORED_RANK

NOT_WRITTEN = "The per-sample file was not saved"  # how the report's note starts
_ROWS_AT_ONCE = 1 << 17  # and so in a Parquet row group


class PerSampleWriter:
    """A failure to write sets `problem`, and never ends the run, whose report is worth more."""

    def __init__(self, path: Path, task: Task) -> None:
        self.problem: str | None = None
        self._path, self._task, self._reads = path, task, task.model.files.reads
        self._as_parquet = path.suffix.lower() in PARQUET_SUFFIXES
        self._samples = 0
        # Bytes, as an array for each batch of one row would be many times their size.
        self._pending: dict[str, tuple[np.dtype[Any], bytearray]] = {}
        self._pending_rows = 0
        self._window: list[dict[str, NDArray[Any]]] = []
        self._writer: Any = None
        self._reads.check_output(path)
        check_outputs([path])
        with writing(path):
            self._draft = Draft(path)

    def write(self, batch: Batch, facts: Mapping[str, Any]) -> None:
        if self.problem:
            return
        status = facts[self._task.status_fact]
        is_scored = status.reshape(len(status), -1) != IGNORED_RANK
        sample, position = np.nonzero(is_scored)
        places = batch.parcel.places
        columns = {"sample": sample + self._samples if places is None else places[sample]}
        if status.ndim > 1:
            columns["position"] = position
        values = {"label": on_host(batch.labels), **facts}
        for name, value in values.items():
            columns[name] = value.reshape(is_scored.shape)[sample, position]
        self._samples += len(batch.parcel)
        self._window.append(columns)
        if batch.parcel.ends_window:
            self._add_window()

    def _add_window(self) -> None:
        """In the data's order."""
        parts, self._window = self._window, []
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(columns["sample"], kind="stable")
        for name, column in columns.items():
            pending = self._pending.setdefault(name, (column.dtype, bytearray()))[1]
            pending.extend(column[order].tobytes())
        self._pending_rows += len(order)
        if self._pending_rows >= _ROWS_AT_ONCE:
            with self._noting_failure():
                self._flush()

    def finish(self) -> None:
        if self.problem or not (self._pending or self._writer):
            return
        with self._noting_failure():
            self._flush()
            self._writer.close()
            self._reads.check_output(self._path)  # the run may have come to read it
            self._draft.commit()

    def discard(self) -> None:
        """Does nothing once the file is in place."""
        if self._writer:
            with contextlib.suppress(OSError, pa.ArrowException):
                self._writer.close()
        self._draft.discard()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            with writing(self._path):
                yield
        except OptionError as error:
            self.problem = f"{NOT_WRITTEN}: {error}"
            self.discard()

    def _flush(self) -> None:
        if not self._pending:
            return
        table = self._table({n: np.frombuffer(b, dtype) for n, (dtype, b) in self._pending.items()})
        self._pending, self._pending_rows = {}, 0
        if self._writer is None:
            open_writer = parquet.ParquetWriter if self._as_parquet else csv.CSVWriter
            self._writer = open_writer(str(self._draft.path), table.schema)
        self._writer.write_table(table)

    def _table(self, rows: dict[str, NDArray[Any]]) -> pa.Table:
        places = {name: rows.pop(name) for name in ("sample", "position") if name in rows}
        return pa.table(
            places | self._task.sample_columns(rows, str if self._as_parquet else _inert)
        )


@contextlib.contextmanager
def per_sample_file(path: PathLike | None, task: Task) -> Iterator[PerSampleWriter | None]:
    """The writer's `problem` is final once the block has ended."""
    if path is None:
        yield None
        return
    writer = PerSampleWriter(Path(path), task)
    try:
        yield writer
        writer.finish()
    finally:
        writer.discard()
    if writer.problem:
        warnings.warn(writer.problem, stacklevel=6)  # the line that called evaluate


def _inert(name: str) -> str:
    """A terminal would act on a control character, and a spreadsheet on a formula."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
