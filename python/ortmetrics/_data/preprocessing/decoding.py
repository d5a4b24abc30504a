"""Decodes an image to upright 8-bit RGB or grey."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from ortmetrics._errors import import_extra

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_FORMATS = ["BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP"]
_TIFF_BITS, _TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0


def pillow(module: str = "Image") -> Any:
    return import_extra(f"PIL.{module}", "images")


def opened(source: Any) -> contextlib.AbstractContextManager[Any]:
    """A PIL image is the caller's own, and stays open."""
    if not isinstance(source, bytes | Path):
        return contextlib.nullcontext(source)
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        return pillow().open(file, formats=_FORMATS)
    except pillow().UnidentifiedImageError:
        raise ValueError(f"it is damaged, or none of {', '.join(_FORMATS)}") from None


def eight_bit(image: Any, channels: int, white_background: bool, is_ours: bool) -> Any:
    """Only an image that `is_ours` may change. Deeper samples keep their top 8 bits."""
    if image.format == "PPM" and image.mode == "RGB" and _unread_maxval(image) > 255:
        return eight_bit(_deep_colour_ppm(image), channels, white_background, True)
    upright = pillow("ImageOps").exif_transpose(image, in_place=is_ours) or image
    if image.mode.startswith(("I", "F")):  # converting would clip it to white
        upright = pillow().fromarray(_top_bits(np.asarray(upright), image))
    if white_background and ("A" in upright.getbands() or "transparency" in upright.info):
        white = pillow().new("RGBA", upright.size, "white")
        upright = pillow().alpha_composite(white, upright.convert("RGBA"))
    mode = "L" if channels == 1 else "RGB"
    return upright if upright.mode == mode else upright.convert(mode)


def _top_bits(samples: Any, image: Any) -> Any:
    # Pillow opens a deep PGM as 32-bit, and stretches its maxval to 65535.
    if not (image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")):
        raise ValueError(
            f"its samples are signed, 32-bit or floating point (mode {image.mode}), so their "
            "range is unknown; convert it to 8 or 16 bits, or give its pixels as an array"
        )
    tags = getattr(image, "tag_v2", {})  # Pillow leaves a deep grey TIFF as it is stored
    top = (samples >> (tags.get(_TIFF_BITS, [16])[0] - 8)).astype(np.uint8)
    return 255 - top if tags.get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO else top


def _unread_maxval(ppm: Any) -> int:
    for decoder, _, _, arguments in ppm.tile or []:
        if decoder != "raw":
            return arguments[-1]
    return 255


def _deep_colour_ppm(ppm: Any) -> Any:
    """Pillow would round these samples to 8 bits, so it gets them as a PGM three times as wide."""
    decoder, _, start, _ = ppm.tile[0]
    magic = "P2" if decoder == "ppm_plain" else "P5"
    header = f"{magic} {3 * ppm.width} {ppm.height} {_unread_maxval(ppm)}\n"
    ppm.fp.seek(start)
    with opened(header.encode() + ppm.fp.read()) as grey:
        samples = _top_bits(np.asarray(grey), grey)
    return pillow().fromarray(samples.reshape(ppm.height, ppm.width, 3))
