"""A run sums with one node on the CPU, and with standard nodes on CUDA. They must agree."""

import dataclasses

import numpy as np
import pytest

import ortmetrics as om
from ortmetrics._engine import program
from ortmetrics._engine.evaluation import Evaluation
from support.models import ALL_METRICS, passthrough
from support.results import assert_alike

SHAPES = {"N, C": (70, 5), "N, 300": (70, 300), "N, T, 5": (70, 9, 5), "N, 5, H, W": (70, 5, 6, 7)}


def data_for(dims):
    """With ties, NaNs, ruled-out classes, ignored rows and weights of zero."""
    rng, axis = np.random.default_rng(0), 2 if "T" in dims else 1
    x = rng.standard_normal(SHAPES[dims]).round(1).astype("f4")
    labels = rng.integers(5, size=np.delete(x.shape, axis))
    x[3], x[4].flat[0] = np.nan, -np.inf
    labels[5], labels.flat[::11] = -100, -100
    weights = rng.random(70)
    weights[3:5] = 0
    return {"x": x, "labels": labels, "w": weights, "site": rng.integers(4, size=70)}


@pytest.mark.parametrize("dims", SHAPES)
@pytest.mark.parametrize("models", [1, 2])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"weights": "w", "group_by": "site"}])
def test_both_forms_agree(monkeypatch, dims, models, options):
    def result():
        given = {"device": "cpu", "batch_size": 32, "scores": "logits", **options}
        return Evaluation([passthrough(dims)] * models, ALL_METRICS, given).run(data_for(dims))

    fused, compile_sums, asked = result(), program.compile_sums, []

    def with_standard_nodes(b, sides, request):
        asked.append(request.fuses)
        return compile_sums(b, sides, dataclasses.replace(request, fuses=False))

    monkeypatch.setattr(program, "compile_sums", with_standard_nodes)
    assert_alike(fused, result())
    assert asked == [True]


def test_a_confidence_over_1_is_explained():
    data = {"x": np.float32([[0.5, 0.5], [3, 1]]), "labels": np.array([0, 1])}
    with pytest.raises(om.DataError, match="a confidence is over 1"):
        om.evaluate(passthrough(), data, "ece", scores="probabilities", device="cpu")
