"""om.attach"""

import dataclasses
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx

from ortmetrics._engine.graft import graft
from ortmetrics._errors import OptionError
from ortmetrics._graph.storage import Model, save_model, to_proto
from ortmetrics._metrics.definitions import metrics_named
from ortmetrics._ops.portable import embed_functions
from ortmetrics._options import SCORING, Options, PathLike
from ortmetrics._tasks.subject import Subject


def attach(
    model: Model,
    metrics: str | Iterable[str] = ("top1",),
    save_to: PathLike | None = None,
    *,
    keep_outputs: bool = True,
    **options: Any,
) -> onnx.ModelProto:
    """Returns a copy of `model` that also takes `labels`, and outputs the metrics and their sums.

    Attaching to a grafted model adds to its metrics. The options are `output`, `axis`, `scores`,
    `threshold`, `ignore_index` and `label_offset`, and `classes` to store their names.
    `weights` and `group_by` name further inputs.
    """
    settings = Options.from_keywords(options, [*SCORING, "weights", "group_by", "classes"])
    subject = Subject(model, metrics, settings, to_run=False)
    wanted = subject.metrics or []
    if earlier := subject.earlier:
        for name in SCORING:
            if getattr(settings, name) is not None and earlier.settings[name] not in (
                None,
                subject.settings[name],
            ):
                raise OptionError(
                    f"the model was grafted with {name}={earlier.settings[name]!r}; to change "
                    "that, attach to the original model"
                )
        wanted = metrics_named([metric.name for metric in (*subject.stored_metrics, *wanted)])
        subject.options = dataclasses.replace(
            subject.options,
            weights=settings.weights or earlier.inputs.get("weights"),
            group_by=settings.group_by or earlier.inputs.get("groups"),
        )

    settings.check_used(subject.settings | {"classes": subject.class_names})
    for note in subject.notes:
        warnings.warn(note, stacklevel=2)
    manifest = graft(subject, wanted, keep_outputs)
    renamed = {"labels": manifest.inputs["labels"]} | manifest.outputs
    for name, granted in renamed.items():
        if name != granted:
            warnings.warn(f"the model already has {name!r}, so ours is {granted!r}", stacklevel=2)
    if problem := embed_functions(subject.model):
        warnings.warn(f"this model needs the ortmetrics library to run: {problem}", stacklevel=2)
    proto = to_proto(subject.model)
    if save_to is not None:
        save_model(proto, subject.path, Path(save_to), subject.reads)
    return proto
