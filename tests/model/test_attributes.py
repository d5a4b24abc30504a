"""A node's attributes and scales mean what the ONNX and contrib specifications say."""

import numpy as np
import pytest

import ortmetrics as om
from support.models import labelled, parse, run, scores_of

X, Y = labelled(200, 6).values()
DATA = {"x": X, "labels": Y}
CONTRIB = ', "com.microsoft": 1'


def test_an_unsorted_top_k_has_no_order():
    text = "g (float[N, 6] x) => (int64[N, 4] y) {{ best, y = TopK <sorted = 0, largest = {}> (x, k) }}"
    report = om.evaluate(parse(text.format(1), k=[4]), DATA, ["top1", "top2"])
    assert [report[k].correct for k in report] == list(om.reference.accuracy(X, Y, [1, 2]).correct)
    with pytest.raises(om.ModelError, match="no order"):
        om.evaluate(parse(text.format(0), k=[4]), DATA, "top1")


@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, 1)])
def test_a_softmax_that_is_not_over_the_classes(opset, axis):
    """Before opset 13 it spans every axis from `axis` on, and later that axis alone."""
    text = f"g (float[N, 4, 6] x) => (float[N, 4, 6] y) {{ h = MatMul(x, eye) y = Softmax <axis = {axis}> (h) }}"
    model = parse(text, opset, eye=np.eye(6, dtype="f4"))
    data = {"x": X.reshape(50, 4, 6), "labels": Y.reshape(50, 4)}
    options = {"axis": 2} if opset == 13 else {}
    report = om.evaluate(model, data, "top1", **options)
    assert report["top1"].correct == (scores_of(model, data).argmax(2) == data["labels"]).sum()
    with pytest.raises(om.OptionError, match="nll depends on what 'y' holds"):
        om.evaluate(model, data, "nll", **options)


def test_an_old_softmax_over_one_wide_axis():
    model = parse("g (float[N, 1, 6] x) => (float[N, 1, 6] y) { y = Softmax(x) }", 11)
    report = om.evaluate(model, DATA, "nll")
    assert report["nll"].value == pytest.approx(om.reference.label_stats(X, Y).nll.mean())


def test_weights_on_the_left_put_the_classes_before_the_positions():
    text = "g (float[N, 6, 4] x) => (float[N, 6, 4] y) { y = MatMul(eye, x) }"
    data = {"x": X.reshape(50, 4, 6).transpose(0, 2, 1), "labels": Y.reshape(50, 4)}
    report = om.evaluate(parse(text, eye=np.eye(6, dtype="f4")), data, "top1")
    assert report["top1"].correct == (X.argmax(1) == Y).sum()


@pytest.mark.parametrize(
    "tail",
    [
        "y = com.microsoft.QLinearConcat <axis = 1> (out, zero, q, step, zero)",
        "y = com.microsoft.QLinearAdd(q, step, zero, q, step, zero, out, zero)",
        "y = com.microsoft.QLinearLeakyRelu <alpha = 0.5> (q, step, zero, out, zero)",
        "r = QuantizeLinear(h, out, zero) y = Flatten(r)",
    ],
)
def test_the_scale_of_each_quantized_op(tail):
    text = f"g (float[N, 6] x) => (uint8[N, 6] y) {{ h = MatMul(x, eye) q = QuantizeLinear(h, step, zero) {tail} }}"
    scales = {"step": np.float32(0.04), "out": np.float32(0.1), "zero": np.uint8(128)}
    model = parse(text, domains=CONTRIB, eye=np.eye(6, dtype="f4"), **scales)
    real = (run(model, {"x": X}, "stock")["y"] - 128.0) * 0.1
    report = om.evaluate(model, DATA, "nll", scores="logits", device="cpu")
    assert report["nll"].value == pytest.approx(om.reference.label_stats(real, Y).nll.mean())


def test_integers_without_their_one_scale():
    text = "g (float[N, 6] x) => ({}[N, 6] y) {{ h = MatMul(x, eye) q = QuantizeLinear(h, step) y = {}(q) }}"
    eye = np.eye(6, dtype="f4")
    each_class = parse(text.format("uint8", "Identity"), eye=eye, step=np.arange(1, 7, dtype="f4"))
    with pytest.raises(om.ModelError, match="more than one scale"):
        om.evaluate(each_class, DATA, "top1")
    cast = parse(text.format("float", "Cast <to = 1>"), eye=eye, step=np.float32(0.1))
    with pytest.raises(om.OptionError, match="nll depends on what 'y' holds"):
        om.evaluate(cast, DATA, "nll")
