import os

import onnx
import pytest
from hypothesis import HealthCheck, settings

from ortmetrics._runtime import probe
from ortmetrics._runtime.library import build_info

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("ORTMETRICS_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The hub's HTTP client gives this wait to epoll, which overflows past 24 days.
SECONDS_IN_A_DAY = 86_400
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > SECONDS_IN_A_DAY:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(SECONDS_IN_A_DAY)


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")
    parser.addoption("--slow", action="store_true", help="run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs minutes, gigabytes or a model download")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    old_onnx = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)
    if old_onnx and item.path.parent.name == "ops" and "onnx.reference" in item.name:
        pytest.skip("before onnx 1.24, the reference GatherElements takes at most 64 classes")


@pytest.fixture(autouse=True)
def same_notes_on_every_machine(monkeypatch):
    """Else, on a machine with a GPU, each small model's report says why it ran on the CPU."""
    monkeypatch.setattr(probe, "gpu_is_present", lambda: False)


@pytest.fixture(scope="session")
def cuda(request):
    problem = build_info().get("cuda_problem", "the library was built without CUDA")
    if problem:
        (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(problem)
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


KERNELS = ["baseline", "avx2", "avx512", "cuda"]


def choose(request, monkeypatch):
    if request.param == "cuda":
        return request.getfixturevalue("cuda")
    if request.param not in KERNELS:
        return request.param
    if request.param not in build_info()["simd_supported"].split():
        pytest.skip(f"this processor has no {request.param}")
    monkeypatch.setenv("ORTMETRICS_SIMD", request.param)
    return "cpu"


@pytest.fixture(params=KERNELS)
def kernels(request, monkeypatch):
    """The device, once for each SIMD target and once for CUDA."""
    return choose(request, monkeypatch)


@pytest.fixture(params=[*KERNELS, "portable", "onnx.reference"])
def runtime(request, monkeypatch):
    """As `kernels`, and the two ways to run the portable functions."""
    return choose(request, monkeypatch)
