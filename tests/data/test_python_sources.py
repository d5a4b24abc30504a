import json
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import ortmetrics as om
from support.models import (
    counts,
    labelled,
    language_model,
    linear,
    parse,
    passthrough,
    save,
    word_tokenizer,
)

DATA = labelled()
X, Y = DATA.values()
EXPECTED = (int((X.argmax(1) == Y).sum()), 200)
STEPS = range(0, 200, 64)


def refilled():
    x, y = np.empty((50, 5), "f4"), np.empty(50, "i8")
    for start in range(0, 200, 50):
        x[:], y[:] = X[start : start + 50], Y[start : start + 50]
        yield x, y


class LazyList(list):
    def __iter__(self):
        return refilled()


def refilled_samples():
    x, y = np.empty(5, "f4"), np.empty((), "i8")
    for row in range(200):
        x[:], y[...] = X[row], Y[row]
        yield {"x": x, "label": y}


def arrow_reader(pairs):
    """Its batches share the memory of the arrays."""
    batches = (
        pa.record_batch({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), 5), "label": y})
        for x, y in pairs
    )
    schema = pa.schema({"x": pa.list_(pa.float32(), 5), "label": pa.int64()})
    return pa.RecordBatchReader.from_batches(schema, batches)


FORMS = {
    "mapping": lambda: DATA,
    "lists": lambda: {"x": X.tolist(), "Label": Y.tolist()},
    "another name": lambda: {"features": X.astype("f8"), "labels": Y.astype("f4")},
    "pair": lambda: (X, Y),
    "mappings": lambda: [{"x": X[i : i + 64], "labels": Y[i : i + 64]} for i in STEPS],
    "pairs": lambda: (({"x": X[i : i + 64]}, Y[i : i + 64]) for i in STEPS),
    "with an empty batch": lambda: [(X[:0], Y[:0]), (X, Y)],
    "single samples": lambda: ({"x": x, "label": y} for x, y in zip(X, Y, strict=True)),
    "refilled buffers": refilled,
    "a list that refills": LazyList,
    "refilled samples": refilled_samples,
    "a refilled arrow stream": lambda: arrow_reader(refilled()),
    "one-hot samples": lambda: zip(X, np.eye(5)[Y], strict=True),
    "record batches": lambda: pa.table({"x": X.tolist(), "label": Y}).to_batches(64),
    "arrow": lambda: pa.table({"x": X.tolist(), "label": Y}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dims", "batch_size"), [("N, 5", None), ("N, 5", 7), ("16, 5", None)])
def test_forms(form, dims, batch_size):
    assert (
        counts(om.evaluate(passthrough(dims), FORMS[form](), "top1", batch_size=batch_size))
        == EXPECTED
    )


def test_a_limit_reads_no_further():
    def endless():
        while True:
            yield X, Y

    assert om.evaluate(passthrough(), endless(), "top1", limit=450)["top1"].total == 450


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_arrow_stream_is_not_read_past_the_limit(wrapped):
    pairs = iter([(X, Y)] * 9)
    reader = arrow_reader(pairs)
    data = SimpleNamespace(__arrow_c_stream__=reader.__arrow_c_stream__) if wrapped else reader
    assert om.evaluate(passthrough(), data, "top1", limit=10)["top1"].total == 10
    assert len(list(pairs)) == 8


TAGGER = parse(
    """g (int64[B, T] input_ids, int64[B, T] attention_mask, int64[B, T] token_type_ids) => (float[B, T, 3] logits) {
        sum = Add(input_ids, token_type_ids)
        masked = Mul(sum, attention_mask)
        logits = Gather(table, masked)
    }""",
    table=np.eye(3, dtype="f4")[[0, 1, 2, 0, 1, 2]],
)
TAGGED = [
    {"input_ids": [1, 2], "token_type_ids": [0, 1], "attention_mask": [1, 1], "labels": [1, 0]},
    {"input_ids": [2], "token_type_ids": [0], "attention_mask": [1], "labels": [2]},
    {"input_ids": [4, 1, 2, 2], "token_type_ids": [1, 0, 0, 0], "attention_mask": [1, 1, 1, 0], "labels": [2, -100, 1, 0]},
]  # fmt: skip


@pytest.mark.parametrize("batch_size", [None, 1, 2])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_label_for_each_token(tmp_path, side, batch_size):
    model = save(TAGGER, tmp_path, {"id2label": {0: "O", 1: "B", 2: "I"}, "pad_token_id": 0})
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"padding_side": side}))
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, TAGGED)))
    arrays = [{name: np.array(row) for name, row in sample.items()} for sample in TAGGED]
    names = {0: "O", 1: "B", 2: "I", -100: "-100"}
    named = [sample | {"labels": [names[y] for y in sample["labels"]]} for sample in TAGGED]
    for data in (tmp_path / "d.jsonl", TAGGED, arrays, named, pa.Table.from_pylist(TAGGED)):
        assert counts(om.evaluate(model, data, "top1", batch_size=batch_size)) == (5, 6)
    unmasked = [{name: sample[name] for name in ("input_ids", "labels")} for sample in TAGGED]
    assert counts(om.evaluate(model, unmasked, "top1", batch_size=batch_size)) == (2, 6)


def test_a_causal_model_with_no_mask_takes_rows_of_any_length():
    rows = [{"input_ids": [1, 2, 3, 4]}, {"input_ids": [5, 6]}]
    masked = [row | {"attention_mask": [1] * len(row["input_ids"])} for row in rows]
    alone, *padded = (
        om.evaluate(language_model(), data, "nll", shift_labels=True)["nll"]
        for data in (rows, pa.Table.from_pylist(rows), pa.Table.from_pylist(masked))
    )
    assert [(nll.total, nll.value) for nll in padded] == [(4, pytest.approx(alone.value))] * 2


