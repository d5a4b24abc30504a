"""Turns a label output into scores that rank it first, so that every metric takes it as it is."""

import dataclasses
from typing import Any

import numpy as np
import onnx_ir as ir

from ortmetrics._graph import editing
from ortmetrics._graph.builder import BOOL, DOUBLE, FLOAT, INT64, Tensor
from ortmetrics._model import classical
from ortmetrics._model.label_output import LabelOutput
from ortmetrics._model.scores import ScoreOutput


def with_ranking(
    model: ir.Model, scores: ScoreOutput, label: LabelOutput, decisions: list[Any]
) -> ScoreOutput:
    """The ranking is [rows, classes]. The other classes follow in the order of the deciding scores.

    A row is NaN where the model's scores have a NaN, or where its label is none of the classes.
    """
    b = editing.new_builder(model)
    chosen = _one_hot(model, Tensor(b, label.decision), decisions)
    evidence = label.evidence or scores.value
    work_type = DOUBLE if evidence.dtype == DOUBLE else FLOAT
    largest = np.finfo(work_type.numpy()).max

    others = b.constant(0, work_type)
    if scores.form == "scores" and label.takes_highest:
        others = _matrix(Tensor(b, evidence).astype(work_type))
        others = b.where(others > largest, largest, others)
    ranking = b.where(chosen, np.inf, others)

    is_broken = ~_any(chosen)
    for value in dict.fromkeys([evidence, scores.value]):
        is_broken |= _any(b.op("IsNaN", _matrix(Tensor(b, value).astype(FLOAT)), dtype=BOOL))
    ranking = b.where(is_broken, np.nan, ranking).declared([None, len(decisions)])
    strays = (~_any(chosen)).astype(FLOAT).reshape(-1).sum(0, keepdims=True).declared([1])
    model.graph.extend(b.nodes)
    stray_labels = strays.value if label.evidence is None else None
    return dataclasses.replace(
        scores, label=label, ranking=ranking.value, stray_labels=stray_labels
    )


def _one_hot(model: ir.Model, decision: Tensor, decisions: list[Any]) -> Tensor:
    b = decision.builder
    if isinstance(decisions[0], str):
        model.opset_imports.setdefault(classical.DOMAIN, 1)
        names, decisions = decisions, list(range(len(decisions)))
        (decision,) = b.node(
            "CategoryMapper",
            [decision],
            [INT64],
            classical.DOMAIN,
            cats_strings=names,
            cats_int64s=decisions,
            default_int64=-1,
        )
    return decision.astype(INT64).reshape(-1, 1) == decisions


def _matrix(tensor: Tensor) -> Tensor:
    return tensor.builder.op("Flatten", tensor, axis=1)


def _any(flags: Tensor) -> Tensor:
    return flags.astype(FLOAT).sum(1, keepdims=True) > 0
