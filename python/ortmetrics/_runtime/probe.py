"""Finds out whether a GPU can be used. A wheel lists the CUDA provider whether or not it works."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import onnxruntime as ort

from ortmetrics._runtime.device import CUDA
from ortmetrics._runtime.library import build_info, library_path
from ortmetrics._runtime.messages import captured_log, plain, without_source
from ortmetrics.ops import DOMAIN

_TRIAL_SCRIPT = Path(__file__).with_name("trial.py")
_TRIAL_SECONDS = 120
_NEGATION = "(float[1] x) => (float[1] y) { y = Neg(x) }"
# Each graph, under what it means if that graph fails.
_TRIALS = {
    "ONNX Runtime does not run on it": _NEGATION,
    "a convolution failed, so cuDNN is missing, incomplete or does not support it": (
        "(float[1,1,4,4] x, float[1,1,3,3] w) => (float[1,1,2,2] y) { y = Conv(x, w) }"
    ),
    "ortmetrics' kernels do not run on it; build them for it with CUDAARCHS": (
        f"(float[1,2] x) => (float[1] y) {{ y = {DOMAIN}.Divergence(x, x) }}"
    ),
}


def gpu_is_present() -> bool:
    """Whether an NVIDIA GPU is there to be passed over. This does not start CUDA."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(Path("/dev").glob("nvidia[0-9]*")) or Path("/usr/lib/wsl/lib/libcuda.so.1").exists()


@functools.cache
def cuda_problem(index: int) -> str | None:
    """Why that GPU cannot run a convolution and one of our ops."""
    if problem := _installation_problem():
        return problem
    problem = trial_problem(CUDA, index)
    if problem and "busy or unavailable" in problem:
        problem = None  # a GPU in exclusive mode, which this process may be the one to hold
    return problem or start_problem(index)


@functools.cache
def start_problem(index: int) -> str | None:
    """Why the CUDA provider does not start on that GPU. No kernel runs."""
    if problem := _installation_problem():
        return problem
    with captured_log() as log:
        getattr(ort, "preload_dlls", lambda: None)()  # finds CUDA and cuDNN in pip's packages
        try:
            providers = [(CUDA, {"device_id": index})]
            session = ort.InferenceSession(_model(_NEGATION), None, providers, enable_fallback=0)
            if CUDA in session.get_providers():
                return None
        except Exception as error:  # ONNX Runtime's exceptions share no base
            return _cause(str(error))
        log.seek(0)
        said = log.read().decode(errors="replace")
    return _load_failure(said) or f"ONNX Runtime's CUDA provider did not start: {plain(said)}"


def trial_problem(provider: str, index: int) -> str | None:
    """Runs the trials in another process, because cuDNN aborts when a part of it is missing."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{position}.onnx") for position in range(len(_TRIALS))]
        for file, graph in zip(files, _TRIALS.values(), strict=True):
            file.write_bytes(_model(graph))
        try:
            child = subprocess.run(
                [sys.executable, "-P", _TRIAL_SCRIPT, library_path(), provider, str(index), *files],
                env=_environment_with_our_libraries(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_TRIAL_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"a trial run on it did not finish ({type(error).__name__})"
    if child.returncode == 0:
        return None
    started = re.findall(r"^\d$", child.stdout, re.MULTILINE)
    if started == ["0"] and (failure := _load_failure(child.stderr)):
        return failure
    meaning = list(_TRIALS)[int(started[-1])] if started else "a trial run did not start"
    last_line = child.stderr.strip().rpartition("\n")[2]
    return f"{meaning} ({_cause(last_line) or f'exit status {child.returncode}'})"


@functools.cache
def _installation_problem() -> str | None:
    not_built = "ortmetrics was built without CUDA, as nvcc was not found"
    if problem := build_info().get("cuda_problem", not_built):
        return problem
    if CUDA not in ort.get_available_providers():
        return "this ONNX Runtime has no CUDA provider; install onnxruntime-gpu, and no other"
    return None


def _model(graph: str) -> bytes:
    header = f'<ir_version: 8, opset_import: ["": 13, "{DOMAIN}": 1]> probe '
    return onnx.parser.parse_model(header + graph).SerializeToString()


def _environment_with_our_libraries() -> dict[str, str]:
    """So that a child finds the modules that we do, and a CUDA that PyTorch has loaded here."""
    mapped = Path("/proc/self/maps").read_text(errors="replace")
    folders = re.findall(r" (/.*)/libcu(?:dnn|blas|dart|rand|fft)[^/\n]*$", mapped, re.MULTILINE)
    search_path = [*dict.fromkeys(folders), os.environ.get("LD_LIBRARY_PATH")]
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search_path)),
    }


def _load_failure(log: str) -> str | None:
    reason = re.search(r"with error: (.*)", log)
    return f"ONNX Runtime's CUDA provider did not load: {plain(reason[1])}" if reason else None


def _cause(message: str) -> str:
    """Without the C++ signatures and source lines that surround a CUDA error."""
    if "no kernel image" in message:
        return "that build has no code for this GPU, which is too old or too new for it"
    failure = re.search(r"\w+ failure \d+: [^;]*", message)
    return without_source(
        plain(failure[0] if failure else message.rpartition("Status Message:")[2])
    )
