"""Turns batches of images into normalized planes, on all cores."""

import contextlib
import dataclasses
import functools
import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ortmetrics._data.ahead import cores
from ortmetrics._data.preprocessing.decoding import pillow
from ortmetrics._data.preprocessing.preparer import Outcome, Preparer
from ortmetrics._data.preprocessing.resizer import Resizer
from ortmetrics._data.preprocessing.steps import INTERPOLATIONS, Preprocessing
from ortmetrics._data.preprocessing.workers import Workers
from ortmetrics._runtime.library import library_path
from ortmetrics.ops import DOMAIN

# Processes take about as long to start as these take on threads, which do as well on few cores.
IMAGES_BEFORE_PROCESSES = 256
FEWEST_CORES_FOR_PROCESSES = 4
_MOST_PROCESSES = 32
_MOST_IMAGES_IN_JOB = 32
# For an image of 48 x 64. The last two are as near as the kernel goes to Pillow's other pass order.
_TRIAL_SIZES = [(21, 28), (9, 90), (70, 99), (28, 24), (99, 65)]


@dataclasses.dataclass(frozen=True)
class Load:
    """A batch of images on its way."""

    places: NDArray[Any]  # [images, channels, height, width]
    jobs: list[Future[list[Outcome]]]  # each for the next few images


class Loader:
    def __init__(
        self, steps: Preprocessing, shape: tuple[int, int, int], dtype: np.dtype[Any]
    ) -> None:
        """`shape` is the planes' likely one. Images that have it are never copied again."""
        pillow()  # its absence is no fault of an image
        resizer = checked_resizer(steps.interpolation) if steps.resize else None
        self._preparer, self._shape = Preparer(steps, shape[0], dtype, resizer), shape
        self._cores = min(cores(), _MOST_PROCESSES)
        self._threads = ThreadPoolExecutor(self._cores, "ortmetrics")
        self._workers: Workers | None = None
        self._files = 0

    def submit(self, sources: list[Any]) -> Load:
        """Paths, files' bytes or PIL images."""
        are_files = all(isinstance(source, bytes | Path) for source in sources)
        workers = self._workers_for(len(sources)) if are_files else None
        shape, dtype = (len(sources), *self._shape), self._preparer.dtype
        places = workers.memory.take(shape, dtype) if workers else None
        if places is None:
            places = np.empty(shape, dtype)
        step = min(math.ceil(len(sources) / self._cores), _MOST_IMAGES_IN_JOB)
        if not are_files and len(set(map(id, sources))) < len(sources):
            step = len(sources)  # two threads must not decode one PIL image at once
        jobs = []
        for start in range(0, len(sources), step):
            rows = slice(start, start + step)
            jobs.append(self._threads.submit(self._fill, places[rows], sources[rows], workers))
        return Load(places, jobs)

    def close(self) -> None:
        workers, self._workers = self._workers, None
        self._threads.shutdown(wait=False, cancel_futures=True)
        if workers:
            workers.kill()
        self._threads.shutdown()
        if workers:
            workers.close()

    def _workers_for(self, files: int) -> Workers | None:
        before, self._files = self._files, self._files + files
        is_time = before <= IMAGES_BEFORE_PROCESSES < self._files
        if is_time and self._cores >= FEWEST_CORES_FOR_PROCESSES:
            with contextlib.suppress(OSError):
                self._workers = Workers(self._preparer, self._cores)
        return self._workers

    def _fill(
        self, places: NDArray[Any], sources: list[Any], workers: Workers | None
    ) -> list[Outcome]:
        outcomes = workers.fill(places, sources) if workers else None
        return outcomes or list(map(self._preparer.fill, places, sources))


def resizer_for(interpolation: str) -> Resizer:
    cubic = int(interpolation == "bicubic")
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 13, "{DOMAIN}": 1]>
        resize (uint8[H, W, 4] pixels, int64[2, 3] frame) => (uint8[3, h, w] planes) {{
            planes = {DOMAIN}.ResizeImage <cubic = {cubic}> (pixels, frame)
        }}""")
    return Resizer(model.SerializeToString(), library_path())


@functools.cache
def checked_resizer(interpolation: str) -> Resizer | None:
    """None unless it gives this Pillow's own pixels, which holds for two of its filters."""
    resizer = resizer_for(interpolation)
    image = pillow().fromarray(np.random.default_rng(0).integers(256, size=(64, 48, 3), dtype="u1"))
    for size in _TRIAL_SIZES:
        wanted = np.asarray(image.resize(size, INTERPOLATIONS.index(interpolation)))
        found = resizer.planes(image, size, (0, 0, *size))
        if found is None or not np.array_equal(found, wanted.transpose(2, 0, 1)):
            return None
    return resizer
