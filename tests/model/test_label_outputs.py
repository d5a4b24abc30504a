"""A model's own label output is the prediction, however the graph arrives at it."""

import json

import numpy as np
import onnx
import pytest

import ortmetrics as om
from ortmetrics._model import deciding
from support.models import counts, labelled, parse, run

X, Y = labelled(200, 3).values()
EYE = np.eye(3, dtype="f4")
ML = ', "ai.onnx.ml": 2'


def with_label(nodes, label="int64[N] label", **weights):
    text = f"""g (float[N, 3] x) => ({label}, float[N, 3] probabilities) {{
        h = MatMul(x, eye) probabilities = Softmax(h) {nodes}
    }}"""
    return parse(text, domains=ML, eye=EYE, **weights)


def assert_predicts(model, labels, predicted, device="cpu", **options):
    data, expected = {"x": X, "labels": labels}, (int((predicted == labels).sum()), 200)
    report = om.evaluate(model, data, device=device, **options)
    assert counts(report) == expected
    assert om.validate(model, data, device=device, **options).ok
    for keep_outputs in (True, False):
        grafted = om.attach(model, "top1", keep_outputs=keep_outputs, **options)
        assert counts(om.evaluate(grafted, data, device=device)) == expected
        assert run(grafted, data, "stock")["sums/hits@1"] == expected[0]
    return report


ARGMAX = "ArgMax <axis = 1, keepdims = 0>"


def test_a_label_weighed_by_costs(device):
    costs = np.float32([1, 5, 0.2])
    model = with_label(f"c = Mul(probabilities, costs) label = {ARGMAX} (c)", costs=costs)
    weighed = np.exp(X) * costs
    report = assert_predicts(model, Y, weighed.argmax(1), device)
    assert (
        report.to_dict()["sums"]["overruled_rows"] == (weighed.argmax(1) != X.argmax(1)).sum() > 0
    )
    assert report["nll"].value == pytest.approx(om.reference.label_stats(X, Y).nll.mean(), rel=1e-3)
    top2 = om.evaluate(model, {"x": X, "labels": Y}, "top2", device=device)["top2"]
    assert top2.correct == (weighed.argmin(1) != Y).sum()


@pytest.mark.parametrize(
    ("renaming", "label", "ids"),
    [
        ("label = Add(best, one)", "int64[N] label", [1, 2, 3]),
        ("label = Gather(table, best)", "int64[N] label", [30, 10, 20]),
        (
            'label = ai.onnx.ml.LabelEncoder <keys_int64s = [0, 1, 2], values_strings = ["c", "a", "b"]> (best)',
            "string[N] label",
            ["c", "a", "b"],
        ),
    ],
)
def test_renamed_classes(renaming, label, ids):
    model = with_label(
        f"best = {ARGMAX} (h) {renaming}", label, one=np.int64(1), table=[30, 10, 20]
    )
    assert_predicts(model, np.array(ids)[Y], np.array(ids)[X.argmax(1)])
    del model.graph.output[1]
    assert_predicts(model, np.array(ids)[Y], np.array(ids)[X.argmax(1)])


def test_a_model_that_abstains():
    nodes = f"""best = {ARGMAX} (h) top = ReduceMax <keepdims = 0> (h, axes)
        sure = Greater(top, cut) label = Where(sure, best, none)"""
    model = with_label(nodes, axes=[1], cut=np.float32(1), none=np.int64(-1))
    assert_predicts(model, Y, np.where(X.max(1) > 1, X.argmax(1), -1), classes=[0, 1, 2])
    for call in (om.evaluate, lambda *arguments: om.compare(model, *arguments)):
        with pytest.raises(om.OptionError, match="gave a value that is none of its classes"):
            call(model, {"x": X, "labels": Y})
    with pytest.raises(om.OptionError, match="do not decide its label"):
        om.attach(model, "top2")


def test_classes_lists_the_values_of_a_rule_that_we_cannot_read():
    model = with_label(f"best = {ARGMAX} (h) label = Mul(best, best)")
    assert_predicts(model, Y**2, X.argmax(1) ** 2, classes=[0, 1, 4])


def test_a_sign_as_the_label():
    text = """g (float[N, 3] x) => (float[N, 1] logit, int64[N, 1] label) {
        logit = MatMul(x, w) sign = Sign(logit) label = Cast <to = 7> (sign)
    }"""
    model = parse(text, w=np.float32([[-1], [1], [0]]))
    assert_predicts(model, np.where(Y == 1, 1, -1), np.sign(X[:, 1] - X[:, 0]))


