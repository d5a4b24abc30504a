"""What is inferred from a graph, on the shapes that exporters give their outputs."""

import numpy as np
import onnx
import pytest
from scipy import ndimage
from scipy.special import expit
from sklearn.metrics import log_loss

import ortmetrics as om
from support.models import counts, labelled, parse, passthrough, run

DATA = labelled()
HITS = int((DATA["x"].argmax(1) == DATA["labels"]).sum())
NLL = om.reference.label_stats(*DATA.values()).nll.mean()
EYE = np.eye(5, dtype="f4")


def with_tail(tail, output="float[N, 5] y", **weights):
    return parse(
        f"g (float[N, 5] x) => ({output}) {{ h = MatMul(x, eye) {tail} }}", eye=EYE, **weights
    )


@pytest.mark.parametrize(
    ("tail", "kind"),
    [
        ("y = Identity(h)", "logits"),
        ("y = Softmax(h)", "probabilities"),
        ("y = LogSoftmax(h)", "log_probabilities"),
        ("p = Softmax(h) y = Log(p)", "log_probabilities"),
    ],
)
def test_the_kind_of_scores(device, tail, kind):
    model = with_tail(tail)
    model.graph.node[-1].output[0] = model.graph.output[0].name = "Identity:0"
    report = om.evaluate(model, DATA, ["nll"], device=device)
    assert report.settings["scores"] == kind and report["nll"].value == pytest.approx(NLL, rel=1e-3)


@pytest.mark.parametrize(
    "tail", ["y = Sigmoid(h)", "p = Softmax(h) y = Add(p, p)", "y = Exp(h)", "y = Abs(x)"]
)
def test_an_unknown_kind_is_an_error_only_when_it_matters(tail):
    assert om.evaluate(with_tail(tail), DATA, "top1")["top1"].total == 200
    with pytest.raises(om.OptionError, match="'logits', 'log_probabilities', 'probabilities'"):
        om.attach(with_tail(tail), "nll")


def test_ambiguous_outputs_and_axes_list_the_choices():
    with pytest.raises(om.OptionError, match="'start', 'end'"):
        om.attach(with_tail("start = Neg(h) end = Abs(h)", "float[N, 5] start, float[N, 5] end"))
    with pytest.raises(om.OptionError, match="set axis to one of 1, 2"):
        om.attach(passthrough("N, 5, 7"))


def test_logits_win_among_several_outputs():
    model = with_tail(
        "logits = Identity(h) hidden = Neg(h)", "float[N, 5] hidden, float[N, 5] logits"
    )
    assert counts(om.evaluate(model, DATA, "top1")) == (HITS, 200)


def test_a_model_zoo_classifier(device):
    text = "g (float[1, 5] x) => (float[1, 5, 1, 1] y) { h = Reshape(x, shape) y = Softmax(h) }"
    report = om.evaluate(
        parse(text, 8, 4, shape=[1, 5, 1, 1]), DATA, ["top1", "nll"], device=device
    )
    assert counts(report) == (HITS, 200) and report["nll"].value == pytest.approx(NLL)


@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_class_id_output(device, keepdims):
    model = with_tail(
        f"y = ArgMax <axis = 1, keepdims = {keepdims}> (x)",
        "int64[N, 1] y" if keepdims else "int64[N] y",
    )
    grafted = om.attach(model, "top1")
    assert [node.op_type for node in grafted.graph.node if node.domain] == ["AccuracyFromIndices"]
    assert run(grafted, DATA)["sums/hits@1"] == run(grafted, DATA, "stock")["sums/hits@1"] == HITS
    weighted = om.evaluate(model, DATA | {"w": np.full(200, 2)}, "top1", weights="w", device=device)
    assert counts(weighted) == (2 * HITS, 400)
    # Other metrics use the scores that the id was chosen from.
    assert om.evaluate(model, DATA, "top5", device=device)["top5"].value == 1
    assert om.validate(model, DATA, "top1", device=device).samples == 200


def test_a_list_of_ids(device):
    model = with_tail("best, y = TopK(x, k)", "float[N, 3] best, int64[N, 3] y", k=[3])
    report = om.evaluate(model, DATA, ["top1", "top3"], device=device)
    assert [report[k].correct for k in report] == om.reference.accuracy(
        *DATA.values(), [1, 3]
    ).correct.tolist()


def test_ids_without_scores_refuse_other_metrics():
    model = parse("g (int64[N] x) => (int64[N] y) { y = Abs(x) }")
    assert counts(om.evaluate(model, {"x": [1, 7], "labels": [1, 2]})) == (1, 2)
    with pytest.raises(om.OptionError, match="only class ids"):
        om.attach(model, "top5")


