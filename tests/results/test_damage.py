"""With any key missing or retyped, a stored file is refused as it opens, or else works wholly."""

import contextlib
import copy
import json

import numpy as np
import onnx
import pytest

import ortmetrics as om
from ortmetrics._results import html
from support.models import ALL_METRICS, counts, labelled, linear, passthrough

MISSING = object()
OTHER_VALUES = [MISSING, None, "text", -1, 0, 0.5, 10**400, True, [], [1], ["text"], {}, {"a": 1}]
DATA = labelled(20, 3) | {"site": np.zeros(20, int), "w": np.linspace(1, 2, 20)}


def paths_in(value, path=()):
    """Of a list, only the first item."""
    keys = value if isinstance(value, dict) else [0] if isinstance(value, list) and value else []
    for key in keys:
        yield (*path, key)
        # The values under "metrics" are never read back.
        if "metrics" not in path:
            yield from paths_in(value[key], (*path, key))


def edits_of(content, values=OTHER_VALUES):
    text = json.dumps(content)
    for *parents, key in paths_in(content):
        for value in values:
            edited = holder = json.loads(text)
            for parent in parents:
                holder = holder[parent]
            if value is MISSING:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(value)
            yield (*parents, key, value), edited


def those_that_open(result, values=OTHER_VALUES):
    opened = 0
    for edit, content in edits_of(result.to_dict(), values):
        try:
            loaded = type(result).from_dict(content)
        except om.Error:
            continue
        opened += 1
        yield edit, loaded
    assert opened


def use(loaded, original):
    assert str(loaded)
    saved = json.dumps((loaded + loaded).to_dict(), allow_nan=False)
    assert type(loaded).from_dict(json.loads(saved)).to_dict() == json.loads(saved)
    with contextlib.suppress(om.DataError):
        assert (original + loaded).to_dict()


def test_a_report(monkeypatch):
    metrics = ["top1", "nll", "ece", "per_class", "confusion", "curve"]
    report = om.evaluate(passthrough(), DATA, metrics, group_by="site", weights="w")
    plot, plotted = html._drawn, {"bin_rows", "rank_rows", "counts", "class_names"}
    for edit, loaded in those_that_open(report):
        use(loaded, report)
        # Plots are slow, so they are drawn for one edit of each thing that they show.
        shown = plotted.intersection(edit[:-1]) if edit[0] != "groups" else set()
        plotted -= shown
        monkeypatch.setattr(html, "_drawn", plot if shown else lambda *_: ("", ""))
        assert "<table>" in html.render(loaded)


def test_a_comparison():
    comparison = om.compare(passthrough(), passthrough(), DATA, "top1", group_by="site")
    for _, loaded in those_that_open(comparison, [MISSING, None, []]):
        use(loaded, comparison)
        with contextlib.suppress(om.OptionError):
            assert set(loaded.failures(0.9)) <= {"top1"}


@pytest.mark.parametrize("content", [None, [], {}, {"kind": "report"}])
def test_other_json(content):
    with pytest.raises(om.DataError):
        om.Report.from_dict(content)


def test_whole_results_pass_the_checks():
    for options in ({}, {"weights": "w", "group_by": "site"}, {"ignore_index": 0}):
        for data in (DATA, DATA | {"x": DATA["x"] * np.nan}, DATA | {"labels": DATA["site"]}):
            report = om.evaluate(passthrough(), data, ALL_METRICS, **options)
            comparison = om.compare(passthrough(), passthrough(), data, ALL_METRICS, **options)
            for result in (report, comparison, comparison.candidate, *comparison.groups.values()):
                assert type(result).from_dict(result.to_dict()) == result


def test_graft_metadata():
    data = labelled(20, features=4)
    grafted = om.attach(linear(), "top1")
    expected = counts(om.evaluate(grafted, data))
    (entry,) = grafted.metadata_props
    refusals = 0
    for edit, content in edits_of(json.loads(entry.value)):
        model = onnx.ModelProto.FromString(grafted.SerializeToString())
        model.metadata_props[0].value = json.dumps(content)
        try:
            report = om.evaluate(model, data, device="cpu")
        except om.Error:
            refusals += 1
            continue
        if edit[1] in ("ignore_index", "label_offset"):
            continue  # another valid setting, which is not that of the stored graph
        assert counts(report) == expected, edit
        assert om.validate(model, data, device="cpu").ok, edit
        assert om.evaluate(om.attach(model, "top2"), data)["top2"].total == report["top1"].total
    assert refusals > 100
