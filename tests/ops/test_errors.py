"""Bad input names the node and the value, and leaves the session usable."""

import re

import numpy as np
import pytest

from ortmetrics._ops.refusals import OutOfRange, ShapeMismatch, refusal_in
from support.op_runner import op_model, open_session, run_op, run_session

SCORES, LABELS = np.eye(4, dtype="f4"), np.arange(4)
VALUES = np.ones(4, "f4")

CASES = [
    ("Accuracy", [SCORES, [0, 1, 4, 9]], {}, "label 4 at row 2 is outside the valid range [0, 4)"),
    ("Accuracy", [SCORES, [0, -1, 2, 3]], {}, "label -1 at row 1"),
    ("Accuracy", [SCORES, [0, 1, 2, 2**32]], {}, "label 4294967296 at row 3"),
    ("Accuracy", [SCORES[:, :0], LABELS], {}, "label 0 at row 0 is outside the valid range [0, 0)"),
    ("Accuracy", [SCORES, LABELS[:3]], {}, "labels has shape [3], but scores of shape [4, 4]"),
    ("Accuracy", [SCORES, LABELS[None]], {}, "needs [4] or [4, 1]"),
    ("Accuracy", [SCORES, LABELS], {"axis": 2}, "axis 2 is out of range"),
    ("Accuracy", [np.float32(1), 0], {}, "axis -1 is out of range for scores of shape []"),
    ("Accuracy", [SCORES.astype("i4"), LABELS], {}, "scores cannot be int32"),
    ("Accuracy", [SCORES, VALUES], {}, "labels cannot be float32"),
    ("Accuracy", [SCORES, LABELS], {"top_k": 0}, "top_k is 0"),
    ("Accuracy", [SCORES, LABELS], {"top_k": [1, -2]}, "top_k is -2"),
    ("Accuracy", [SCORES, LABELS], {"top_k": 2.0}, "top_k must be an int"),
    ("Accuracy", [SCORES, LABELS], {"top_k": [1] * 257}, "the limit is 256"),
    ("ClassificationError", [SCORES, [7, 0, 0, 0]], {}, "label 7 at row 0"),
    ("ClassificationError", [SCORES, LABELS], {"top_k": [1, 2]}, "top_k must be an int"),
    ("LabelStats", [SCORES, [0, 0, 0, 5]], {}, "label 5 at row 3"),
    ("LabelStats", [SCORES, LABELS], {"scores": "probs"}, "scores is 'probs'"),
    ("InTopK", [SCORES, LABELS], {}, "k is missing"),
    ("InTopK", [SCORES, LABELS, 1], {"k": 1}, "give only one"),
    ("InTopK", [SCORES, LABELS, [1, 2]], {}, "k has shape [2]"),
    ("Divergence", [SCORES, SCORES[:2]], {}, "candidate has shape [2, 4]"),
    ("Divergence", [SCORES[:, :0], SCORES[:, :0]], {}, "have no classes"),
    ("AccuracyFromIndices", [LABELS[:, None], [0, 1, -5, 3]], {}, "label -5 at row 2"),
    ("AccuracyFromIndices", [np.int64(1), 1], {}, "indices has shape []"),
    ("AccuracyFromIndices", [SCORES, LABELS], {}, "indices cannot be float32"),
    ("SparseToDense", [[0, -1, 0, 0], VALUES], {}, "index -1 at row 1"),
    ("SparseToDense", [[-3] * 4, VALUES], {}, "index -3 at row 0"),
    ("SparseToDense", [LABELS, VALUES], {"output_first_dim": 3}, "index 3 at row 3"),
    (
        "SparseToDense",
        [LABELS * 10**5, VALUES],
        {"output_first_dim": 10**5},
        "index 100000 at row 1",
    ),
    ("SparseToDense", [LABELS * 9, VALUES.astype("f2")], {"output_first_dim": 20}, "index 27"),
    ("SparseToDense", [[2**62, 0, 0, 0], VALUES], {}, "4 GiB limit"),
    ("SparseToDense", [LABELS, VALUES, SCORES], {"output_first_dim": 4}, "give only one"),
    ("SparseToDense", [LABELS, VALUES[:3]], {}, "values has shape [3]"),
    ("SparseToDense", [LABELS[None], VALUES], {}, "indices has shape [1, 4]"),
    ("SparseToDense", [LABELS, VALUES], {"output_first_dim": -1}, "cannot be negative"),
]


