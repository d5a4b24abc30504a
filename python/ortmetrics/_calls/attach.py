"""om.attach"""

from collections.abc import Iterable
from typing import Unpack

import onnx

from ortmetrics._calls.keywords import with_options
from ortmetrics._engine.attaching import attach_metrics
from ortmetrics._engine.options import GraftOptions
from ortmetrics._graph.model_files import Model
from ortmetrics._options import PathLike, checked


@with_options(GraftOptions)
def attach(
    model: Model,
    metrics: str | Iterable[str] = ("top1",),
    save_to: PathLike | None = None,
    *,
    keep_outputs: bool = True,
    **options: Unpack[GraftOptions],
) -> onnx.ModelProto:
    """Returns a copy of a model that also takes `labels`, and outputs metrics and their sums.

    `weights` and `group_by` name further inputs. A grafted model keeps the metrics that it has.

    Args:
        model: An ONNX file or a `ModelProto`. It is never changed.
        metrics: Their names.
        save_to: A file to save the copy to as well.
        keep_outputs: Whether the copy still has the model's own outputs.
        **options

    Raises:
        OptionError: An option is invalid, is needed or has no effect, or `save_to` is an input.
        ModelError: The model cannot be read, or is of a kind that is not scored.

    Example:
        >>> grafted = om.attach("models/digits.onnx", ["top1", "top5"])
        >>> [output.name for output in grafted.graph.output][:3]
        ['logits', 'top1', 'top5']
    """
    return attach_metrics(model, metrics, checked(GraftOptions, options), keep_outputs, save_to)
