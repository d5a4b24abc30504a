"""Turns images into normalized planes, on all cores."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.ahead import cores
from ortmetrics._data.preprocessing.decoding import pillow
from ortmetrics._data.preprocessing.steps import Preprocessing
from ortmetrics._data.preprocessing.workers import Workers

# Processes take about as long to start as these take on threads, which do as well on few cores.
IMAGES_BEFORE_PROCESSES = 256
FEWEST_CORES_FOR_PROCESSES = 4
_MOST_PROCESSES = 32

Loaded = Future[NDArray[Any] | str]  # [channels, height, width], or why not


class Loader:
    def __init__(self, steps: Preprocessing, channels: int, dtype: np.dtype[Any]) -> None:
        self._steps, self._channels = steps, channels
        self._cores = min(cores(), _MOST_PROCESSES)
        # Half of them normalize, while the others wait for a process.
        self._threads = ThreadPoolExecutor(2 * self._cores, "ortmetrics")
        self._workers: Workers | None = None
        self._files = 0
        # What each channel's 256 values become.
        self._table = steps.normalized(np.tile(np.arange(256), (channels, 1, 1)))[:, 0]
        with np.errstate(over="ignore"):
            if dtype.kind not in "iub" and np.isfinite(self._table.astype(dtype)).all():
                self._table = self._table.astype(dtype)

    def submit(self, source: Any) -> Loaded:
        """A path, a file's bytes or a PIL image."""
        if not isinstance(source, bytes | Path):
            return self._threads.submit(self._planes, source, None)
        if not self._files:
            pillow()  # its absence is no fault of an image
        self._files += 1
        if self._files == IMAGES_BEFORE_PROCESSES and self._cores >= FEWEST_CORES_FOR_PROCESSES:
            self._workers = Workers(self._steps, self._channels, self._cores)
        return self._threads.submit(self._planes, source, self._workers)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._workers:
            self._workers.close()
        self._threads.shutdown()

    def _planes(self, source: Any, workers: Workers | None) -> NDArray[Any] | str:
        if workers:
            pixels = workers.pixels_or_problem(source)
        else:
            pixels = self._steps.pixels_or_problem(source, self._channels)
        if isinstance(pixels, str):
            return pixels
        if self._steps.channel_order == "BGR":
            pixels = pixels[..., ::-1]
        planes = np.empty((self._channels, *pixels.shape[:2]), self._table.dtype)
        for channel, table in enumerate(self._table):
            np.take(table, pixels[..., channel], out=planes[channel], mode="clip")
        return planes
