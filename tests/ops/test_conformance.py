"""The answers that Caffe2, TensorFlow and Paddle themselves gave."""

from pathlib import Path

import numpy as np
import pytest

import ortmetrics as om
from support.op_runner import run_op

CASE_COUNTS = {"Accuracy": 64, "AccuracyFromIndices": 32, "InTopK": 64, "SparseToDense": 60}
REFERENCES = {
    "Accuracy": om.reference.accuracy,
    "AccuracyFromIndices": om.reference.accuracy_from_indices,
    "InTopK": lambda *inputs: [om.reference.in_top_k(*inputs)],
    "SparseToDense": lambda *inputs, **more: [om.reference.sparse_to_dense(*inputs, **more)],
}


def recorded(op):
    cases = {}
    with np.load(Path(__file__).parent / "conformance" / f"{op}.npz") as file:
        for key in sorted(file):
            case, part, name = key.split("/")
            cases.setdefault(case, {"in": {}, "attr": {}, "out": {}})[part][name] = file[key]
    assert len(cases) == CASE_COUNTS[op]
    return cases


def check(op, run):
    for name, case in recorded(op).items():
        actual = run(list(case["in"].values()), {k: int(v) for k, v in case["attr"].items()})
        for got, want in zip(actual, case["out"].values(), strict=False):
            assert got.shape == want.shape or got.size == want.size == 1, name
            np.testing.assert_array_equal(got.ravel(), want.ravel(), err_msg=name)


@pytest.mark.parametrize("op", CASE_COUNTS)
def test_kernels(op, kernels):
    check(op, lambda inputs, attributes: run_op(op, inputs, kernels, **attributes))


@pytest.mark.parametrize("runtime", ["portable", "onnx.reference"])
@pytest.mark.parametrize("op", CASE_COUNTS)
def test_portable_functions(op, runtime):
    check(op, lambda inputs, attributes: run_op(op, inputs, runtime, **attributes))


@pytest.mark.parametrize("op", CASE_COUNTS)
def test_numpy_reference(op):
    check(op, lambda inputs, attributes: REFERENCES[op](*inputs, **attributes))
