"""Accuracy: full scans against the read limit, and top-k against its peers."""

import functools
import importlib.util
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from onnx import NodeProto, TensorProto, helper, parser

import ortmetrics as om
from benchmarks.scores import TYPES, Shape, count_hits, make_scores, title
from benchmarks.timing import Bench, Inputs, Result

FULL_SCANS: list[tuple[Shape, str]] = [
    ((25_000_000, 2), "f32"),
    ((25_000_000, 2), "i8"),
    ((6_000_000, 10), "f32"),
    ((3_000_000, 21), "f32"),
    ((600_000, 100), "f32"),
    ((50_000, 1000), "f32"),
    ((50_000, 1001), "f32"),
    ((1024, 50_257), "f32"),
    ((512, 128_256), "f32"),
    ((16, 4_000_000), "f32"),
    ((1, 64_000_000), "f32"),
    ((12, 21, 512, 512), "f32"),
    ((20, 21, 513, 513), "f16"),
    ((40, 21, 512, 512), "i8"),
    ((6, 150, 256, 256), "f32"),
    ((180, 1000, 700), "f16"),
    ((1_200_000, 23, 2), "f32"),
    ((60_000, 853, 5), "u8"),
    ((20_000, 1000, 3), "f32"),
    ((10_000_000, 10), "f16"),
    ((100_000, 1001), "f16"),
    ((2048, 50_257), "bf16"),
    ((25_000, 1001), "f64"),
    ((10_000_000, 21), "i8"),
    ((200_000, 1001), "u8"),
    ((4096, 50_257), "i8"),
    ((4096, 128_256), "f16"),
    ((250_000, 1000), "f32"),
    ((48, 21, 512, 512), "f32"),
]

TOP_K: dict[str, list[tuple[Shape, str, int]]] = {
    "cuda": [
        ((50_000, 1000), "f32", 1),
        ((50_000, 1000), "f32", 5),
        ((50_000, 1000), "f32", 100),
        ((8192, 21_840), "f16", 5),
        ((4096, 128_256), "f16", 1),
        ((4096, 128_256), "f16", 5),
        ((256, 1000), "f32", 5),
        ((8, 128_256), "f16", 1),
        ((1, 4_000_000), "f32", 1),
    ],
    "cpu": [
        ((50_000, 1000), "f32", 1),
        ((50_000, 1000), "f32", 5),
        ((50_000, 1000), "f32", 100),
        ((512, 128_256), "f32", 1),
        ((512, 128_256), "f32", 5),
        ((5_000_000, 10), "f32", 1),
        ((256, 1000), "f32", 5),
        ((8, 128_256), "f32", 1),
        ((1, 4_000_000), "f32", 1),
    ],
}

STOCK_GRAPHS = {
    "TopK": """
        k = Constant <value_ints = [{k}]> ()
        best, listed = TopK <sorted = 0> (in0, k)
        hit = Equal(listed, column)""",
    "ArgMax": """
        best = ArgMax <axis = 1> (in0)
        hit = Equal(best, column)""",
    "rank": """
        target = GatherElements <axis = 1> (in0, column)
        ahead = Greater(in0, target)
        ones = Cast <to = 1> (ahead)
        rank = ReduceSum(ones, one)
        k = Constant <value_float = {k}.0> ()
        hit = Less(rank, k)""",
}


def full_scans(bench: Bench) -> Iterator[Result]:
    for shape, dtype in FULL_SCANS:
        yield _measure(bench, "scan", shape, dtype, 1, 1.0)[0]


def random_scans(bench: Bench, count: int = 16) -> Iterator[Result]:
    """Fresh shapes on every run, so that cliffs between the tuned ones show."""
    for _ in range(count):
        dtype = random.choice(list(TYPES))
        elements = 250e6 / TYPES[dtype].itemsize
        classes = int(math.exp(random.uniform(math.log(2), math.log(random.choice([2e3, 4e6])))))
        inner = int(math.exp(random.uniform(0, math.log(min(3e5, elements / classes)))))
        tail = random.choice([(), (inner,)])
        shape = (math.ceil(elements / classes / math.prod(tail)), classes, *tail)
        yield _measure(bench, "random", shape, dtype, random.choice([1, 5, 100]), 1.0)[0]


