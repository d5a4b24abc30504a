"""Evaluates a Ray Data dataset: a session for each worker, and a merge of their sums."""

import dataclasses
import os
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ray

from ortmetrics._data.formats.arrow import declared_classes
from ortmetrics._data.formats.hugging_face import NamedIds
from ortmetrics._engine.evaluation import Evaluation
from ortmetrics._engine.options import RunOptions
from ortmetrics._errors import DataError, Error, OptionError
from ortmetrics._graph.model_files import Model
from ortmetrics._metrics.definitions import metrics_named
from ortmetrics._results.report import Report
from ortmetrics._tasks.task import Clues

_CORES_FOR_EACH_WORKER = 4


class _Worker:
    """Its results are rows of the output, which Ray delivers once even when it retries a block."""

    def __init__(self, class_names: dict[str, list[str]], *arguments: Any) -> None:
        self._class_names, self._arguments = class_names, arguments
        self._evaluation: Evaluation | None = None

    def __call__(self, block: dict[str, Any]) -> dict[str, list[bytes]]:
        result: tuple[Report, Clues] | Error
        try:
            self._evaluation = self._evaluation or Evaluation(*self._arguments)
            report = self._evaluation.run(NamedIds(block, self._class_names), explain=False)
            result = report, self._evaluation.clues[0]
        except Error as error:  # Ray would bury the message in its own exception
            result = error
        return {"result": [pickle.dumps(result)]}


def evaluate_on_ray(
    model: Model,
    dataset: Any,
    metrics: str | Iterable[str] | None,
    options: RunOptions,
    details: bool,
    workers: int | None,
) -> Report:
    if workers is not None and workers < 1:
        raise OptionError(f"workers is {workers}, but must be at least 1")
    if "session_options" in options:
        raise OptionError(
            "session_options cannot be sent to Ray's workers; give providers and threads instead"
        )
    names = None if metrics is None else [metric.name for metric in metrics_named(metrics)]
    if not ray.is_initialized():
        ray.init()
    resources = ray.cluster_resources()
    cores, gpus = (
        int(resources.get("CPU", 1)),
        int(resources.get("GPU", 0)) * _may_use_gpu(options),
    )
    workers = workers or gpus or max(cores // _CORES_FOR_EACH_WORKER, 1)
    share = (cores - 1) / workers  # one core stays free to read the data
    class_names = _declared_classes(dataset)
    options = options | {"progress": False}
    options.setdefault("threads", max(cores // workers, 1))
    if limit := options.pop("limit", None):
        dataset = dataset.limit(limit)
    if isinstance(model, str | os.PathLike):
        model = Path(model).absolute()
    results = dataset.map_batches(
        _Worker,
        fn_constructor_args=(class_names, [model], names, options, details),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=min(int(share), _CORES_FOR_EACH_WORKER) or share,
        num_gpus=min(gpus / workers, 1),
    )
    return _merged(pickle.loads(row["result"]) for row in results.iter_rows())


def _merged(results: Iterable[tuple[Report, Clues] | Error]) -> Report:
    total: Report | None = None
    for result in results:
        if isinstance(result, Error):
            raise type(result)(f"in a block of the dataset: {result}")
        if total is None:
            total, clues = result
        else:
            total += result[0]
            clues.extend(result[1])
    if total is None:
        raise DataError("the dataset is empty: it has no rows")
    notes = [*total.run.notes, *clues.causes(total.run)]
    total.run = dataclasses.replace(total.run, notes=notes)
    return total


def _declared_classes(dataset: Any) -> dict[str, list[str]]:
    """A block has no metadata, so Hugging Face's class names come from the dataset's schema."""
    schema = getattr(dataset.schema(fetch_if_missing=False), "base_schema", None)
    return declared_classes(schema, "the dataset") if hasattr(schema, "metadata") else {}


def _may_use_gpu(options: RunOptions) -> bool:
    names = [p if isinstance(p, str) else p[0] for p in options.get("providers") or []]
    return not all(
        name.lower().startswith("cpu") for name in names or [options.get("device") or "auto"]
    )