def test_labels_for_words_are_not_taken_for_tokens():
    samples = [{"input_ids": [1, 2, 1], "labels": [1, 2, 1]}, {"input_ids": [1, 2], "labels": [1]}]
    with pytest.raises(om.DataError, match="sample 1: 'labels' has 1 values.*each of 2 tokens"):
        om.evaluate(TAGGER, samples)


@pytest.mark.parametrize("option", [{"shift_labels": True}, {"label_column": "labels"}], ids=str)
def test_label_options_do_not_apply_to_running_text(option):
    with pytest.raises(om.OptionError, match="no effect on running text"):
        om.evaluate(language_model(), om.Text([1, 2, 3, 4]), window=4, **option)


def test_a_column_of_text_is_running_text(tmp_path):
    word_tokenizer(list("abc"), tmp_path)
    model, rows = save(language_model(), tmp_path), ["a b c", "c c", "b a a b"]
    parquet.write_table(pa.table({"text": rows}), tmp_path / "d.parquet")
    expected = om.evaluate(model, om.Text("\n\n".join(rows)), window=4)["perplexity"]
    for data in (tmp_path / "d.parquet", {"text": rows}, [{"text": row} for row in rows]):
        assert om.evaluate(model, data, window=4)["perplexity"] == expected


def test_pillow_images_pass_through():
    model = parse("g (float[N, 3, 1, 1] x) => (float[N, 3] logits) { logits = Flatten(x) }")
    images = [Image.new("RGB", (1, 1), colour) for colour in ("red", "lime", "blue")]
    samples = ({"image": image, "label": y} for y, image in enumerate(images))
    for data in ({"x": images, "label": [0, 1, 2]}, samples, zip(images, range(3), strict=True)):
        report = om.evaluate(model, data, "top1", preprocessing=om.Preprocessing(scale=1))
        assert counts(report) == (3, 3)


def test_ctrl_c_carries_the_partial_report():
    def interrupted():
        yield X, Y
        yield X, Y
        raise KeyboardInterrupt

    with pytest.raises(om.Interrupted) as caught:
        om.evaluate(passthrough(), interrupted(), "top1")
    report = caught.value.result
    assert report.partial and counts(report) == (2 * EXPECTED[0], 400) and "PARTIAL" in str(report)


@pytest.mark.parametrize("dims", ["N, 5", "16, 5"])
def test_gpu_tensors(cuda, dims, monkeypatch):
    torch = pytest.importorskip("torch")
    x, y = torch.from_numpy(X).cuda(), torch.from_numpy(Y).cuda()
    if dims == "N, 5":
        monkeypatch.setattr(torch.Tensor, "cpu", lambda _: pytest.fail("copied to the host"))

    def late():  # still being written when it is handed over
        buffer = torch.zeros_like(x[:50])
        for start in range(0, 200, 50):
            torch.cuda._sleep(20_000_000)
            yield buffer.copy_(x[start : start + 50]), y[start : start + 50]

    for data in ({"x": x, "labels": y}, late()):
        assert (
            counts(om.evaluate(passthrough(dims), data, ["top1", "nll"], device=cuda)) == EXPECTED
        )


def test_an_encoder_is_never_given_a_made_up_mask():
    text = "g (int64[N, 2] input_ids, int64[N, 2] attention_mask) => (float[N, 2] logits) { m = Mul(input_ids, attention_mask) logits = Cast <to = 1> (m) }"
    with pytest.raises(om.DataError, match="no column for the input 'attention_mask'"):
        om.evaluate(parse(text), {"input_ids": [[1, 0]], "labels": [0]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": X[:, :4]}, "no column 'label' or 'labels'.*its columns are 'x'"),
        ({"labels": Y}, "no column for the input 'x'"),
        ({"x": X, "labels": Y}, r"'x' has shape \[200, 5\], and the input 'x' takes \['N', 4\]"),
        ({"x": X[:9, :4], "labels": Y}, "same first dimension"),
        ({"x": X[:, :4], "labels": np.eye(6, dtype=int)[Y]}, r"labels have shape \[200, 6\]"),
        ({"x": X[:2, :4], "labels": [1, 0.5]}, "row 1: 'labels' is 0.5"),
        (
            {"x": X[:3, :4], "labels": [1, 2, 5]},
            r"row 2: label 5 is outside the valid range \[0, 5\).*label_offset",
        ),
        ({"x": X[:2, :4], "labels": ["cat", "dog"]}, "row 0: 'labels' is 'cat', which is no class"),
        ({"x": X[:0, :4], "labels": Y[:0]}, "empty"),
        ([], "empty"),
        (7, "not int"),
    ],
)
def test_mistakes(data, message):
    with pytest.raises(om.DataError, match=message):
        om.evaluate(linear(), data)


def test_a_device_that_cannot_be_had_is_an_error():
    for name in ("cuda:63", "quantum"):
        with pytest.raises(om.DeviceError, match=name):
            om.evaluate(passthrough(), DATA, device=name)


def test_a_data_set_that_is_only_indexed():
    class Samples:
        def __len__(self):
            return len(Y)

        def __getitem__(self, row):
            return X[row], Y[row]

    assert counts(om.evaluate(passthrough(), Samples(), "top1")) == EXPECTED
