"""What the engine needs of a task. It asks nothing else about what kind of model it has."""

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import onnx_ir as ir

from ortmetrics._data.description import Description
from ortmetrics._data.options import DataOptions
from ortmetrics._errors import OptionError
from ortmetrics._graph.builder import Builder, Tensor
from ortmetrics._metrics.definitions import Metric
from ortmetrics._metrics.expected import Array, ExpectedRows
from ortmetrics._metrics.sums import Sum
from ortmetrics._model.head import Head
from ortmetrics._model.loaded import LoadedModel
from ortmetrics._model.options import OutputOptions

# Brings a value of the model into the graph that is being built.
Fetch = Callable[[ir.Value], Tensor]


class TopK(NamedTuple):
    """What an accuracy op gives, without going through facts."""

    sums: dict[Sum, Tensor]
    accuracies: dict[int, Tensor]  # by k


class Predictions(abc.ABC):
    """A model's outputs, in a graph that is being built."""

    @property
    def classes(self) -> int | Tensor:
        """The length of a sum by class."""
        return 0

    @abc.abstractmethod
    def facts(self, labels: Tensor, wanted: Collection[str]) -> dict[str, Tensor]:
        """Each has a value for each row."""

    def top_k(self, labels: Tensor, ks: Sequence[int]) -> TopK | None:
        return None

    def against(self, candidate: Self) -> dict[str, Tensor]:
        """Facts on how far another model's outputs are from these."""
        return {}


class RunFacts(Protocol):
    """What a report states of its run."""

    @property
    def settings(self) -> dict[str, Any]: ...

    @property
    def class_names(self) -> list[str] | None: ...


class Clues:
    """A bounded sample of a run's rows, from which a poor result can be explained."""

    def add(self, rows: Array) -> None:
        return

    def extend(self, other: Self) -> None:
        return

    def causes(self, run: RunFacts) -> list[str]:
        return []


class Task(abc.ABC):
    """One model, read as doing one kind of work. What is not abstract has a plain default."""

    name: ClassVar[str]  # as a graft stores it
    facts: ClassVar[Collection[str]]  # a metric that needs another is refused
    status_fact: ClassVar[str]  # negative where a row is ignored, has a NaN or has a bad label
    stored_settings: ClassVar[Mapping[str, Any]] = {}  # the type of each that a graft must have

    model: LoadedModel
    notes: list[str]

    # Reading the model

    @classmethod
    @abc.abstractmethod
    def recognise(
        cls,
        model: LoadedModel,
        options: OutputOptions,
        metrics: Sequence[Metric],
        needs_scores: bool,
        reference: Self | None,
    ) -> Self:
        """Raises ModelError for a model that does something else, or cannot be paired.

        With `needs_scores`, the model's decisions alone will not do.
        """

    @property
    @abc.abstractmethod
    def settings(self) -> dict[str, Any]:
        """What was given or inferred, as a report states it. `output` names the scored tensor."""

    @abc.abstractmethod
    def describe(self, options: DataOptions) -> Description:
        """The inputs and labels that the data must become."""

    # Metrics

    def check(self, metrics: Sequence[Metric]) -> None:
        """Raises an Error for a metric that this model cannot give."""
        for metric in metrics:
            if not metric.facts.issubset(self.facts):
                raise OptionError(f"{metric.name} is no metric for {self.name}, this model's task")

    @abc.abstractmethod
    def default_metrics(
        self, candidates: Sequence[Self], is_language: bool, has_labels: bool
    ) -> list[str]:
        """For a run that names none. Those that the model cannot give are then left out."""

    @property
    def detail_metrics(self) -> list[str]:
        """Those that the HTML page draws."""
        return []

    @property
    def sample_facts(self) -> list[str]:
        """Those of a per-sample file, the status among them."""
        return list(self.facts)

    def sample_columns(
        self, rows: Mapping[str, Array], shown: Callable[[str], str]
    ) -> dict[str, Any]:
        """From `label` and those facts. Any name must go through `shown`."""
        return {name: column for name, column in rows.items() if name != self.status_fact}

    # Building the graph

    @property
    def row_rank(self) -> int:
        """How many axes the labels have."""
        return 1

    def encoded_labels(self, labels: Tensor) -> Tensor:
        """From a batch's labels to those that facts are computed from."""
        return labels

    @abc.abstractmethod
    def graft_labels(self, b: Builder, resize: bool) -> tuple[Tensor, Tensor]:
        """A stored graft's input for the labels, and those labels encoded."""

    def graft_record(self) -> tuple[dict[str, Any], list[Any] | None]:
        """The settings and any class ids that a graft stores."""
        return self.settings, None

    def needs_resize(self, feeds: Mapping[str, Any] | None, labels: Any) -> bool:
        """Whether the outputs are smaller than these labels. With no batch: whether they may be."""
        return False

    @abc.abstractmethod
    def predictions(self, fetch: Fetch, resize_to: Tensor | None) -> Predictions: ...

    def head(self, is_asked_for: bool) -> Head | None:
        """A head that is worth running on chunks of rows."""
        return None

    def head_predictions(self, outputs: Tensor) -> Predictions:
        """From the outputs of `head`, for one chunk."""
        raise NotImplementedError

    @abc.abstractmethod
    def paired_terms(self, labels: Tensor, facts: Mapping[str, Tensor]) -> dict[Sum, Tensor]:
        """What a comparison sums of the facts from `against`, starting with `ROWS`."""

    # Watching a run

    @property
    def watched_sums(self) -> list[Sum]:
        """Sums that every run adds to those of its metrics."""
        return []

    @property
    def watched_facts(self) -> set[str]:
        """The facts that `watched_outputs` needs."""
        return set()

    def watched_outputs(
        self, fetch: Fetch, labels: Tensor, facts: Mapping[str, Tensor], classes: int | Tensor
    ) -> dict[str, Tensor]:
        """Further outputs of a run's graph. That named `clues` goes to the `Clues`."""
        return {}

    def check_outputs(self, watched: Mapping[str, Array]) -> None:
        """Raises an Error if a batch shows that the model was misread."""
        return

    def new_clues(self) -> Clues:
        return Clues()

    # Validating

    @abc.abstractmethod
    def tensors_to_check(self) -> dict[str, ir.Value]:
        """The model's own, which NumPy starts from. `scores` is among them."""

    @abc.abstractmethod
    def expected_rows(self, tensors: Mapping[str, Array], labels: Array) -> ExpectedRows: ...

    def close_calls(self, scores: Array, labels: Array, precision: float) -> Array:
        """The rows whose result could change if each score moved by `precision` of the largest."""
        return np.zeros(labels.shape, bool)

    def labels_for_graft(self, labels: Array) -> Array:
        """A batch's labels, as a stored graft takes them."""
        return labels
