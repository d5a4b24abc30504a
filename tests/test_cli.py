import json
import subprocess
import sys

import numpy as np
import pytest

from support.models import DIGITS, DIGITS_DATA, labelled, linear, save, scores_of


def ortmetrics(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "ortmetrics", *map(str, arguments)], capture_output=True, text=True
    )


def test_evaluate_writes_only_json_to_standard_output(tmp_path):
    data = dict(np.load(DIGITS_DATA))
    hits = (scores_of(DIGITS, data).argmax(1) == data["labels"])[:500].sum()
    flags = ["-m", "top1", "-m", "nll,f1", "--limit", 500, "--device", "cpu", "--json", "-"]
    done = ortmetrics(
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
        1,
        "CPUExecutionProvider",
        hits,
    )
    assert (
        len((tmp_path / "r.csv").read_text().splitlines()) == 501 and (tmp_path / "r.html").exists()
    )


def test_attach_then_validate(tmp_path):
    assert (
        "outputs: logits, top5"
        in ortmetrics("attach", DIGITS, tmp_path / "out.onnx", "-m", "top5").stdout
    )
    done = ortmetrics("validate", tmp_path / "out.onnx", DIGITS_DATA)
    assert done.returncode == 0 and "agrees with NumPy on 540 samples" in done.stdout


def test_the_gate_sets_the_exit_status(tmp_path):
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
        ([DIGITS, DIGITS_DATA, "--crop", "big"], "cannot read --crop"),
    ],
)
def test_bad_input_is_one_line_and_status_2(tmp_path, arguments, message):
    (tmp_path / "cut.onnx").write_bytes(DIGITS.read_bytes()[:5000])
    done = ortmetrics("evaluate", *(str(argument).format(tmp=tmp_path) for argument in arguments))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (
        2,
        "",
        1,
    ) and message in done.stderr


def test_info():
    assert all(
        word in ortmetrics("info").stdout for word in ("onnxruntime", "SIMD target", "CUDA kernels")
    )


def test_help_loads_nothing_heavy():
    code = "import sys, ortmetrics._cli; print(sorted({'numpy', 'onnx', 'onnxruntime'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
