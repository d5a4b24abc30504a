"""Every way of walking rows, on every SIMD target and on CUDA, against the NumPy reference."""

import itertools

import numpy as np
import pytest

import ortmetrics as om
from support.op_runner import (
    SCORE_TYPES,
    assert_same,
    check_scan_ops,
    expected_accuracy,
    op_model,
    open_session,
    run_op,
    run_session,
    tricky_scores,
)
from support.shapes import LAYOUTS

LENGTHS = [*range(1, 41), 47, 48, 63, 64, 65, 127, 128, 129, 255, 256, 257, 300, 513, 1000, 1125]


def check(rng, shape, dtype, device, axis):
    scores, labels = tricky_scores(rng, shape, dtype, axis)
    other, _ = tricky_scores(rng, shape, dtype, axis)
    try:
        check_scan_ops(scores, labels.astype(rng.choice(["i4", "i8"])), device, axis, other=other)
    except AssertionError as error:
        error.add_note(f"shape {shape}")
        raise


@pytest.mark.parametrize("dtype", SCORE_TYPES, ids=str)
def test_every_row_length(kernels, dtype):
    rng = np.random.default_rng(0)
    for classes in LENGTHS:  # odd lengths start rows at every misalignment
        check(rng, (37, classes), dtype, kernels, -1)


@pytest.mark.parametrize("dtype", SCORE_TYPES, ids=str)
def test_every_layout(kernels, dtype):
    rng = np.random.default_rng(1)
    for shape in LAYOUTS:
        check(rng, shape, dtype, kernels, 1)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
@pytest.mark.parametrize("classes", [3, 131, 270])
def test_every_number_of_adjacent_rows(kernels, dtype, classes):
    rng = np.random.default_rng(7)
    for inner in [*range(2, 19), 31, 32, 33, 63, 65, 129, 257, 513]:
        check(rng, (max(300 // classes, 2), classes, inner), dtype, kernels, 1)


@pytest.mark.parametrize("shape", [(1_200_000, 2, 1), (60_000, 72, 1), (1, 70, 70_001)], ids=str)
def test_more_rows_than_one_wave_of_threads(device, shape):
    check(np.random.default_rng(2), shape, "f4", device, 1)


def test_splits_that_merge_in_several_rounds(device):
    check(np.random.default_rng(8), (1, 9001, 200), "f4", device, 1)


def test_long_rows_that_just_overflow_a_wave_of_blocks(cuda):
    scores, labels = tricky_scores(np.random.default_rng(11), (540, 16_500), "f8")
    assert_same(run_op("Accuracy", [scores, labels], cuda), expected_accuracy(scores, labels))


@pytest.mark.parametrize("shape", [(500, 3, 1), (500, 300, 1), (3, 21, 200)], ids=str)
@pytest.mark.parametrize("label_type", ["i4", "i8"])
def test_long_stretches_of_scored_labels(kernels, shape, label_type):
    scores, labels = tricky_scores(np.random.default_rng(9), shape, "i1", 1)
    labels = labels.clip(0).astype(label_type)
    check_scan_ops(scores, labels, kernels, 1)
    ignoring = run_op("Accuracy", [scores, labels], kernels, range(3), axis=1, ignore_index=2)
    assert_same(ignoring, om.reference.accuracy(scores, labels, axis=1, ignore_index=2))
    for bad in [shape[1], 256 * 256, -1, np.iinfo(label_type).max // 2 + 1]:
        labels.flat[70] = bad
        with pytest.raises(Exception, match=str(bad)):
            run_op("Accuracy", [scores, labels], kernels, axis=1)


@pytest.mark.parametrize("shape", [(0, 5, 1), (3, 5, 0), (0, 900, 4), (0, 128_256, 1)], ids=str)
def test_empty_tensors(device, shape):
    check(np.random.default_rng(3), shape, "f4", device, 1)


@pytest.mark.parametrize("dtype", SCORE_TYPES, ids=str)
@pytest.mark.parametrize("classes", [67, 531])
def test_each_position_is_read_once(kernels, dtype, classes):
    """Row i has its one rival at i, so a dropped or doubled element changes a rank."""
    scores = np.eye(classes, dtype="f4").astype(dtype)
    rank, ties, prediction = run_op("LabelStats", [scores, np.zeros(classes, "i8")], kernels)[:3]
    assert rank.tolist() == [0] + [1] * (classes - 1)
    assert ties.tolist() == [0] + [classes - 2] * (classes - 1)
    assert prediction.tolist() == list(range(classes))


@pytest.mark.parametrize("dtype", ["i1", "f2", "f8"])
@pytest.mark.parametrize("shape", [(30, 1501, 17), (2, 1501, 300), (500, 301, 1)], ids=str)
def test_a_tie_just_before_the_label(kernels, dtype, shape):
    """Kernels look at a pack's order only when it holds more equal scores than the label's own."""
    rng = np.random.default_rng(10)
    labels = rng.integers(32, shape[1], size=(shape[0], 1, shape[2]))
    scores = np.zeros(shape, dtype)
    np.put_along_axis(scores, labels, 1, 1)
    np.put_along_axis(scores, labels - rng.integers(1, 32, size=labels.shape), 1, 1)
    rank, ties = run_op("LabelStats", [scores, labels], kernels, axis=1)[:2]
    assert (rank == 1).all() and (ties == 1).all()


@pytest.mark.parametrize("shape", [(40, 3, 1), (40, 50, 1), (9, 2001, 1), (2, 9, 700)], ids=str)
def test_divergence_of_every_pair_of_types(device, shape):
    rng = np.random.default_rng(4)
    for pair in itertools.product(SCORE_TYPES, repeat=2):
        a, b = (tricky_scores(rng, shape, dtype, 1)[0] for dtype in pair)
        actual = run_op("Divergence", [a, b], device, axis=1)
        assert_same(actual, om.reference.divergence(a, b, 1), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("shape", [(3000, 700), (3, 500_000)], ids=str)
def test_the_same_bits_on_every_run_and_thread_count(device, shape):
    rng = np.random.default_rng(5)
    inputs = [rng.standard_normal(shape, "f4"), rng.integers(shape[1], size=shape[0])]
    model = op_model("LabelStats", ["f4", "i8"])
    runs = [run_session(open_session(model, device, n), inputs) for n in (1, 2, 5)]
    assert len({b"".join(output.tobytes() for output in run) for run in runs}) == 1


@pytest.mark.parametrize("width", [0, 1, 5, 9, 100, 300])
@pytest.mark.parametrize("types", [("i8", "i8"), ("i4", "u1"), ("i2", "i4"), ("u1", "i2")], ids=str)
def test_accuracy_from_indices(device, width, types):
    rng = np.random.default_rng(6)
    indices = rng.integers(200, size=(3, 1111, width)).astype(types[0])
    labels = rng.integers(200, size=(3, 1111)).astype(types[1])
    assert_same(
        run_op("AccuracyFromIndices", [indices, labels], device, ignore_index=7),
        om.reference.accuracy_from_indices(indices, labels, 7),
    )
