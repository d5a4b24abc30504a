"""How many samples go into a batch."""

import math
from collections.abc import Sequence

from ortmetrics._data.batches import frozen_batch
from ortmetrics._data.text import decoder
from ortmetrics._data.text.tokens import padding_changes_results
from ortmetrics._errors import OptionError
from ortmetrics._model import hazards
from ortmetrics._tasks.subject import Subject

_INPUT_BYTES = 20 << 20
_SCORE_BYTES = 256 << 20
_LARGEST_BATCH = 1024
_SEQUENCE_BATCH = 32


def required_batch_size(subjects: Sequence[Subject]) -> int | None:
    """A size that holds even for data that comes in batches of its own."""
    frozen, given = frozen_batch(subjects), subjects[0].options.batch_size
    if frozen and given and frozen != given:
        raise OptionError(
            f"batch_size is {given}, but has no effect: the model's batch is frozen at {frozen}"
        )
    one_at_a_time = any(hazards.quantizes_each_batch(subject.model) for subject in subjects)
    return frozen or given or (1 if one_at_a_time else None)


def batch_notes(subjects: Sequence[Subject], size: int | None) -> list[str]:
    if not any(hazards.quantizes_each_batch(subject.model) for subject in subjects):
        return []
    reason = "Dynamic quantization takes its scales from the whole batch, so"
    if size == 1:
        return [
            f"{reason} each sample ran alone. A larger batch_size is faster, and changes scores"
        ]
    return [f"{reason} a sample's scores depend on the others in its batch of {size}"]


def default_batch_size(subject: Subject) -> int:
    """From the graph alone, so that a run does not depend on the form that its data takes."""
    tokens = decoder.token_input(subject.inputs)
    if padding_changes_results(subject):
        return 1
    sizes = [_LARGEST_BATCH]
    shapes = [(spec.dims, spec.dtype.itemsize, _INPUT_BYTES) for spec in subject.inputs]
    for dims, itemsize, budget in [*shapes, (subject.scores.dims, 4, _SCORE_BYTES)]:
        fixed = [dim for dim in (dims or ())[1:] if isinstance(dim, int)]
        sizes.append(budget // max(math.prod(fixed) * itemsize, 1))
        if dims is None or len(fixed) < len(dims) - 1 or tokens:
            sizes.append(_SEQUENCE_BATCH)
    if len(subject.scores.row_dims) > 1:
        sizes.append(_SEQUENCE_BATCH // 4)
    return 1 << (max(min(sizes), 1).bit_length() - 1)
