"""Segmentation scores that are smaller than their labels."""

from collections.abc import Mapping, Sequence
from typing import Any

from ortmetrics._errors import ModelError
from ortmetrics._graph.builder import FLOAT, Tensor
from ortmetrics._inputs import Dim
from ortmetrics._tasks.classification.classifier import Classifier

_OLDEST_OPSET = 11


def may_need_resize(
    classifier: Classifier,
    label_shape: Sequence[int] | None = None,
    known: dict[Dim, int] | None = None,
) -> bool:
    """Whether segmentation scores may be smaller than their labels, going by shapes alone.

    `known` gives the sizes of the inputs' symbolic dimensions.
    """
    plane = classifier.scores.row_dims[1:]
    images = [spec.dims for spec in classifier.inputs if spec.dims and len(spec.dims) == 4]
    if len(plane) != 2 or classifier.scores.form == "ids" or not images:
        return False
    if label_shape is None:
        same = None not in plane and plane in (images[0][2:], images[0][1:3])
        return not same and classifier.model.opset >= _OLDEST_OPSET
    sizes = [dim if isinstance(dim, int) else (known or {}).get(dim) for dim in plane]
    if None in sizes:
        return classifier.model.opset >= _OLDEST_OPSET
    pairs = list(zip(sizes, label_shape[1:], strict=True))
    return all((size or 0) < label for size, label in pairs)


def needs_resize(classifier: Classifier, feeds: Mapping[str, Any], labels: Any) -> bool:
    known: dict[Dim, int] = {}
    for spec in classifier.inputs:
        known |= {
            dim: size
            for dim, size in zip(spec.dims or (), feeds[spec.name].shape, strict=False)
            if dim
        }
    return may_need_resize(classifier, labels.shape, known)


def resized(scores: Tensor, axis: int, labels: Tensor) -> Tensor:
    """Bilinear, without aligned corners: PyTorch's default, and Hugging Face's protocol."""
    b = scores.builder
    if b.opset < _OLDEST_OPSET:
        raise ModelError(f"scores smaller than the labels need opset {_OLDEST_OPSET} to be resized")
    dims, plane = scores.dims(), labels.dims()[1:]
    sizes = b.ints(dims[:2], plane) if axis == 1 else b.ints(dims[:1], plane, dims[3:])
    unused = b.constant([], FLOAT) if b.opset < 13 else None
    return b.op("Resize", scores, unused, unused, sizes, mode="linear")