def top_k(bench: Bench) -> Iterator[Result]:
    for shape, dtype, k in TOP_K[bench.device]:
        result, rotation, hits = _measure(bench, "top-k", shape, dtype, k, 0.75)
        check = functools.partial(_check_roughly, hits, shape[0])
        output = [helper.make_tensor_value_info("correct", TensorProto.FLOAT, [])]
        result.peers["stock ORT"] = min(
            bench.time_graph(_stock_nodes(name, k), output, rotation, check)
            for name in STOCK_GRAPHS
            if name != "ArgMax" or k == 1
        )
        for name, functions in _peers(bench, k).items():
            for function in functions:
                check(function(*rotation[0]))
            result.peers[name] = min(bench.time_function(f, rotation) for f in functions)
        yield result


def _measure(
    bench: Bench, suite: str, shape: Shape, dtype: str, k: int, hit_rate: float
) -> tuple[Result, list[Inputs], int]:
    scores, labels = inputs = make_scores(shape, dtype, hit_rate, bench.device)
    hits = labels.numel() if hit_rate == 1 else count_hits(scores, labels, k)

    def check(_accuracy: torch.Tensor, correct: torch.Tensor, total: torch.Tensor) -> None:
        assert (int(correct), int(total)) == (hits, labels.numel())

    rotation = bench.rotation(inputs)
    built = om.ops.accuracy("in0", "in1", top_k=k, axis=1)
    case = f"{title(shape, dtype)}, k={k}, {hits / labels.numel():.0%} hits"
    return bench.measure(suite, case, built, rotation, check), rotation, hits


def _check_roughly(hits: int, rows: int, correct: Any) -> None:
    assert abs(int(correct) - hits) <= rows / 500  # the peers break ties in their own ways


def _stock_nodes(name: str, k: int) -> list[NodeProto]:
    text = f"""peer () => () {{
        one = Constant <value_ints = [1]> ()
        column = Unsqueeze(in1, one)
        {STOCK_GRAPHS[name].format(k=k)}
        hits = Cast <to = 1> (hit)
        correct = ReduceSum <keepdims = 0> (hits)
    }}"""
    return list(parser.parse_graph(text).node)


def _peers(bench: Bench, k: int) -> dict[str, list[Callable[..., Any]]]:
    def by_top_k(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return (scores.topk(k, sorted=False).indices == labels[:, None]).sum()

    def by_argmax(scores: Any, labels: Any) -> Any:
        return (scores.argmax(1) == labels).sum()

    def by_rank(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return ((scores > scores.gather(1, labels[:, None])).sum(1) < k).sum()

    def by_numpy(scores: torch.Tensor, labels: torch.Tensor) -> Any:
        values, wanted = scores.numpy(), labels.numpy()
        if k == 1:
            return by_argmax(values, wanted)
        target = np.take_along_axis(values, wanted[:, None], 1)
        return (np.count_nonzero(values > target, 1) < k).sum()

    peers: dict[str, list[Callable[..., Any]]] = {
        "PyTorch": [by_top_k, by_argmax if k == 1 else by_rank]
    }
    if bench.compile_peers:
        torch.compiler.reset()
        peers["torch.compile"] = [torch.compile(by_rank, dynamic=False)]
    if bench.device == "cpu":
        peers["NumPy"] = [by_numpy]
        if importlib.util.find_spec("tensorflow"):
            peers["TensorFlow"] = [functools.partial(_by_tensorflow, k)]
    return peers


def _by_tensorflow(k: int, scores: torch.Tensor, labels: torch.Tensor) -> Any:
    import tensorflow as tf

    shared = tf.experimental.dlpack.from_dlpack(scores.__dlpack__())
    return tf.math.in_top_k(labels.numpy(), shared, k).numpy().sum()
