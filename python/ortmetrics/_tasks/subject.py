"""A model as ortmetrics sees it: its graph, its scores, its inputs and the files beside it."""

import dataclasses
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._errors import ModelError, OptionError, listing
from ortmetrics._files import read_json
from ortmetrics._graph import editing, storage
from ortmetrics._graph.builder import Dim
from ortmetrics._metrics.definitions import Metric, metrics_named
from ortmetrics._model import classical, hazards, lineage
from ortmetrics._model.identity import Identity
from ortmetrics._model.label_output import label_outputs
from ortmetrics._model.manifest import Manifest, read_manifest, remove_graft
from ortmetrics._model.prediction import find_scores
from ortmetrics._model.scores import dims_of
from ortmetrics._options import SCORING, Options
from ortmetrics._read_files import ReadFiles
from ortmetrics._tasks.class_names import find_class_names
from ortmetrics._tasks.purpose import refuse_other_outputs, refuse_other_tasks
from ortmetrics._tasks.thresholds import check_threshold, convert_threshold, neutral_threshold
from ortmetrics.ops import ScoreKind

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
        reference: "Subject | None" = None,
    ) -> None:
        """In a comparison, a given threshold is in the units of the `reference`."""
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

        self.given = options
        self.notes: list[str] = []
        self.earlier = read_manifest(self.model)
        outputs = self.model.graph.outputs
        lent: list[ir.Value] = []
        if self.earlier:
            lent = _dropped_label_output(self.model, self.earlier)
            outputs.extend(lent)
            remove_graft(self.model, self.earlier)
            self.checksum = self.earlier.checksum
            options = _with_stored_settings(options, self.earlier, self.model)
        if to_run:
            self.identity = Identity(self.checksum, self.model)
            editing.take_branch_without_cache(self.model.graph)

        self.options = options
        self.ignore_index = (
            DEFAULT_IGNORE_INDEX if options.ignore_index is None else options.ignore_index
        )
        self.label_offset = options.label_offset or 0
        refuse_other_outputs(self.model, options)
        stored_metrics = metrics_named(self.earlier.metrics) if self.earlier else None
        same_output = self.earlier and options.output == self.earlier.settings["output"]
        stored_label = (
            self.earlier.settings.get("label_output") if same_output and self.earlier else None
        )
        self.scores = find_scores(
            self.model, options, self.metrics or stored_metrics, needs_scores, stored_label
        )
        for value in lent:
            outputs.remove(value)
        self.classes = self.scores.classes
        self.class_ids = self._class_ids(renaming_was_dropped=bool(lent))
        self.inputs = self._read_inputs()
        if to_run and not self.inputs:
            raise ModelError("the model has no tensor input to feed")
        refuse_other_tasks(self)
        if reference and (threshold := self.given.threshold) is not None:
            threshold = convert_threshold(threshold, reference.threshold_kind, self.threshold_kind)
            self.options = dataclasses.replace(self.options, threshold=threshold)
        self._check_threshold()
        self.stored_metrics = self._still_supported(stored_metrics or [])
        self.metrics = self.metrics or self.stored_metrics or None
        self.notes += hazards.training_notes(self.model)

    def _class_ids(self, renaming_was_dropped: bool) -> list[Any] | None:
        """None where they are 0, 1, 2 and so on, and for ids that are compared as they are."""
        ids = self.scores.class_ids
        if self.earlier and self.scores.form != "ids" and (renaming_was_dropped or not ids):
            ids = self.earlier.classes
            self.classes = self.classes or (len(ids) if ids else None)
        return None if not ids or ids == list(range(len(ids))) else ids

    def _check_threshold(self) -> None:
        threshold, scores = self.options.threshold, self.scores
        if threshold is not None and scores.classes != 2:
            raise OptionError("threshold applies only to a model with two classes")
        if threshold is None and (scores.form != "binary" or scores.label):
            return
        kind = scores.require_kind("the threshold of a binary classifier")
        if threshold is not None:
            check_threshold(threshold, self.threshold_kind or kind)

    def _still_supported(self, stored: list[Metric]) -> list[Metric]:
        """An earlier release grafted some metrics onto models that they mean nothing for."""
        supported = [metric for metric in stored if self.supports(metric)]
        if dropped := [metric.name for metric in stored if metric not in supported]:
            self.notes.append(
                f"Left out the graft's {listing(dropped)}, which this model cannot give"
            )
        return supported

    def _read_inputs(self) -> list[Input]:
        inputs = []
        values = list(self.model.graph.inputs)
        if classical.is_classical(self.model):  # ML.NET takes the label too, only to echo it
            needed = lineage.ancestors(self.scores.value, self.scores.ranking or self.scores.value)
            values = [value for value in values if value in needed]
        for value in values:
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
        """None where the highest score or a label output decides."""
        if (
            self.options.threshold is None
            and self.scores.form == "binary"
            and not self.scores.label
        ):
            return neutral_threshold(self.scores.kind)
        return self.options.threshold

    @property
    def threshold_kind(self) -> ScoreKind | None:
        """A threshold is in a single score's own units. For two scores, it is a probability."""
        return self.scores.kind if self.scores.form == "binary" else "probabilities"

    @property
    def settings(self) -> dict[str, Any]:
        settings = {
            "output": self.scores.value.name,
            "axis": self.scores.axis,
            "scores": self.scores.kind,
            "threshold": self.threshold,
            "ignore_index": self.ignore_index,
            "label_offset": self.label_offset,
        }
        if label := self.scores.label:
            settings["label_output"] = label.decision.name
        return settings

    def adopt_stored_columns(self, columns: Collection[str]) -> None:
        """A graft's weights and groups are the defaults, if the data has their columns."""
        stored = self.earlier.inputs if self.earlier else {}
        present = {role: name for role, name in stored.items() if name in columns}
        self.options = dataclasses.replace(
            self.options,
            weights=self.options.weights or present.get("weights"),
            group_by=self.options.group_by or present.get("groups"),
        )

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
        """Raises for a metric that this model's outputs cannot give."""
        scores = self.scores
        for metric in metrics:
            if scores.form == "ids":
                if not metric.k or metric.k > (scores.width or 1):
                    raise OptionError(
                        f"{metric.name} needs scores, and {scores.value.name!r} holds only "
                        "class ids; set output to a tensor of scores"
                    )
            elif metric.needs_ranking and not scores.ranks_classes:
                reason = "the model's scores do not decide its label, so they give no ranking"
                if scores.form == "binary":
                    reason = (
                        "the model gives a single score; ranking the candidates of a query, as a "
                        "reranker does, is not supported"
                    )
                raise OptionError(f"{metric.name} ranks a sample's classes, and {reason}")
            elif metric.needs_probabilities:
                scores.require_kind(metric.name)

    def supports(self, metric: Metric) -> bool:
        try:
            self.check([metric])
        except (OptionError, ModelError):
            return False
        return True


def _dropped_label_output(model: ir.Model, manifest: Manifest) -> list[ir.Value]:
    """A graft that kept no outputs still reads the model's label."""
    name = manifest.settings.get("label_output")
    if not name or any(label.decision.name == name for label in label_outputs(model.graph)):
        return []
    return [value for node in model.graph for value in node.outputs if value.name == name]


def _with_stored_settings(options: Options, manifest: Manifest, model: ir.Model) -> Options:
    stored = manifest.settings
    if options.output not in (None, stored["output"]):
        return options
    defaults = {name: stored[name] for name in SCORING} | {"classes": stored.get("class_names")}
    if "label_output" not in stored and (
        classical.is_classical(model) or label_outputs(model.graph)
    ):
        # Release 0.1.0 stored its guesses at what such scores are, and passed over the label.
        if stored["threshold"] == neutral_threshold(stored["scores"]):
            defaults["threshold"] = None
        if classical.is_classical(model):
            defaults["scores"] = None
    unset: dict[str, Any] = {
        name: value for name, value in defaults.items() if getattr(options, name) is None
    }
    return dataclasses.replace(options, **unset)
