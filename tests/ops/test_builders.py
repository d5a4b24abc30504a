"""om.ops declares the shapes and types that the kernels then produce."""

import numpy as np
import pytest
from onnx import helper

import ortmetrics as om
from support.op_runner import onnx_type, open_session

FEEDS = {
    "scores": np.ones((2, 5, 3), "f2"),
    "labels": np.ones((2, 3), "i8"),
    "listed": np.ones((2, 3, 4), "i4"),
    "indices": np.arange(2),
    "k": np.array(2),
}
INFOS = [helper.make_tensor_value_info(n, onnx_type(a.dtype), a.shape) for n, a in FEEDS.items()]
SCORES, LABELS, LISTED, INDICES, K = INFOS


@pytest.mark.parametrize(
    "built",
    [
        om.ops.accuracy(SCORES, LABELS, axis=1),
        om.ops.accuracy(SCORES, LABELS, list("abcde"), top_k=[1, 2], axis=-2),
        om.ops.classification_error(SCORES, LABELS, axis=1),
        om.ops.accuracy_from_indices(LISTED, LABELS),
        om.ops.in_top_k(SCORES, LABELS, k=2, axis=1),
        om.ops.in_top_k(SCORES, LABELS, k=K, axis=1),
        om.ops.label_stats(SCORES, LABELS, ["", "", "prediction", "nll"], axis=1, wait=False),
        om.ops.divergence(SCORES, SCORES, axis=1, kind="probabilities"),
        om.ops.sparse_to_dense(INDICES, SCORES, output_first_dim=7),
        om.ops.sparse_to_dense(INDICES, SCORES, shape_source=LISTED),
    ],
    ids=lambda built: built.node.op_type,
)
def test_declarations_match_the_results(built):
    graph = helper.make_graph([built.node], "test", INFOS, built.outputs)
    opsets = [helper.make_opsetid("", 18), om.ops.OPSET]
    results = open_session(helper.make_model(graph, opset_imports=opsets, ir_version=9), "cpu").run(
        None, FEEDS
    )
    pairs = zip(built.outputs, results, strict=True)
    assert built.outputs == [
        helper.make_tensor_value_info(o.name, onnx_type(r.dtype), r.shape) for o, r in pairs
    ]


@pytest.mark.parametrize(
    "build",
    [
        lambda: om.ops.accuracy(SCORES, LABELS, top_k=0),
        lambda: om.ops.accuracy(SCORES, LABELS, top_k=[]),
        lambda: om.ops.accuracy(SCORES, LABELS, axis=1.0),
        lambda: om.ops.accuracy(SCORES, LABELS, "accuracy"),
        lambda: om.ops.label_stats(SCORES, LABELS, kind="probs"),
        lambda: om.ops.label_stats(SCORES, LABELS, axis=3),
        lambda: om.ops.sparse_to_dense(INDICES, SCORES, shape_source=LISTED, output_first_dim=2),
    ],
)
def test_bad_attributes(build):
    with pytest.raises(om.OptionError):
        build()
