"""`evaluate` against the model's bare forward passes, and against fetching the scores for NumPy.

Loading the model and opening its session are left out of every time.
"""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch

import ortmetrics as om
from benchmarks.scores import make_scores, title
from benchmarks.timing import Bench, Result, declare
from ortmetrics._engine.evaluation import Evaluation

Batches = Sequence[dict[str, Any]]

EVERY_METRIC = [
    "top1", "top5", "error1", "mrr", "ndcg10", "nll", "perplexity", "ece",
    "per_class", "balanced_accuracy", "f1", "miou", "confusion",
]  # fmt: skip


def parse(text: str, **weights: Any) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def evaluator(bench: Bench, model: Any, metrics: list[str], **options: Any) -> Evaluation:
    return Evaluation(
        [model], metrics, {"device": bench.device, "threads": torch.get_num_threads(), **options}
    )


def forward_passes(
    bench: Bench, session: ort.InferenceSession, batches: Batches
) -> Callable[[], None]:
    """Inputs come from the host, as they do for `evaluate`. The scores stay on the device."""

    def run() -> None:
        for batch in batches:
            binding = session.io_binding()
            for value in session.get_inputs():
                binding.bind_cpu_input(value.name, batch[value.name])
            binding.bind_output(session.get_outputs()[0].name, bench.device)
            session.run_with_iobinding(binding)

    return run


def all_metrics(bench: Bench) -> Iterator[Result]:
    """The graph that `attach` makes for every metric at once, against LabelStats alone."""
    sizes = [((50_000, 1000), "f32"), ((1024, 128_256), "f32")]
    if bench.device == "cuda":
        sizes[1:] = [((4096, 128_256), "f16"), ((16_384, 128_256), "f16")]
    for shape, dtype in sizes:
        scores, labels = inputs = make_scores(shape, dtype, 0.75, bench.device)
        built = om.ops.label_stats(*declare(inputs))
        alone = bench.time_graph([built.node], built.outputs, [inputs], lambda *_: None)
        kind = f"{'float' if dtype == 'f32' else 'float16'}[N, {shape[1]}]"
        model = parse(f"g ({kind} x) => ({kind} logits) {{ logits = Identity(x) }}")
        graph = om.attach(model, EVERY_METRIC, keep_outputs=False).graph
        for node in graph.node:
            node.input[:] = [{"x": "in0", "labels": "in1"}.get(name, name) for name in node.input]
        check = functools.partial(_check_top1, float((scores.argmax(1) == labels).double().mean()))
        ours = bench.time_graph(graph.node, graph.output[: len(EVERY_METRIC) - 2], [inputs], check)
        yield Result(
            "metrics",
            title(shape, dtype),
            scores.nbytes / 1e6,
            ours,
            alone,
            limit_name="LabelStats",
        )


def _check_top1(expected: float, top1: torch.Tensor, *_others: torch.Tensor) -> None:
    assert abs(float(top1) - expected) < 1e-6


def evaluate(bench: Bench) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    gpu = bench.device == "cuda"

    def noise(*shape: int) -> Any:
        return rng.standard_normal(shape, "f4")

    size = 64 if gpu else 2
    batch = {"x": noise(size, 3, 224, 224), "labels": rng.integers(1000, size=size)}
    yield _measure(
        bench, f"ResNet-18, batch {size}", _resnet(), [batch] * 40, ["top1", "top5", "nll"]
    )

    size = 8 if gpu else 1
    head = parse(
        """g (float[N, 32, 128, 128] x) => (float[N, 150, 512, 512] y) {
            small = Conv(x, w)
            y = Resize <mode = "linear"> (small, "", scales)
        }""",
        w=noise(150, 32, 1, 1),
        scales=np.float32([1, 1, 4, 4]),
    )
    batch = {
        "x": noise(size, 32, 128, 128),
        "labels": rng.integers(150, size=(size, 512, 512), dtype="u1"),
    }
    yield _measure(
        bench,
        f"segmentation head, {size} x 150 x 512 x 512",
        head,
        [batch] * (20 if gpu else 4),
        ["top1", "miou"],
    )

    size = 256 if gpu else 64
    items = parse(
        "g (float[N, 64] x) => (float[N, 1000000] y) { y = MatMul(x, w) }", w=noise(64, 10**6)
    )
    batch = {"x": noise(size, 64), "labels": rng.integers(10**6, size=size)}
    yield _measure(
        bench,
        f"recommender, {size} x 1,000,000",
        items,
        [batch] * (20 if gpu else 4),
        ["top1", "top10", "ndcg10"],
    )


def _resnet() -> onnx.ModelProto:
    import timm

    file = io.BytesIO()
    network, example = timm.create_model("resnet18").eval(), torch.zeros(1, 3, 224, 224)
    torch.onnx.export(
        network, (example,), file, input_names=["x"], dynamic_axes={"x": {0: "N"}}, dynamo=False
    )
    return onnx.load_from_string(file.getvalue())


def _measure(
    bench: Bench, case: str, model: onnx.ModelProto, batches: Batches, metrics: list[str]
) -> Result:
    session, scorer = bench.session(model), evaluator(bench, model, metrics)

    # Half of the labels are right, as a real model's might be.
    labels = batches[0]["labels"]
    labels[::2] = session.run(None, {"x": batches[0]["x"]})[0][::2].argmax(1)

    def by_numpy() -> int:
        """Top-1 alone, which flatters this peer."""
        (scores,) = session.run(None, {"x": batches[0]["x"]})
        return int((scores.argmax(1) == batches[0]["labels"]).sum())

    assert (
        abs(scorer.run(batches[:1])["top1"].correct - by_numpy())
        <= batches[0]["labels"].size // 10_000
    )
    bare = bench.median([forward_passes(bench, session, batches)]) / len(batches)
    ours = bench.median([lambda: scorer.run(batches)]) / len(batches)
    peers = {"session.run + NumPy": bench.median([by_numpy])}
    return Result("evaluate", case, batches[0]["x"].nbytes / 1e6, ours, bare, peers, "bare")
