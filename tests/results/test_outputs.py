"""Output files: they replace no input, keep links and modes, and never cost the report."""

import os
import pickle
import stat

import numpy as np
import onnx
import pytest
from pyarrow import csv, parquet

import ortmetrics as om
from ortmetrics._engine import per_sample
from ortmetrics._files import check_outputs, replacing
from support.models import counts, labelled, linear, passthrough, save

DATA = labelled(features=4)
FULL_DISK = "/dev/full"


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


@pytest.fixture
def model(tmp_path):
    path = save(linear(), tmp_path, {"id2label": dict(enumerate("abcde"))})
    onnx.save(linear(), path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


@pytest.mark.parametrize("name", ["model.onnx", "weights", "config.json"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_replaces_a_file_that_the_run_read(model, tmp_path, name, link):
    target, before = tmp_path / name, (tmp_path / name).read_bytes()
    if link:
        link(target, target := tmp_path / "link.csv")
    report, other = om.evaluate(model, DATA), om.evaluate(linear(), DATA, ["top1", "nll"])
    for write in (
        lambda path: om.evaluate(model, DATA, per_sample=path),
        report.save,
        report.save_html,
        (report + report).save,
        pickle.loads(pickle.dumps(report)).save,
        om.compare(model, linear(), DATA).save,
        om.compare(linear(), model, DATA).save,
    ):
        with pytest.raises(om.OptionError, match="would overwrite an input"):
            write(target)
    assert (tmp_path / name).read_bytes() == before and counts(other) == counts(report)
    assert "config.json" not in str(report.to_dict())


def test_a_link_is_written_through_and_the_mode_is_kept(tmp_path):
    real, link, dangling = tmp_path / "real", tmp_path / "link.csv", tmp_path / "dangling"
    real.touch(0o640)
    link.symlink_to("real")
    dangling.symlink_to("new/report.json")
    report = om.evaluate(linear(), DATA, per_sample=link)
    assert csv.read_csv(real).num_rows == 200
    for path in (link, dangling):
        report.save(path)
        assert path.is_symlink() and om.Report.load(path.resolve()) == report
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755])
def test_the_draft_is_never_more_readable_than_the_file(tmp_path, mode):
    path = tmp_path / ("long" * 63)
    path.touch()
    path.chmod(mode)
    with replacing(path) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) & ~mode == 0
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_outputs_that_cannot_all_be_written_are_refused(tmp_path):
    (tmp_path / "old").touch()
    os.link(tmp_path / "old", tmp_path / "hard")
    (tmp_path / "soft").symlink_to("new")
    (tmp_path / "loop").symlink_to("loop")
    for names in ("new soft", "old hard", "new new/inner", "loop", "old/inner", ".", "x" * 300):
        with pytest.raises(om.OptionError, match="cannot write|another output"):
            check_outputs([tmp_path / name for name in names.split()])


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("rows_at_once", [16, 1000])
def test_a_per_sample_file_that_fails_leaves_the_report(
    tmp_path, monkeypatch, suffix, rows_at_once
):
    monkeypatch.setattr(per_sample, "_ROWS_AT_ONCE", rows_at_once)
    path = tmp_path / f"rows{suffix}"
    path.symlink_to(FULL_DISK)
    with pytest.warns(UserWarning, match="per-sample file was not saved: .*No space left"):
        report = om.evaluate(linear(), DATA, per_sample=path, batch_size=8)
    assert counts(report) == counts(om.evaluate(linear(), DATA))
    assert any(note.startswith(per_sample.NOT_WRITTEN) for note in report.notes)


def test_an_interrupt_before_any_batch_keeps_the_old_per_sample_file(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "rows.csv").write_text("old")
    monkeypatch.setattr("ortmetrics._engine.feed.Feed.run", interrupt)
    with pytest.raises(om.Interrupted):
        om.evaluate(linear(), DATA, per_sample=tmp_path / "rows.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("rows_at_once", "row_groups"), [(per_sample._ROWS_AT_ONCE, 1), (64, 4)])
def test_small_batches_share_a_row_group(tmp_path, monkeypatch, rows_at_once, row_groups):
    whole, single = tmp_path / "whole.parquet", tmp_path / "single.parquet"
    om.evaluate(passthrough(), labelled(), per_sample=whole)
    monkeypatch.setattr(per_sample, "_ROWS_AT_ONCE", rows_at_once)
    om.evaluate(passthrough(), labelled(), per_sample=single, batch_size=1)
    assert parquet.read_metadata(single).num_row_groups == row_groups
    columns = ["sample", "label", "prediction", "rank"]
    assert parquet.read_table(single, columns=columns) == parquet.read_table(whole, columns=columns)


def test_one_side_of_a_comparison_spares_the_other_model(model):
    with pytest.raises(om.OptionError, match="would overwrite an input"):
        om.compare(linear(), model, DATA).reference.save(model)


def test_a_file_that_the_data_opens_late_is_not_replaced(tmp_path):
    def batches():
        with (tmp_path / "rows.csv").open():
            yield DATA

    (tmp_path / "rows.csv").write_text("kept")
    with pytest.raises(om.OptionError, match="would overwrite an input"):
        om.evaluate(linear(), batches(), per_sample=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == "kept"


def test_a_redirected_stream_keeps_its_earlier_lines(tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("earlier", file=log, flush=True)
        om.evaluate(linear(), DATA).save(f"/dev/fd/{log.fileno()}")
        print("later", file=log)
    text = (tmp_path / "log").read_text()
    assert text.startswith("earlier\n{") and text.endswith("later\n")
