"""How a model's input holds its images."""

from typing import Any

from numpy.typing import NDArray

from ortmetrics._data.preprocessing.steps import Preprocessing, pair
from ortmetrics._errors import ModelError, OptionError
from ortmetrics._inputs import Input

GREY_OR_COLOUR = (1, 3)


class ImageInput:
    """Four axes, with the channels first or last. Fewer axes hold grey or flat pixels."""

    def __init__(self, spec: Input) -> None:
        if spec.dims is None:
            raise ModelError(
                f"the input {spec.name!r} has no shape, so the layout of its images is unknown; "
                "give arrays that are already prepared, without preprocessing"
            )
        self.spec, self.rank = spec, len(spec.dims)
        self.channels_last = spec.size(3) in GREY_OR_COLOUR and spec.size(1) not in GREY_OR_COLOUR
        if self.rank == 4 and not self.channels_last:
            self.channels, self.size = spec.size(1) or 3, (spec.size(2), spec.size(3))
        else:
            self.channels = spec.size(3) or 1
            self.size = (spec.size(1), spec.size(2)) if self.rank > 2 else (None, None)

    def check(self, steps: Preprocessing) -> None:
        name = repr(self.spec.name)
        if self.spec.dtype.kind in "iu" and steps.scale != 1:
            raise OptionError(
                f"{name} takes {self.spec.dtype} pixels; set the preprocessing's scale to 1"
            )
        if self.channels != 3:
            takes = f"{name} of shape {list(self.spec.dims or ())} has no axis of three colours"
            if steps.channel_order != "RGB":
                raise OptionError(f"channel_order cannot apply, as {takes}")
            if len(set(steps.mean)) > 1 or len(set(steps.std)) > 1:
                raise OptionError(f"mean and std must be one number each, as {takes}")
        is_exact = isinstance(steps.resize, tuple) and not steps.keep_ratio
        if size := steps.crop or (is_exact and steps.resize):
            height, width = pair(size)
            if self.size[0] not in (None, height) or self.size[1] not in (None, width):
                raise OptionError(
                    f"the preprocessing makes images of {height} x {width}, and {name} takes "
                    f"{list(self.spec.dims or ())}; set resize and crop"
                )

    def from_planes(self, planes: NDArray[Any]) -> NDArray[Any]:
        """From [images, channels, height, width] to the input's own axes."""
        if self.rank < 4:
            return planes[:, 0] if self.rank == 3 else planes.reshape(len(planes), -1)
        return planes.transpose(0, 2, 3, 1) if self.channels_last else planes

    def to_planes(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """From a batch of arrays, in the input's layout unless only the other one can be meant."""
        if pixels.ndim < 4:
            return pixels.reshape(len(pixels), 1, -1, pixels.shape[-1])
        first, last = (pixels.shape[axis] in (*GREY_OR_COLOUR, self.channels) for axis in (1, 3))
        is_last = self.channels_last if first == last else last
        return pixels.transpose(0, 3, 1, 2) if is_last else pixels