def test_another_heads_label_is_not_taken():
    text = f"""g (float[N, 3] x) => (float[N, 3] logits, float[N, 3] other, int64[N] other_label) {{
        logits = MatMul(x, eye) other = MatMul(x, minus) other_label = {ARGMAX} (other)
    }}"""
    model = parse(text, eye=EYE, minus=-EYE)
    assert om.evaluate(model, {"x": X, "labels": Y})["top1"].correct == (X.argmax(1) == Y).sum()


def ml_net(nodes, outputs, **weights):
    """As ML.NET writes: the label is an input too, and every column is echoed."""
    text = f"""g (uint32[N, 1] Label, float[N, 3] x) => (uint32[N, 1] Label_out, float[N, 3] x_out, {outputs}) {{
        Label_out = Identity(Label) x_out = Identity(x) {nodes}
    }}"""
    model = parse(text, 12, 7, ML, **weights)
    model.producer_name = "ML.NET"
    return model


@pytest.mark.parametrize(
    "decision",
    [
        """key, Score = ai.onnx.ml.LinearClassifier <classlabels_ints = [1, 2, 3], multi_class = 1, post_transform = "SOFTMAX",
            coefficients = [1., 0., 0., 0., 1., 0., 0., 0., 1.], intercepts = [0., 0., 0.]> (x)
        column = Unsqueeze <axes = [1]> (key)""",
        "Score = Softmax(x) best = ArgMax <axis = 1> (Score) column = Add(best, one)",
    ],
    ids=["linear", "one against all"],
)
def test_ml_net_counts_its_keys_from_one(decision):
    nodes = f"{decision} PredictedLabel = Cast <to = 12> (column)"
    model = ml_net(nodes, "uint32[N, 1] PredictedLabel, float[N, 3] Score", one=np.int64(1))
    data = {"x": X, "Label": Y + 1}
    report = om.evaluate(model, data)
    assert counts(report) == ((X.argmax(1) == Y).sum(), 200) and "nll" in report
    assert om.validate(om.attach(model, ["top1", "nll"]), data).ok


def test_ml_net_decides_by_its_margin_and_not_by_its_probability():
    nodes = """Score = ai.onnx.ml.LinearRegressor <coefficients = [-1., 1., 0.], intercepts = [0.]> (x)
        moved = Add(Score, offset) Probability = Sigmoid(moved)
        yes = ai.onnx.ml.Binarizer <threshold = 0.> (Score) PredictedLabel = Cast <to = 9> (yes)"""
    outputs = "bool[N, 1] PredictedLabel, float[N, 1] Score, float[N, 1] Probability"
    model, data = ml_net(nodes, outputs, offset=np.float32(0.7)), {"x": X, "Label": Y == 1}
    report = om.evaluate(model, data)
    assert report["top1"].correct == ((X[:, 1] > X[:, 0]) == (Y == 1)).sum()
    assert report.settings["output"] == "Probability" and om.validate(model, data).ok


def test_pixels_are_scored_by_what_their_label_is_chosen_from():
    text = """g (float[N, 3, 4, 4] x) => (float[N, 3, 4, 4] logits, int64[N, 4, 4] mask) {
        logits = Identity(x) best = ArgMax <axis = 1, keepdims = 0> (logits) mask = Add(best, one)
    }"""
    x = X[:192].reshape(12, 4, 4, 3).transpose(0, 3, 1, 2)
    data = {"x": x, "labels": Y[:192].reshape(12, 4, 4) + 1}
    report = om.evaluate(parse(text, one=np.int64(1)), data, axis=1)
    assert counts(report) == ((X.argmax(1) == Y)[:192].sum(), 192)


def test_validate_checks_the_label_output_itself(monkeypatch):
    model = with_label(f"n = Neg(h) label = {ARGMAX} (n)")
    data = {"x": X, "labels": Y}
    assert om.validate(model, data).ok
    monkeypatch.setattr(deciding, "_is_plain_argmax", lambda *_: True)
    with pytest.raises(om.Mismatch, match="sums/hits@1"):
        om.validate(model, data)


def test_a_graft_from_before_labels_counted_is_scored_by_its_label_and_fails_validation():
    model = with_label(f"n = Neg(h) label = {ARGMAX} (n)")
    label = onnx.ValueInfoProto.FromString(model.graph.output.pop(0).SerializeToString())
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node[-2:]]
    grafted = om.attach(model, "top1")
    grafted.graph.node.extend(nodes)
    grafted.graph.output.append(label)
    manifest = json.loads(grafted.metadata_props[0].value)
    del manifest["settings"]["label_output"]
    grafted.metadata_props[0].value = json.dumps(manifest)

    data = {"x": X, "labels": Y}
    assert om.evaluate(grafted, data)["top1"].correct == (X.argmin(1) == Y).sum()
    with pytest.raises(om.Mismatch, match="sums/hits@1"):
        om.validate(grafted, data)
