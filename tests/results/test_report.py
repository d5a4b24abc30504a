import base64
import copy
import csv
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import ortmetrics as om
from ortmetrics._metrics.sums import OVERRULED_ROWS
from support.models import (
    ALL_METRICS,
    DIGITS,
    DIGITS_DATA,
    SCALARS,
    counts,
    labelled,
    passthrough,
    run,
    save,
)

DATA = labelled() | {"site": np.arange(200) // 70}
HOSTILE = ["<script>alert(1)</script>", "=cmd|calc", "[red]x\x1b[2J", r"$\bad{$", "日本"]
FIXTURES = Path(__file__).parent / "format_1"


def test_shards_merge_through_json(tmp_path):
    options = {"metrics": ALL_METRICS, "group_by": "site"}
    whole = om.evaluate(passthrough(), DATA, **options)
    for number, rows in enumerate([slice(0, 90), slice(90, None)]):
        om.evaluate(passthrough(), {k: v[rows] for k, v in DATA.items()}, **options).save(
            tmp_path / f"{number}.json"
        )
    merged = sum(map(om.Report.load, tmp_path.iterdir()))
    assert counts(merged) == counts(whole) and merged.run.samples == 200
    assert (merged["confusion"].value == whole["confusion"].value).all()
    for name in SCALARS:
        assert merged[name].value == pytest.approx(whole[name].value, rel=1e-12)
        assert merged[name].interval == pytest.approx(whole[name].interval)
        assert merged.groups["1"][name].value == pytest.approx(
            whole.groups["1"][name].value, rel=1e-12
        )


def test_the_json_is_strict_and_keeps_infinities():
    report = om.evaluate(passthrough(), {"x": [[0, -np.inf]], "labels": [1]}, ["nll", "per_class"])
    content = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert content["metrics"]["per_class"]["value"]["recall"] == [None, 0]
    assert om.Report.from_dict(content)["nll"].value == np.inf
    with pytest.raises(om.DataError, match="format 3; upgrade"):
        om.Report.from_dict(content | {"format": 3})


def test_class_names_stay_text(tmp_path):
    model = save(passthrough("N, 5"), tmp_path, {"id2label": dict(enumerate(HOSTILE))})
    report = om.evaluate(model, DATA, "top1", details=True, per_sample=tmp_path / "rows.csv")
    report.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("data:image/svg") == 3
    assert "\x1b" not in str(report) and r"[red]x\x1b[2J" in str(report)
    with (tmp_path / "rows.csv").open() as file:
        names = {row["label_name"] for row in csv.DictReader(file)}
    assert names == {HOSTILE[0], "'=cmd|calc", r"[red]x\x1b[2J", *HOSTILE[3:]}


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_results_pickle(copied):
    report = om.evaluate(passthrough(), DATA, ALL_METRICS, group_by="site")
    comparison = om.compare(passthrough(), passthrough(), DATA, ALL_METRICS, group_by="site")
    for result in (report, comparison):
        assert copied(result) == result and str(copied(result) + result) == str(result + result)
        assert copied(result.groups) == result.groups and len(result.groups) == 3
        assert b"_metrics.definitions" not in pickle.dumps(result)  # data alone, no formulas
        assert copied(om.Interrupted(result)).result == result
    assert sum([comparison] * 3).agreement.total == 600


def test_the_gate_passes_equal_values_but_not_nan():
    hopeless = {"x": [[0, -np.inf], [0, 1]], "labels": [1, 0]}
    result = om.compare(passthrough(), passthrough(), hopeless, ["nll", "perplexity", "top1"])
    assert result["nll"].candidate.value == np.inf and result["top1"].candidate.value == 0
    assert result.failures(1) == result.failures(0.5) == []
    assert result.failures(1.1) == ["nll", "perplexity"]
    undefined = {"x": [[0, np.nan]], "labels": [1]}
    assert om.compare(passthrough(), passthrough(), undefined, "nll").failures(0.5) == ["nll"]


def test_long_names_are_never_printed_alike(tmp_path):
    edge = "a very long name that goes on and on, past forty characters"
    names = [f"{edge} 1", f"{edge} 2", f"{edge} x {edge}", f"{edge} y {edge}", f"{edge} 2"]
    model = save(passthrough("N, 5"), tmp_path, {"id2label": dict(enumerate(names))})
    data = labelled() | {"site": np.array(names[:4] * 50)}
    report = om.evaluate(model, data, ["top1", "per_class", "confusion"], group_by="site")
    _, _, groups, classes, confusion, *_ = str(report).split("\n\n")
    for table, count in ((groups, 4), (classes, 5), (confusion, 5)):
        assert len({row.split("  ")[0] for row in table.splitlines()[3:]}) == count

    report.save_html(tmp_path / "page.html")
    plot = re.search(r"base64,([^\"]*)", (tmp_path / "page.html").read_text())[1]
    ticks = re.findall(r"<!-- (a very.*) -->", base64.b64decode(plot).decode())
    assert len(ticks) == 10 and len(set(ticks)) == 5


def test_a_long_setting_is_cut_short_only_for_display():
    columns = [f"pixel{number}" for number in range(784)]
    content = om.evaluate(passthrough(), DATA, "top1").to_dict()
    content["settings"]["feature_columns"] = columns
    report = om.Report.from_dict(content)
    assert "'pixel2', ..., 'pixel782', 'pixel783'] (784 in all)" in str(report)
    assert report.to_dict()["settings"]["feature_columns"] == columns


def test_overruled_rows_get_a_note():
    report = om.evaluate(passthrough(), DATA, "top1")
    assert not report.notes
    report.sums[OVERRULED_ROWS] = np.float64(3)
    assert re.match("In 3 rows, the model's own label .* counts as the prediction", report.notes[0])


def test_format_1_files_still_open():
    """These files were saved by release 0.1.0. Never regenerate them."""
    stored, data = om.Report.load(FIXTURES / "report.json"), dict(np.load(DIGITS_DATA))
    saved = json.loads((FIXTURES / "report.json").read_text())
    assert stored.to_dict()["sums"] == saved["sums"] and list(stored.groups) == ["0", "1"]
    for name in SCALARS:
        assert stored[name].value == pytest.approx(saved["metrics"][name]["value"])
    fresh = om.evaluate(
        DIGITS, data | {"half": np.arange(540) % 2}, list(stored), group_by="half", device="cpu"
    )
    assert counts(stored + fresh) == (2 * stored["top1"].correct, 1080)

    model = FIXTURES / "grafted.onnx"
    assert (
        counts(om.evaluate(model, data, device="cpu")) == counts(stored)
        and om.validate(model, data).ok
    )
    for runtime in ("library", "stock"):
        assert run(model, data, runtime)["f1"] == pytest.approx(stored["f1"].value)
    assert run(om.attach(model, "top2"), data)["nll"] == pytest.approx(
        stored["nll"].value, rel=1e-4
    )
    assert (
        om.Comparison.load(FIXTURES / "comparison.json")["top1"].reference.correct
        == stored["top1"].correct
    )


def test_format_2_files_still_open():
    """Never regenerate these files: they also pin how a fingerprint is worked out."""
    folder = FIXTURES.with_name("format_2")
    stored = om.Report.load(folder / "report.json")
    comparison = om.Comparison.load(folder / "comparison.json")
    assert stored.to_dict()["sums"] == json.loads((folder / "report.json").read_text())["sums"]

    data = dict(np.load(DIGITS_DATA)) | {"half": np.arange(540) % 2}
    options = {"group_by": "half", "device": "cpu"}
    fresh = om.evaluate(folder / "grafted.onnx", data, list(stored), **options)
    merged = om.Report.load(FIXTURES / "report.json") + fresh + stored
    assert counts(merged) == (3 * 528, 3 * 540) and merged.groups["1"].run.samples == 3 * 270
    paired = comparison + om.compare(DIGITS, DIGITS, data, list(comparison), **options)
    assert paired.groups["1"].agreement.correct == 540


def test_a_file_that_a_reader_has_open_is_an_input_too(tmp_path):
    np.savez(path := tmp_path / "data.npz", **labelled())
    with np.load(path) as archive, pytest.raises(om.OptionError, match="overwrite an input"):
        om.evaluate(passthrough(), archive).save(path)
