"""How many samples go into a batch."""

import math

from ortmetrics._data import features
from ortmetrics._data.description import Description
from ortmetrics._data.text import decoder
from ortmetrics._data.text.tokens import padding_changes_results

_INPUT_BYTES = 20 << 20
_SCORE_BYTES = 256 << 20
_USUAL_BATCH = 1024
_TABLE_BATCH = 16_384
_TABLE_CELLS = 1 << 18  # as float64, they stay in a core's cache
_SEQUENCE_BATCH = 32


def default_batch_size(model: Description) -> int:
    """From the graph alone, so that a run does not depend on the form that its data takes."""
    tokens = decoder.token_input(model.inputs)
    if padding_changes_results(model):
        return 1
    sizes = [_largest_batch(model)]
    shapes = [(spec.dims, spec.dtype.itemsize, _INPUT_BYTES) for spec in model.inputs]
    for dims, itemsize, budget in [*shapes, (model.output_dims, 4, _SCORE_BYTES)]:
        fixed = [dim for dim in (dims or ())[1:] if isinstance(dim, int)]
        sizes.append(budget // max(math.prod(fixed) * itemsize, 1))
        if dims is None or len(fixed) < len(dims) - 1 or tokens:
            sizes.append(_SEQUENCE_BATCH)
    if len(model.row_dims) > 1:
        sizes.append(_SEQUENCE_BATCH // 4)
    return 1 << (max(min(sizes), 1).bit_length() - 1)


def _largest_batch(model: Description) -> int:
    """A small model of few features runs a usual batch faster than Python can feed it."""
    if model.normalizes_each_batch or any(
        spec.dims is None or len(spec.dims) > 2 for spec in model.inputs
    ):
        return _USUAL_BATCH
    width = sum(features.width(spec) or _TABLE_CELLS for spec in model.inputs)
    # A row's largest tensor, as a layer or as distances to neighbours, is about this.
    row_bytes = 4 * model.weight_count // width + 1
    fitting = min(_TABLE_BATCH, _TABLE_CELLS // width, _INPUT_BYTES // row_bytes)
    return max(fitting, _USUAL_BATCH)
