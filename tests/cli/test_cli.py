import inspect
import json
import os
import signal
import subprocess
import sys
import warnings
from unittest import mock

import numpy as np
import onnxruntime as ort
import pytest
import typer

import ortmetrics as om
from ortmetrics import _cli
from support.models import DIGITS, DIGITS_DATA, labelled, linear, save, scores_of

# Sends the signal from inside the run, while the third batch is being read.
SIGNALLED = """
import itertools, os, sys
from ortmetrics import _cli
from ortmetrics._data.batches import BatchMaker

make, calls, number = BatchMaker.make, itertools.count(), int(sys.argv.pop(1))
def make_then_signal(*arguments):
    if next(calls) == 2:
        os.kill(os.getpid(), number)
    return make(*arguments)
BatchMaker.make = make_then_signal
_cli.main()
"""


def process(*arguments, start=("-m", "ortmetrics"), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, *start, *map(str, arguments)], **options)


@pytest.fixture
def ortmetrics(monkeypatch, capfd):
    """Runs a command in this process, which saves its imports."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(_cli, "gc", mock.Mock())
    warnings.simplefilter("ignore", DeprecationWarning)  # as Python does, and pytest does not

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ortmetrics", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            _cli.main()
        return subprocess.CompletedProcess(arguments, ending.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def keywords_of(ortmetrics, monkeypatch):
    """What a command passes to the Python call of its name."""

    def run(command, *arguments):
        given = {}

        def call(*_, **keywords):
            given.update(keywords)
            raise om.Error("far enough")

        monkeypatch.setattr(om, command, call, raising=False)
        assert "far enough" in ortmetrics(command, *arguments).stderr
        return given

    return run


def test_evaluate_writes_only_json_to_standard_output(tmp_path):
    data = dict(np.load(DIGITS_DATA))
    hits = (scores_of(DIGITS, data).argmax(1) == data["labels"])[:500].sum()
    flags = ["-m", "top1", "-m", "nll,f1", "--limit", 500, "--device", "cpu", "--json", "-"]
    done = process(
        "evaluate",
        DIGITS,
        DIGITS_DATA,
        *flags,
        "--html",
        tmp_path / "r.html",
        "--per-sample",
        tmp_path / "r.csv",
    )
    report = json.loads(done.stdout)
    assert done.returncode == 0 and f"{hits}/500" in done.stderr and "\x1b" not in done.stderr
    assert (report["format"], report["provider"], report["metrics"]["top1"]["correct"]) == (
        2,
        "CPUExecutionProvider",
        hits,
    )
    assert (
        len((tmp_path / "r.csv").read_text().splitlines()) == 501 and (tmp_path / "r.html").exists()
    )


def test_attach_then_validate(ortmetrics, tmp_path):
    assert (
        "outputs: logits, top5"
        in ortmetrics("attach", DIGITS, tmp_path / "out.onnx", "-m", "top5").stdout
    )
    done = ortmetrics("validate", tmp_path / "out.onnx", DIGITS_DATA)
    assert done.returncode == 0 and "agrees with NumPy on 540 samples" in done.stdout


def test_the_gate_sets_the_exit_status(ortmetrics, tmp_path):
    good, bad = save(linear(), tmp_path), save(linear(seed=1), tmp_path, name="bad.onnx")
    x = labelled(features=4)["x"]
    np.savez(tmp_path / "d.npz", x=x, labels=scores_of(good, {"x": x}).argmax(1))
    assert (
        ortmetrics("compare", good, good, tmp_path / "d.npz", "--min-ratio", 0.99).returncode == 0
    )
    failed = ortmetrics("compare", good, bad, tmp_path / "d.npz", "--min-ratio", 0.99)
    assert failed.returncode == 1 and "McNemar" in failed.stdout and "FAILED" in failed.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{tmp}/cut.onnx", DIGITS_DATA], "cut.onnx is not an ONNX model, or is truncated"),
        ([DIGITS, "{tmp}/none.csv"], "none.csv: No such file"),
        ([DIGITS, DIGITS_DATA, "--label-column", "y\x1b"], r"no column 'y\x1b'"),
        ([DIGITS, DIGITS_DATA, "--json", DIGITS_DATA], "would overwrite an input"),
        ([DIGITS, DIGITS_DATA, "--json", "{tmp}/cut.onnx/r.json"], "cannot write"),
        ([DIGITS, DIGITS_DATA, "--json", "{tmp}/r", "--html", "{tmp}/a/../r"], "another output"),
        ([DIGITS, DIGITS_DATA, "--crop", "big"], "cannot read --crop"),
        ([DIGITS, DIGITS_DATA, "--json", "--no-shift-labels"], "--json needs a value"),
        ([DIGITS, DIGITS_DATA, "--output", "--limit=5"], "--output needs a value"),
        ([DIGITS, DIGITS_DATA, "--group-by", "-m"], "--group-by needs a value"),
        ([DIGITS, DIGITS_DATA, "--feature-columns", "a,,b"], "has an empty name"),
        ([DIGITS, DIGITS_DATA, "--provider-option", "use_tf32"], "it takes KEY=VALUE"),
        ([DIGITS, DIGITS_DATA, "--session-option=a=1", "--session-option=a=2"], "two values"),
        ([DIGITS, DIGITS_DATA, "--session-option", "a" * 9999 + "=1"], "refuses"),
        ([DIGITS, DIGITS_DATA, "--graph-optimization", "some"], "the choices are 'disable'"),
    ],
)
def test_bad_input_is_one_line_and_status_2(ortmetrics, tmp_path, arguments, message):
    (tmp_path / "cut.onnx").write_bytes(DIGITS.read_bytes()[:5000])
    done = ortmetrics("evaluate", *(str(argument).format(tmp=tmp_path) for argument in arguments))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (
        2,
        "",
        1,
    ) and message in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-ratio", 0.9], "the labels"),
        (["--min-ratio", 0.9, "-m", "confusion,curve"], "needs a metric that is one number"),
        (["--min-ratio", "inf"], "must be finite"),
    ],
)
def test_a_gate_that_cannot_judge_fails_before_the_run(ortmetrics, tmp_path, flags, message):
    model = save(linear(), tmp_path)
    np.savez(tmp_path / "d.npz", x=labelled(features=4)["x"])
    done = ortmetrics("compare", model, model, tmp_path / "d.npz", *flags)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.parametrize("flag", ["--json", "--html", "--per-sample"])
def test_no_output_replaces_a_file_beside_the_model(ortmetrics, tmp_path, flag):
    model = save(linear(), tmp_path, {"id2label": dict(enumerate("abcde"))})
    np.savez(tmp_path / "d.npz", **labelled(features=4))
    os.link(tmp_path / "config.json", tmp_path / "linked")
    done = ortmetrics("evaluate", model, tmp_path / "d.npz", flag, tmp_path / "linked")
    assert (done.returncode, done.stdout) == (2, "") and "overwrite an input" in done.stderr
    assert "id2label" in (tmp_path / "linked").read_text()


@pytest.mark.parametrize("failing", ["--json", "--html", "--per-sample"])
def test_one_failed_output_costs_no_other(ortmetrics, tmp_path, failing):
    paths = {flag: tmp_path / flag[2:] for flag in ("--json", "--html", "--per-sample")}
    paths[failing] = "/dev/full"
    done = ortmetrics("evaluate", DIGITS, DIGITS_DATA, *(f"{f}={p}" for f, p in paths.items()))
    assert done.returncode == 2 and "528/540" in done.stdout and "No space left" in done.stderr
    assert [file.stat().st_size > 1000 for file in tmp_path.iterdir()] == [True, True]


def test_a_closed_standard_output_loses_nothing(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for options in ({"stdout": writer}, {"preexec_fn": lambda: os.close(1)}):
        done = process("evaluate", DIGITS, DIGITS_DATA, "--json", tmp_path / "r.json", **options)
        assert (done.returncode, done.stderr) == (0, "")
        assert om.Report.load(tmp_path / "r.json")["top1"].correct == 528
        (tmp_path / "r.json").unlink()
    os.close(writer)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_the_result_so_far(tmp_path, number):
    outputs = ["--json", tmp_path / "r.json", "--per-sample", tmp_path / "r.csv"]
    done = process(
        *(int(number), "evaluate", DIGITS, DIGITS_DATA, "--batch-size", 10, *outputs),
        start=("-c", SIGNALLED),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    )
    assert done.returncode == 128 + number and "PARTIAL" in done.stdout
    report = om.Report.load(tmp_path / "r.json")
    assert report.partial and report.run.samples == 20
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 21
    assert sorted(file.name for file in tmp_path.iterdir()) == ["r.csv", "r.json"]


def test_every_python_keyword_is_a_flag():
    commands = typer.main.get_command(_cli.app).commands
    wanted = set(inspect.signature(om.validate).parameters) - {"model", "data"} - {"progress"} | {
        "metrics"
    }
    for name in ("evaluate", "compare", "validate"):
        flags = {flag for option in commands[name].params for flag in option.opts}
        assert {"--" + keyword.replace("_", "-") for keyword in wanted} <= flags


def test_flags_do_not_abbreviate(ortmetrics):
    done = ortmetrics("evaluate", DIGITS, DIGITS_DATA, "--feature-column", "a")
    assert done.returncode == 2 and "No such option" in done.stderr


def test_flags_become_keywords(keywords_of, tmp_path):
    given = keywords_of(
        *("evaluate", DIGITS, DIGITS_DATA, "--classes", 'cat,"ant, emmet"', "--axis", -1),
        *("--feature-columns", "b, a", "--feature-columns", "c"),
        *("--text-columns", "premise", "--text-column", "hypothesis"),
        *("--provider", "CUDAExecutionProvider", "--provider", "CPUExecutionProvider"),
        *("--provider-option", "use_tf32=0", "--provider-option", "path=a=b,c"),
        *("--graph-optimization", "basic", "--session-option", "session.x64quantprecision=1"),
    )
    assert given["classes"] == ["cat", "ant, emmet"] and given["axis"] == -1
    assert given["feature_columns"] == ["b", "a", "c"]
    assert given["text_columns"] == ["premise", "hypothesis"]
    assert given["providers"] == ["CUDAExecutionProvider", "CPUExecutionProvider"]
    assert given["provider_options"] == {"use_tf32": "0", "path": "a=b,c"}
    session = given["session_options"]
    assert session.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert session.get_session_config_entry("session.x64quantprecision") == "1"

    (file := tmp_path / "a,b.txt").touch()
    assert keywords_of("attach", DIGITS, tmp_path / "out", "--classes", file)["classes"] == file


def test_runtime_and_image_flags_reach_the_run(ortmetrics, keywords_of):
    flags = ["--provider", "CPUExecutionProvider", "--graph-optimization", "disable", "--json", "-"]
    flags += ["--session-option", "session.x64quantprecision=1", "--session-option", "misspelt=1"]
    done = ortmetrics("evaluate", DIGITS, DIGITS_DATA, *flags)
    assert "warning: the session option 'misspelt' is not" in done.stderr
    assert json.loads(done.stdout)["settings"]["session_options"] == {
        "graph_optimization_level": "ORT_DISABLE_ALL",
        "session.x64quantprecision": "1",
    }
    given = keywords_of("evaluate", DIGITS, DIGITS_DATA, "--channel-order", "BGR")
    assert given["preprocessing"] == om.Preprocessing(channel_order="BGR")


def test_info(ortmetrics):
    assert all(
        word in ortmetrics("info").stdout for word in ("onnxruntime", "SIMD target", "CUDA kernels")
    )


def test_help_loads_nothing_heavy():
    code = "import sys, ortmetrics._cli; print(sorted({'numpy', 'onnx', 'onnxruntime'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_version(ortmetrics):
    result = ortmetrics("--version")
    assert result.returncode == 0 and om.__version__ in result.stdout
