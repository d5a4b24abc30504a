"""SparseToDense against every correct scatter-add. Stock ScatterND loses updates on the CPU."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from onnx import parser

import ortmetrics as om
from benchmarks.timing import Bench, Result, declare

# (indices, row width or None for scalars, output rows, skewed, deterministic)
CASES = [
    (2**20, 64, 100_000, False, True),
    (2**20, 64, 100_000, True, True),
    (400_009, 48, 30_011, False, True),
    (2**24, None, 1000, False, True),
    (2**24, None, 1000, True, True),
    (2**24, None, 2**22, False, True),
    (2**24, None, 2**22, False, False),
]


def scatter_add(bench: Bench) -> Iterator[Result]:
    for case in CASES:
        yield _measure(bench, *case)


def _measure(
    bench: Bench, count: int, width: int | None, rows: int, skewed: bool, deterministic: bool
) -> Result:
    rng = np.random.default_rng()
    drawn = (rng.zipf(1.2, count) - 1) % rows if skewed else rng.integers(rows, size=count)
    tail = [width] if width else []
    inputs = [
        torch.from_numpy(drawn).to(bench.device),
        torch.randn(count, *tail, device=bench.device),
    ]
    rotation = bench.rotation(inputs)

    def index_add(indices: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        return values.new_zeros(rows, *tail).index_add_(0, indices, values)

    check = functools.partial(_check, index_add(inputs[0], inputs[1].double()))
    built = om.ops.sparse_to_dense(
        *declare(inputs), output_first_dim=rows, deterministic=deterministic
    )
    case = f"{count:,} x {width or 1} into {rows:,}, {'Zipf 1.2' if skewed else 'uniform'}"
    result = bench.measure(
        "SparseToDense", case + ", atomics" * (not deterministic), built, rotation, check
    )

    result.peers["index_add_"] = bench.time_function(index_add, rotation)
    stock = parser.parse_graph(_stock_graph(bench.device, rows, tail))
    result.peers["stock ORT"] = bench.time_graph(stock.node, built.outputs, rotation, check)
    if bench.device == "cuda":
        torch.use_deterministic_algorithms(True)
        result.peers["deterministic index_add_"] = bench.time_function(index_add, rotation)
        torch.use_deterministic_algorithms(False)
    elif not width:
        result.peers["bincount"] = bench.time_function(
            lambda indices, values: np.bincount(indices.numpy(), values.numpy(), rows), rotation
        )
    return result


def _check(exact: torch.Tensor, dense: torch.Tensor) -> None:
    assert (dense - exact).norm() <= 1e-4 * exact.norm()


def _stock_graph(device: str, rows: int, tail: list[int]) -> str:
    if device == "cuda":
        scatter = 'dense = ScatterND <reduction = "add"> (zeros, column, in1)'
    else:
        scatter = f"""shape = Shape(in1)
            targets = Expand({"column" if tail else "in0"}, shape)
            dense = ScatterElements <reduction = "add"> (zeros, targets, in1)"""
    return f"""peer () => () {{
        dims = Constant <value_ints = {[rows, *tail]}> ()
        zeros = ConstantOfShape(dims)
        one = Constant <value_ints = [1]> ()
        column = Unsqueeze(in0, one)
        {scatter}
    }}"""
