"""Prepares the columns that feed an image input."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.description import Description
from ortmetrics._data.images.configs import preprocessing_for, steps_beside_model
from ortmetrics._data.images.files import holds_images
from ortmetrics._data.images.loader import Load, Loader
from ortmetrics._data.images.target import GREY_OR_COLOUR, ImageInput
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.preprocessing.decoding import SUFFIXES, pillow
from ortmetrics._data.preprocessing.steps import Preprocessing, pair
from ortmetrics._errors import OptionError, listing
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import Column, as_column, dtype_of, is_image, on_host

_UNLABELLED = (0, 255)  # in a mask whose labels are reduced


class Pixels:
    """Reads a column of image files, their bytes, or PIL images."""

    def __init__(self, spec: Input, columns: list[str], context: Description) -> None:
        self._columns, self._context = columns, context
        self._input = ImageInput(spec)
        self._steps = preprocessing_for(context, self._input)
        self._input.check(self._steps)
        if self._steps.reduce_labels:
            _check_reducible(context)
        self._loader: Loader | None = None  # arrays may never need it, nor Pillow
        self.settings: dict[str, Any] = {"preprocessing": self._steps.settings}

    def read(self, parcel: Parcel, numbers: Callable[[], Column]) -> Column:
        """`numbers` gives the columns as they are, in the input's shape and type."""
        started = parcel if self in parcel.prepared else self.start(parcel)
        planes = self._collected(parcel, started.prepared[self][0])
        if missing := len(parcel) - len(planes):  # it was padded since, with its last row
            planes = np.concatenate([planes, planes[[-1] * missing]])
        return self._input.from_planes(planes)

    def relabelled(self, labels: Column) -> Column:
        if not self._steps.reduce_labels:
            return labels
        labels, ignored = on_host(labels), self._context.ignore_index
        labels = labels.astype(np.promote_types(labels.dtype, np.int32), copy=False)
        return np.where(np.isin(labels, (*_UNLABELLED, ignored)), ignored, labels - 1)

    def start(self, parcel: Parcel) -> Parcel:
        """Sets its images loading, for `read` to collect."""
        return parcel.with_prepared(self, [self._submitted(self._cells(parcel))] * len(parcel))

    def bytes_held(self, parcel: Parcel) -> float:
        """While its images wait their turn. PIL images cannot, as two batches may share one."""
        size = self._steps.crop or self._steps.resize or tuple(filter(None, self._input.size))
        cells = [_unwrapped(cell) for cell in parcel.columns[self._columns[0]]]
        if not size or any(map(is_image, cells)):
            return math.inf
        pixels = math.prod(size) if isinstance(size, tuple) else size * size
        planes = pixels * self._input.channels * max(self._input.spec.dtype.itemsize, 2)
        return sum(planes + (len(cell) if isinstance(cell, bytes) else 0) for cell in cells)

    def close(self) -> None:
        if self._loader:
            self._loader.close()

    def _cells(self, parcel: Parcel) -> list[Any]:
        cells = []
        for row, cell in enumerate(parcel.columns[self._columns[0]]):
            if isinstance(
                cell := _unwrapped(cell), str
            ):  # a table's paths start from its own folder
                cell = Path(parcel.source).parent / cell.strip()
            if not (isinstance(cell, bytes | Path) or is_image(cell)):
                raise parcel.error(
                    f"{self._columns[0]!r} is {cell!r:.80}, which is not an image", row
                )
            cells.append(cell)
        return cells

    def _submitted(self, cells: list[Any]) -> Load:
        if not self._loader:
            shape = (self._input.channels, *self._likely_size())
            self._loader = Loader(self._steps, shape, self._input.spec.dtype)
        return self._loader.submit(cells)

    def _likely_size(self) -> tuple[int, int]:
        if self._steps.crop:
            return pair(self._steps.crop)
        if isinstance(self._steps.resize, tuple):
            return self._steps.resize
        return self._input.size[0] or 1, self._input.size[1] or 1

    def _collected(self, parcel: Parcel, load: Load) -> NDArray[Any]:
        """As [images, channels, height, width]."""
        images: list[NDArray[Any] | None] = []
        for job in load.jobs:
            for outcome in job.result():
                if isinstance(outcome, str):
                    row = len(images)
                    raise parcel.error(f"cannot read {self._name_of(parcel, row)}: {outcome}", row)
                images.append(outcome)
        if all(image is None for image in images):
            return load.places
        pairs = zip(load.places, images, strict=True)
        return _stacked(parcel, [place if image is None else image for place, image in pairs])

    def _name_of(self, parcel: Parcel, row: int) -> str:
        cell, given = self._cells(parcel)[row], parcel.columns[self._columns[0]][row]
        if isinstance(cell, Path):
            return repr(str(cell))
        return repr(given["path"]) if isinstance(given, dict) and given.get("path") else "the image"


