"""One model with its metrics, ready to run: what `evaluate` runs, and `validate` checks."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx_ir as ir

from ortmetrics._data.batches import Batch
from ortmetrics._engine.loop import Feed
from ortmetrics._engine.scoring import graft_scoring
from ortmetrics._metrics.definitions import LANGUAGE_DEFAULTS, Metric, metrics_named
from ortmetrics._runtime.session import Session
from ortmetrics._tasks.purpose import require_classifier
from ortmetrics._tasks.subject import Subject

_FEW_CLASSES = 20


class Scorer:
    def __init__(
        self,
        subject: Subject,
        metrics: list[Metric],
        feed: Feed,
        per_row: Sequence[str] = (),
        exposed: Mapping[str, ir.Value] | None = None,
    ) -> None:
        """Edits the subject's model. `per_row` facts and `exposed` tensors become outputs too."""
        subject.check(metrics)
        self.metrics, self.device = metrics, feed.device
        self.plan = graft_scoring(
            subject, metrics, feed.first, self.device.has_cuda, per_row, exposed or {}
        )
        subject.given.check_used(subject.settings | feed.settings | self.plan.settings)
        self.session = Session(subject.model, self.device)

    @property
    def settings(self) -> dict[str, Any]:
        return self.plan.settings | self.session.settings

    def run(self, batch: Batch) -> tuple[list[Any], dict[str, Any]]:
        """The blocks of sums, and the other outputs by name."""
        return self.plan.read(self.session.run(batch.feeds[0] | self.plan.feeds(batch)))


def metrics_for(subject: Subject, feed: Feed, details: bool = False) -> list[Metric]:
    """Those that were named, or else some that suit the model. `details` adds the page's plots."""
    names = [metric.name for metric in subject.metrics or []] or _default_metrics(subject, feed)
    if details:
        names += _that_fit(subject, ["per_class", "confusion", "curve", "ece"])
    return metrics_named(names)


def _default_metrics(subject: Subject, feed: Feed) -> list[str]:
    if feed.is_language:
        return list(LANGUAGE_DEFAULTS)
    require_classifier([subject], has_class_labels=True)
    classes = subject.classes or 0
    if len(subject.scores.row_dims) == 3:
        return _that_fit(subject, ["top1", "miou"])
    suits = {
        "top1": True,
        "top5": classes > 5,
        "nll": True,
        "confusion": 0 < classes <= _FEW_CLASSES,
    }
    return _that_fit(subject, [name for name in suits if suits[name]])


def _that_fit(subject: Subject, names: list[str]) -> list[str]:
    return [metric.name for metric in metrics_named(names) if subject.supports(metric)]
