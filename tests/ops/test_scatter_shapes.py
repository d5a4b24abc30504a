"""Every way of summing in SparseToDense, against the NumPy reference."""

import numpy as np
import pytest

import ortmetrics as om
from support.op_runner import VALUE_TYPES, assert_same, op_model, open_session, run_op, run_session

# (indices, output rows, shape of a row)
CASES = [
    (0, 5, (3,)),
    (0, 50_000, ()),
    (9, 4, (0,)),
    (100, 7, ()),  # one block of bins
    (300_000, 1000, ()),  # many blocks of bins; private tables
    (50_000, 3000, ()),  # bins with fewer warps
    (20_000, 10, (3, 7)),
    (20, 90_000, ()),  # sorted, in one chunk
    (400_000, 300_000, ()),  # sorted, in several rounds; owners
    (70_000, 30_000, (3,)),
    (9000, 5000, (64,)),  # rows of whole vectors
    (3000, 9000, (67,)),
]


def indices_for(rng, count, rows, skewed):
    return (rng.zipf(1.2, count) - 1) % rows if skewed else rng.integers(rows, size=count)


@pytest.mark.parametrize("dtype", VALUE_TYPES, ids=str)
@pytest.mark.parametrize("skewed", [False, True])
def test_sums(kernels, dtype, skewed):
    rng = np.random.default_rng(0)
    for count, rows, tail in CASES:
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
