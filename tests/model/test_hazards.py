"""Nodes that make a row's scores depend on its neighbours, or on chance."""

import numpy as np
import pytest
from onnxruntime import quantization

import ortmetrics as om
from support.models import DIGITS, DIGITS_DATA, labelled, parse, scores_of


def test_dynamic_quantization_scores_each_sample_alone(tmp_path):
    quantization.quantize_dynamic(DIGITS, path := tmp_path / "int8.onnx")
    data = {name: column[:40] for name, column in np.load(DIGITS_DATA).items()}
    data["pixels"][::2] *= 30  # these would coarsen their neighbours' scale
    alone = np.concatenate([scores_of(path, {"pixels": row[None]}) for row in data["pixels"]])
    loss = om.reference.label_stats(alone, data["labels"]).nll.mean()

    for given in (data, [data]):
        report = om.evaluate(path, given, "nll", device="cpu")
        assert report["nll"].value == pytest.approx(loss) and "each sample ran alone" in str(report)
    paired = om.compare(DIGITS, path, data, "nll", device="cpu")
    assert paired["nll"].candidate.value == pytest.approx(loss)
    batched = om.evaluate(path, data, "nll", batch_size=40, device="cpu")
    assert batched["nll"].value != pytest.approx(loss) and "in its batch of 40" in str(batched)


@pytest.mark.parametrize(
    ("opset", "node", "op"),
    [
        (15, "logits, m, v = BatchNormalization <training_mode = 1> (x, one, zero, zero, one)", "BatchNormalization"),
        (11, "logits, m, v, a, b = BatchNormalization(x, one, zero, zero, one)", "BatchNormalization"),
        (15, "logits = Dropout <seed = 0> (x, half, yes)", "Dropout"),
        (15, "logits = Dropout(x, half, no)", None),
        (15, "logits = BatchNormalization(x, one, zero, zero, one)", None),
    ],
)  # fmt: skip
def test_training_mode(opset, node, op):
    constants = {"one": np.ones(5, "f4"), "zero": np.zeros(5, "f4"), "half": np.float32(0.5)}
    text = f"g (float[N, 5] x) => (float[N, 5] logits) {{ {node} }}"
    model, data = parse(text, opset, yes=True, no=False, **constants), labelled()
    model.graph.node[0].name = "culprit"
    data["x"] += np.float32([3, 0, 0, 0, 0])
    report = om.evaluate(model, data, "top1", device="cpu")
    assert report["top1"].correct == (scores_of(model, data).argmax(1) == data["labels"]).sum()
    assert (f"The {op} node 'culprit' is in training mode" in str(report)) == bool(op)
    assert ("training mode" in str(report)) == bool(op)


@pytest.mark.parametrize("axes", ["", "<axes = [0]>"])
def test_a_reduction_over_the_batch_scores_each_sample_alone(axes):
    text = f"""g (float[N, 3] x) => (float[N, 3] logits) {{
        top = ReduceMax {axes} (x) scaled = Div(x, top) logits = Add(scaled, bias)
    }}"""
    model, data = parse(text, 17, bias=np.float32([0.3, 0, -0.3])), labelled(50, 3)
    alone = np.concatenate([scores_of(model, {"x": row[None]}) for row in data["x"]])
    report = om.evaluate(model, data, "top1")
    assert report["top1"].correct == (alone.argmax(1) == data["labels"]).sum()
    assert "spans the batch" in report.notes[0] and report.settings["batch_dependent"]
