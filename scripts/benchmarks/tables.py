"""A table of features through a linear model, from its file to the count of correct rows."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
from pyarrow import compute, csv, json, parquet

from benchmarks.end_to_end import parse
from benchmarks.timing import Bench, Result

ROWS, FEATURES, CLASSES = 1_000_000, 30, 10
NAMES = [f"f{column}" for column in range(FEATURES)]
WEIGHTS = np.random.default_rng(0).standard_normal((FEATURES, CLASSES), "f4")


def wide_tables(bench: Bench) -> Iterator[Result]:
    for name, (_, read) in FORMATS.items():
        model, path = files(bench, name)
        yield bench.race(
            "tables",
            f"{ROWS:,} x {FEATURES}, {name}",
            functools.partial(bench.evaluate, model, path),
            {"PyArrow + session.run": functools.partial(_script, bench, model, read, path)},
            slack=ROWS // 10_000,
        )


def files(bench: Bench, suffix: str) -> tuple[Path, Path]:
    graph = f"g (float[N, {FEATURES}] x) => (float[N, {CLASSES}] y) {{ y = MatMul(x, w) }}"
    model = bench.prepared("linear.onnx", lambda path: onnx.save(parse(graph, w=WEIGHTS), path))
    write = FORMATS[suffix][0]
    return model, bench.prepared(f"table.{suffix}", lambda path: write(_table(), path))


def _script(bench: Bench, model: Path, read: Callable[[Path], pa.Table], path: Path) -> int:
    table = read(path)
    features = np.column_stack([table[name].to_numpy() for name in NAMES]).astype(np.float32)
    (scores,) = bench.session(model).run(None, {"x": features})
    return int((scores.argmax(1) == table["label"].to_numpy()).sum())


@functools.cache
def _table() -> pa.Table:
    rng = np.random.default_rng(1)
    features = rng.standard_normal((FEATURES, ROWS)).round(6)
    labels = (features.T @ WEIGHTS + rng.standard_normal((ROWS, CLASSES))).argmax(1)
    return pa.table({**dict(zip(NAMES, features, strict=True)), "label": labels})


def _write_json_lines(table: pa.Table, path: Path) -> None:
    pieces = []
    for position, name in enumerate(table.column_names):
        pieces += [f'{", " if position else "{"}"{name}": ', table[name].cast(pa.string())]
    lines = compute.binary_join_element_wise(*pieces, "}\n", "")
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines.to_pylist())


FORMATS = {
    "csv": (csv.write_csv, csv.read_csv),
    "parquet": (parquet.write_table, parquet.read_table),
    "jsonl": (_write_json_lines, json.read_json),
}
