"""Small inputs with known answers, of the kinds that evaluation scripts get wrong."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from support.op_runner import assert_same, expected_stats, run_op

INF, NAN = np.inf, np.nan


def f32(values):
    return np.array(values, np.float32)


def counts(scores, labels, runtime, **attributes):
    _, correct, total, tied, nan_rows = run_op("Accuracy", [scores, labels], runtime, **attributes)
    return correct.tolist(), int(total), tied.tolist(), int(nan_rows)


def test_a_constant_model_scores_at_chance(runtime):
    scores, labels = np.zeros((4, 4), "f4"), np.arange(4)
    assert counts(scores, labels, runtime) == (1, 4, 4, 0)
    assert run_op("InTopK", [scores, labels], runtime, k=1)[0].all()


def test_quantized_ties_go_to_the_lower_index(runtime):
    scores = np.array([[5, 127, 0, 127]], np.int8)
    assert counts(scores, [3], runtime, top_k=[1, 2]) == ([0, 1], 1, [1, 0], 0)


def test_a_tie_at_the_kth_place(runtime):
    assert counts(f32([[5, 3, 3, 1]]), [2], runtime, top_k=2) == (0, 1, 1, 0)


def test_nan_rows_miss_at_every_k(runtime):
    assert counts(np.full((4, 3), NAN, "f4"), [0, 0, 0, 1], runtime, top_k=9) == (0, 4, 0, 4)


def test_masked_logits(runtime):
    stats = run_op("LabelStats", [f32([[-INF, -INF, 4, -INF]]), [2]], runtime)
    assert [value.item() for value in stats] == [0, 0, 2, 0, 1, 0]


def test_infinite_peaks_share_the_mass(runtime):
    scores = f32([[-INF] * 4, [INF, 0, INF, 0], [INF, 0, INF, 0]])
    nll, confidence = run_op("LabelStats", [scores, [1, 2, 1]], runtime)[3:5]
    np.testing.assert_allclose(nll, [np.log(4), np.log(2), INF], rtol=1e-6)
    np.testing.assert_allclose(confidence, [0.25, 0.5, 0.5], rtol=1e-6)


def test_column_labels_do_not_broadcast(runtime):
    assert counts(np.eye(3, dtype="f4"), [[0], [1], [2]], runtime) == (3, 3, 0, 0)


def test_padding_is_not_counted(runtime):
    scores = np.eye(3, dtype="f4")[[1, 2, 0, 0]]
    scores[3] = NAN
    assert counts(scores, [1, 2, -100, -100], runtime) == (2, 2, 0, 0)
    assert counts(scores, [1, 2, 0, 0], runtime, ignore_index=0) == (2, 2, 0, 0)


@pytest.mark.parametrize("rows", [0, 2])
def test_no_scored_rows(runtime, rows):
    outputs = run_op("Accuracy", [np.ones((rows, 3), "f4"), np.full(rows, -100)], runtime)
    assert np.isnan(outputs[0]) and outputs[1] == outputs[2] == 0


def test_top_5_of_two_classes(runtime):
    assert counts(f32([[1, 2]]), np.zeros(1, np.int32), runtime, top_k=5) == (1, 1, 0, 0)


def test_one_row_needs_no_batch_axis(runtime):
    assert counts(f32([1, 3, 2]), np.int64(1), runtime) == (1, 1, 0, 0)


def test_indices_are_never_narrowed(runtime):
    indices, labels = np.array([[2**32 + 7], [263], [7]]), np.full(3, 7, np.uint8)
    assert run_op("AccuracyFromIndices", [indices, labels], runtime)[1] == 1


def test_counts_pass_float32s_last_integer(device):
    rows = 2**24 + 1
    assert counts(np.zeros((rows, 1), "i1"), np.zeros(rows, "i4"), device)[:2] == (rows, rows)


@pytest.mark.parametrize("deterministic", [0, 1])
@pytest.mark.parametrize("rows", [1, 10**6])
def test_scatter_add_loses_no_update(device, rows, deterministic):
    inputs = [np.zeros(10**6, "i8"), np.ones(10**6, "f4")]
    (dense,) = run_op(
        "SparseToDense", inputs, device, output_first_dim=rows, deterministic=deterministic
    )
    assert dense[0] == dense.sum() == 10**6


def test_float16_values_are_summed_in_float32(runtime):
    assert run_op("SparseToDense", [np.zeros(4096, "i4"), np.ones(4096, "f2")], runtime)[0] == 4096


def test_a_float16_loss_does_not_overflow(device):
    rng = np.random.default_rng(0)
    logits = (rng.standard_normal((16384, 512), "f4") * 6).astype("f2")
    labels = rng.integers(512, size=16384)
    (nll,) = run_op("LabelStats", [logits, labels], device, outputs=[3])
    exact = -log_softmax(logits.astype("f8"), 1)[np.arange(16384), labels]
    assert nll.sum(dtype="f8") > 65504
    assert nll.mean(dtype="f8") == pytest.approx(exact.mean(), abs=1e-5)


@pytest.mark.parametrize("kind", ["logits", "log_probabilities", "probabilities"])
@pytest.mark.parametrize("classes", [3, 40, 5000])
def test_each_kind_of_scores_gives_the_same_loss_and_kl(runtime, kind, classes):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, 9, classes)) * 2
    a[0, 1] = b[0, 1] = b[1, 1] = -INF
    labels = rng.integers(classes, size=9)
    convert = {
        "logits": lambda x, _: x + 50,
        "log_probabilities": log_softmax,
        "probabilities": softmax,
    }
    p, q = (convert[kind](x, 1).astype("f4") for x in (a, b))
    stats = run_op("LabelStats", [p, labels], runtime, scores=kind)
    assert_same(stats, expected_stats(p, labels, kind))
    np.testing.assert_allclose(stats[3], -log_softmax(a, 1)[np.arange(9), labels], atol=2e-5)
    kl, agree = run_op("Divergence", [p, q], runtime, scores=kind)
    np.testing.assert_allclose(kl, entropy(softmax(a, 1), softmax(b, 1), axis=1), atol=3e-5)
    np.testing.assert_array_equal(agree, a.argmax(1) == b.argmax(1))


def test_a_model_does_not_diverge_from_itself(device):
    logits = np.random.default_rng(2).normal(size=(5, 70_000)).astype("f4") * 9
    logits[:, :30_000] = np.finfo("f4").min
    kl, agree = run_op("Divergence", [logits, logits], device)
    assert not kl.any() and agree.all()


@pytest.mark.parametrize("kept", [[0], [1], [2], [3], [4], [5], [0, 4]])
def test_label_stats_outputs_can_be_left_out(device, kept):
    rng = np.random.default_rng(3)
    inputs = [rng.normal(size=(7, 300)).astype("f4"), rng.integers(300, size=7)]
    expected = expected_stats(*inputs)
    assert_same(run_op("LabelStats", inputs, device, outputs=kept), [expected[i] for i in kept])


def test_the_longest_list_of_k(device):
    scores, labels = np.tile(-np.arange(300, dtype="f4"), (300, 1)), np.arange(300)
    ks = list(range(256, 0, -1))
    assert counts(scores, labels, device, top_k=ks)[0] == ks
