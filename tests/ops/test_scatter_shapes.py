"""Every way of summing in SparseToDense, against the NumPy reference."""

import numpy as np
import pytest

import ortmetrics as om
from support.op_runner import VALUE_TYPES, assert_same, op_model, open_session, run_op, run_session
from support.shapes import SCATTERS


def indices_for(rng, count, rows, skewed):
    return (rng.zipf(1.2, count) - 1) % rows if skewed else rng.integers(rows, size=count)


@pytest.mark.parametrize("dtype", VALUE_TYPES, ids=str)
@pytest.mark.parametrize("skewed", [False, True])
def test_sums(kernels, dtype, skewed):
    rng = np.random.default_rng(0)
    for count, rows, tail in SCATTERS:
        indices = indices_for(rng, count, rows, skewed).astype(rng.choice(["i4", "i8"]))
        values = rng.integers(-9, 10, size=(count, *tail)).astype(dtype)  # sums are exact
        expected = [om.reference.sparse_to_dense(indices, values, output_first_dim=rows)]
        for deterministic in (1, 0):
            inputs = [indices, values, np.zeros((rows, 0), "f4")]
            actual = run_op("SparseToDense", inputs, kernels, deterministic=deterministic)
            assert_same(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("rows", [50, 200_000])
@pytest.mark.parametrize("tail", [(), (16,)])
def test_the_same_bits_on_every_run_and_thread_count(device, rows, tail):
    rng = np.random.default_rng(1)
    inputs = [indices_for(rng, 300_000, rows, True), rng.standard_normal((300_000, *tail), "f4")]
    model = op_model("SparseToDense", ["i8", "f4"], output_first_dim=rows)
    sessions = [open_session(model, device, threads) for threads in (1, 2, 5)]
    assert len({run_session(session, inputs)[0].tobytes() for session in sessions * 2}) == 1


@pytest.mark.parametrize("rows", [3, 100_000])
def test_a_nan_stays_in_its_row(device, rows):
    values = np.ones(5000, "f4")
    values[[30, 31]] = np.nan, np.inf
    (dense,) = run_op("SparseToDense", [np.arange(5000) % 3, values], device, output_first_dim=rows)
    np.testing.assert_array_equal(dense[:3], [np.nan, np.inf, 1666])
