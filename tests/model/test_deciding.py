"""Which of a model's discrete outputs are its label, and which are something else."""

import numpy as np
import pytest

import ortmetrics as om
from support.models import counts, labelled, parse

X, Y = labelled(200, 3).values()
PRIOR = np.float32([1, -1, 0.5])
ARGMAX = "ArgMax <axis = -1, keepdims = 0>"


def beside_logits(output, nodes, dims="N, 3", **weights):
    text = f"""g (float[{dims}] x) => (float[{dims}] logits, {output}) {{
        logits = MatMul(x, eye) {nodes}
    }}"""
    return parse(text, 17, eye=np.eye(int(dims[-1]), dtype="f4"), **weights)


def assert_predicts(model, x, labels, predicted):
    data, expected = {"x": x, "labels": labels}, (int((predicted == labels).sum()), labels.size)
    assert counts(om.evaluate(model, data, "top1")) == expected
    assert om.validate(model, data, "top1").ok
    grafted = om.attach(model, "top1", keep_outputs=False)
    assert counts(om.evaluate(grafted, data)) == expected


@pytest.mark.parametrize("classes", [2, 3])
def test_a_flag_for_being_sure_is_no_label(classes):
    x, labels = labelled(200, classes).values()
    nodes = "p = Softmax(logits) m = ReduceMax <axes = [1], keepdims = 0> (p) sure = Greater(m, c)"
    model = beside_logits("bool[N] sure", nodes, f"N, {classes}", c=np.float32(0.8))
    assert_predicts(model, x, labels, x.argmax(1))


def test_tags_that_are_weighed_by_a_prior():
    nodes = f"z = Add(logits, prior) tags = {ARGMAX} (z)"
    model = beside_logits("int64[N, T] tags", nodes, "N, T, 3", prior=PRIOR)
    x = X.reshape(20, 10, 3)
    assert_predicts(model, x, Y.reshape(20, 10), (x + PRIOR).argmax(-1))


def test_a_label_that_skips_the_background_class():
    nodes = f"z = Slice(logits, from, to, from) best = {ARGMAX} (z) label = Add(best, one)"
    bounds = {"from": np.int64([1]), "to": np.int64([3])}
    model = beside_logits("int64[N] label", nodes, one=np.int64(1), **bounds)
    assert_predicts(model, X, Y, X[:, 1:].argmax(1) + 1)


def test_distances_give_no_loss():
    model = beside_logits("int64[N] label", "label = ArgMin <axis = 1, keepdims = 0> (logits)")
    assert_predicts(model, X, Y, X.argmin(1))
    with pytest.raises(om.Error, match="nll"):
        om.evaluate(model, {"x": X, "labels": Y}, "nll")


def test_integers_by_an_unreadable_rule_need_output():
    nodes = f"best = {ARGMAX} (logits) coarse = Div(best, two)"
    model, data = beside_logits("int64[N] coarse", nodes, two=np.int64(2)), {"x": X, "labels": Y}
    with pytest.raises(om.OptionError, match="'coarse' is made from 'logits'"):
        om.evaluate(model, data)
    for output, predicted in {"logits": X.argmax(1), "coarse": X.argmax(1) // 2}.items():
        report = om.evaluate(model, data, "top1", output=output)
        assert counts(report) == ((predicted == Y).sum(), 200)


def test_a_head_of_pooled_convolutions_is_a_classifier():
    text = """g (float[N, 3, 1, 1] x) => (float[N, 3] y) {
        maps = Conv(x, w) pooled = GlobalAveragePool(maps) y = Flatten(pooled)
    }"""
    model = parse(text, w=np.eye(3, dtype="f4")[..., None, None])
    report = om.evaluate(model, {"x": X[..., None, None], "labels": Y})
    assert counts(report) == ((X.argmax(1) == Y).sum(), 200)
