"""Takes an image all the way to the values that the model reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.preprocessing.resizer import Resizer
from ortmetrics._data.preprocessing.steps import Preprocessing

# None where the image is in its place. Else its planes, which are of another shape, or a problem.
Outcome = NDArray[Any] | str | None


class Preparer:
    """It is sent to worker processes."""

    def __init__(
        self, steps: Preprocessing, channels: int, dtype: np.dtype[Any], resizer: Resizer | None
    ) -> None:
        self._steps, self._channels, self._resizer = steps, channels, resizer
        # What each channel's 256 values become.
        self._table = steps.normalized(np.tile(np.arange(256), (channels, 1, 1)))[:, 0]
        with np.errstate(over="ignore"):
            if dtype.kind not in "iub" and np.isfinite(self._table.astype(dtype)).all():
                self._table = self._table.astype(dtype)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The one that was asked for, unless a value might not fit it."""
        return self._table.dtype

    def fill(self, place: NDArray[Any], source: Any) -> Outcome:
        """`place` is [channels, height, width]."""
        planes = self._steps.planes_or_problem(source, self._channels, self._resizer)
        if isinstance(planes, str):
            return planes
        if self._steps.channel_order == "BGR":
            planes = planes[::-1]
        normalized = place if planes.shape == place.shape else np.empty(planes.shape, self.dtype)
        for channel, plane in enumerate(planes):
            self._table[channel].take(plane, out=normalized[channel], mode="clip")
        return None if normalized is place else normalized
