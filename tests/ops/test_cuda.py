"""What only CUDA has: placement, graph capture, streams, and tensors at any address."""

import json
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest

import ortmetrics as om
from support.models import ALL_METRICS
from support.op_runner import (
    SCORE_TYPES,
    assert_same,
    expected_accuracy,
    expected_stats,
    onnx_type,
    op_model,
    open_session,
    run_op,
    run_session,
    tricky_scores,
)
from support.shapes import LAYOUTS, SCATTERS


@pytest.fixture
def torch(cuda):
    return pytest.importorskip("torch")


class Bound:
    """A session whose inputs and outputs stay at fixed addresses on the GPU."""

    def __init__(self, torch, session, inputs, like, offsets=(0, 0)):
        self.torch, self.session, self.binding, self.like = (
            torch,
            session,
            session.io_binding(),
            like,
        )
        self.inputs = [
            self.place(self.binding.bind_input, f"in{i}", a, offsets[i])
            for i, a in enumerate(inputs)
        ]
        self.outputs = [
            self.place(self.binding.bind_output, f"out{i}", np.asarray(a), 0)
            for i, a in enumerate(like)
        ]

    def place(self, bind, name, array, offset):
        skip = offset * array.itemsize
        tensor = self.torch.full(
            (skip + array.nbytes,), 255, dtype=self.torch.uint8, device="cuda"
        )[skip:]
        bind(name, "cuda", 0, onnx_type(array.dtype), array.shape, tensor.data_ptr())
        return tensor

    def run(self, inputs):
        for tensor, array in zip(self.inputs, inputs, strict=True):
            tensor.copy_(self.torch.from_numpy(array.reshape(-1).view("u1")))
        self.torch.cuda.synchronize()
        self.session.run_with_iobinding(self.binding)
        self.torch.cuda.synchronize()
        pairs = zip(self.outputs, map(np.asarray, self.like), strict=True)
        return [tensor.cpu().numpy().view(like.dtype).reshape(like.shape) for tensor, like in pairs]


def scan_inputs(seed, shape):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, "f4"), rng.integers(shape[1], size=shape[:1] + shape[2:])]


def scatter_inputs(seed, rows):
    rng = np.random.default_rng(seed)
    return [rng.integers(rows, size=30_000), rng.integers(9, size=30_000).astype("f4")]


reference = om.reference
CASES = {
    "Accuracy": ({}, lambda s: scan_inputs(s, (500, 100)), reference.accuracy, 1),
    "Accuracy split": ({}, lambda s: scan_inputs(s, (3, 90_000)), reference.accuracy, 1),
    "Accuracy strided": (
        {"axis": 1},
        lambda s: scan_inputs(s, (2, 3000, 200)),
        lambda *a: reference.accuracy(*a, axis=1),
        1,
    ),
    "ClassificationError": (
        {},
        lambda s: scan_inputs(s, (99, 7)),
        lambda *a: [reference.classification_error(*a)],
        1,
    ),
    "InTopK": (
        {"k": 2},
        lambda s: scan_inputs(s, (3, 90_000)),
        lambda *a: [reference.in_top_k(*a, 2)],
        None,
    ),
    "LabelStats": ({}, lambda s: scan_inputs(s, (3, 90_000)), reference.label_stats, 1),
    "Divergence": (
        {},
        lambda s: [scan_inputs(s + i, (3, 90_000))[0] for i in (0, 1)],
        reference.divergence,
        None,
    ),
    "AccuracyFromIndices": (
        {},
        lambda s: [scatter_inputs(s, 5)[0].reshape(-1, 3), scatter_inputs(s, 5)[0][:10_000]],
        reference.accuracy_from_indices,
        1,
    ),
    "SparseToDense": (
        {"output_first_dim": 9},
        lambda s: scatter_inputs(s, 9),
        lambda *a: [reference.sparse_to_dense(*a, None, 9)],
        0,
    ),
    "SparseToDense sorted": (
        {"output_first_dim": 10**5},
        lambda s: scatter_inputs(s, 10**5),
        lambda *a: [reference.sparse_to_dense(*a, None, 10**5)],
        0,
    ),
}


def bound_case(torch, name, **provider_options):
    attributes, make, expect, _ = CASES[name]
    inputs = make(0)
    like = expect(*inputs)
    model = op_model(name.split()[0], [a.dtype for a in inputs], range(len(like)), **attributes)
    return Bound(torch, open_session(model, "cuda", **provider_options), inputs, like)


@pytest.mark.parametrize("name", CASES)
def test_a_replayed_cuda_graph(torch, name):
    _, make, expect, checked_input = CASES[name]
    bound = bound_case(torch, name, enable_cuda_graph="1")
    for seed in range(4):
        assert_same(bound.run(make(seed)), expect(*make(seed)))
    if checked_input is not None:
        bad = make(0)
        bad[checked_input].flat[0] = -7
        first = bound.run(bad)[0].ravel()[0]
        assert first == reference.BAD_LABEL_RANK if name == "LabelStats" else np.isnan(first)
        assert_same(bound.run(make(5)), expect(*make(5)))


@pytest.mark.parametrize("name", CASES)
def test_the_users_own_stream(torch, name):
    _, make, expect, _ = CASES[name]
    stream = torch.cuda.Stream()
    bound = bound_case(torch, name, user_compute_stream=str(stream.cuda_stream))
    assert_same(bound.run(make(1)), expect(*make(1)))


