"""The steps that turn an image into a model's input."""

import dataclasses
import math
import operator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.preprocessing.decoding import eight_bit, opened
from ortmetrics._data.preprocessing.resizer import Box, Resizer
from ortmetrics._errors import OptionError, listing

MAX_PIXELS = 150_000_000
INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # Pillow's order

Size = int | tuple[int, int]

_CHOICES = {
    "interpolation": INTERPOLATIONS,
    "channel_order": ("RGB", "BGR"),
    "keep_ratio": ("cover", "contain"),
}


class _Default:
    """Marks a step that was not given. It reads as its value, and a config's step replaces it."""


class _DefaultName(_Default, str): ...


class _DefaultNumber(_Default, float): ...


class _DefaultNumbers(_Default, tuple[float, ...]): ...


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Turn upright, resize, crop the centre, multiply by `scale`, subtract `mean`, divide by `std`.

    `resize` is the shorter side, or (height, width). `crop` is a side, or (height, width).
    `mean` and `std` are in RGB order, as `channel_order` applies last.

    A step that is left out comes from the config beside the model, if there is one.
    False turns off that config's `resize` or `crop`.

    Raises:
        OptionError: A step has a value that it cannot take.

    Example:
        >>> steps = om.Preprocessing(resize=256, crop=224, mean=(0.5,), std=(0.5,))
    """

    resize: Size | Literal[False] | None = None
    crop: Size | Literal[False] | None = None
    interpolation: str = _DefaultName("bilinear")
    scale: float = _DefaultNumber(1 / 255)
    mean: tuple[float, ...] = _DefaultNumbers([0.0])
    std: tuple[float, ...] = _DefaultNumbers([1.0])
    # torchvision and timm round a crop's odd margin to even; Hugging Face rounds it down.
    floor_crop: bool | None = None
    channel_order: str = _DefaultName("RGB")
    keep_ratio: str | None = None  # the image covers `resize`, or is contained in it
    white_background: bool | None = None  # behind transparent pixels
    reduce_labels: bool | None = None  # in masks, 0 and 255 are ignored and class ids start at 1

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            if name in _CHOICES and value not in _CHOICES[name]:
                raise OptionError(f"{name} is {value!r}, not one of {listing(_CHOICES[name])}")
            if name in ("resize", "crop") and value is not False:
                object.__setattr__(self, name, _checked_size(name, value))
            if name in ("mean", "std"):
                object.__setattr__(self, name, _checked_numbers(name, value, (1, 3)))
            if name == "scale":
                object.__setattr__(self, name, _checked_numbers(name, value, (1,))[0])
        if 0 in self.std or self.scale == 0:
            raise OptionError("scale and std cannot be 0")

    @property
    def given(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and not isinstance(value, _Default)
        }

    @property
    def settings(self) -> dict[str, Any]:
        """The rarer steps appear only where they act."""
        settings = {
            "resize": self.resize or None,
            "crop": self.crop or None,
            "interpolation": str(self.interpolation),
            "scale": float(self.scale),
            "mean": list(self.mean),
            "std": list(self.std),
            "floor_crop": bool(self.floor_crop),
        }
        if self.channel_order != "RGB":
            settings["channel_order"] = self.channel_order
        for name in ("keep_ratio", "white_background", "reduce_labels"):
            if value := getattr(self, name):
                settings[name] = value
        return settings

    def over(self, base: Self) -> Self:
        """`base`, with the steps that were given here in place of its own."""
        if self.resize is not None:  # how to read the base's size says nothing about this one
            base = dataclasses.replace(base, keep_ratio=None)
        steps = dataclasses.replace(base, **self.given)
        needs = {"interpolation": "resize", "keep_ratio": "resize", "floor_crop": "crop"}
        for name, needed in needs.items():
            if self.given.get(name) and not getattr(steps, needed):
                raise OptionError(f"{name} has no effect here, as there is no {needed}")
        if bool(self.resize) != bool(self.crop) and steps.resize and steps.crop:
            sides = zip(pair(steps.resize), pair(steps.crop), strict=True)
            if any(resized < cropped for resized, cropped in sides):
                given, other = ("resize", "crop") if self.resize else ("crop", "resize")
                raise OptionError(
                    f"{given}={getattr(steps, given)} with the config's {other}="
                    f"{getattr(steps, other)} would pad the images; give both resize and crop"
                )
        return steps

    def planes_or_problem(
        self, source: Any, channels: int, resizer: Resizer | None = None
    ) -> NDArray[np.uint8] | str:
        """From a path, a file's bytes or a PIL image, to cropped [channels, height, width]."""
        try:
            return self._planes(source, channels, resizer)
        except Exception as error:  # Pillow's decoders raise many kinds
            return str(getattr(error, "strerror", None) or error)

    def _planes(self, source: Any, channels: int, resizer: Resizer | None) -> NDArray[np.uint8]:
        with opened(source) as image:
            _check_pixels(*image.size)
            image = eight_bit(image, channels, bool(self.white_background), image is not source)
        size = self._resized(self.resize, *image.size) if self.resize else image.size
        _check_pixels(*size)
        box = self._box(*size)
        if resizer and (planes := resizer.planes(image, size, box)) is not None:
            return planes
        if self.resize:
            image = image.resize(size, INTERPOLATIONS.index(self.interpolation))
        if self.crop:
            image = self._cropped(image, box)
        return np.atleast_3d(image).transpose(2, 0, 1)

    def normalized(self, pixels: NDArray[Any], dtype: Any = np.float32) -> NDArray[Any]:
        """The steps that follow the crop, on [..., channels, height, width]."""
        pixels = pixels.astype(dtype, order="C")
        channels = pixels.shape[-3]
        pixels *= np.array(self.scale, dtype)
        pixels -= np.array(self.mean, dtype)[:channels, None, None]
        pixels /= np.array(self.std, dtype)[:channels, None, None]
        return pixels[..., ::-1, :, :] if self.channel_order == "BGR" else pixels

    def _resized(self, size: Size, width: int, height: int) -> tuple[int, int]:
        """As Pillow takes it: (width, height)."""
        if self.keep_ratio:
            ratios = (height / pair(size)[0], width / pair(size)[1])
            ratio = min(ratios) if self.keep_ratio == "cover" else max(ratios)
            return round(width / ratio), round(height / ratio)
        if isinstance(size, int):
            short = min(width, height)
            return int(size * width / short), int(size * height / short)
        return size[1], size[0]

    def _box(self, width: int, height: int) -> Box:
        rows, columns = pair(self.crop) if self.crop else (height, width)
        left, top = self._margin(width - columns), self._margin(height - rows)
        return left, top, left + columns, top + rows

    def _cropped(self, image: Any, box: Box) -> Any:
        cropped = image.crop(box)  # pads with black
        if self.keep_ratio == "contain":  # timm's border has the mean's colour
            mean = np.resize(self.mean, len(image.getbands()))
            cropped.paste(tuple(round(255 * value) for value in mean), (0, 0, *cropped.size))
            cropped.paste(image, (-box[0], -box[1]))
        return cropped

    def _margin(self, excess: int) -> int:
        if self.floor_crop:
            return excess // 2
        return round(excess / 2) if excess > 0 else math.ceil(excess / 2)


def pair(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def _checked_size(name: str, value: Any) -> Size:
    try:
        if np.ndim(value) == 0:
            size: Size = operator.index(value)
        else:
            height, width = map(operator.index, value)
            size = (height, width)
    except (TypeError, ValueError):
        raise OptionError(f"{name} is {value!r}, not a whole number or a pair of them") from None
    if min(pair(size)) < 1 or math.prod(pair(size)) > MAX_PIXELS:
        raise OptionError(f"{name} is {size}, but must be 1 to {MAX_PIXELS:,} pixels")
    return size


def _checked_numbers(name: str, value: Any, counts: tuple[int, ...]) -> tuple[float, ...]:
    try:
        numbers = tuple(np.asarray(value, float).ravel().tolist())
    except (TypeError, ValueError, OverflowError):
        numbers = ()
    if len(numbers) not in counts or not all(map(math.isfinite, numbers)):
        wanted = "one or three numbers" if 3 in counts else "a number"
        raise OptionError(f"{name} is {value!r:.80}, but takes {wanted}")
    return numbers


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")
