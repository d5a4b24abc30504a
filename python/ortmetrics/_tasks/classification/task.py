"""Classification as a `Task`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import onnx_ir as ir

from ortmetrics._data.description import Description
from ortmetrics._data.labels import LabelReader
from ortmetrics._data.options import DataOptions
from ortmetrics._errors import OptionError
from ortmetrics._graph.builder import DOUBLE, INT64, LAST, Builder, Tensor
from ortmetrics._metrics.definitions import Metric
from ortmetrics._metrics.expected import Array, ExpectedRows
from ortmetrics._metrics.rows import FACTS
from ortmetrics._metrics.sums import AGREE, KL, OVERRULED_ROWS, ROWS, Sum
from ortmetrics._model.hazards import normalizes_each_batch, pools_last_position
from ortmetrics._model.head import Head, find_head
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.options import OutputOptions
from ortmetrics._tasks.classification import expected_rows, resizing, samples
from ortmetrics._tasks.classification.classifier import Classifier
from ortmetrics._tasks.classification.comparable import check_comparable
from ortmetrics._tasks.classification.facts import ClassScores
from ortmetrics._tasks.classification.labels import encode_class_ids, label_positions
from ortmetrics._tasks.classification.low_accuracy import Pairs
from ortmetrics._tasks.classification.purpose import require_classifier
from ortmetrics._tasks.classification.recognition import read_classifier
from ortmetrics._tasks.task import Fetch, Task

_FEW_CLASSES = 20  # for a confusion matrix to be shown by default
_MANY_CLASSES = 8192  # below this, a classifier's logits are no larger than its activations
_MOST_CLASSES_WITH_PAIRS = 25_000  # ImageNet-21k; past that, finding the argmax slows a run
_STORED_SETTINGS = {
    "axis": int | None,
    "scores": str | None,
    "threshold": float | int | None,
    "ignore_index": int,
    "label_offset": int,
}
_PIXEL_STEP = 251  # a prime, so that it falls on no one column


class Classification(Task):
    name = "classification"
    facts = (*FACTS, "above_prediction", "probability_rank")
    status_fact = "rank"
    stored_settings = _STORED_SETTINGS

    def __init__(self, classifier: Classifier) -> None:
        self._classifier, self._scores = classifier, classifier.scores
        self.model, self.notes = classifier.model, classifier.notes

    @classmethod
    def recognise(
        cls,
        model: LoadedModel,
        options: OutputOptions,
        metrics: Sequence[Metric],
        needs_scores: bool,
        reference: Self | None,
    ) -> Self:
        other = reference._classifier if reference else None
        classifier = read_classifier(model, options, metrics, needs_scores, other)
        if other:
            check_comparable(other, classifier)
        return cls(classifier)

    @property
    def settings(self) -> dict[str, Any]:
        return self._classifier.settings

    def describe(self, options: DataOptions) -> Description:
        classifier, earlier = self._classifier, self.model.earlier
        takes_ids = any(spec.dtype.kind == "i" for spec in classifier.inputs)
        return Description(
            inputs=classifier.inputs,
            files=self.model.files,
            options=options,
            weight_count=self.model.weight_count,
            normalizes_each_batch=normalizes_each_batch(self.model.ir),
            pools_last_position=takes_ids and pools_last_position(self.model.ir),
            label_reader=LabelReader,
            output_name=self._scores.value.name or "",
            output_dims=self._scores.dims,
            class_axis=self._scores.axis,
            row_dims=self._scores.row_dims,
            classes=classifier.classes,
            class_names=classifier.class_names,
            class_ids=classifier.class_ids,
            given_classes=classifier.given_classes,
            ignore_index=classifier.ignore_index,
            label_offset=classifier.label_offset,
            stored_label_offset=earlier.settings["label_offset"] if earlier else None,
        )

    def check(self, metrics: Sequence[Metric]) -> None:
        super().check(metrics)
        self._classifier.check(metrics)

    def default_metrics(
        self, candidates: Sequence[Self], is_language: bool, has_labels: bool
    ) -> list[str]:
        if is_language:
            return ["perplexity", "top1"]
        require_classifier([task._classifier for task in (self, *candidates)], has_labels)
        if candidates:
            return ["top1"]
        if self.row_rank == 3:
            return ["top1", "miou"]
        classes = self._classifier.classes or 0
        suits = {"top5": classes > 5, "nll": True, "confusion": 0 < classes <= _FEW_CLASSES}
        return ["top1", *(name for name in suits if suits[name])]

    @property
    def detail_metrics(self) -> list[str]:
        return ["per_class", "confusion", "curve", "ece"]

    @property
    def sample_facts(self) -> list[str]:
        return ["rank", "prediction", *["nll"] * self._scores.has_probabilities]

    def sample_columns(
        self, rows: Mapping[str, Array], shown: Callable[[str], str]
    ) -> dict[str, Any]:
        names = list(map(shown, self._classifier.class_names or []))
        return samples.sample_columns(rows, names, self._classifier.label_offset)

    @property
    def row_rank(self) -> int:
        return len(self._scores.row_dims)

    def encoded_labels(self, labels: Tensor) -> Tensor:
        return label_positions(self._classifier, labels)

    def graft_labels(self, b: Builder, resize: bool) -> tuple[Tensor, Tensor]:
        ids, dims = self._classifier.class_ids, self._scores.row_dims
        if ids and self._classifier.label_offset and not self.model.earlier:
            raise OptionError("label_offset has no effect here, as the model names its classes")
        dtype = ir.DataType.STRING if ids and isinstance(ids[0], str) else INT64
        given = b.input("labels", dtype, (dims[0], None, None) if resize else dims)
        return given, self.encoded_labels(
            encode_class_ids(self._classifier, given) if ids else given
        )

    def graft_record(self) -> tuple[dict[str, Any], list[Any] | None]:
        settings = {"label_output": ""} | self.settings
        if self._classifier.given_classes:
            settings["class_names"] = self._classifier.class_names
        # Even 0, 1, 2 ... are stored with a label, as the graft may drop all that counts them.
        own_ids = self._scores.class_ids if self._scores.label else None
        return settings, self._classifier.class_ids or own_ids

    def needs_resize(self, feeds: Mapping[str, Any] | None, labels: Any) -> bool:
        if feeds is None:
            return resizing.may_need_resize(self._classifier)
        return resizing.needs_resize(self._classifier, feeds, labels)

    def head(self, is_asked_for: bool) -> Head | None:
        scores = self._scores
        is_plain = not scores.is_integer and scores.row_dims == scores.full_row_dims
        head = find_head(scores, self.model.opset)
        if head is None or not is_plain or self._classifier.threshold is not None:
            return None
        return head if is_asked_for or self.row_rank > 1 or head.classes >= _MANY_CLASSES else None

    def predictions(self, fetch: Fetch, resize_to: Tensor | None) -> ClassScores:
        return ClassScores.of(self._classifier, fetch, resize_to)

    def head_predictions(self, outputs: Tensor) -> ClassScores:
        return ClassScores(self._classifier, outputs)

    def paired_terms(self, labels: Tensor, facts: Mapping[str, Tensor]) -> dict[Sum, Tensor]:
        b, agree = labels.builder, facts["agree"]
        scored = b.op("Expand", ~(labels == self._classifier.ignored_position), agree.dims())
        terms = {ROWS: scored, AGREE: scored & agree}
        if "kl" in facts:
            terms[KL] = b.where(scored, facts["kl"].astype(DOUBLE), 0)
        return terms

    @property
    def watched_sums(self) -> list[Sum]:
        return [OVERRULED_ROWS] if self._scores.label and self._scores.form != "label" else []

    @property
    def watched_facts(self) -> set[str]:
        is_cheap = (self._classifier.classes or 0) <= _MOST_CLASSES_WITH_PAIRS
        can_slice = self.row_rank == 1 or self.model.opset >= 10
        return {"prediction"} if is_cheap and can_slice else set()

    def watched_outputs(
        self, fetch: Fetch, labels: Tensor, facts: Mapping[str, Tensor], classes: int | Tensor
    ) -> dict[str, Tensor]:
        classifier, b = self._classifier, labels.builder
        watched = {}
        if self.watched_facts and "prediction" in facts:
            watched["clues"] = self._pairs(labels, facts["prediction"])
        # Until the user lists the classes, a stray label may be another way of naming one.
        if self._scores.stray_labels and not classifier.given_classes:
            watched["stray_labels"] = b.op("Identity", fetch(self._scores.stray_labels))
        if classifier.given_classes and not classifier.classes and self._scores.form != "ids":
            watched["classes"] = b.op("Identity", b.ints(classes))
        return watched

    def check_outputs(self, watched: Mapping[str, Array]) -> None:
        named = len(self._classifier.class_names or ())
        if "classes" in watched and (classes := watched["classes"].item()) != named:
            raise OptionError(f"classes has {named} names, and the model has {classes} classes")
        if "stray_labels" in watched and watched["stray_labels"].item():
            raise OptionError(
                "the model's label output gave a value that is none of its classes; set classes "
                "to the value that it gives for each class, and any other then counts as a miss"
            )

    def new_clues(self) -> Pairs:
        return Pairs(self._classifier.classes, bool(self._classifier.class_ids))

    def tensors_to_check(self) -> dict[str, ir.Value]:
        return expected_rows.tensors_to_fetch(self._classifier)

    def expected_rows(self, tensors: Mapping[str, Array], labels: Array) -> ExpectedRows:
        return expected_rows.expected_rows(self._classifier, tensors, labels)

    def close_calls(self, scores: Array, labels: Array, precision: float) -> Array:
        return expected_rows.close_calls(self._classifier, scores, labels, precision)

    def labels_for_graft(self, labels: Array) -> Array:
        classifier = self._classifier
        if not (ids := classifier.class_ids):
            return labels
        are_names, ignored = isinstance(ids[0], str), classifier.ignore_index
        table = np.array([*ids, "" if are_names else ignored], object)
        stored = table[np.where(labels == ignored, -1, labels + classifier.label_offset)]
        return stored if are_names else stored.astype(np.int64)

    def _pairs(self, labels: Tensor, predictions: Tensor) -> Tensor:
        """Labels, then predictions, as one vector. Of an image's pixels, a few will do."""
        b = labels.builder
        if self._scores.form == "ids":  # they predict for ignored rows too
            ignored = labels == self._classifier.ignored_position
            predictions = b.where(ignored, -1, predictions.reshape(labels.dims()))
        if self.row_rank == 1:
            return b.concatenate([labels, predictions])
        parts = [tensor.reshape(-1) for tensor in (labels, predictions)]
        if self.row_rank > 2:
            every_so_often = [b.ints(bound) for bound in (0, LAST, 0, _PIXEL_STEP)]
            parts = [b.op("Slice", part, *every_so_often) for part in parts]
        return b.concatenate(parts)