@pytest.mark.parametrize("dtype", SCORE_TYPES, ids=str)
def test_scans_of_tensors_at_any_address(torch, dtype):
    rng = np.random.default_rng(0)
    second = {"Accuracy": "i8", "LabelStats": "i8", "Divergence": dtype}
    sessions = {
        op: open_session(op_model(op, [dtype, other], axis=1), "cuda")
        for op, other in second.items()
    }
    for shape in LAYOUTS:
        (scores, labels), (other, _) = (tricky_scores(rng, shape, dtype, 1) for _ in range(2))
        cases = {
            "Accuracy": ([scores, labels], expected_accuracy(scores, labels, axis=1)),
            "LabelStats": ([scores, labels], expected_stats(scores, labels, axis=1)),
            "Divergence": ([scores, other], reference.divergence(scores, other, 1)),
        }
        for op, (inputs, expected) in cases.items():
            for offsets in ((0, 0), (1, 1), (3, 0)):
                actual = Bound(torch, sessions[op], inputs, expected, offsets).run(inputs)
                assert_same(actual, expected, 1e-4, 2e-5)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i8"])
def test_other_ops_on_tensors_at_any_address(torch, dtype):
    rng = np.random.default_rng(0)
    scatter = open_session(op_model("SparseToDense", ["i8", dtype]), "cuda")
    match = open_session(op_model("AccuracyFromIndices", ["i8", "i8"]), "cuda")
    for count, rows, tail in (case for case in SCATTERS if case[0] and 0 not in case[2]):
        indices, values = rng.integers(rows, size=count), rng.integers(-3, 4, size=(count, *tail))
        cases = [
            (scatter, [indices, values.astype(dtype)], lambda *a: [reference.sparse_to_dense(*a)]),
            (match, [values.reshape(count, -1), indices % 3], reference.accuracy_from_indices),
        ]
        for session, inputs, expect in cases:
            for offsets in ((0, 0), (1, 1)):
                assert_same(
                    Bound(torch, session, inputs, expect(*inputs), offsets).run(inputs),
                    expect(*inputs),
                )


def test_a_node_that_does_not_wait_poisons(cuda):
    scores, labels = scan_inputs(0, (3, 90_000))
    assert_same(
        run_op("Accuracy", [scores, labels], cuda, range(3), wait=0),
        reference.accuracy(scores, labels),
    )
    assert run_op("Accuracy", [scores, [0, 0, -5]], cuda, wait=0)[1:] == [-1] * 4
    assert (
        run_op("SparseToDense", [[0, 7], [1, 1]], cuda, output_first_dim=3, wait=0)[0] == -1
    ).all()


def test_running_out_of_scratch_memory_is_an_error(cuda):
    model = op_model("SparseToDense", ["i4", "f4"], output_first_dim=10**5)
    session = open_session(
        model, cuda, gpu_mem_limit=str(64 << 20), arena_extend_strategy="kSameAsRequested"
    )
    with pytest.raises(Exception, match="under_test.*(memory|allocate)"):
        run_session(session, [np.zeros(6 * 10**6, "i4"), np.ones(6 * 10**6, "f4")])
    assert run_session(session, [np.zeros(9, "i4"), np.ones(9, "f4")])[0][0] == 9


def test_labels_checked_ahead_of_a_long_scan(cuda):
    scores, labels = scan_inputs(0, (200, 100_000))
    with pytest.raises(Exception, match="label 100000 at row 199"):
        run_op("LabelStats", [scores, np.append(labels[:-1], 100_000)], cuda)
    assert_same(run_op("LabelStats", [scores, labels], cuda), expected_stats(scores, labels))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "metrics", [["top1", "top5"], ["top5", *ALL_METRICS]], ids=["top-k", "all"]
)
def test_a_grafted_resnet_keeps_its_logits_on_the_gpu(torch, tmp_path, metrics):
    network, x = (
        pytest.importorskip("timm").create_model("resnet18").eval(),
        torch.randn(24, 3, 64, 64),
    )
    torch.onnx.export(network, (x,), tmp_path / "net.onnx", input_names=["x"], dynamo=False)

    def session_for(model, profile):
        options = om.session_options()
        options.enable_profiling, options.profile_file_prefix = profile, str(tmp_path / "profile")
        return ort.InferenceSession(model, options, ["CUDAExecutionProvider"])

    (logits,) = session_for(tmp_path / "net.onnx", False).run(None, {"x": x.numpy()})
    labels = np.argsort(-logits, 1, kind="stable")[np.arange(24), np.arange(24) % 8]
    session = session_for(
        om.attach(tmp_path / "net.onnx", metrics, keep_outputs=False).SerializeToString(), True
    )
    assert (
        session.run(["top1", "top5"], {"x": x.numpy(), "labels": labels})
        == reference.accuracy(logits, labels, [1, 5]).accuracy.tolist()
    )

    nodes = [
        event["args"]
        for event in json.loads(Path(session.end_profiling()).read_text())
        if "provider" in event.get("args", {})
    ]
    readers = [
        node
        for node in nodes
        if any([24, 1000] in shape.values() for shape in node["input_type_shape"])
    ]
    assert [(node["op_name"], node["provider"]) for node in readers] == [
        ("Accuracy" if len(metrics) == 2 else "LabelStats", "CUDAExecutionProvider")
    ]
    assert not any(output.shape == [24, 1000] for output in session.get_outputs())
