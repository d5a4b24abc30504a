"""Finite scores that lie further apart than their type holds."""

import ml_dtypes
import numpy as np
import pytest

import ortmetrics as om
from support.op_runner import BFLOAT16, assert_same, expected_stats, run_op

INF = np.inf
# Short and long rows, contiguous and strided, and rows that several threads share.
SHAPES = [(300, 2), (200, 7), (40, 300), (6, 70_001), (3, 5, 70), (2, 700, 33)]


def largest(dtype):
    return float(ml_dtypes.finfo(dtype).max)


def check_divergence(a, b, device, kind="logits"):
    expected = om.reference.divergence(a, b, 1, kind)
    assert_same(run_op("Divergence", [a, b], device, axis=1, scores=kind), expected, 1e-4, 2e-5)
    return expected.kl


@pytest.mark.parametrize(("dtype", "big"), [("f4", 3e38), ("f8", 3e38), ("f8", 1.7e308)])
def test_known_divergences(runtime, dtype, big):
    rows = [
        ([0, -2000], [big, -big], 0),
        ([big, -big], [big, -big], 0),
        ([big, -big], [0, 0], np.log(2)),
        ([0, 0], [big, -big], big if big < 1e39 else INF),
        ([big, -big], [-big, big], INF),  # only the result is too large
        ([big, -big], [0, -INF], INF),  # the reference allows it, however barely
        ([0, -INF], [big, -big], 0),
        ([0, 0], [INF, big], INF),
    ]
    a, b, expected = (np.array(column, dtype) for column in zip(*rows, strict=True))
    np.testing.assert_allclose(run_op("Divergence", [a, b], runtime)[0], expected, 1e-6, 1e-6)
    np.testing.assert_allclose(om.reference.divergence(a, b).kl, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "types", [("f4", "f4"), (BFLOAT16, BFLOAT16), ("f4", BFLOAT16), ("f8", "f4")]
)
def test_scores_across_the_whole_range(kernels, shape, types):
    rng = np.random.default_rng(0)
    a, noise = rng.uniform(-1, 1, (2, *shape)) * 3.3e38
    b = (a * 0.8) + (noise * 0.2)
    assert np.isfinite(check_divergence(a.astype(types[0]), b.astype(types[1]), kernels)).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["f4", BFLOAT16])
def test_a_candidate_that_masks_with_the_lowest_number(kernels, shape, dtype):
    rng = np.random.default_rng(1)
    a = rng.normal(size=shape).astype(dtype)
    b = np.where(rng.random(shape) < 0.5, -largest(dtype), a.astype("f8")).astype(dtype)
    assert np.isfinite(check_divergence(a, b, kernels)).all()
    b[0, -1], b[0, 0] = -INF, 0
    assert np.isinf(check_divergence(a, b, kernels)[0]).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("peak_at", [0, -1])
def test_float64_beyond_float32(kernels, shape, peak_at):
    a = np.random.default_rng(2).normal(size=shape) - 680
    b = np.full(shape, -1e300)
    a[:, peak_at] = b[:, peak_at] = 0
    kl = check_divergence(a, b, kernels)  # a tiny probability times a vast gap
    assert np.isfinite(kl).all() and (kl > 1).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_probabilities_whose_ratios_underflow(kernels, shape):
    rng = np.random.default_rng(3)
    a, b = (10 ** rng.uniform(-30, 38, (2, *shape))).astype("f4")
    assert np.isfinite(check_divergence(a, b, kernels, "probabilities")).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["f4", BFLOAT16, "f8"])
def test_label_stats(kernels, shape, dtype):
    rng = np.random.default_rng(4)
    scores = (rng.choice([-0.99, -0.3, 0, 0.3, 0.99], shape) * largest(dtype)).astype(dtype)
    labels = rng.integers(shape[1], size=(shape[0], *shape[2:]))
    expected = expected_stats(scores, labels, axis=1)
    for device in (kernels, "portable"):
        assert_same(run_op("LabelStats", [scores, labels], device, axis=1), expected)
