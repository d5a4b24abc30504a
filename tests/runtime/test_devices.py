"""What device="auto" chooses, the probe behind it, and tensors on other GPUs.

Fakes stand in for a second GPU. They keep PyTorch's and CuPy's rule for exporting a tensor.
"""

import contextlib
import sys
import threading
import types

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import ortmetrics as om
from ortmetrics._graph.model_files import to_ir
from ortmetrics._runtime import probe
from ortmetrics._runtime.choice import choose_device
from ortmetrics._runtime.probe import cuda_problem, gpu_is_present
from ortmetrics._runtime.runner import Runner
from support.models import DIGITS, counts, labelled, linear, parse, passthrough

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
DATA = labelled()
EXPECTED = (DATA["x"].argmax(1) == DATA["labels"]).sum(), 200


def weighty(inputs, body, shape, dtype="f4"):
    return parse(f"g ({inputs}) => (float[N, C] y) {{ {body} }}", w=np.zeros(shape, dtype))


def convolution(side):
    return weighty(f"float[N, 3, {side}, {side}] x", "y = Conv(x, w)", (4000, 3, 3, 3))


def dynamic_int8():
    body = "q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) y = Cast <to = 1> (p)"
    return weighty("float[N, T, 1000] x", body, (1000, 1000), "i1")


def auto(*models, columns=()):
    return choose_device({}, [to_ir(model) for model in models], columns)


@pytest.fixture
def probed(monkeypatch):
    """Pretends that GPUs work, and lists those that were probed."""
    indices = []
    monkeypatch.setattr(probe, "gpu_is_present", lambda: True)
    monkeypatch.setattr(probe, "cuda_problem", indices.append)
    return indices


@pytest.mark.parametrize(
    ("make_model", "reason"),
    [
        (lambda: onnx.load(DIGITS), "too little work"),
        (lambda: convolution(8), "too little work"),
        (lambda: weighty("float[N, 1000] x", "y = MatMul(x, w)", (1000, 1000)), "too little work"),
        (dynamic_int8, "int8"),
    ],
)
def test_auto_keeps_these_on_the_cpu_without_a_probe(probed, make_model, reason):
    device = auto(make_model())
    assert device.providers == (CPU,) and reason in device.notes[0] and not probed


@pytest.mark.parametrize(
    "make_models",
    [
        lambda: [convolution(512)],
        lambda: [weighty("float[N, T, 1000] x", "y = MatMul(x, w)", (1000, 1000))],
        lambda: [passthrough(dtype="bfloat16")],
        lambda: [dynamic_int8(), convolution(512)],
    ],
)
def test_auto_takes_the_gpu_for_these(probed, make_models):
    device = auto(*make_models())
    assert device.providers[0] == CUDA and probed == [0] and not device.notes


@pytest.mark.parametrize("present", [False, True])
def test_a_gpu_that_is_passed_over_gets_a_note(monkeypatch, present):
    monkeypatch.setattr(probe, "gpu_is_present", lambda: present)
    monkeypatch.setattr(probe, "cuda_problem", lambda _: "cuDNN is missing")
    notes = Runner(to_ir(linear()), auto(convolution(512))).notes
    assert ["cuDNN is missing" in note for note in notes] == [True] * present


def test_the_trials_pass_on_a_working_provider():
    assert probe.trial_problem(CPU, 0) is None


def test_the_probe_passes_on_a_gpu(cuda):
    assert cuda_problem(0) is None and gpu_is_present()


@pytest.mark.parametrize(
    ("failing", "failure", "words"),
    [
        (1, "os.write(2, b'Cannot load symbol'); os._exit(134)", ["cuDNN", "Cannot load symbol"]),
        (1, "os.kill(os.getpid(), 9)", ["cuDNN", "exit status -9"]),
        (0, "raise RuntimeError('no kernel image is available')", ["ONNX Runtime", "too old"]),
        (2, "raise RuntimeError('no kernel image is available')", ["CUDAARCHS", "too old"]),
    ],
)
def test_a_trial_that_fails_or_crashes_is_explained(tmp_path, monkeypatch, failing, failure, words):
    script = tmp_path / "trial.py"
    script.write_text(f"""
import itertools, os, runpy, onnxruntime
runs = itertools.count()
def run(*_):
    if next(runs) == {failing}:
        {failure}
onnxruntime.InferenceSession.run = run
runpy.run_path({str(probe._TRIAL_SCRIPT)!r}, run_name="__main__")
""")
    monkeypatch.setattr(probe, "_TRIAL_SCRIPT", script)
    problem = probe.trial_problem(CPU, 0)
    assert all(word in problem for word in words), problem


class CurrentGpu(threading.local):
    index = 0

    @contextlib.contextmanager
    def using(self, index):
        before, self.index = self.index, index
        yield
        self.index = before


CURRENT = CurrentGpu()


class FakeCupyArray:
    def __init__(self, array, index):
        self.array, self.index, self.dtype = array, index, array.dtype

    @property
    def device(self):
        return CURRENT.using(self.index)

    def __dlpack_device__(self):
        return 2, self.index

    def __dlpack__(self, **keywords):
        if CURRENT.index != self.index:
            raise BufferError("the tensor is not on the current GPU")
        return self.array.__dlpack__(**keywords)


class FakeTorchTensor(FakeCupyArray):
    device = "cuda"

    def detach(self):
        return self

    def cpu(self):
        return types.SimpleNamespace(numpy=lambda: self.array)


@pytest.fixture(params=[FakeCupyArray, FakeTorchTensor])
def fake_tensor(request, monkeypatch):
    torch = types.SimpleNamespace(cuda=types.SimpleNamespace(device=CURRENT.using))
    monkeypatch.setitem(sys.modules, "torch", torch)
    return request.param


def test_auto_takes_the_gpu_that_holds_the_data(probed, fake_tensor):
    device = auto(linear(), columns=[DATA["labels"], fake_tensor(DATA["x"], 1)])
    assert (device.providers[0], device.index, probed) == (CUDA, 1, [1])


@pytest.mark.skipif(not hasattr(ort.OrtValue, "from_dlpack"), reason="takes no GPU tensors")
@pytest.mark.parametrize(("tensor_on", "waits"), [(1, [1]), (2, [])])
def test_tensors_on_other_gpus(fake_tensor, monkeypatch, tensor_on, waits):
    session = Runner(to_ir(passthrough()), choose_device({"device": "cpu"}, []))
    session._device = type(session._device)((CUDA, CPU), 1)
    waited_for = []
    monkeypatch.setattr(
        ort.IOBinding, "synchronize_inputs", lambda _: waited_for.append(CURRENT.index)
    )
    (scores,) = session.run({"x": fake_tensor(DATA["x"], tensor_on)})
    np.testing.assert_array_equal(scores, DATA["x"])
    assert waited_for == waits and CURRENT.index == 0
    assert ["through the host" in note for note in session.notes] == [True] * (tensor_on == 2)


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize("name", ["cpu", "cuda", "auto"])
def test_real_gpu_tensors_on_any_device(cuda, library, name):
    module = pytest.importorskip(library)
    to_gpu = module.asarray if library == "cupy" else lambda array: module.asarray(array).cuda()
    data = {key: to_gpu(array) for key, array in DATA.items()}
    assert counts(om.evaluate(passthrough(), data, "top1", device=name)) == EXPECTED
    assert om.compare(passthrough(), passthrough(), data, device=name).kl.value == 0
