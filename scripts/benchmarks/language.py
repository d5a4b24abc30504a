"""Language models with random weights: GPT-2's overhead, and a large head's time and memory."""

import functools
import re
import runpy
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from benchmarks.end_to_end import evaluator, forward_passes, parse
from benchmarks.timing import Bench, Result

VOCABULARY = 128_256


def language_models(bench: Bench) -> Iterator[Result]:
    if bench.device == "cuda":
        yield from _large_head(bench, 16_384, 2048, "float16")
        yield _gpt2(bench)
    else:
        yield from _large_head(bench, 1024, 64, "float")


def _gpt2(bench: Bench) -> Result:
    import transformers as hf

    network = hf.AutoModelForCausalLM.from_config(hf.GPT2Config(), attn_implementation="eager")
    with tempfile.TemporaryDirectory() as folder:
        export = runpy.run_path(str(Path(__file__).parents[2] / "models" / "export.py"))
        export["export_transformer"](network.half(), Path(folder) / "model.onnx")
        model = onnx.load(Path(folder) / "model.onnx")
    ids = np.random.default_rng(0).integers(50_257, size=(480, 1024))
    batches = [
        {"input_ids": part, "attention_mask": np.ones_like(part)} for part in np.split(ids, 60)
    ]
    session = bench.session(model)
    scorer = evaluator(bench, model, ["perplexity", "top1", "top5"], window=1024)

    logits = torch.from_numpy(session.run(None, batches[0])[0]).to(bench.device)[:, :-1].float()
    loss = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), torch.from_numpy(ids[:8, 1:]).flatten().to(bench.device)
    )
    assert np.isclose(scorer.run(ids[:8].ravel())["perplexity"].value, float(loss.exp()), rtol=1e-3)
    bare = bench.median([forward_passes(bench, session, batches)]) / len(batches)
    ours = bench.median([lambda: scorer.run(ids.ravel())]) / len(batches)
    peers = {"session.run": bench.median([lambda: session.run(None, batches[0])])}
    return Result(
        "language", "GPT-2 f16, 8 x 1,024 tokens", logits.nbytes / 2e6, ours, bare, peers, "bare"
    )


def _large_head(bench: Bench, tokens: int, width: int, kind: str) -> Iterator[Result]:
    dtype = torch.float16 if kind == "float16" else torch.float32
    weights = (torch.randn(width, VOCABULARY, device=bench.device) / width**0.5).to(dtype)
    inputs = f"{kind}[N, {width}] x"
    model = parse(
        f"g ({inputs}) => ({kind}[N, {VOCABULARY}] y) {{ y = MatMul(x, w) }}",
        w=weights.cpu().numpy(),
    )
    for count, repeats in ((tokens, 10), (10 * tokens, 1)):
        x = torch.randn(count, width, device=bench.device).to(dtype)
        labels = torch.randint(VOCABULARY, (count,), device=bench.device)
        scorer = evaluator(bench, model, ["perplexity", "top1"])
        exact = torch.nn.functional.cross_entropy((x[:8] @ weights).float(), labels[:8]).exp()
        assert np.isclose(
            scorer.run([(x[:8], labels[:8])])["perplexity"].value, float(exact), rtol=1e-2
        )
        ours, memory = _time_and_memory(
            bench, functools.partial(scorer.run, [(x, labels)] * repeats)
        )
        ours /= repeats
        product = bench.time_function(lambda part: part @ weights, [[x[:tokens]]]) * count / tokens
        case = f"head, {count:,} x {width:,} x {VOCABULARY:,} {kind}"
        result = Result(
            "language", case, count * VOCABULARY * dtype.itemsize / 1e6, ours, product, {}, "MatMul"
        )
        result.note = f"{memory:.2f} GiB extra"
        if count == tokens:
            result.peers["stock ORT"], memory = _stock_loss(bench, model, inputs, kind, x, labels)
            result.note += f"; stock ORT {memory:.2f} GiB"
        yield result


def _stock_loss(
    bench: Bench,
    model: onnx.ModelProto,
    inputs: str,
    kind: str,
    x: torch.Tensor,
    labels: torch.Tensor,
) -> tuple[float, float]:
    from ortmetrics._runtime.arrays import gpu_value

    stock = parse(
        f"g ({inputs}, int64[N] labels) => ({kind} loss) "
        "{ y = MatMul(x, w) loss = SoftmaxCrossEntropyLoss(y, labels) }"
    )
    stock.graph.initializer.extend(model.graph.initializer)
    session = bench.session(stock)
    feeds = {
        n: gpu_value(t) if t.is_cuda else t.numpy() for n, t in {"x": x, "labels": labels}.items()
    }
    return _time_and_memory(bench, lambda: session.run(None, feeds))


def _time_and_memory(bench: Bench, call: Callable[[], Any]) -> tuple[float, float]:
    """The memory is the growth in GiB, of the GPU's arena or the process's peak."""

    def used() -> int:
        if bench.device == "cuda":
            return -torch.cuda.mem_get_info()[0]
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10

    if bench.device == "cpu":
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = used()
    return bench.median([call]), (used() - before) / 2**30
