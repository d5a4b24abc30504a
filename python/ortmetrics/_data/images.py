"""Decodes images, and prepares them as the model's training pipeline did."""

import dataclasses
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._errors import DataError, OptionError, import_extra, listing
from ortmetrics._files import read_json
from ortmetrics._subject import Subject

MAX_PIXELS = 150_000_000
SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_FORMATS = ["BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
INTERPOLATIONS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # Pillow's order


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """Turn upright, resize, crop the centre, multiply by `scale`, subtract `mean`, divide by `std`.

    `resize` is the shorter side, or (height, width). `crop` is a side, or (height, width).
    """

    resize: int | tuple[int, int] | None = None
    crop: int | tuple[int, int] | None = None
    interpolation: str = "bilinear"
    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    # torchvision and timm round a crop's odd margin to even; Hugging Face rounds it down.
    floor_crop: bool = False
    channel_order: str = "RGB"

    def __post_init__(self) -> None:
        if self.channel_order not in ("RGB", "BGR"):
            raise OptionError(f"channel_order is {self.channel_order!r}, not 'RGB' or 'BGR'")
        if self.interpolation not in INTERPOLATIONS:
            raise OptionError(
                f"interpolation is {self.interpolation!r}, not one of {listing(INTERPOLATIONS)}"
            )
        for name in ("resize", "crop"):
            size = getattr(self, name)
            if size is not None and not (
                min(_pair(size)) > 0 and math.prod(_pair(size)) <= MAX_PIXELS
            ):
                raise OptionError(f"{name} is {size}, but must be 1 to {MAX_PIXELS:,} pixels")
        if 0 in self.std or not {len(self.mean), len(self.std)} <= {1, 3}:
            raise OptionError("mean and std take one or three numbers, and std cannot be 0")

    def apply(self, source: Path | bytes, channels: int) -> NDArray[np.float32]:
        """As [channels, height, width]."""
        image = _decoded(source, channels)
        if self.resize:
            width, height = image.size
            if isinstance(self.resize, int):
                short = min(width, height)
                height, width = (int(self.resize * side / short) for side in (height, width))
            else:
                height, width = self.resize
            _check_pixels(width, height)
            image = image.resize((width, height), INTERPOLATIONS.index(self.interpolation))
        if self.crop:
            height, width = _pair(self.crop)
            rounded = math.floor if self.floor_crop else round
            left, top = rounded((image.width - width) / 2), rounded((image.height - height) / 2)
            image = image.crop((left, top, left + width, top + height))
        pixels = np.atleast_3d(image).transpose(2, 0, 1).astype(np.float32, order="C")
        mean, std = (np.float32(values)[:channels, None, None] for values in (self.mean, self.std))  # type: ignore[index, arg-type]
        pixels *= np.float32(self.scale)
        pixels -= mean
        pixels /= std
        return pixels[::-1] if self.channel_order == "BGR" else pixels


def preprocessing_for(subject: Subject) -> Preprocessing:
    given = subject.options.preprocessing
    if isinstance(given, Preprocessing):
        return given
    path = (
        Path(given)
        if given
        else subject.beside("preprocessor_config.json") or subject.beside("config.json")
    )
    config = read_json(path) if path else {}
    try:
        if "pretrained_cfg" in config or "input_size" in config:
            return _from_timm(config.get("pretrained_cfg", config))
        if "image_mean" in config or "do_resize" in config:
            return _from_hugging_face(config)
    except (KeyError, TypeError, IndexError) as error:
        raise DataError(
            f"{path} has a preprocessing setting that is missing or not supported: {error}"
        ) from None
    raise OptionError(
        "images need preprocessing: put a Hugging Face preprocessor_config.json or a timm "
        "config.json beside the model, or give resize, crop, mean and std"
    )


def _from_timm(config: dict[str, Any]) -> Preprocessing:
    height, width = config["input_size"][1:]
    share, mode = config.get("crop_pct") or 0.875, config.get("crop_mode", "center")
    if mode != "squash" and (mode != "center" or height != width):
        raise TypeError(f"crop_mode {mode!r} at {height} x {width}")
    sides = (math.floor(height / share), math.floor(width / share))
    return Preprocessing(
        sides if mode == "squash" else sides[0],
        (height, width),
        config.get("interpolation", "bilinear"),
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
    )


def _from_hugging_face(config: dict[str, Any]) -> Preprocessing:
    def size_of(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return (
            value["shortest_edge"]
            if value.keys() == {"shortest_edge"}
            else (value["height"], value["width"])
        )

    for unsupported in ("do_flip_channel_order", "do_pad", "rescale_offset"):
        if config.get(unsupported):
            raise TypeError(unsupported)
    resize = size_of(config["size"]) if config.get("do_resize", True) else None
    crop = size_of(config["crop_size"]) if config.get("do_center_crop") else None
    if config.get("crop_pct") and isinstance(resize, int):  # ConvNeXt's, which ResNets use too
        resize, crop = (
            (int(resize / config["crop_pct"]), resize) if resize < 384 else (_pair(resize), None)
        )
    elif resize and not crop and isinstance(config["size"], int):
        resize = _pair(resize)
    normalize = config.get("do_normalize", True)
    return Preprocessing(
        resize,
        crop,
        INTERPOLATIONS[config.get("resample", 2)],
        config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0,
        tuple(np.atleast_1d(config["image_mean"] if normalize else 0.0).tolist()),
        tuple(np.atleast_1d(config["image_std"] if normalize else 1.0).tolist()),
        floor_crop=True,
    )


def _pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")


def _decoded(source: Path | bytes, channels: int) -> Any:
    pillow, operations = (import_extra(f"PIL.{name}", "images") for name in ("Image", "ImageOps"))
    with pillow.open(
        io.BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS
    ) as image:
        _check_pixels(*image.size)
        image.load()
        operations.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):  # converting would clip it to white
            image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return image.convert("L" if channels == 1 else "RGB")
