"""What `help()` shows of the public names is complete, and its examples run."""

import doctest
import inspect
import re

import pytest

import ortmetrics as om
from support.models import REPOSITORY

CALLS = ["attach", "compare", "evaluate", "validate"]
OTHERS = sorted(set(om.__all__) - {*CALLS, "ops", "reference"})  # test_fronts.py covers those two


@pytest.mark.parametrize("name", CALLS)
def test_a_call_shows_every_argument(name):
    call = getattr(om, name)
    arguments = inspect.getdoc(call).partition("Args:")[2].partition("\n\n")[0]
    described = re.findall(r"^    (\w+): ", arguments, re.MULTILINE)
    assert described == list(inspect.signature(call).parameters)
    assert "label_offset" in described


@pytest.mark.parametrize("name", CALLS + OTHERS)
def test_an_example_runs(name, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    text = inspect.getdoc(getattr(om, name))
    example = doctest.DocTestParser().get_doctest(text, {"om": om}, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted
    assert not failed
