"""om.validate"""

from collections.abc import Iterable
from typing import Any, Unpack

from ortmetrics._calls.keywords import with_options
from ortmetrics._engine.options import RunOptions
from ortmetrics._engine.validation.run import run_validation
from ortmetrics._graph.model_files import Model
from ortmetrics._options import checked
from ortmetrics._results.validation import Validation


@with_options(RunOptions)
def validate(
    model: Model,
    data: Any,
    metrics: str | Iterable[str] | None = None,
    **options: Unpack[RunOptions],
) -> Validation:
    """Checks the graph that `evaluate` runs against NumPy and the model's own label output.

    A stored graft is checked too, unless the metrics or options ask for another one.

    Args:
        model: An ONNX file or a `ModelProto`, with or without a graft.
        data: As for `evaluate`, but not a Ray dataset.
        metrics: Their names. Default: as for `evaluate`.
        **options

    Raises:
        Mismatch: The two disagree. It names the batch, the row and both values.
        OptionError: An option is invalid, is needed, or has no effect here.
        ModelError: A model cannot be read or run, or is of a kind that is not scored.
        DataError: The data cannot be read, or does not fit the model.
        DeviceError: The device cannot be had.

    Example:
        >>> om.validate("models/digits.onnx", "models/digits_test.npz").samples
        540
    """
    return run_validation(model, data, metrics, checked(RunOptions, options))