@pytest.mark.parametrize(("op", "inputs", "attributes", "message"), CASES)
def test_message(device, op, inputs, attributes, message):
    with pytest.raises(Exception, match=f"{op} node 'under_test': .*{re.escape(message)}"):
        run_op(op, inputs, device, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "refusal"),
    [
        ("Accuracy", [SCORES, [0, 1, 4, 9]], {}, OutOfRange(True, 4, 2, 4)),
        ("ClassificationError", [SCORES, [0, -1, 2, 3]], {}, OutOfRange(True, -1, 1, 4)),
        ("LabelStats", [SCORES, [0, 0, 0, 2**40]], {}, OutOfRange(True, 2**40, 3, 4)),
        (
            "AccuracyFromIndices",
            [LABELS[:, None], [0, 1, -5, 3]],
            {},
            OutOfRange(True, -5, 2, None),
        ),
        ("SparseToDense", [LABELS, VALUES], {"output_first_dim": 3}, OutOfRange(False, 3, 3, 3)),
        ("LabelStats", [SCORES, LABELS[:3]], {}, ShapeMismatch("labels", [3], [4, 4])),
        ("AccuracyFromIndices", [LABELS[:, None], 0], {}, ShapeMismatch("labels", [], [4, 1])),
        ("Divergence", [SCORES, SCORES[:2]], {}, ShapeMismatch("reference", [4, 4], [2, 4])),
        ("Accuracy", [SCORES, VALUES], {}, None),
    ],
)
def test_refusals_keep_their_documented_form(device, op, inputs, attributes, refusal):
    with pytest.raises(Exception, match="under_test") as failure:
        run_op(op, inputs, device, **attributes)
    assert refusal_in(str(failure.value)) == refusal


@pytest.mark.parametrize("shape", [(200_000, 3), (3000, 700), (2, 600_000)])
def test_a_good_run_follows_a_failed_one(device, shape):
    session = open_session(op_model("Accuracy", ["f4", "i8"]), device)
    scores, labels = np.zeros(shape, "f4"), np.zeros(shape[0], "i8")
    bad = labels.copy()
    bad[-1] = 2**40
    for _ in range(2):
        with pytest.raises(Exception, match=f"at row {shape[0] - 1} "):
            run_session(session, [scores, bad])
        assert run_session(session, [scores, labels])[1:3] == [shape[0], shape[0]]


@pytest.mark.parametrize("runtime", ["portable", "onnx.reference"])
def test_functions_poison_what_they_cannot_refuse(runtime):
    bad = [0, 1, 9, 3]
    accuracy, *counts = run_op("Accuracy", [SCORES, bad], runtime)
    assert np.isnan(accuracy) and counts == [-1] * 4
    assert np.isnan(run_op("ClassificationError", [SCORES, bad], runtime)[0]).tolist() == [
        0,
        0,
        1,
        0,
    ]
    assert run_op("LabelStats", [SCORES, bad], runtime)[0].tolist() == [0, 0, -3, 0]
    assert run_op("AccuracyFromIndices", [LABELS[:, None], -LABELS], runtime)[1] == -1
    assert np.isnan(run_op("SparseToDense", [bad, VALUES], runtime, output_first_dim=4)[0]).all()
    assert (run_op("SparseToDense", [bad, LABELS], runtime, output_first_dim=4)[0] == -1).all()
