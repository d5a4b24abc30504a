"""om.evaluate"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

from ortmetrics._calls.keywords import with_options
from ortmetrics._engine.evaluation import Evaluation
from ortmetrics._engine.options import RunOptions
from ortmetrics._errors import OptionError, interruptible
from ortmetrics._graph.model_files import Model
from ortmetrics._options import PathLike, checked
from ortmetrics._read_files import planning
from ortmetrics._results.report import Report


@with_options(RunOptions)
def evaluate(
    model: Model,
    data: Any,
    metrics: str | Iterable[str] | None = None,
    *,
    per_sample: PathLike | None = None,
    details: bool = False,
    workers: int | None = None,
    **options: Unpack[RunOptions],
) -> Report:
    """Scores a model on a data set, inside the model's own graph.

    Args:
        model: An ONNX file or a `ModelProto`. It is never changed.
        data: A file, a folder, arrays, a table, an iterable of batches, or a Ray dataset.
        metrics: Their names. Default: a graft's own, or else some that suit the model.
        per_sample: A CSV or Parquet file to write each row's result to.
        details: Adds the metrics that `Report.save_html` plots.
        workers: For a Ray dataset, how many sessions run at once.
        **options

    Raises:
        OptionError: An option is invalid, is needed, or has no effect here.
        ModelError: A model cannot be read or run, or is of a kind that is not scored.
        DataError: The data cannot be read, or does not fit the model.
        DeviceError: The device cannot be had.
        Interrupted: On Ctrl-C. Its `result` is the report so far.

    Example:
        >>> report = om.evaluate("models/digits.onnx", "models/digits_test.npz", ["top1", "nll"])
        >>> report["top1"].correct
        528
    """
    given = checked(RunOptions, options)
    if type(data).__module__.startswith("ray.data"):
        from ortmetrics._engine.ray import evaluate_on_ray

        if per_sample:
            raise OptionError("per_sample is not available for a Ray dataset")
        with interruptible():
            return evaluate_on_ray(model, data, metrics, given, details, workers)
    if workers is not None:
        raise OptionError("workers applies only to a Ray dataset")
    with interruptible(), planning([Path(per_sample)] if per_sample else []):
        return Evaluation([model], metrics, given, details).run(data, per_sample)
