import csv
import json
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet

import ortmetrics as om
from support.models import (
    ALL_METRICS,
    DIGITS,
    DIGITS_DATA,
    SCALARS,
    counts,
    labelled,
    linear,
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
    with pytest.raises(om.DataError, match="format 2; upgrade"):
        om.Report.from_dict(content | {"format": 2})


def test_unlike_reports_do_not_merge():
    data = labelled(features=4)
    report = om.evaluate(linear(), data, "top1")
    for other, message in [
        (om.evaluate(linear(seed=1), data, "top1"), "different models"),
        (om.evaluate(linear(), data, "top2"), "different metrics"),
        (om.evaluate(linear(), data, "top1", ignore_index=0), "different ignore_index"),
    ]:
        with pytest.raises(om.DataError, match=message):
            report + other


def test_class_names_stay_text(tmp_path):
    model = save(passthrough("N, 5"), tmp_path, {"id2label": dict(enumerate(HOSTILE))})
    report = om.evaluate(model, DATA, "top1", details=True, per_sample=tmp_path / "rows.csv")
    report.save_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("data:image/svg") == 3
    assert "\x1b" not in str(report) and r"[red]x\x1b[2J" in str(report)
    with (tmp_path / "rows.csv").open() as file:
        assert {row["label_name"] for row in csv.DictReader(file)} == {*HOSTILE, "'=cmd|calc"} - {
            "=cmd|calc"
        }


def test_per_sample(tmp_path, device):
    data = labelled()
    data["labels"][3], data["x"][5] = -100, np.nan
    om.evaluate(
        passthrough("16, 5"), data, "top1", per_sample=tmp_path / "rows.parquet", device=device
    )
    table, stats = (
        parquet.read_table(tmp_path / "rows.parquet").to_pydict(),
        om.reference.label_stats(*data.values()),
    )
    assert table["sample"] == [i for i in range(200) if i != 3]
    for name in ("rank", "prediction"):
        assert table[name] == [None if i == 5 else getattr(stats, name)[i] for i in table["sample"]]
    np.testing.assert_allclose(table["nll"], stats.nll[table["sample"]], atol=1e-5)


def test_a_failed_run_leaves_no_per_sample_file(tmp_path):
    with pytest.raises(om.DataError):
        om.evaluate(
            passthrough(),
            [(np.eye(2), [0, 1]), (np.eye(2), [0, 9])],
            per_sample=tmp_path / "rows.csv",
        )
    assert not list(tmp_path.iterdir())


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
