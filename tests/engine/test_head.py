"""A head that runs in chunks gives what the plain graph gives."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import ortmetrics as om
from support.models import language_model, save

IDS = np.random.default_rng(0).integers(300, size=230)
CONSTANTS = {
    "cap": np.float32(3),
    "q8": np.random.default_rng(0).integers(-9, 9, (32, 300), "i1"),
    "flat": [-1, 32],
    "back": [-1, 23, 300],
    "by_position": np.float32(np.arange(23)[:, None] / 9),
}
METRICS = ["perplexity", "top1", "top5", "ece", "f1"]

ROW_WISE = {
    "matmul": "logits = MatMul(hidden, w)",
    "tied": "t = Transpose(table) logits = MatMul(hidden, t)",
    "bias": "h = MatMul(hidden, w) logits = Add(bias, h)",
    "softcap": "h = MatMul(hidden, w) a = Div(h, cap) b = Tanh(a) logits = Mul(b, cap)",
    "cast": "h = MatMul(hidden, w) a = Cast <to = 11> (h) logits = Cast <to = 1> (a)",
    "gemm": "a = Reshape(hidden, flat) h = Gemm <transB = 1> (a, table, bias) logits = Reshape(h, back)",
    "log_softmax": "h = MatMul(hidden, w) logits = LogSoftmax <axis = 2> (h)",
}
NOT_ROW_WISE = {
    "by_position": "h = MatMul(hidden, w) logits = Mul(h, by_position)",
    "two_paths": "h = MatMul(hidden, w) g = Tanh(h) logits = Add(h, g)",
    "across_rows": "h = MatMul(hidden, w) logits = CumSum(h, one)",
    "one_scale": "logits = com.microsoft.DynamicQuantizeMatMul(hidden, q8, cap)",
}


def assert_same_either_way(model, device):
    chunked, plain = (
        om.evaluate(model, IDS, METRICS, window=23, batch_size=3, chunk_rows=n, device=device)
        for n in (16, 0)
    )
    assert (chunked.settings["head"], plain.settings["head"]) == ("chunked", "plain")
    assert om.validate(model, IDS, METRICS, window=23, chunk_rows=16, device=device).samples == 10
    tolerance = 1e-5 if device == "cpu" else 1e-3  # cuBLAS picks its arithmetic by shape
    for name in METRICS:
        assert chunked[name].value == pytest.approx(
            plain[name].value, rel=tolerance, abs=tolerance / 10
        )


@pytest.mark.parametrize("name", ROW_WISE)
def test_row_wise_heads(device, name):
    assert_same_either_way(language_model(ROW_WISE[name], **CONSTANTS), device)


@pytest.mark.parametrize("name", NOT_ROW_WISE)
def test_other_heads_are_not_chunked(name):
    model = language_model(NOT_ROW_WISE[name], domains=', "com.microsoft": 1', **CONSTANTS)
    assert om.evaluate(model, IDS, window=23).settings["head"] == "plain"
    with pytest.raises(om.OptionError, match="chunk_rows has no effect"):
        om.evaluate(model, IDS, window=23, chunk_rows=16)


def test_chunks_are_the_default():
    assert om.evaluate(language_model(), IDS, window=23).settings["head"] == "chunked"


@pytest.mark.parametrize("form", ["dynamic", "int4"])
def test_quantized_heads(tmp_path, form):
    source, path = save(language_model(ROW_WISE["bias"]), tmp_path), tmp_path / "small.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(source, path)
    else:
        module = pytest.importorskip("onnxruntime.quantization.matmul_nbits_quantizer")
        quantizer = module.MatMulNBitsQuantizer(onnx.load(source), block_size=32)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path), True)
    assert_same_either_way(path, "cpu")

    chunked, plain = (
        om.compare(source, path, IDS, window=23, chunk_rows=n, device="cpu") for n in (16, 0)
    )
    assert chunked.reference.settings["head"] == "chunked" and chunked.kl.value > 1e-4
    assert chunked.kl.value == pytest.approx(plain.kl.value, rel=1e-3)
    assert chunked.agreement == plain.agreement
    assert chunked["perplexity"].ratio_interval == pytest.approx(
        plain["perplexity"].ratio_interval, rel=1e-5
    )


@pytest.mark.parametrize(
    "weights",
    [
        "f = DequantizeLinear(q, step, zero)",
        "t = Transpose(qt) f = DequantizeLinear(t, step, zero)",
        "t = DequantizeLinear(qt, step, zero) f = Transpose(t)",
        "t = Transpose(qt) f = DequantizeLinear(t, step, zero) tied = Gather(qt, input_ids)",
    ],
)
@pytest.mark.parametrize("external", [False, True])
def test_weight_only_quantization(tmp_path, weights, external):
    q = np.random.default_rng(0).integers(-99, 99, (32, 300), "i1")
    model = language_model(
        f"{weights} logits = MatMul(hidden, f)", q=q, qt=q.T, step=np.float32(0.01), zero=np.int8(0)
    )
    if "tied" in weights:
        model.graph.node.insert(0, model.graph.node.pop(-2))
        model.graph.node[1].CopyFrom(
            onnx.helper.make_node("DequantizeLinear", ["tied", "step", "zero"], ["embedded"])
        )
    onnx.save(model, path := tmp_path / "model.onnx", save_as_external_data=external)
    assert_same_either_way(path, "cpu")
    assert om.compare(path, path, IDS, window=23, device="cpu").kl.value == 0


def test_a_comparison_in_chunks(device):
    models = language_model(ROW_WISE["tied"]), language_model(ROW_WISE["softcap"], **CONSTANTS)
    chunked, plain = (
        om.compare(*models, IDS, window=23, chunk_rows=n, device=device) for n in (16, 0)
    )
    assert chunked.reference.settings["head"] == "chunked"
    assert chunked.kl.value == pytest.approx(plain.kl.value, rel=1e-3)
    assert chunked["perplexity"].ratio == pytest.approx(plain["perplexity"].ratio, rel=1e-3)


def test_labels_that_do_not_fit_the_rows_are_not_recycled():
    data = {"input_ids": IDS.reshape(10, 23), "labels": IDS.reshape(10, 23)[:, :20]}
    with pytest.raises(om.DataError, match=r"the labels have shape \[8, 20\]"):
        om.evaluate(language_model(), data, "top1")
