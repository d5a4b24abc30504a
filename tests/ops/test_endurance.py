"""What a long-lived server asks of the library."""

import gc
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ortmetrics as om
from support.models import DIGITS, DIGITS_DATA, parse
from support.op_runner import assert_same, op_model, open_session, run_op, run_session


def memory_mb(device):
    """Host, then GPU."""
    gc.collect()
    host = int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return np.array(
        [
            host,
            -pytest.importorskip("torch").cuda.mem_get_info()[0] / 2**20 if device == "cuda" else 0,
        ]
    )


@pytest.mark.parametrize("shape", [(2000, 10), (3, 100_000)], ids=str)
def test_16_threads_share_a_session_and_some_fail(device, shape):
    sessions = [
        open_session(op_model(op, ["f4", "i8"], range(3)), device)
        for op in ("Accuracy", "LabelStats")
    ]

    def work(seed):
        rng = np.random.default_rng(seed)
        scores = rng.standard_normal(shape, "f4")
        labels = np.where(rng.random(shape[0]) < seed / 16, scores.argmax(1), 0)
        expected = (
            om.reference.accuracy(scores, labels),
            om.reference.label_stats(scores, labels)[:3],
        )
        for _ in range(20):
            for session, outputs in zip(sessions, expected, strict=True):
                assert_same(run_session(session, [scores, labels]), outputs)
                if seed % 4 == 0:
                    with pytest.raises(Exception, match="outside the valid range"):
                        run_session(session, [scores, labels + shape[1]])

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def test_a_process_exits_cleanly_with_sessions_alive(device):
    code = f"""
import numpy as np, onnxruntime as ort, ortmetrics as om
model = om.attach({str(DIGITS)!r}, ["top1", "f1"]).SerializeToString()
for _ in range(3):
    session = ort.InferenceSession(model, om.session_options(), ["{device.upper()}ExecutionProvider"])
    session.run(None, dict(np.load({str(DIGITS_DATA)!r})))
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_memory_is_flat_over_1000_sessions_and_100_000_runs(device):
    inputs = {
        "Accuracy": [np.ones((2, 40_000), "f4"), np.zeros(2, "i8")],
        "SparseToDense": [np.arange(9) * 999, np.ones(9, "f4")],
    }
    models = {op: op_model(op, [array.dtype for array in arrays]) for op, arrays in inputs.items()}

    def growth(models, sessions, runs):
        before = memory_mb(device)
        for op, model in models.items():
            for _ in range(sessions // 2):
                run_session(session := open_session(model, device), inputs[op])
            for _ in range(runs // 2):
                run_session(session, inputs[op])
        del session
        return memory_mb(device) - before

    # On CUDA, ONNX Runtime itself keeps some host memory for each session it has opened.
    stock = {
        "Accuracy": parse(
            "g (float[A, B] in0, int64[A] in1) => (float[A, B] y) { y = Gather(in0, in1) }"
        ),
        "SparseToDense": parse("g (int64[A] in0, float[A] in1) => (float[A] y) { y = Neg(in1) }"),
    }
    growth(stock, 40, 2000), growth(models, 40, 2000)
    runtimes_own = np.maximum(growth(stock, 1000, 0), 0)
    print(
        "growth in MB:",
        runtimes_own,
        ours := growth(models, 1000, 0),
        runs := growth(models, 2, 100_000),
    )
    assert (ours < 1.1 * runtimes_own + 10).all() and (runs < 10).all()


@pytest.mark.slow
def test_float16_past_2_to_the_31_elements(device):
    rows, classes = 16_800, 128_256
    scores, labels = (
        np.zeros((rows, classes), "f2"),
        np.random.default_rng(0).integers(1, classes, rows),
    )
    scores[np.arange(rows), labels] = 1
    assert run_op("Accuracy", [scores, labels], device)[1:3] == [rows, rows]
    assert (run_op("LabelStats", [scores, labels], device, outputs=[2])[0] == labels).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [(1, 2**31 + 99, 1), (2**26 + 99, 33, 1), (3, 700, 2**20 + 1), (70, 31, 2**20)],
    ids=str,
)
def test_every_layout_past_2_to_the_31_elements(device, shape):
    scores, labels = np.zeros(shape, "i1"), np.full((shape[0], shape[2]), shape[1] - 2)
    scores[-1, -2] = 1  # only the last slab hits, so a wrapped offset reads zeros and misses
    assert run_op("Accuracy", [scores, labels], device, axis=1)[1] == shape[2]


@pytest.mark.slow
def test_scatter_add_past_2_to_the_31_elements(device):
    values = np.zeros((2**15 + 2, 2**16), "f2")
    values[-1] = 3
    (dense,) = run_op("SparseToDense", [np.arange(len(values)) % 2, values], device)
    assert (dense == [[0], [3]]).all()


def test_a_corrupt_index_is_refused_under_a_memory_cap():
    code = """
import resource, numpy as np
from support.op_runner import op_model, open_session, run_session
session = open_session(op_model("SparseToDense", ["i8", "f4"]), "cpu")
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**28,) * 2)
for index in (2**40, 2**29, 1):
    try:
        print(run_session(session, [np.array([index]), np.ones(1, "f4")])[0])
    except Exception as error:
        print(str(error).replace("\\n", " "))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    over_limit, over_cap, good = done.stdout.splitlines()
    assert "4 GiB limit" in over_limit and "allocate" in over_cap and good == "[0. 1.]"