@pytest.mark.parametrize("dims", ["N", "N, 1"])
@pytest.mark.parametrize("tail", ["Identity", "Sigmoid"])
def test_a_binary_classifier(device, dims, tail):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((200, 1), "f4"), rng.integers(2, size=200)
    w = np.ones((1,) if dims == "N" else (1, 1), "f4")
    model = parse(
        f"g (float[N, 1] x) => (float[{dims}] y) {{ h = MatMul(x, w) y = {tail}(h) }}", w=w
    )
    data, cut = {"x": x, "labels": y}, 0.8 if tail == "Identity" else expit(0.8)
    for threshold, decided in ((None, x > 0), (cut, x > 0.8)):
        options = {"threshold": threshold, "device": device}
        report = om.evaluate(model, data, ["top1", "nll", "f1"], **options)
        assert report["top1"].correct == (decided.ravel() == y).sum()
        assert report["nll"].value == pytest.approx(log_loss(y, expit(x)), rel=1e-3)
        assert om.validate(model, data, ["top1", "nll", "ece"], **options).ok
    grafted = om.attach(model, ["top1", "nll"], threshold=cut)
    assert run(grafted, data, "stock")["top1"] == pytest.approx(report["top1"].value)


def test_a_binary_score_of_unknown_kind_is_not_guessed():
    with pytest.raises(om.OptionError, match="threshold of a binary classifier"):
        om.attach(parse("g (float[N] x) => (float[N] y) { y = Abs(x) }"))


def test_integer_scores_take_their_scale_from_the_graph(device):
    model = with_tail(
        "y = QuantizeLinear(h, scale, zero)",
        "uint8[N, 5] y",
        scale=np.float32(0.04),
        zero=np.uint8(120),
    )
    assert om.evaluate(model, DATA, "nll", device=device)["nll"].value == pytest.approx(
        NLL, abs=0.01
    )
    assert om.validate(model, DATA, ["top1", "nll"], device=device).ok
    with pytest.raises(om.ModelError, match="integers with no scale"):
        om.attach(passthrough(dtype="int8"), "nll")


@pytest.mark.parametrize(
    ("dims", "stride"), [("N, 4, 8, 8", 1), ("N, 4, 4, 4", 2), ("N, 4, h, w", 2)]
)
def test_segmentation(device, dims, stride):
    rng = np.random.default_rng(0)
    x, labels = (
        rng.standard_normal((5, 4, 8, 8), "f4"),
        rng.integers(4, size=(5, 8, 8)).astype("u1"),
    )
    labels[:, 0] = 255
    text = f"g (float[N, 4, 8, 8] x) => (float[{dims}] y) {{ y = Conv <strides = [{stride}, {stride}]> (x, w) }}"
    x = x.astype("f2").astype("f4")  # exact under TF32 too
    model, data = parse(text, w=np.eye(4, dtype="f4")[..., None, None]), {"x": x, "labels": labels}
    full = ndimage.zoom(
        x[..., ::stride, ::stride], (1, 1, stride, stride), order=1, mode="nearest", grid_mode=True
    )
    expected = int((full.argmax(1) == labels).sum()), 5 * 7 * 8

    assert counts(om.evaluate(model, data, ignore_index=255, device=device)) == expected
    grafted = om.attach(model, ["top1", "miou"], ignore_index=255)
    onnx.checker.check_model(grafted, full_check=True)
    assert run(grafted, data | {"labels": labels.astype("i8")})["sums/hits@1"] == expected[0]
    assert om.validate(model, data, ["top1", "miou"], ignore_index=255, device=device).ok
    with pytest.raises(om.DataError, match="row 0: label 255 .* set ignore_index to 255"):
        om.evaluate(model, data, device=device)


def test_strings_through_onnxruntime_extensions():
    pytest.importorskip("onnxruntime_extensions")
    model = parse(
        """g (string[N] text) => (float[N, 2] logits) {
            length = ai.onnx.contrib.StringLength(text)
            real = Cast <to = 1> (length)
            column = Unsqueeze(real, one)
            logits = Gemm(column, w, b)
        }""",
        domains=', "ai.onnx.contrib": 1',
        one=[1],
        w=np.float32([[0, 1]]),
        b=np.float32([3.5, 0]),
    )
    assert counts(om.evaluate(model, {"text": ["ab", "abcdef", "a"], "labels": [0, 1, 1]})) == (
        2,
        3,
    )
