"""Resizes and crops with our own kernel, which gives Pillow's pixels several times faster."""

import dataclasses
import functools
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

Box = tuple[int, int, int, int]  # left, top, right and bottom, as Pillow takes them

_MOST_PIXELS = 1 << 24  # the kernel takes a copy of them


@dataclasses.dataclass(frozen=True)
class Resizer:
    """It is sent to worker processes, which are spared the import of onnx."""

    model: bytes
    library: str

    def planes(self, image: Any, size: tuple[int, int], box: Box) -> NDArray[np.uint8] | None:
        """As `image.resize(size).crop(box)`, in [3, height, width]. None leaves it to Pillow."""
        left, top, right, bottom = box
        is_inside = min(left, top) >= 0 and right <= size[0] and bottom <= size[1]
        is_usual = image.mode == "RGB" and image.width * image.height <= _MOST_PIXELS
        if not (is_usual and is_inside and _narrows_first(image.size, size)):
            return None
        pixels = np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8)
        feeds = {
            "pixels": pixels.reshape(image.height, image.width, 4),
            "frame": np.array([[size[1], top, bottom - top], [size[0], left, right - left]]),
        }
        return _session_for(self).run(None, feeds)[0]


def _narrows_first(before: tuple[int, int], after: tuple[int, int]) -> bool:
    """Whether every Pillow changes the width before the height, as the kernel does.

    Each pass rounds, so their order shows. Pillow 12.2 and Pillow 13 each have their exception.
    """
    narrower, shorter = before[0] - after[0], before[1] - after[1]
    return before[1] <= 100 * before[0] and shorter <= max(2 * narrower, 0)


@functools.cache
def _session_for(resizer: Resizer) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # it would keep its largest images' memory for good
    options.register_custom_ops_library(resizer.library)
    return ort.InferenceSession(resizer.model, options, ["CPUExecutionProvider"])
