"""Files from ONNX Runtime's quantizers."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import ortmetrics as om
from support.models import DIGITS, DIGITS_DATA, run, scores_of

pytestmark = pytest.mark.filterwarnings("ignore")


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
