"""How many samples go into a batch."""

import math

from ortmetrics._data.description import Description
from ortmetrics._data.text import decoder
from ortmetrics._data.text.tokens import padding_changes_results

_INPUT_BYTES = 20 << 20
_SCORE_BYTES = 256 << 20
_LARGEST_BATCH = 1024
_SEQUENCE_BATCH = 32


def default_batch_size(model: Description) -> int:
    """From the graph alone, so that a run does not depend on the form that its data takes."""
    tokens = decoder.token_input(model.inputs)
    if padding_changes_results(model):
        return 1
    sizes = [_LARGEST_BATCH]
    shapes = [(spec.dims, spec.dtype.itemsize, _INPUT_BYTES) for spec in model.inputs]
    for dims, itemsize, budget in [*shapes, (model.output_dims, 4, _SCORE_BYTES)]:
        fixed = [dim for dim in (dims or ())[1:] if isinstance(dim, int)]
        sizes.append(budget // max(math.prod(fixed) * itemsize, 1))
        if dims is None or len(fixed) < len(dims) - 1 or tokens:
            sizes.append(_SEQUENCE_BATCH)
    if len(model.row_dims) > 1:
        sizes.append(_SEQUENCE_BATCH // 4)
    return 1 << (max(min(sizes), 1).bit_length() - 1)
