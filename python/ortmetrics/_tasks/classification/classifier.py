"""What is known of a model that predicts a class for each row."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from ortmetrics._errors import ModelError, OptionError
from ortmetrics._inputs import Input
from ortmetrics._metrics.definitions import Metric
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.options import OutputOptions
from ortmetrics._model.scores import ScoreOutput
from ortmetrics._tasks.classification.thresholds import neutral_threshold
from ortmetrics.ops import ScoreKind

DEFAULT_IGNORE_INDEX = -100


@dataclasses.dataclass
class Classifier:
    model: LoadedModel
    options: OutputOptions  # the user's, over those that a graft stored
    scores: ScoreOutput
    inputs: list[Input]
    classes: int | None
    class_ids: list[Any] | None  # None for 0, 1, 2 ..., and for ids that are compared as they are
    class_names: list[str] | None = None
    given_classes: list[str] | None = None
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def ignore_index(self) -> int:
        given = self.options.get("ignore_index")
        return DEFAULT_IGNORE_INDEX if given is None else given

    @property
    def label_offset(self) -> int:
        return self.options.get("label_offset") or 0

    @property
    def ignored_position(self) -> int:
        """The ops see labels after the offset."""
        return self.ignore_index + self.label_offset

    @property
    def threshold(self) -> float | None:
        """None where the highest score or a label output decides."""
        given = self.options.get("threshold")
        if given is None and self.scores.form == "binary" and not self.scores.label:
            return neutral_threshold(self.scores.kind)
        return given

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
