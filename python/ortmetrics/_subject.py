"""A model as ortmetrics sees it: its graph, its scores, its inputs and the files beside it."""

import dataclasses
import math
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._class_names import find_class_names
from ortmetrics._errors import ModelError, OptionError
from ortmetrics._files import read_json
from ortmetrics._graph import editing, lineage, storage
from ortmetrics._graph.builder import Dim
from ortmetrics._graph.manifest import read_manifest, remove_graft
from ortmetrics._graph.scores import dims_of, find_scores
from ortmetrics._identity import Identity
from ortmetrics._metrics.definitions import Metric, metrics_named
from ortmetrics._options import SCORING, Options
from ortmetrics._read_files import ReadFiles

DEFAULT_IGNORE_INDEX = -100


@dataclasses.dataclass(frozen=True)
class Input:
    name: str
    dtype: np.dtype[Any]
    dims: tuple[Dim, ...] | None

    def size(self, axis: int) -> int | None:
        """None unless the graph fixes it."""
        dim = self.dims[axis] if self.dims and axis < len(self.dims) else None
        return dim if isinstance(dim, int) else None


class Subject:
    """Loads a model and takes off any earlier graft, whose settings become the defaults."""

    def __init__(
        self,
        model: storage.Model,
        metrics: str | Iterable[str] | None,
        options: Options,
        *,
        to_run: bool = True,
        needs_scores: bool = False,
    ) -> None:
        self.metrics = None if metrics is None else metrics_named(metrics)
        proto, self.path, self.checksum = storage.read_model(model)
        proto = editing.with_usable_opset(proto)
        (storage.pin_weights if to_run else storage.confine_weights)(proto, self.path)
        self.reads = ReadFiles()
        for file in storage.files_of(proto, self.path):
            self.reads.add(file)
        self.model = storage.to_ir(proto)
        if self.path and not to_run:  # a class list can be among the weights
            ir.external_data.set_base_dir(self.model.graph, self.path.parent)

        self.earlier = read_manifest(self.model)
        self.class_ids = lineage.class_list(self.model.graph)
        if self.earlier:
            remove_graft(self.model, self.earlier)
            self.checksum, self.class_ids = self.earlier.checksum, self.earlier.classes
            self.metrics = self.metrics or metrics_named(self.earlier.metrics)
            if options.output in (None, self.earlier.settings["output"]):
                stored = {k: v for k, v in self.earlier.settings.items() if k in SCORING}
                given = {k: v for k in SCORING if (v := getattr(options, k)) is not None}
                options = dataclasses.replace(options, **stored | given)
        if to_run:
            self.identity = Identity(self.checksum, self.model)
            editing.take_branch_without_cache(self.model.graph)

        self.options = options
        self.inputs = self._read_inputs()
        self.ignore_index = (
            DEFAULT_IGNORE_INDEX if options.ignore_index is None else options.ignore_index
        )
        self.label_offset = options.label_offset or 0
        self.scores = find_scores(self.model, options, self.metrics, needs_scores)
        self.classes = self.scores.classes
        if (
            self.class_ids
            and self.scores.form != "ids"
            and self.classes in (None, len(self.class_ids))
        ):
            self.classes = len(self.class_ids)
        else:
            self.class_ids = (
                None  # ids that a model outputs are compared with the labels as they are
            )
        if self.class_ids and self.class_ids == list(range(len(self.class_ids))):
            self.class_ids = None
        if to_run and not self.inputs:
            raise ModelError("the model has no tensor input to feed")
        if self.scores.form == "binary":
            self.scores.require_kind("the threshold of a binary classifier")
        elif options.threshold is not None:
            raise OptionError("threshold applies only to a model with one score for each row")

    def _read_inputs(self) -> list[Input]:
        inputs = []
        for value in self.model.graph.inputs:
            if value.is_initializer() or not isinstance(value.type, ir.TensorType):
                continue
            dtype = (
                np.dtype(object) if value.dtype == ir.DataType.STRING else value.type.dtype.numpy()
            )
            inputs.append(Input(value.name or "", dtype, dims_of(value)))
        return inputs

    @property
    def frozen_batch(self) -> int | None:
        return self.inputs[0].size(0) if self.inputs else None

    @property
    def threshold(self) -> float | None:
        if self.scores.form != "binary" or self.options.threshold is not None:
            return self.options.threshold
        return neutral_threshold(self.scores.kind)

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "output": self.scores.value.name,
            "axis": self.scores.axis,
            "scores": self.scores.kind,
            "threshold": self.threshold,
            "ignore_index": self.ignore_index,
            "label_offset": self.label_offset,
        }

    def beside(self, name: str) -> Path | None:
        """A file next to the model, or above the `onnx` folder that hubs keep it in."""
        if self.path is None:
            return None
        folder = self.path.absolute().parent
        folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
        for file in (folder / name for folder in folders):
            if file.is_file():
                return self.reads.add(file)
        return None

    @cached_property
    def config(self) -> dict[str, Any]:
        path = self.beside("config.json")
        return read_json(path) if path else {}

    @cached_property
    def genai_config(self) -> dict[str, Any]:
        path = self.beside("genai_config.json")
        return read_json(path).get("model", {}) if path else {}

    @cached_property
    def class_names(self) -> list[str] | None:
        return find_class_names(self)

    def check(self, metrics: Iterable[Metric]) -> None:
        for metric in metrics:
            if self.scores.form == "ids":
                if not metric.k or metric.k > (self.scores.width or 1):
                    raise OptionError(
                        f"{metric.name} needs scores, and {self.scores.value.name!r} holds only "
                        "class ids; set output to a tensor of scores"
                    )
            elif metric.needs_probabilities:
                self.scores.require_kind(metric.name)


def neutral_threshold(kind: str | None) -> float:
    return {"probabilities": 0.5, "log_probabilities": math.log(0.5)}.get(kind or "", 0.0)
