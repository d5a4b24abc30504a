import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.special import softmax

import ortmetrics as om
from ortmetrics._engine.evaluation import Evaluation
from support.models import ALL_METRICS, labelled, parse, passthrough, save, word_tokenizer
from support.results import assert_alike

DATA = labelled(300)
X, Y = DATA.values()
NUDGE = np.float32([0.9, 0, -0.4, 0, 0])


def candidate(tail="Identity", dims="N, 5", opset=13):
    text = f"g (float[{dims}] scores) => (float[{dims}] logits) {{ h = Add(scores, nudge) logits = {tail}(h) }}"
    return parse(text, opset, nudge=NUDGE)


@pytest.mark.parametrize("other", [candidate(), candidate("Softmax"), candidate(dims="16, 5")])
def test_against_scipy(device, other):
    result = om.compare(
        passthrough(), other, DATA, ["top1", "error1", "nll", "f1"], batch_size=16, device=device
    )
    before, after = X.argmax(1) == Y, (X + NUDGE).argmax(1) == Y
    lost, gained = (before & ~after).sum(), (after & ~before).sum()
    top1 = result["top1"]

    assert (top1.reference.correct, top1.candidate.correct, top1.lost, top1.gained) == (
        before.sum(),
        after.sum(),
        lost,
        gained,
    )
    assert top1.p_value == pytest.approx(stats.binomtest(lost, lost + gained).pvalue)
    assert top1.interval == pytest.approx(
        tuple(stats.ttest_rel(after * 1, before * 1).confidence_interval())
    )
    assert result["error1"].interval == pytest.approx((-top1.interval[1], -top1.interval[0]))
    losses = [om.reference.label_stats(x, Y).nll.astype("f8") for x in (X + NUDGE, X)]
    assert result["nll"].interval == pytest.approx(
        tuple(stats.ttest_rel(*losses).confidence_interval()), abs=1e-5
    )
    assert result["f1"].candidate.value == om.evaluate(other, DATA, "f1")["f1"].value

    for pair in (result, om.compare(passthrough(), other, {"x": X}, device=device)):
        assert (pair.agreement.correct, pair.agreement.total) == (
            (X.argmax(1) == (X + NUDGE).argmax(1)).sum(),
            300,
        )
        assert pair.kl.value == pytest.approx(
            stats.entropy(softmax(X, 1), softmax(X + NUDGE, 1), axis=1).mean(), rel=1e-4
        )


def test_a_float16_candidate(device):
    result = om.compare(passthrough(), passthrough(dtype="float16"), DATA, device=device)
    assert result.kl.value < 1e-6 and result.agreement.value > 0.99


def test_the_gate_knows_which_way_is_worse():
    metrics = ["top1", "nll", "error1"]
    assert om.compare(passthrough(), candidate(), DATA, metrics).failures(0.99) == metrics
    assert om.compare(candidate(), passthrough(), DATA, metrics).failures(0.99) == []
    same = om.compare(passthrough(), passthrough(), DATA, metrics)
    assert same.failures(1) == [] and same["top1"].p_value == 1
    broken = parse(
        "g (float[N, 5] x) => (float[N, 5] logits) { logits = Mul(x, nan) }", nan=np.float32("nan")
    )
    assert om.compare(passthrough(), broken, DATA, metrics).failures(0.01)[:2] == ["top1", "nll"]


def test_comparisons_load_and_merge(tmp_path):
    data = DATA | {"site": np.arange(300) % 2, "w": np.arange(300) % 3}
    result = om.compare(
        passthrough(), candidate(), data, ["top1", "confusion"], group_by="site", weights="w"
    )
    result.save(tmp_path / "c.json")
    assert om.Comparison.load(tmp_path / "c.json") == result
    assert (result + result).groups["1"]["top1"].lost == 2 * result.groups["1"]["top1"].lost
    assert "By site" in str(result)


def test_models_that_cannot_be_paired():
    with pytest.raises(om.ModelError, match="different class counts: 5 and 4"):
        om.compare(passthrough("N, 5"), passthrough("N, 4"), DATA)
    with pytest.raises(om.DataError, match="for the labels"):
        om.compare(passthrough(), candidate(), {"x": X}, "top1")


def test_the_candidates_own_files_must_agree_with_the_references(tmp_path):
    def named(folder, names):
        return save(passthrough("N, 2"), tmp_path / folder, {"id2label": dict(enumerate(names))})

    with pytest.raises(om.ModelError, match="classes in different orders"):
        om.compare(named("a", ["no", "yes"]), named("b", ["YES", "NO"]), labelled(classes=2))

    text = "g (int64[B, T] input_ids) => (float[B, 2] logits) { e = Gather(table, input_ids) logits = ReduceSum <keepdims = 0> (e, axes) }"
    reader = parse(text, table=np.eye(4, 2, -2, "f4"), axes=[1])
    for folder, words in (("c", "xy"), ("d", "yx")):
        word_tokenizer(list(words), save(reader, tmp_path / folder).parent)
    readers, texts = [tmp_path / f / "model.onnx" for f in "cd"], {"text": ["x"], "label": [0]}
    with pytest.raises(om.ModelError, match="different vocabularies"):
        om.compare(*readers, texts)
    assert om.compare(*readers, texts, tokenizer=tmp_path / "c").agreement.value == 1

    text = "g (float[N, 3, 8, 8] x) => (float[N, 3] logits) { logits = ReduceMean <keepdims = 0> (x, axes) }"
    configs = [{"input_size": [3, 8, 8], "mean": [m] * 3, "std": [1] * 3} for m in (0, 0.5)]
    viewers = [
        save(parse(text, axes=[2, 3]), tmp_path / f, c) for f, c in zip("ef", configs, strict=True)
    ]
    pictures = ([Image.new("RGB", (9, 9), "red")] * 2, [0, 0])
    assert om.compare(viewers[0], viewers[0], pictures)["top1"].candidate.correct == 2
    with pytest.raises(om.ModelError, match="prepare images differently"):
        om.compare(*viewers, pictures)


def test_one_loop_runs_any_number_of_candidates(device):
    """It reads the data once, and gives what each pair would give alone."""
    others = [candidate(), candidate("Softmax", opset=18), passthrough()]
    data = DATA | {"site": np.arange(300) % 3, "w": np.linspace(0, 2, 300)}
    options = {"group_by": "site", "weights": "w", "device": device}
    results = Evaluation([passthrough(), *others], ALL_METRICS, options).run(iter([data]))
    alone = [
        om.compare(passthrough(), other, iter([data]), ALL_METRICS, **options) for other in others
    ]
    assert results[0] != results[2]
    # CUDA adds in an order that depends on how many sums there are.
    for together, apart in zip(results, alone, strict=True):
        assert_alike(together, apart)
