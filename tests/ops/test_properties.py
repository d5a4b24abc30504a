"""On hostile values, the kernels, the portable functions and the NumPy reference agree."""

import ml_dtypes
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import ortmetrics as om
from support.op_runner import SCORE_TYPES, VALUE_TYPES, assert_same, check_scan_ops, run_op


def hostile(draw, dtype, shape):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        pool = [limits.min, limits.max, 0, 1, 2, 127]
    else:
        limits = ml_dtypes.finfo(dtype)
        tiny = float(limits.smallest_subnormal)
        pool = [
            0.0,
            -0.0,
            tiny,
            -tiny,
            2 * tiny,
            1,
            1 + float(limits.eps),
            -3,
            60,
            -6e4,
            np.inf,
            -np.inf,
        ]
        pool += [np.nan] * draw(st.booleans())
    return np.array(pool).astype(dtype)[
        draw(arrays("i1", shape, elements=st.integers(0, len(pool) - 1)))
    ]


@st.composite
def scans(draw):
    shape = list(draw(array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=4)))
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    shape[axis] = draw(st.integers(1, 80))
    dtype = draw(st.sampled_from(SCORE_TYPES))
    label_shape = [*shape[:axis], *[1] * draw(st.booleans()), *shape[axis:][1:]]
    classes = st.integers(0, shape[axis] - 1) | st.just(-100)
    labels = draw(arrays(draw(st.sampled_from(["i4", "i8"])), tuple(label_shape), elements=classes))
    return hostile(draw, dtype, tuple(shape)), labels, hostile(draw, dtype, tuple(shape)), axis


@given(case=scans(), k=st.sampled_from([2, 5, 100]), opset=st.sampled_from([14, 17, 21]))
def test_scans(runtime, case, k, opset):
    scores, labels, other, axis = case
    check_scan_ops(scores, labels, runtime, axis, k, other, opset)


@given(data=st.data(), dtype=st.sampled_from(VALUE_TYPES), first_dim=st.sampled_from([0, 9, 9000]))
def test_sparse_to_dense(runtime, data, dtype, first_dim):
    shape = data.draw(array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=9))
    indices = data.draw(arrays("i8", shape[:1], elements=st.integers(0, 8)))
    pool = [0, 1, -7] + ([2**30] if dtype.kind == "i" else [-0.0, 0.25, np.inf, -np.inf, np.nan])
    values = data.draw(arrays("f8", shape, elements=st.sampled_from(pool))).astype(dtype)
    assert_same(
        run_op("SparseToDense", [indices, values], runtime, output_first_dim=first_dim),
        [om.reference.sparse_to_dense(indices, values, output_first_dim=first_dim)],
    )


@given(data=st.data(), types=st.tuples(*[st.sampled_from(["i8", "i4", "i2", "u1"])] * 2))
def test_accuracy_from_indices(runtime, data, types):
    shape = data.draw(array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=6))
    indices = data.draw(arrays(types[0], shape, elements=st.integers(0, 5)))
    labels = data.draw(arrays(types[1], shape[:-1], elements=st.integers(0, 5)))
    assert_same(
        run_op("AccuracyFromIndices", [indices, labels], runtime, ignore_index=3),
        om.reference.accuracy_from_indices(indices, labels, 3),
    )
