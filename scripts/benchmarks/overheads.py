"""What our own work adds where the model's is small: a command, a request, a comparison."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ortmetrics as om
from benchmarks import texts
from benchmarks.timing import Bench, Result

MODELS = Path(__file__).parents[2] / "models"
DIGITS = MODELS / "digits.onnx"
FOUR_METRICS = ["top1", "top5", "nll", "f1"]


def overheads(bench: Bench) -> Iterator[Result]:
    with np.load(MODELS / "digits_test.npz") as file:
        data = dict(file)
    yield _command(bench, data)
    yield _request(bench, data)
    yield _comparison(bench)


def _command(bench: Bench, data: dict[str, np.ndarray]) -> Result:
    rows = {name: column[:3] for name, column in data.items()}
    path = bench.prepared("three.npz", lambda draft: np.savez(draft, **rows))

    def timed(*arguments: object) -> float:
        command = [sys.executable, *map(str, arguments)]
        return bench.median([lambda: subprocess.run(command, check=True, capture_output=True)])

    ours = timed("-m", "ortmetrics", "evaluate", DIGITS, path)
    limit = timed("-c", "import onnx, onnxruntime")
    return Result("overheads", "the command line on three rows", 0, ours, limit, {}, "imports")


def _request(bench: Bench, data: dict[str, np.ndarray]) -> Result:
    row = {name: column[:1] for name, column in data.items()}
    bare, grafted = bench.session(DIGITS), bench.session(om.attach(DIGITS, FOUR_METRICS))
    pixels = {"pixels": row["pixels"]}
    logits, top1, *_ = grafted.run(None, row)
    assert top1 == (logits.argmax() == row["labels"][0])
    ours = bench.median([lambda: grafted.run(None, row)])
    limit = bench.median([lambda: bare.run(None, pixels)])
    return Result("overheads", "one request, four metrics on digits", 0, ours, limit, {}, "bare")


def _comparison(bench: Bench) -> Result:
    model, path = texts.files(bench, "sentences")
    # compare turns TF32 off, so that it cannot hide a candidate's loss.
    exact = {"provider_options": {"use_tf32": 0}} if bench.device == "cuda" else {}
    options = {"limit": 8000 if bench.device == "cuda" else 256, **exact}

    def compare() -> int:
        return om.compare(model, model, path, device=bench.device, **options)[
            "top1"
        ].candidate.correct

    def evaluate_each() -> int:
        bench.evaluate(model, path, **options)
        return bench.evaluate(model, path, **options)

    case = f"compare, {options['limit']:,} sentences, BERT-base"
    return bench.race("overheads", case, compare, {"two evaluate runs": evaluate_each})
