"""Ways in below the public calls."""

from ortmetrics._data.options import DataOptions
from ortmetrics._metrics.definitions import metrics_named
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._options import checked
from ortmetrics._tasks.choice import task_of


def described(model, **options):
    """What the data layer is told of a model."""
    task = task_of(LoadedModel(model), {}, metrics_named("top1"))
    return task.describe(checked(DataOptions, options))
