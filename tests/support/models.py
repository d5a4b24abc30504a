"""Small models in ONNX's text syntax, and data for them."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

import ortmetrics as om

REPOSITORY = Path(__file__).parents[2]
DIGITS = REPOSITORY / "models" / "digits.onnx"
DIGITS_DATA = REPOSITORY / "models" / "digits_test.npz"
SCALARS = [
    "top1",
    "top3",
    "error1",
    "mrr",
    "ndcg3",
    "nll",
    "perplexity",
    "ece",
    "balanced_accuracy",
    "f1",
    "miou",
]
ALL_METRICS = [*SCALARS, "per_class", "confusion", "curve"]


def parse(text, opset=18, ir_version=9, domains="", **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: {ir_version}, opset_import: ["": {opset}{domains}]> {text}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items()
    )
    return model


def passthrough(dims="N, C", dtype="float", opset=18):
    """The input `x` is the logits."""
    return parse(
        f"g ({dtype}[{dims}] x) => ({dtype}[{dims}] logits) {{ logits = Identity(x) }}", opset
    )


def linear(features=4, classes=5, batch="N", seed=0, opset=18):
    weights = np.random.default_rng(seed).standard_normal((features, classes), "f4")
    text = (
        f"g (float[{batch}, {features}] x) => (float[{batch}, {classes}] y) {{ y = MatMul(x, w) }}"
    )
    return parse(text, opset, w=weights)


def labelled(rows=200, classes=5, seed=0, features=None):
    """Logits that favour their label, or with `features` plain noise for `linear`."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    x = rng.standard_normal((rows, features or classes), "f4")
    if features is None:
        x[np.arange(rows), labels] += 1.5
    return {"x": x, "labels": labels}


def save(model, folder, config=None, name="model.onnx"):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / name)
    if config:
        (folder / "config.json").write_text(json.dumps(config))
    return folder / name


def run(model, feeds, runtime="library"):
    """Outputs by name. `runtime` is "library", "stock" or "onnx.reference"."""
    if runtime == "onnx.reference":
        evaluator = ReferenceEvaluator(model)
        with np.errstate(all="ignore"):
            return dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
    options = om.session_options() if runtime == "library" else ort.SessionOptions()
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feeds), strict=True))


def scores_of(model, feeds):
    return next(
        iter(run(model, {k: v for k, v in feeds.items() if k != "labels"}, "stock").values())
    )


def counts(report, name="top1"):
    return report[name].correct, report[name].total


def word_tokenizer(words, folder, opening=(), closing=(), **parts):
    """Id 0 pads, id 1 is unknown, and the words follow. Every version of tokenizers reads it.

    `opening` and `closing` are the words to put around each text. `parts` go into the file.
    """
    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", *words])}
    stored = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    if opening or closing:
        single = [{"SpecialToken": {"id": word, "type_id": 0}} for word in (*opening, *closing)]
        single.insert(len(opening), {"Sequence": {"id": "A", "type_id": 0}})
        stored["post_processor"] = {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {
                word: {"id": word, "ids": [vocabulary[word]], "tokens": [word]}
                for word in (*opening, *closing)
            },
        }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(stored | parts))


def language_model(
    head="logits = MatMul(hidden, w)", inputs="", vocabulary=300, seed=0, dims="B, T", **more
):
    """Causal: a position's state is the decayed running sum of the embeddings so far."""
    rng = np.random.default_rng(seed)
    text = f"""g (int64[{dims}] input_ids {inputs}) => (float[{dims}, {vocabulary}] logits) {{
        embedded = Gather(table, input_ids)
        summed = CumSum(embedded, one)
        hidden = Tanh(summed)
        {head}
    }}"""
    weights = {"table": (vocabulary, 32), "w": (32, vocabulary), "bias": (vocabulary,)}
    weights = {name: rng.standard_normal(shape, "f4") / 2 for name, shape in weights.items()}
    return parse(text, one=np.int64(1), **weights, **more)
