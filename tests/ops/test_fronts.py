"""om.ops and om.reference present every op under its own name, with documentation that runs."""

import doctest
import inspect
import pickle
import re
import subprocess
import sys

import pytest

import ortmetrics as om
from ortmetrics._ops.portable import OPS

FRONTS = [om.ops, om.reference]

each_function = pytest.mark.parametrize(
    ("front", "name"),
    [
        pytest.param(front, name, id=f"{front.__name__}.{name}")
        for front in FRONTS
        for name in front.__all__
        if inspect.isfunction(getattr(front, name))
    ],
)


@pytest.mark.parametrize("front", FRONTS, ids=lambda front: front.__name__)
def test_every_listed_op_is_public(front):
    modules = {op.portable.__module__.rpartition(".")[2] for op in OPS.values()}
    assert modules <= set(front.__all__)


@each_function
def test_a_function_has_its_public_name(front, name):
    function = getattr(front, name)
    assert (function.__module__, function.__name__) == (front.__name__, name)
    assert pickle.loads(pickle.dumps(function)) is function


@each_function
def test_a_docstring_gives_every_argument(front, name):
    function = getattr(front, name)
    _, *parts = re.split(r"^(\w+):$", inspect.getdoc(function), flags=re.MULTILINE)
    assert parts[::2] == ["Args", "Returns", "Raises", "Example"]
    described = re.findall(r"^    (\w+): ", parts[1], re.MULTILINE)
    assert described == list(inspect.signature(function).parameters)


@each_function
def test_an_example_runs(front, name):
    text = inspect.getdoc(getattr(front, name))
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted
    assert not failed


def test_the_fronts_load_without_the_slow_imports():
    script = "import sys, ortmetrics.ops, ortmetrics.reference; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"onnx_ir", "onnxruntime"} & set(loaded)
