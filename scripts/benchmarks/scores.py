"""Makes scores with a chosen hit rate, and works out the right answers with PyTorch."""

import math
from collections.abc import Iterator

import torch

from benchmarks.timing import Inputs

TYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f64": torch.float64,
    "i8": torch.int8,
    "u8": torch.uint8,
}
Shape = tuple[int, ...]  # the classes are axis 1


def title(shape: Shape, dtype: str) -> str:
    return " x ".join(f"{size:,}" for size in shape) + f" {dtype}"


def make_scores(shape: Shape, dtype: str, hit_rate: float, device: str) -> Inputs:
    """Random scores and labels. In `hit_rate` of the rows, the label gets the top score."""
    count = math.prod(shape)
    pattern = torch.randn(min(count, 10_000_019), device=device)  # a prime, so rows differ
    top = 8
    if not TYPES[dtype].is_floating_point:
        pattern, top = (pattern * 15 + 60).clamp(0, 126), 127
    scores = pattern.to(TYPES[dtype]).repeat(-(-count // len(pattern)))[:count].view(shape)
    labels = torch.randint(shape[1], (shape[0], 1, *shape[2:]), device=device)
    raised = torch.rand(labels.shape, device=device) < hit_rate
    if hit_rate < 1:  # spread evenly, so that a handful of rows has the stated rate too
        position = torch.arange(labels.numel(), device=device).view(labels.shape)
        raised = raised if labels.numel() > 100 else (position * hit_rate) % 1 < hit_rate
    scores.scatter_(1, labels, scores.gather(1, labels).masked_fill(raised, top))
    return [scores, labels.squeeze(1)]


def in_parts(*tensors: torch.Tensor) -> Iterator[Inputs]:
    rows = max(1, 2**25 // tensors[0][0].numel())
    return zip(*(tensor.split(rows) for tensor in tensors), strict=True)


def count_hits(scores: torch.Tensor, labels: torch.Tensor, k: int) -> int:
    classes = torch.arange(scores.shape[1], device=scores.device)
    classes = classes.view(-1, *[1] * (scores.ndim - 2))
    hits = 0
    for part, wanted in in_parts(scores, labels.unsqueeze(1)):
        target = part.gather(1, wanted)
        ahead = (part > target) | ((part == target) & (classes < wanted))
        hits += int((ahead.sum(1, dtype=torch.int32) < k).sum())
    return hits
