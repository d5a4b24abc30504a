"""The nodes between a model's output and the per-row facts about it."""

from collections.abc import Collection, Sequence

from ortmetrics._graph.builder import BOOL, FLOAT, INT64, Tensor
from ortmetrics._metrics.rows import FACTS
from ortmetrics._metrics.sums import HITS, NAN_ROWS, ROWS, TIED
from ortmetrics._ops.nodes import add_op
from ortmetrics._tasks.classification.classifier import Classifier
from ortmetrics._tasks.classification.resizing import resized
from ortmetrics._tasks.classification.thresholds import convert_threshold, neutral_threshold
from ortmetrics._tasks.task import Fetch, Predictions, TopK
from ortmetrics.reference import BAD_LABEL_RANK, IGNORED_RANK

_FACT_TYPES = dict(zip(FACTS, (INT64, INT64, INT64, FLOAT, FLOAT, INT64), strict=True))
_COUNTS = {
    "accuracy": (FLOAT, 1),
    "hits": (INT64, 1),
    "rows": (INT64, 0),
    "tied": (INT64, 1),
    "nan_rows": (INT64, 0),
}


class ClassScores(Predictions):
    """A model's scores in the form that the ops take: a class axis, and the labels' other axes."""

    def __init__(
        self,
        classifier: Classifier,
        tensor: Tensor,
        axis: int = 1,
        row_rank: int = 1,
        fetch: Fetch | None = None,
    ) -> None:
        """The defaults suit a matrix of floats that no label output overrules."""
        self._fetch = fetch or tensor.builder.wrap
        self.classifier = classifier
        self.tensor = tensor
        self.axis = axis
        self.row_rank = row_rank
        self.builder = tensor.builder
        self._ignored = classifier.ignored_position

    @classmethod
    def of(
        cls, classifier: Classifier, fetch: Fetch, resize_to: Tensor | None = None
    ) -> "ClassScores":
        """`resize_to` is labels that may be larger than a segmentation model's scores."""
        scores = classifier.scores
        if scores.form == "label" and scores.ranking:
            return cls(classifier, fetch(scores.ranking), fetch=fetch)
        tensor, axis = fetch(scores.value), scores.axis
        if scores.form == "binary" or classifier.threshold is not None:
            tensor = _real(classifier, tensor, fetch)
            tensor = tensor if tensor.dtype.itemsize == 8 else tensor.astype(FLOAT)
        if axis is None:
            tensor, axis = tensor.unsqueeze(len(scores.dims)), len(scores.dims)
        if scores.row_dims != scores.full_row_dims:
            tensor, axis = tensor.reshape(-1, scores.width or tensor.dims()[axis : axis + 1]), 1
        if resize_to:
            tensor = resized(_real(classifier, tensor, fetch), axis, resize_to)
        return cls(classifier, tensor, axis, len(scores.row_dims), fetch)

    @property
    def classes(self) -> int | Tensor:
        return self.classifier.classes or self.tensor.dims()[self.axis : self.axis + 1]

    @property
    def decides_apart(self) -> bool:
        """Whether the prediction can be another class than the likeliest."""
        scores, threshold = self.classifier.scores, self.classifier.threshold
        if scores.form == "binary" and threshold == neutral_threshold(scores.kind):
            return False
        return threshold is not None or scores.ranking is not None

    def ranked(self) -> Tensor:
        """What decides the prediction. With a threshold, class 1's score competes with it."""
        scores, threshold = self.classifier.scores, self.classifier.threshold
        if scores.ranking:
            return self._fetch(scores.ranking)
        if threshold is None:
            return self.tensor
        if scores.form == "binary":
            return self._against(threshold, self.tensor)
        first, second = (self.tensor.slice(column, column + 1, self.axis) for column in (0, 1))
        cut = convert_threshold(threshold, "probabilities", scores.kind)
        return self._against(cut, second - first if scores.kind == "logits" else second)

    def distribution(self) -> Tensor:
        """What the probabilities come from."""
        if self.classifier.scores.form != "binary":
            return _real(self.classifier, self.tensor, self._fetch)
        b, kind = self.builder, self.classifier.scores.kind
        if kind == "logits":
            return self._against(0, self.tensor)
        negative = 1 - self.tensor if kind == "probabilities" else b.log(1 - b.exp(self.tensor))
        return b.concatenate([negative, self.tensor], self.axis)

    def top_k(self, labels: Tensor, ks: Sequence[int]) -> TopK:
        if self.classifier.scores.form == "ids":
            nodes = {k: self._counts(labels, [k]) for k in ks}
            sums = {ROWS: nodes[ks[0]]["rows"]} | {HITS.at(k): nodes[k]["hits"] for k in ks}
            return TopK(sums, {k: nodes[k]["accuracy"] for k in ks})
        node = self._counts(labels, ks)
        sums = {ROWS: node["rows"], NAN_ROWS: node["nan_rows"]}
        for position, k in enumerate(ks):
            sums |= {HITS.at(k): node["hits"][position], TIED.at(k): node["tied"][position]}
        return TopK(sums, {k: node["accuracy"][position] for position, k in enumerate(ks)})

    def against(self, candidate: "ClassScores") -> dict[str, Tensor]:
        return _divergence(self, candidate)

    def _counts(self, labels: Tensor, ks: Sequence[int]) -> dict[str, Tensor]:
        """One accuracy op. Class ids take one k, and have no ties or NaNs."""
        if self.classifier.scores.form != "ids":
            inputs = [self.ranked(), labels]
            return add_op(
                "Accuracy",
                inputs,
                _COUNTS,
                top_k=list(ks),
                axis=self.axis,
                ignore_index=self._ignored,
            )
        ids = self._ids()
        if self.classifier.scores.width != ks[0]:
            ids = ids.slice(0, ks[0], -1)
        outputs = {name: (_COUNTS[name][0], 0) for name in ("accuracy", "hits", "rows")}
        return add_op("AccuracyFromIndices", [ids, labels], outputs, ignore_index=self._ignored)

    def facts(self, labels: Tensor, wanted: Collection[str]) -> dict[str, Tensor]:
        if self.classifier.scores.form == "ids":
            return self._facts_of_ids(labels)
        losses = {"nll", "confidence"} & set(wanted)
        if not self.decides_apart:
            return self._label_stats(
                self.distribution() if losses else self.ranked(), labels, wanted
            )
        extra = {"prediction"} if "above_prediction" in wanted else set()
        facts = self._label_stats(self.ranked(), labels, {*wanted, *extra, "above"} - losses)
        if losses:
            likely = self._label_stats(self.distribution(), labels, {*losses, "rank", "above"})
            facts |= {name: likely[name] for name in losses} | {"probability_rank": likely["rank"]}
        if "above_prediction" in wanted:
            predicted = self.builder.where(facts["prediction"] < 0, 0, facts["prediction"])
            scores = self.distribution()
            facts["above_prediction"] = self._label_stats(scores, predicted, {"above"})["above"]
        return facts

    def _label_stats(
        self, scores: Tensor, labels: Tensor, wanted: Collection[str]
    ) -> dict[str, Tensor]:
        kind = self.classifier.scores.kind or "logits"
        return add_op(
            "LabelStats",
            [scores, labels],
            {name: (dtype, self.row_rank) for name, dtype in _FACT_TYPES.items()},
            wanted,
            axis=self.axis,
            ignore_index=self._ignored,
            scores=kind,
        )

    def _ids(self) -> Tensor:
        """As [..., k]."""
        ids, rank = self.tensor.astype(INT64), len(self.classifier.scores.row_dims)
        if self.axis == rank:
            return ids
        order = [*range(self.axis), *range(self.axis + 1, rank + 1), self.axis]
        return self.builder.op("Transpose", ids, perm=order)

    def _facts_of_ids(self, labels: Tensor) -> dict[str, Tensor]:
        """For weights and groups, which need a result for each row."""
        b, ids = self.builder, self._ids()
        last = len(self.classifier.scores.row_dims)
        labels = labels.reshape(ids.dims()[:last])
        matches = b.concatenate([ids, labels.unsqueeze(last)], last) == labels.unsqueeze(last)
        rank = b.op("ArgMax", matches.astype(FLOAT), dtype=INT64, axis=last, keepdims=0)
        rank = b.where(
            labels == self._ignored, IGNORED_RANK, b.where(labels < 0, BAD_LABEL_RANK, rank)
        )
        return {"rank": rank, "above": rank, "ties": rank * 0, "prediction": ids.take(0, last)}

    def _against(self, cut: float, score: Tensor) -> Tensor:
        """Two classes: the first scores `cut`."""
        b = self.builder
        filled = b.op("Expand", b.constant(cut, score.dtype), score.dims())
        return b.concatenate([filled, score], self.axis)