class NumericPixels(Pixels):
    """Reads arrays of pixels, or a table with a column for each pixel."""

    def start(self, parcel: Parcel) -> Parcel:
        return parcel

    def bytes_held(self, parcel: Parcel) -> float:
        return math.inf

    def _name_of(self, parcel: Parcel, row: int) -> str:
        return "the image"

    def read(self, parcel: Parcel, numbers: Callable[[], Column]) -> Column:
        column = on_host(parcel.columns[self._columns[0]])
        if column.dtype == object and _is_pixel_array(as_column(column[0])):  # of several sizes
            images = []
            for row, cell in enumerate(map(as_column, column)):
                if not _is_pixel_array(cell):
                    raise parcel.error(f"{self._columns[0]!r} is not an array of pixels", row)
                images.append(self._from_arrays(parcel[row : row + 1], on_host(cell)[None])[0])
            return self._input.from_planes(_stacked(parcel, images))
        if not _is_pixel_array(column[0]):
            column = on_host(numbers())
        return self._input.from_planes(self._from_arrays(parcel, column))

    def _from_arrays(self, parcel: Parcel, pixels: NDArray[Any]) -> NDArray[Any]:
        """As [images, channels, height, width]."""
        steps, planes = self._steps, self._input.to_planes(pixels)
        channels = planes.shape[1]
        if not (steps.resize or steps.crop) and channels == self._input.channels:
            own = self._context.options.get("preprocessing")
            if not (isinstance(own, Preprocessing) and "scale" in own.given):
                self._as_bytes(parcel, planes, "set scale to say what its range is")
            return steps.normalized(planes, np.promote_types(self._input.spec.dtype, np.float32))
        if pixels.ndim < 3 or channels not in GREY_OR_COLOUR:
            raise parcel.error(
                f"an array of shape {list(pixels.shape[1:])} is not a grey or RGB image, "
                "so it cannot be resized, cropped or converted"
            )
        planes = self._as_bytes(parcel, planes, "only such pixels can be resized or converted")
        arrays = planes[:, 0] if channels == 1 else planes.transpose(0, 2, 3, 1)
        return self._collected(parcel, self._submitted([*map(pillow().fromarray, arrays)]))

    def _as_bytes(self, parcel: Parcel, planes: NDArray[Any], advice: str) -> NDArray[np.uint8]:
        """Pixels that were already scaled must not pass for raw ones."""
        with np.errstate(invalid="ignore"):
            raw = planes.astype(np.uint8, copy=False)
        if (wrong := raw != planes).any():
            place = np.unravel_index(wrong.argmax(), wrong.shape)
            raise parcel.error(
                f"preprocessing takes pixels as whole numbers from 0 to 255, and one is "
                f"{planes[place]:g}; {advice}",
                int(place[0]),
            )
        return raw


def open_pixels(
    spec: Input, columns: list[str], first: Parcel, context: Description
) -> Pixels | None:
    """None if the columns feed the input as they are."""
    if spec.dtype == object or (spec.dims is not None and len(spec.dims) not in (2, 3, 4)):
        return None
    column = first.columns[columns[0]]
    if len(columns) == 1 and holds_images(column):
        if not is_image(column[0]):
            context.files.reads.add_every(SUFFIXES)
        return Pixels(spec, columns, context)
    is_wanted = context.options.get("preprocessing") is not None or _are_raw(spec, column, context)
    if is_wanted and _takes_numeric_pixels(spec, first, context):
        return NumericPixels(spec, columns, context)
    return None


def _are_raw(spec: Input, column: Column, context: Description) -> bool:
    """Bytes cannot be what a config's steps make for an input of real numbers."""
    if len(spec.dims or ()) != 4 or spec.dtype.kind in "iub":
        return False
    cells = as_column(column[0]) if dtype_of(column) == object else column
    if dtype_of(cells) != np.uint8:
        return False
    return steps_beside_model(context, ImageInput(spec), Preprocessing()) is not None


def _takes_numeric_pixels(spec: Input, first: Parcel, context: Description) -> bool:
    """A model's only input does, or else its only one with four axes."""
    if len(context.inputs) == 1:
        holds_ids = spec.dtype.kind in "iu" and spec.dtype.itemsize > 1
        return len(spec.dims or ()) == 4 or not holds_ids
    if len(spec.dims or ()) != 4 or any(map(holds_images, first.columns.values())):
        return False
    names = [other.name for other in context.inputs if len(other.dims or ()) == 4]
    if len(names) > 1:
        raise OptionError(
            f"preprocessing could apply to any of the inputs {listing(names)}; "
            "give the images as files or PIL images, or prepare the arrays first"
        )
    return True


def _check_reducible(model: Description) -> None:
    if model.label_offset or 0 <= model.ignore_index < (model.classes or 255):
        raise OptionError(
            "the preprocessing already ignores label 0 and lowers the others by one; leave out "
            "label_offset and ignore_index, or give om.Preprocessing(reduce_labels=False)"
        )


def _unwrapped(cell: Any) -> Any:
    """From Hugging Face's Parquet form."""
    return (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell


def _is_pixel_array(cell: Any) -> bool:
    return getattr(cell, "ndim", 0) in (2, 3) and dtype_of(cell).kind in "iuf"


def _stacked(parcel: Parcel, images: list[NDArray[Any]]) -> NDArray[Any]:
    for row, image in enumerate(images):
        if image.shape != images[0].shape:
            raise parcel.error("the images in a batch differ in size; set resize and crop", row)
    return np.stack(images)
