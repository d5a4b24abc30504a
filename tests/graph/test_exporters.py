"""Files from the real exporters and quantizers."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import ortmetrics as om
from support.models import DIGITS, DIGITS_DATA, counts, run, scores_of

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("dynamo", [False, True])
def test_torch_with_a_frozen_batch(tmp_path, device, dynamo):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3), torch.nn.Flatten(), torch.nn.Linear(64, 7)
    ).eval()
    x, labels = torch.randn(37, 3, 4, 4), torch.randint(7, (37,))
    path = tmp_path / "net.onnx"
    torch.onnx.export(
        network, (x[:8],), path, dynamo=dynamo, keep_initializers_as_inputs=not dynamo
    )
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, labels), batch_size=5)

    report = om.evaluate(path, loader, ["top1", "nll"], device=device)
    with torch.no_grad():
        assert counts(report) == ((network(x).argmax(1) == labels).sum().item(), 37)
        assert report["nll"].value == pytest.approx(
            torch.nn.functional.cross_entropy(network(x), labels).item(), abs=1e-3
        )
    om.attach(path, ["top1", "f1"], tmp_path / "other" / "net.onnx")
    onnx.checker.check_model(tmp_path / "other" / "net.onnx", full_check=True)
    assert om.validate(tmp_path / "other" / "net.onnx", loader, device=device).samples == 37


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, *batches):
        self.batches = iter(batches)

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
@pytest.mark.parametrize("softmax", [False, True])
def test_onnxruntime_quantizers(tmp_path, form, softmax):
    data, model, path = dict(np.load(DIGITS_DATA)), onnx.load(DIGITS), tmp_path / "int8.onnx"
    if softmax:
        model.graph.node.append(onnx.helper.make_node("Softmax", ["logits"], ["y"]))
        model.graph.output[0].name = "y"
    onnx.save(model, source := tmp_path / "float.onnx")
    if form == "dynamic":
        quantization.quantize_dynamic(source, path)
    else:
        reader = Calibration({"pixels": data["pixels"]})
        quantization.quantize_static(
            source,
            path,
            reader,
            quantization.QuantFormat[form],
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    scores, kind = scores_of(path, data), "probabilities" if softmax else "logits"
    stats = om.reference.label_stats(scores, data["labels"], kind=kind)

    whole = {"device": "cpu", "batch_size": 540}  # as `scores_of` ran it
    for chunk_rows in (0,) if (form, softmax) == ("QOperator", True) else (0, 100):
        report = om.evaluate(path, data, ["top1", "nll"], chunk_rows=chunk_rows, **whole)
        assert report.settings["scores"] == kind
        assert report["top1"].correct == (scores.argmax(1) == data["labels"]).sum()
        assert report["nll"].value == pytest.approx(stats.nll.mean(), rel=1e-4)
    np.testing.assert_array_equal(
        next(iter(run(om.attach(path, ["top1", "ece"]), data).values())), scores
    )
    unlabelled = om.compare(source, path, Calibration({"pixels": data["pixels"]}), **whole)
    assert (
        unlabelled.agreement.correct
        == (scores.argmax(1) == scores_of(source, data).argmax(1)).sum()
    )