def _divergence(reference: ClassScores, candidate: ClassScores) -> dict[str, Tensor]:
    kinds = [side.classifier.scores.kind for side in (reference, candidate)]
    b = reference.builder
    if not all(side.classifier.scores.has_probabilities for side in (reference, candidate)):
        inputs, wanted = [reference.ranked(), candidate.ranked()], ["agree"]
    else:
        inputs, wanted = [reference.distribution(), candidate.distribution()], ["kl", "agree"]
        if kinds.count("probabilities") == 1:
            position = kinds.index("probabilities")
            inputs[position] = b.log(inputs[position].astype(FLOAT))
    kind = "probabilities" if kinds.count("probabilities") == 2 else "logits"
    outputs = {"kl": (FLOAT, reference.row_rank), "agree": (BOOL, reference.row_rank)}
    results = add_op("Divergence", inputs, outputs, wanted, axis=reference.axis, scores=kind)
    if "kl" in wanted and (reference.decides_apart or candidate.decides_apart):
        inputs = [reference.ranked(), candidate.ranked()]
        results |= add_op("Divergence", inputs, outputs, ["agree"], axis=reference.axis)
    return results


def _real(classifier: Classifier, tensor: Tensor, fetch: Fetch) -> Tensor:
    """Integer scores with their scale applied; others as they are."""
    if tensor.value.dtype is None or not tensor.dtype.is_integer():
        return tensor
    scaling = [fetch(value) for value in classifier.scores.scaling]
    if not scaling:
        return tensor.astype(FLOAT)
    return tensor.builder.op("DequantizeLinear", tensor, *scaling, dtype=FLOAT)
