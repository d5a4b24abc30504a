"""With another provider in charge of the model, the metrics are still right."""

import numpy as np
import onnxruntime as ort
import pytest

import ortmetrics as om
from support.models import ALL_METRICS, DIGITS, DIGITS_DATA, SCALARS, counts, labelled, passthrough

OPENVINO = "OpenVINOExecutionProvider"
pytestmark = pytest.mark.skipif(
    OPENVINO not in ort.get_available_providers(), reason="needs onnxruntime-openvino"
)


@pytest.mark.parametrize("metrics", [["top1", "top5"], ALL_METRICS])
def test_evaluate_on_openvino(metrics):
    report, expected = (
        om.evaluate(DIGITS, DIGITS_DATA, metrics, device=name, batch_size=200)
        for name in ("openvino", "cpu")
    )
    assert report.provider == OPENVINO and counts(report) == counts(expected)
    for name in report.scalars:
        assert report[name].value == pytest.approx(
            expected[name].value, abs=0.01
        )  # it may use bfloat16
    assert om.validate(DIGITS, DIGITS_DATA, metrics, device="openvino").ok


def test_sums_stay_exact_on_openvino():
    data = labelled(300_000)
    report, expected = (
        om.evaluate(passthrough(), [data], ALL_METRICS, device=name) for name in ("openvino", "cpu")
    )
    assert (
        counts(report) == counts(expected)
        and (report["confusion"].value == expected["confusion"].value).all()
    )
    for name in report.scalars:
        assert report[name].value == pytest.approx(expected[name].value, rel=1e-9)


def test_a_grafted_model_on_openvino():
    model = om.attach(DIGITS, SCALARS).SerializeToString()
    data = dict(np.load(DIGITS_DATA))
    logits, hits = ort.InferenceSession(model, om.session_options(), [OPENVINO]).run(
        ["logits", "sums/hits@1"], data
    )
    assert hits == om.reference.accuracy(logits, data["labels"]).correct
