"""Finds a model's task, and the metrics to score it by."""

from collections.abc import Iterable, Sequence

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._metrics.definitions import Metric, metrics_named
from ortmetrics._model.hazards import training_notes
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.manifest import damaged
from ortmetrics._model.options import OutputOptions
from ortmetrics._tasks.classification.task import Classification
from ortmetrics._tasks.task import Task
from ortmetrics._typed_json import typed_fields

TASKS: list[type[Task]] = [Classification]


def task_of(
    model: LoadedModel,
    options: OutputOptions,
    metrics: Sequence[Metric],
    needs_scores: bool = False,
    reference: Task | None = None,
) -> Task:
    """The first that recognises the model. A graft has its own, and a candidate its reference's."""
    refusals = []
    for kind in _candidates(model, reference):
        try:
            task = kind.recognise(
                model, options, metrics or _stored(model), needs_scores, reference
            )
        except ModelError as refusal:
            refusals.append(refusal)
            continue
        task.notes += training_notes(model.ir)
        return task
    raise refusals[0]


def _candidates(model: LoadedModel, reference: Task | None) -> list[type[Task]]:
    kinds = [type(reference)] if reference else TASKS
    if (graft := model.earlier) is None:
        return kinds
    for kind in kinds:
        if kind.name == graft.task:
            try:
                typed_fields(graft.settings, kind.stored_settings)
            except (ValueError, TypeError) as error:
                raise damaged(error) from None
            return [kind]
    known = listing(kind.name for kind in kinds)
    raise ModelError(
        f"the model was grafted for the task {graft.task!r}, and here it can be {known}"
    )


def stored_metrics(task: Task) -> list[Metric]:
    """Those of the model's graft. Format 1 allowed some that mean nothing for their model."""
    stored = _stored(task.model)
    kept = those_that_fit(task, [metric.name for metric in stored])
    if dropped := [metric.name for metric in stored if metric.name not in kept]:
        task.notes.append(f"Left out the graft's {listing(dropped)}, which this model cannot give")
    return [metric for metric in stored if metric.name in kept]


def those_that_fit(task: Task, names: Iterable[str]) -> list[str]:
    fitting = []
    for name in names:
        try:
            task.check(metrics_named(name))
        except (OptionError, ModelError):
            continue
        fitting.append(name)
    return fitting


def _stored(model: LoadedModel) -> list[Metric]:
    try:
        return metrics_named(model.earlier.metrics) if model.earlier else []
    except OptionError as error:
        raise damaged(error) from None
