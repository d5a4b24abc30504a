import numpy as np
import onnx
import pytest

import ortmetrics as om
from support.models import ALL_METRICS, labelled, passthrough


@pytest.mark.parametrize("dims", ["N, 5", "N, C", "32, 5"])
@pytest.mark.parametrize("dtype", ["float", "float16", "bfloat16"])
@pytest.mark.parametrize("options", [{}, {"weights": "w", "group_by": "g"}])
def test_every_metric(device, dims, dtype, options):
    data = labelled() | {"w": np.arange(200) % 4 / 3, "g": np.arange(200) % 3}
    data["x"] = data["x"].round()
    data["x"][3], data["labels"][9] = np.nan, -100
    result = om.validate(
        passthrough(dims, dtype), data, ALL_METRICS, batch_size=32, device=device, **options
    )
    assert (result.batches, result.samples) == (7, 200)


def test_a_mismatch_names_the_batch_the_row_and_both_values():
    model = om.attach(passthrough(), "top1")
    node = next(node for node in model.graph.node if node.op_type == "Accuracy")
    next(a for a in node.attribute if a.name == "top_k").ints[0] = 2
    data = {"x": np.tile(np.float32([3, 2, 1]), (30, 1)), "labels": np.zeros(30, "i8")}
    data["labels"][23] = 1
    with pytest.raises(
        om.Mismatch, match=r"batch 2, row 3 .*row 23: sums/hits@1 is 1 in the graph and 0 in NumPy"
    ):
        om.validate(model, data, batch_size=10)


def test_a_wrong_loss_is_caught():
    model = om.attach(passthrough(), "nll")
    node = next(node for node in model.graph.node if node.op_type == "LabelStats")
    next(a for a in node.attribute if a.name == "scores").CopyFrom(
        onnx.helper.make_attribute("scores", "log_probabilities")
    )
    with pytest.raises(om.Mismatch, match="batch 0, row 0 .*sums/nll"):
        om.validate(model, labelled())
