"""Turns images into normalized planes, on all cores."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ortmetrics._data.ahead import cores
from ortmetrics._data.preprocessing.decoding import pillow
from ortmetrics._data.preprocessing.resizer import Resizer
from ortmetrics._data.preprocessing.steps import INTERPOLATIONS, Preprocessing
from ortmetrics._data.preprocessing.workers import Workers
from ortmetrics._runtime.library import library_path
from ortmetrics.ops import DOMAIN

# Processes take about as long to start as these take on threads, which do as well on few cores.
IMAGES_BEFORE_PROCESSES = 256
FEWEST_CORES_FOR_PROCESSES = 4
_MOST_PROCESSES = 32
# For an image of 48 x 64. The last two are as near as the kernel goes to Pillow's other pass order.
_TRIAL_SIZES = [(21, 28), (9, 90), (70, 99), (28, 24), (99, 65)]

Loaded = Future[NDArray[Any] | str]  # [channels, height, width], or why not


class Loader:
    def __init__(self, steps: Preprocessing, channels: int, dtype: np.dtype[Any]) -> None:
        pillow()  # its absence is no fault of an image
        resizer = checked_resizer(steps.interpolation) if steps.resize else None
        self._prepare = functools.partial(
            steps.planes_or_problem, channels=channels, resizer=resizer
        )
        self._is_bgr = steps.channel_order == "BGR"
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
        self._files += 1
        if self._files == IMAGES_BEFORE_PROCESSES and self._cores >= FEWEST_CORES_FOR_PROCESSES:
            self._workers = Workers(self._prepare, self._cores)
        return self._threads.submit(self._planes, source, self._workers)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        if self._workers:
            self._workers.close()
        self._threads.shutdown()

    def _planes(self, source: Any, workers: Workers | None) -> NDArray[Any] | str:
        planes = workers.prepare(source) if workers else self._prepare(source)
        if isinstance(planes, str):
            return planes
        normalized = np.empty(planes.shape, self._table.dtype)
        for channel, plane in enumerate(planes[::-1] if self._is_bgr else planes):
            np.take(self._table[channel], plane, out=normalized[channel], mode="clip")
        return normalized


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
