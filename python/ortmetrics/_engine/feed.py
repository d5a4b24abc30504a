"""The loop: runs batches on one thread while the caller's thread reads and prepares the next."""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ortmetrics._data.arranging import arranged
from ortmetrics._data.batches import Batch, BatchMaker, frozen_batch
from ortmetrics._data.options import DataOptions
from ortmetrics._data.same_preparation import check_same_preparation
from ortmetrics._data.sources import open_data
from ortmetrics._data.text.decoder import token_input
from ortmetrics._data.text.model_types import require_next_token_model
from ortmetrics._engine.failures import explaining
from ortmetrics._engine.memory import Halving
from ortmetrics._engine.options import RunOptions
from ortmetrics._engine.progress import progress_bar
from ortmetrics._errors import DataError, ModelError, OptionError
from ortmetrics._model.hazards import why_rows_interact
from ortmetrics._options import part
from ortmetrics._runtime.arrays import is_on_gpu
from ortmetrics._runtime.choice import choose_device
from ortmetrics._runtime.device import Device
from ortmetrics._runtime.options import DeviceOptions
from ortmetrics._tasks.task import Task

_PROGRESS_SECONDS = 0.2


class Feed:
    """The data for any number of models, opened and with its first batch ready."""

    def __init__(
        self,
        data: Any,
        tasks: Sequence[Task],
        options: RunOptions,
        needs_labels: bool,
        device: Device | None = None,
    ) -> None:
        """Unless it is given, the device is chosen to suit the models and the first batch."""
        self.options, self._progress = part(DataOptions, options), bool(options.get("progress"))
        self.descriptions = [task.describe(self.options) for task in tasks]
        self.description = self.descriptions[0]  # the reference's, which the labels follow
        if not all(description.inputs for description in self.descriptions):
            raise ModelError("the model has no tensor input to feed")
        graphs, placing = [task.model.ir for task in tasks], part(DeviceOptions, options)
        self.device = device or choose_device(placing, graphs)
        self._interaction = next(filter(None, map(why_rows_interact, graphs)), None)
        self._batch_matters = bool(self._interaction) or any(
            d.normalizes_each_batch for d in self.descriptions
        )
        self._size = self._required_batch_size()

        self.stream = open_data(data, self.description, self._size, self.device.has_cuda)
        for description in self.descriptions if self.is_language else ():
            require_next_token_model(description)
        parcel = next(self.stream.parcels, None)
        if parcel is None:
            name = data if isinstance(data, str) or hasattr(data, "__fspath__") else "the data"
            content = "under two tokens" if self.stream.is_text else "no rows"
            raise DataError(". ".join([f"{name} is empty: it has {content}", *self.stream.notes]))
        if not isinstance(data, str | os.PathLike):  # a lazy source has opened its file by now
            self.description.files.reads.add_open_files()
        if self.is_language and self.description.label_offset:
            raise OptionError("label_offset does not apply here, as the labels are the next tokens")
        self.device = device or choose_device(placing, graphs, parcel.columns.values())

        # A graft's weights and groups are the defaults, if the data has their columns.
        stored = earlier.inputs if (earlier := tasks[0].model.earlier) else {}
        if stored.get("weights") in parcel.columns:
            self.options.setdefault("weights", stored["weights"])
        if stored.get("groups") in parcel.columns:
            self.options.setdefault("group_by", stored["groups"])
        self.maker = BatchMaker(self.descriptions, self.stream, parcel, needs_labels)
        self._parcels = arranged(
            parcel, self.maker, self.stream, self.descriptions, self.device.has_cuda
        )
        self._notes: list[str] = []
        self.samples = 0  # that are scored, in whole windows
        self._scored_notes: list[str] = []  # on those samples, as later ones are read already
        try:
            self.first = self.maker.make(next(self._parcels))
            for candidate in self.descriptions[1:]:
                check_same_preparation(self.description, candidate, self.settings)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._parcels.close()

    @property
    def has_labels(self) -> bool:
        return self.maker.has_labels

    @property
    def is_language(self) -> bool:
        """Whether the labels are the next tokens."""
        return self.stream.is_text or bool(self.options.get("shift_labels"))

    @property
    def settings(self) -> dict[str, Any]:
        names = ["weights", "group_by", "limit"]
        if token_input(self.description.inputs) and len(self.description.row_dims) == 2:
            names.append("shift_labels")
        settings: dict[str, Any] = {n: self.options.get(n) for n in names if n in self.options}
        if self._batch_matters:
            settings["batch_dependent"] = True
        return settings | self.stream.settings | self.maker.settings

    @property
    def notes(self) -> list[str]:
        notes = [*self.stream.notes, *self._scored_notes, *self._notes]
        if self._interaction:
            effect = f"a sample's scores depend on the others in its batch of {self._size}"
            if self._size == 1:
                effect = "each sample ran alone. A larger batch_size is faster, and changes scores"
            notes.append(f"{self._interaction}, so {effect}")
        return notes

    def run(self, score: Callable[[Batch], None], running_value: Callable[[], str] = str) -> None:
        """Both callbacks run on the other thread, where Ctrl-C cannot cut a batch in half."""
        shown, scored = -_PROGRESS_SECONDS, 0
        may_split = not (self._size or self._batch_matters)
        halving = Halving(score, self.descriptions, self._notes)

        def step(batch: Batch, notes: list[str]) -> None:
            nonlocal shown, scored
            with explaining(batch, self.descriptions, self.stream.is_text, score):
                (halving if may_split else score)(batch)
            scored += len(batch.parcel)
            if batch.parcel.ends_window:
                self.samples, self._scored_notes = scored, notes
            if show and time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                show(batch.parcel.progress and batch.parcel.progress[1], scored, running_value())

        pending: deque[Future[None]] = deque()
        with progress_bar(self._progress) as show:
            worker = ThreadPoolExecutor(1, "ortmetrics")
            try:
                for batch in itertools.chain([self.first], map(self.maker.make, self._parcels)):
                    pending.append(worker.submit(step, batch, self.maker.notes))
                    # GPU tensors are not copied, so a source that may refill them has to wait.
                    shared = self.stream.reuses_memory and any(
                        map(is_on_gpu, batch.parcel.columns.values())
                    )
                    _finish(pending, left=0 if shared else 1)
                _finish(pending, left=0)
            except KeyboardInterrupt:
                worker.shutdown()  # the batches already read still count
                _finish(pending, left=0)  # and so do their errors
                raise
            finally:
                worker.shutdown(cancel_futures=True)

    def _required_batch_size(self) -> int | None:
        """A size that holds even for data that comes in batches of its own."""
        frozen, given = frozen_batch(self.descriptions), self.options.get("batch_size")
        if frozen and given and frozen != given:
            raise OptionError(
                f"batch_size is {given}, but has no effect: the model's batch is frozen at {frozen}"
            )
        return frozen or given or (1 if self._interaction else None)


def _finish(pending: deque[Future[None]], left: int) -> None:
    while len(pending) > left:
        pending[0].result()
        pending.popleft()
