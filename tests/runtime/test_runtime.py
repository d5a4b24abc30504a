"""The user's session options and providers, and what a session says of itself."""

import ctypes.util
import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import ortmetrics as om
from ortmetrics._graph.model_files import to_ir
from ortmetrics._runtime import probe
from ortmetrics._runtime.choice import choose_device
from ortmetrics._runtime.fallback import can_tell_fallback, fallback_notes, nodes_that_read_data
from ortmetrics._runtime.runner import Runner
from support.models import counts, labelled, linear, parse, scores_of

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
DATA = labelled(features=4)


def expected_counts(model):
    return (scores_of(model, DATA).argmax(1) == DATA["labels"]).sum(), 200


def session_for(model, exact_float32=False, **options):
    graph = to_ir(model)
    device = choose_device(options, [graph])
    return Runner(graph, dataclasses.replace(device, exact_float32=exact_float32))


def with_external_weights(folder, seed):
    folder.mkdir()
    path = folder / "model.onnx"
    onnx.save(linear(seed=seed), path, save_as_external_data=True, location="w", size_threshold=0)
    return path


def attributes_of(options):
    names = [name for name, value in vars(type(options)).items() if isinstance(value, property)]
    return {name: getattr(options, name) for name in names}


@pytest.mark.parametrize(
    "options",
    [
        {"device": None},
        {"providers": [CPU]},
        {"providers": ((CPU, {}),)},
        {"providers": [CPU], "provider_options": [{}]},
        {"device": "cpu", "provider_options": {}},
    ],
)
def test_the_forms_of_providers(options):
    report = om.evaluate(linear(), DATA, "top1", **options)
    assert report.provider == CPU and counts(report) == expected_counts(linear())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"device": "cpu", "providers": [CPU]}, om.OptionError, "not both"),
        ({"device": "cpu:1"}, om.DeviceError, "takes no number"),
        ({"providers": CPU}, om.OptionError, "must be a list"),
        ({"providers": []}, om.OptionError, "must be a list"),
        ({"providers": [7]}, om.OptionError, "not a name"),
        ({"providers": [CPU, CPU]}, om.OptionError, "twice"),
        ({"providers": ["Quantum", CPU]}, om.DeviceError, "no provider 'Quantum'"),
        ({"providers": [(CPU, "fast")]}, om.OptionError, "must be a dict"),
        ({"providers": [(CPU, {"use_tf32": 0})]}, om.OptionError, "'use_tf32' has no effect"),
        ({"providers": [CPU], "provider_options": [{}, {}]}, om.OptionError, "one for each"),
        ({"providers": [(CUDA, {"device_id": 63}), CPU]}, om.DeviceError, CUDA),
        ({"provider_options": {"use_tf32": 0}}, om.OptionError, "name it with device"),
        ({"device": "cuda", "provider_options": {"use_tf32": None}}, om.OptionError, "a number"),
        (
            {"device": "cuda", "provider_options": {"device_id": "x"}},
            om.OptionError,
            "GPU's number",
        ),
        ({"device": "cuda:0", "provider_options": {"device_id": 1}}, om.OptionError, "one GPU"),
        (
            {"device": "cuda", "provider_options": {"enable_cuda_graph": True}},
            om.OptionError,
            "replay",
        ),
        ({"session_options": {"threads": 1}}, om.OptionError, "SessionOptions, not dict"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        om.evaluate(linear(), DATA, **options)


def test_two_thread_counts_conflict():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    with pytest.raises(om.OptionError, match="intra_op_num_threads=2"):
        om.evaluate(linear(), DATA, session_options=options, threads=1)


def test_the_users_options_reach_the_session():
    options, weights = ort.SessionOptions(), np.ones((4, 5), "f4")
    replacement = ort.OrtValue.ortvalue_from_numpy(weights)
    options.add_initializer("w", replacement)
    (scores,) = session_for(linear(), session_options=options).run(DATA)
    np.testing.assert_allclose(scores, DATA["x"] @ weights, atol=1e-6)


@pytest.mark.parametrize("make_options", [ort.SessionOptions, om.session_options])
def test_the_users_options_stay_as_they_were(tmp_path, make_options, capfd):
    options = make_options()
    saved = tmp_path / "optimized.onnx"
    saved.write_bytes(b"mine")
    options.optimized_model_filepath = str(saved)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    before = attributes_of(options)
    paths = [with_external_weights(tmp_path / str(seed), seed) for seed in range(2)]
    for seed, path in enumerate(paths):
        report = om.evaluate(path, DATA, "top1", session_options=options, threads=1)
        assert counts(report) == expected_counts(linear(seed=seed))
    assert om.compare(*paths, DATA, session_options=options).kl.value > 0.1
    with pytest.raises(om.ModelError, match="Unheard"):
        text = "g (float[N, 4] x) => (float[N, 4] y) { y = my.Unheard(x) }"
        session_for(parse(text, domains=', "my": 1'), session_options=options, threads=1)
    assert attributes_of(options) == before and saved.read_bytes() == b"mine"
    assert "overwritten" not in capfd.readouterr().err

    own = ort.InferenceSession(paths[0], options, [CPU])
    np.testing.assert_allclose(own.run(None, {"x": DATA["x"]})[0], scores_of(linear(), DATA))
    assert [node.op_type for node in onnx.load(saved, load_external_data=False).graph.node] == [
        "MatMul"
    ]
    options.optimized_model_filepath = ""
    with pytest.raises(Exception, match=r"(?i)external|file"):  # not the last model's weights
        ort.InferenceSession(paths[0].read_bytes(), options, [CPU])


def test_threads_share_one_options_object(tmp_path):
    options = ort.SessionOptions()
    paths = [with_external_weights(tmp_path / str(seed), seed) for seed in range(4)]

    def score(seed):
        return counts(
            om.evaluate(paths[seed], DATA, "top1", session_options=options, threads=seed + 1)
        )

    seeds = [0, 1, 2, 3] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(score, seeds)) == [expected_counts(linear(seed=s)) for s in seeds]
    assert options.intra_op_num_threads == 0


