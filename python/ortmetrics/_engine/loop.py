"""Runs batches on one thread while the caller's thread reads and prepares the next."""

import contextlib
import itertools
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.batch_size import batch_notes, required_batch_size
from ortmetrics._data.batches import Batch, BatchMaker
from ortmetrics._data.sources import open_data
from ortmetrics._data.text.decoder import LAST_POSITION_ONLY, token_input
from ortmetrics._data.text.model_types import require_next_token_model
from ortmetrics._engine.progress import progress_bar
from ortmetrics._engine.scoring import BadConfidence, BadLabel
from ortmetrics._errors import DataError, Error, ModelError
from ortmetrics._model.hazards import normalizes_each_batch
from ortmetrics._model.head import ROW_CHECK
from ortmetrics._runtime.arrays import is_on_gpu, on_host
from ortmetrics._runtime.choice import choose_device
from ortmetrics._runtime.device import Device
from ortmetrics._runtime.session import RunFailure
from ortmetrics._tasks.subject import Subject

_PROGRESS_SECONDS = 0.2
_BAD_CONFIDENCE = "a confidence is over 1, so the scores are not of the kind that was given"


class Feed:
    """The data for one or two models, opened and with its first batch ready."""

    def __init__(
        self,
        data: Any,
        subjects: Sequence[Subject],
        needs_labels: bool,
        device: Device | None = None,
    ) -> None:
        """Unless it is given, the device is chosen to suit the models and the first batch."""
        self._subject = subjects[0]
        options, models = self._subject.options, [subject.model for subject in subjects]
        self.device = device or choose_device(options, models)
        size = required_batch_size(subjects)
        self._batch_notes = batch_notes(subjects, size)
        self._batch_matters = bool(self._batch_notes) or any(map(normalizes_each_batch, models))
        self.stream = open_data(data, self._subject, size, self.device.has_cuda)
        if self.is_language:
            for subject in subjects:
                require_next_token_model(subject)
        chunk = next(self.stream.chunks, None)
        if chunk is None:
            name = data if isinstance(data, str) or hasattr(data, "__fspath__") else "the data"
            content = "under two tokens" if self.stream.is_text else "no rows"
            raise DataError(f"{name} is empty: it has {content}")
        self.device = device or choose_device(options, models, chunk.columns.values())
        self._subject.adopt_stored_columns(chunk.columns)
        self.maker = BatchMaker(subjects, self.stream, chunk, needs_labels)
        self.first = self.maker.make(chunk)
        self.samples = 0

    @property
    def is_language(self) -> bool:
        """Whether the labels are the next tokens."""
        return self.stream.is_text or bool(self._subject.options.shift_labels)

    @property
    def settings(self) -> dict[str, Any]:
        options = self._subject.options
        names = ["weights", "group_by", "limit"]
        if token_input(self._subject.inputs) and len(self._subject.scores.row_dims) == 2:
            names.append("shift_labels")
        settings = {name: value for name in names if (value := getattr(options, name)) is not None}
        if self._batch_matters:
            settings["batch_dependent"] = True
        return settings | self.stream.settings | self.maker.settings

    @property
    def notes(self) -> list[str]:
        return [*self.stream.notes, *self.maker.notes, *self._batch_notes]

    def run(self, score: Callable[[Batch], None], running_value: Callable[[], str] = str) -> None:
        """Both callbacks run on the other thread, where Ctrl-C cannot cut a batch in half."""
        shown = -_PROGRESS_SECONDS

        def step(batch: Batch) -> None:
            nonlocal shown
            with self._explaining(batch):
                score(batch)
            self.samples += len(batch.chunk)
            if show and time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                show(
                    batch.chunk.progress and batch.chunk.progress[1], self.samples, running_value()
                )

        pending: deque[Future[None]] = deque()
        with progress_bar(self._subject.options.progress) as show:
            worker = ThreadPoolExecutor(1, "ortmetrics")
            try:
                for batch in itertools.chain(
                    [self.first], map(self.maker.make, self.stream.chunks)
                ):
                    pending.append(worker.submit(step, batch))
                    # GPU tensors are not copied, so a source that may refill them has to wait.
                    shared = self.stream.reuses_memory and any(
                        map(is_on_gpu, batch.chunk.columns.values())
                    )
                    while len(pending) > (0 if shared else 1):
                        pending.popleft().result()
                while pending:
                    pending.popleft().result()
            except KeyboardInterrupt:
                worker.shutdown()  # the batches already read still count
                raise
            finally:
                worker.shutdown(cancel_futures=True)

    @contextlib.contextmanager
    def _explaining(self, batch: Batch) -> Iterator[None]:
        try:
            yield
        except BadLabel:
            raise _bad_label(self._subject, batch, self._subject.classes) from None
        except BadConfidence:
            raise batch.chunk.error(_BAD_CONFIDENCE) from None
        except RunFailure as failure:
            raise self._explained(str(failure), batch) from None

    def _explained(self, message: str, batch: Batch) -> Error:
        if match := re.search(
            r"label -?\d+ at row \d+ is outside the valid range \[0, (\w+)\)", message
        ):
            return _bad_label(self._subject, batch, int(match[1]) if match[1].isdigit() else None)
        if ROW_CHECK in message or "labels has shape" in message:
            if self.stream.is_text:
                return ModelError(
                    f"the model's scores do not cover the window: {LAST_POSITION_ONLY}"
                )
            detail = (
                message.partition("labels has shape")[2].partition("but")[2]
                or " the scores' rows differ"
            )
            return batch.chunk.error(
                f"the labels have shape {list(batch.labels.shape)}, but{detail}"
            )
        if "SparseToDense node" in message and self._subject.scores.kind != "logits":
            return batch.chunk.error(_BAD_CONFIDENCE)
        if match := re.search(r"reference has shape .*", message):
            return ModelError(f"the two models' scores differ: {match[0]}")
        return ModelError(str(batch.chunk.error(f"the model failed: {message}")))


def real_groups(batch: Batch) -> NDArray[np.int64] | None:
    """Each sample's group, without the rows that pad a frozen batch."""
    return None if batch.groups is None else batch.groups[: len(batch.chunk)]


def _bad_label(subject: Subject, batch: Batch, classes: int | None) -> DataError:
    labels, offset = on_host(batch.labels).astype(np.int64), subject.label_offset
    scored = labels != subject.ignore_index
    bad = scored & (labels + offset < 0)
    if classes or not bad.any():  # of an unknown class count, the largest label must be past it
        bad |= scored & (labels + offset >= (classes or labels[scored].max() + offset))
    place = np.unravel_index(bad.argmax(), bad.shape)
    label = labels[place]
    advice = f"if it marks rows to skip, set ignore_index to {label}"
    if label + offset == classes:
        advice = f"if labels count from 1, set label_offset to {offset - 1}; {advice}"
    valid = f"the valid range [{-offset}, {classes - offset})" if classes else "the model's classes"
    return batch.chunk.error(f"label {label} is outside {valid}; {advice}", int(place[0]))
