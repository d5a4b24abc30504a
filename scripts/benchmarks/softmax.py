"""LabelStats and Divergence against PyTorch."""

import functools
from collections.abc import Iterator

import torch
from torch.nn import functional

import ortmetrics as om
from benchmarks.scores import TYPES, Shape, in_parts, make_scores, title
from benchmarks.timing import Bench, Inputs, Result, declare

COMMON: list[tuple[Shape, str]] = [
    ((512, 128_256), "f32"),
    ((50_000, 1000), "f32"),
    ((16, 4_000_000), "f32"),
    ((5_000_000, 10), "f32"),
    ((12, 21, 512, 512), "f32"),
]
HALVES: dict[str, list[tuple[Shape, str]]] = {
    "cuda": [((4096, 128_256), "f16"), ((4096, 50_257), "bf16"), ((100_000, 1001), "f16")],
    "cpu": [((1024, 128_256), "f16")],
}


def label_stats(bench: Bench) -> Iterator[Result]:
    for shape, dtype in HALVES[bench.device] + COMMON:
        inputs = make_scores(shape, dtype, 0.75, bench.device)
        rotation = bench.rotation(inputs)
        built = om.ops.label_stats(*declare(inputs), axis=1)
        check = functools.partial(_check_stats, inputs)
        result = bench.measure(
            "LabelStats", f"{title(shape, dtype)}, 75% hits", built, rotation, check
        )
        result.peers["cross_entropy"] = bench.time_function(functional.cross_entropy, rotation)
        yield result


def divergence(bench: Bench) -> Iterator[Result]:
    same_types = [(shape, dtype, dtype) for shape, dtype in HALVES[bench.device] + COMMON]
    for shape, dtype, other in [*same_types, ((1024, 50_257), "f32", "f16")]:
        reference = make_scores(shape, dtype, 0.75, bench.device)[0]
        inputs = [reference, (reference * 0.9).to(TYPES[other])]
        rotation = bench.rotation(inputs)
        built = om.ops.divergence(*declare(inputs), axis=1)
        case = title(shape, dtype if dtype == other else f"{dtype} and {other}")
        result = bench.measure(
            "Divergence", case, built, rotation, functools.partial(_check_kl, inputs)
        )
        result.peers["PyTorch"] = bench.time_function(_kl_and_agreement, rotation)
        yield result


def _kl_and_agreement(a: torch.Tensor, b: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    terms = functional.kl_div(b.log_softmax(1), a.log_softmax(1), reduction="none", log_target=True)
    return terms.sum(1), a.argmax(1) == b.argmax(1)


def _check_stats(inputs: Inputs, *outputs: torch.Tensor) -> None:
    scores, labels, prediction, nll = next(in_parts(*inputs, *outputs[2:4]))
    assert torch.equal(prediction, scores.argmax(1))
    exact = functional.cross_entropy(scores.double(), labels, reduction="none")
    assert torch.allclose(nll.double(), exact, atol=1e-5)


def _check_kl(inputs: Inputs, *outputs: torch.Tensor) -> None:
    a, b, kl, agree = next(in_parts(*inputs, *outputs))
    exact_kl, exact_agree = _kl_and_agreement(a.double(), b.double())
    assert torch.allclose(kl.double(), exact_kl, atol=1e-5)
    assert torch.equal(agree, exact_agree)