@pytest.mark.parametrize("registered", [False, True])
def test_another_op_library(registered):
    extensions = pytest.importorskip("onnxruntime_extensions")
    text = "g (float[N, 4] x) => (float[N, 4] y) { negative, y = ai.onnx.contrib.NegPos(x) }"
    model = parse(text, domains=', "ai.onnx.contrib": 1')
    options = ort.SessionOptions()
    if registered:
        options.register_custom_ops_library(extensions.get_library_path())
    for _ in range(2):
        (y,) = session_for(model, session_options=options).run(DATA)
        np.testing.assert_array_equal(y, np.maximum(DATA["x"], 0))
    if not registered:
        options.register_custom_ops_library(extensions.get_library_path())
    assert ort.InferenceSession(model.SerializeToString(), options, [CPU])


def test_settings_state_only_what_changes_numbers():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert session_for(linear(), session_options=options).settings == {}
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    stated = {"graph_optimization_level": "ORT_DISABLE_ALL", "session.x64quantprecision": "1"}
    settings = session_for(linear(), session_options=options).settings
    assert json.loads(json.dumps(settings)) == {"session_options": stated}


@pytest.mark.parametrize(
    ("exact", "given", "tf32"),
    [
        (False, {}, True),
        (True, {}, False),
        (True, {"use_tf32": 1}, True),
        (False, {"use_tf32": False}, False),
    ],
)
def test_tf32_is_as_stated(cuda, exact, given, tf32):
    model, x = linear(512, 512), np.random.default_rng(1).standard_normal((512, 512), "f4")
    session = session_for(model, exact, device=cuda, provider_options=given)
    assert session.settings["tf32"] is tf32
    error = abs(session.run({"x": x})[0] - scores_of(model, {"x": x})).max()
    assert tf32 or error < 1e-3  # TF32's is about 0.03


def test_cuda_provider_options(cuda):
    given = {"device_id": 0, "gpu_mem_limit": 2**32, "cudnn_conv_algo_search": "HEURISTIC"}
    stated = session_for(linear(), providers=[(CUDA, given)]).settings["provider_options"]
    assert stated == {CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}
    for wrong in ({"use_tf33": 0}, {"cudnn_conv_algo_search": "PSYCHIC"}):
        with pytest.raises(om.OptionError, match=next(iter(wrong))):
            session_for(linear(), device=cuda, provider_options=wrong)


@pytest.mark.skipif(
    "TensorrtExecutionProvider" not in ort.get_available_providers(), reason="no TensorRT"
)
@pytest.mark.parametrize(
    "options",
    [
        {"device": "tensorrt:1"},
        {"providers": [("TensorrtExecutionProvider", {"device_id": 1}), CUDA]},
    ],
)
def test_tensorrt_and_cuda_get_the_same_gpu(monkeypatch, options):
    monkeypatch.setattr(probe, "start_problem", lambda index: None if index == 1 else "wrong GPU")
    arguments = choose_device(options, []).provider_arguments()
    assert [int(given["device_id"]) for _, given in arguments] == [1, 1]


def test_a_provider_whose_libraries_are_missing(monkeypatch):
    if ctypes.util.find_library("nvinfer"):
        pytest.skip("TensorRT is installed")
    monkeypatch.setattr(probe, "start_problem", lambda _: None)
    with pytest.raises(om.DeviceError, match=r"(?i)tensorrt"):
        session_for(linear(), device="tensorrt")


SHAPES_AND_DATA = """g (float[N, 4] x) => (float[N, 4] y) {
    dims = Shape(x)
    rows = Gather(dims, first)
    wanted = Concat <axis = 0> (rows, rest)
    bent = %s(x)
    y = Reshape(bent, wanted)
}"""


def shapes_and_data(op_type):
    return parse(SHAPES_AND_DATA % op_type, first=[0], rest=[-1])


@pytest.mark.skipif(not can_tell_fallback(), reason="this ONNX Runtime does not tell")
def test_shape_arithmetic_is_not_counted_as_fallback():
    model, options = shapes_and_data("Relu"), ort.SessionOptions()
    reads_data = nodes_that_read_data(model.graph)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    all_on_cpu = ort.InferenceSession(model.SerializeToString(), options, [CPU])
    (note,) = fallback_notes(all_on_cpu, reads_data)
    assert note.startswith("2 nodes") and "1 Relu" in note and "1 Reshape" in note


@pytest.mark.skipif(not can_tell_fallback(), reason="this ONNX Runtime does not tell")
def test_fallback_is_noted(cuda):
    assert session_for(shapes_and_data("Relu"), device=cuda).notes == []
    assert "fell back" not in str(om.evaluate(linear(), DATA, device=cuda))
    (note,) = session_for(shapes_and_data("Hardmax"), device=cuda).notes
    assert note.startswith("1 node fell back") and "Hardmax" in note
