import numpy as np
import onnx
import pytest

import ortmetrics as om
from support.models import SCALARS, counts, labelled, linear, parse, passthrough, run, scores_of


def ours(model):
    return [node.op_type for node in model.graph.node if node.domain == om.ops.DOMAIN]


def names(values):
    return [value.name for value in values]


def test_top_k_alone_is_one_accuracy_node():
    source, data = linear(), labelled(features=4)
    before = source.SerializeToString()
    model = om.attach(source, ["top1", "top3", "error1"])
    onnx.checker.check_model(model, full_check=True)
    outputs, expected = (
        run(model, data),
        om.reference.accuracy(scores_of(source, data), data["labels"], [1, 3]),
    )

    assert source.SerializeToString() == before
    assert ours(model) == ["Accuracy"] and names(model.graph.input) == ["x", "labels"]
    assert [outputs["top1"], outputs["top3"]] == expected.accuracy.tolist()
    assert [outputs["sums/hits@3"], outputs["sums/rows"]] == [expected.correct[1], 200]
    assert outputs["error1"] == 1 - outputs["top1"]
    np.testing.assert_array_equal(outputs["y"], scores_of(source, data))


def test_dropping_outputs_drops_their_nodes():
    source = parse(
        "g (float[N, 5] x) => (float[N, 5] logits, float[N, 5] extra) { logits = Neg(x) extra = Cos(x) }"
    )
    model = om.attach(source, "top1", keep_outputs=False)
    assert "logits" not in names(model.graph.output)
    assert "Cos" not in [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("keep_outputs", [True, False])
def test_attaching_twice_adds_to_the_metrics(keep_outputs):
    data = labelled(features=4)
    once = om.attach(linear(classes=6), "top1", label_offset=1, keep_outputs=keep_outputs)
    twice = om.attach(once, ["nll", "top1"])
    onnx.checker.check_model(twice, full_check=True)
    assert ours(twice) == ["LabelStats"] == [function.name for function in twice.functions]
    assert names(twice.graph.input) == ["x", "labels"]
    assert run(twice, data)["top1"] == run(once, data)["top1"]
    assert om.evaluate(twice, data) == om.evaluate(
        linear(classes=6), data, ["top1", "nll"], label_offset=1
    )
    with pytest.raises(om.OptionError, match="grafted with label_offset=1"):
        om.attach(once, "top5", label_offset=0)


def test_inner_names_make_way_for_ours():
    source = parse(
        """g (float[N, 5] x) => (float[N, 5] logits) {
            top1 = Mul(x, labels)
            logits = If(yes) <
                then_branch = a () => (float[N, 5] out) { nll = Identity(top1) out = Mul(nll, labels) },
                else_branch = b () => (float[N, 5] nll) { nll = Neg(top1) }
            >
        }""",
        labels=np.float32(1),
        yes=True,
    )
    source.graph.node[0].name = "ortmetrics/LabelStats_0"
    model, data = om.attach(source, ["top1", "nll"]), labelled()
    onnx.checker.check_model(model, full_check=True)
    assert run(model, data)["top1"] == om.reference.accuracy(*data.values()).accuracy


def test_the_models_own_interface_keeps_its_names():
    source = parse("g (float[N, 5] labels) => (float[N, 5] top1) { top1 = Identity(labels) }")
    with pytest.warns(UserWarning, match="so ours is '(labels|top1)_1'"):
        model = om.attach(source, "top1")
    x, labels = labelled().values()
    assert run(model, {"labels": x, "labels_1": labels})["top1_1"] == (
        x.argmax(1) == labels
    ).mean().astype("f4")


def test_an_inner_tensor():
    source = parse("g (float[N, 5] x) => (float[N, 5] y) { inner = Identity(x) y = Neg(inner) }")
    data = labelled()
    assert counts(om.evaluate(source, data, "top1", output="inner")) == counts(
        om.evaluate(passthrough(), data, "top1")
    )


@pytest.mark.parametrize("opset", [7, 9, 11, 12, 13, 15])
def test_old_opsets(opset):
    source, data = (
        linear(opset=opset),
        labelled(features=4) | {"w8": np.ones(200, "f4"), "g": np.arange(200) % 2},
    )
    source.ir_version = 3
    source.graph.input.append(
        onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [4, 5])
    )
    with pytest.warns(UserWarning, match="needs the ortmetrics library"):
        model = om.attach(source, SCALARS, weights="w8", group_by="g")
    outputs = run(model, data)
    for given in (source, linear()):
        report = om.evaluate(given, data, SCALARS, weights="w8", group_by="g")
        assert {n: outputs[n] for n in SCALARS} == pytest.approx(
            {n: report[n].value for n in SCALARS}
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("opset", [12, 13])
def test_row_metrics_are_portable_from_opset_12(opset):
    model, data = om.attach(linear(opset=opset), ["top1", "nll"]), labelled(features=4)
    onnx.checker.check_model(model, full_check=True)
    assert run(model, data, "stock")["nll"] == pytest.approx(run(model, data)["nll"])


def test_portable_functions_see_float16_rounding():
    source = parse(
        "g (float16[N, 2] x) => (float16[N, 2] logits) { logits = Add(x, big) }",
        big=np.float16(1024),
    )
    data = {"x": np.array([[0.1, 0.2]], "f2"), "labels": np.array([1])}
    for keep_outputs in (True, False):
        model = om.attach(source, "top1", keep_outputs=keep_outputs)
        assert run(model, data, "stock")["sums/tied@1"] == run(model, data)["sums/tied@1"] == 1


def test_registering_twice_is_harmless():
    options = om.session_options()
    assert om.session_options(options) is options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": "top0"}, "unknown metric 'top0'"),
        ({"metrics": []}, "at least one metric"),
        ({"ignore": 3}, "unknown option 'ignore'"),
        ({"output": "z"}, "no tensor 'z'; its outputs are 'y'"),
        ({"axis": 2}, "axis 2 is out of range"),
        ({"scores": "probs"}, "'logits', 'log_probabilities', 'probabilities'"),
        ({"threshold": 0.3}, "a model with two classes"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(om.OptionError, match=message):
        om.attach(linear(), **arguments)


def test_a_grafts_weights_and_groups_are_the_defaults():
    plain = labelled()
    data = plain | {"w": np.arange(200, dtype="f4") % 3, "g": np.arange(200) % 2}
    model = om.attach(passthrough(), "top1", weights="w", group_by="g")
    report = om.evaluate(model, data)
    assert report["top1"].value == pytest.approx(run(model, data)["top1"])
    assert list(report.groups) == ["0", "1"] and om.validate(model, data).ok
    assert om.evaluate(model, plain)["top1"].total == 200
