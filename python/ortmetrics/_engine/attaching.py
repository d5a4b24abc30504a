"""Grafts metrics onto a model, beside any that it has."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import onnx

from ortmetrics._data.options import SampleOptions
from ortmetrics._engine.graft import graft
from ortmetrics._engine.options import GraftOptions
from ortmetrics._errors import OptionError
from ortmetrics._graph.model_files import Model, save_model, to_proto
from ortmetrics._metrics.definitions import metrics_named
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.options import STORED, OutputOptions
from ortmetrics._ops.portable import embed_functions
from ortmetrics._options import PathLike, check_used, part
from ortmetrics._tasks.choice import stored_metrics, task_of

_CALLER = 3  # the stack level of the line that called attach


def attach_metrics(
    source: Model,
    metrics: str | Iterable[str],
    options: GraftOptions,
    keep_outputs: bool,
    save_to: PathLike | None,
) -> onnx.ModelProto:
    named, model = metrics_named(metrics), LoadedModel(source, to_run=False)
    task = task_of(model, part(OutputOptions, options), named)
    columns = part(SampleOptions, options)
    if earlier := model.earlier:
        for name in options.keys() & STORED:
            if earlier.settings.get(name) not in (None, task.settings.get(name)):
                raise OptionError(
                    f"the model was grafted with {name}={earlier.settings[name]!r}; to change "
                    "that, attach to the original model"
                )
        columns.setdefault("weights", earlier.inputs.get("weights"))
        columns.setdefault("group_by", earlier.inputs.get("groups"))
    wanted = metrics_named([metric.name for metric in (*stored_metrics(task), *named)])
    check_used(GraftOptions, options, task.settings | {"classes": task.describe({}).class_names})

    manifest = graft(task, wanted, columns, keep_outputs)
    notes = list(task.notes)
    for name, granted in ({"labels": manifest.inputs["labels"]} | manifest.outputs).items():
        if name != granted:
            notes.append(f"the model already has {name!r}, so ours is {granted!r}")
    if problem := embed_functions(model.ir):
        notes.append(f"this model needs the ortmetrics library to run: {problem}")
    for note in notes:
        warnings.warn(note, stacklevel=_CALLER)
    proto = to_proto(model.ir)
    if save_to is not None:
        save_model(proto, model.path, Path(save_to), model.files.reads)
    return proto
