"""om.compare"""

from collections.abc import Iterable
from typing import Any, Unpack

from ortmetrics._calls.keywords import with_options
from ortmetrics._engine.evaluation import Evaluation
from ortmetrics._engine.options import RunOptions
from ortmetrics._errors import interruptible
from ortmetrics._graph.model_files import Model
from ortmetrics._options import checked
from ortmetrics._results.comparison import Comparison


@with_options(RunOptions)
def compare(
    reference: Model,
    candidate: Model,
    data: Any,
    metrics: str | Iterable[str] | None = None,
    *,
    require_labels: bool = False,
    **options: Unpack[RunOptions],
) -> Comparison:
    """Runs two models on each batch, and pairs their results row by row.

    Args:
        reference: The model to measure against. Its folder has the tokenizer and class names.
        candidate: The other model, such as a quantized form of the first.
        data: As for `evaluate`, but not a Ray dataset. Without labels, it gives agreement and KL.
        metrics: Their names. Default: top1, and for running text perplexity too.
        require_labels: Makes data without labels an error.
        **options

    Raises:
        OptionError: An option is invalid, is needed, or has no effect here.
        ModelError: A model cannot be read or run, or is of a kind that is not scored.
        DataError: The data cannot be read, or does not fit the model.
        DeviceError: The device cannot be had.
        Interrupted: On Ctrl-C. Its `result` is the comparison so far.

    Example:
        >>> model = "models/digits.onnx"
        >>> result = om.compare(model, model, "models/digits_test.npz")
        >>> result["top1"].difference, result.failures(min_ratio=0.99)
        (0.0, [])
    """
    given = checked(RunOptions, options)
    with interruptible():
        pair = Evaluation([reference, candidate], metrics, given, require_labels=require_labels)
        return pair.run(data)
