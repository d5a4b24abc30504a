"""Texts run in order of length, and nothing that the user sees follows that order."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import ortmetrics as om
from ortmetrics._data.batches import BatchMaker
from support.models import counts, parse, save, word_tokenizer

RNG = np.random.default_rng(0)
WORDS = [f"w{number}" for number in range(20)]
IDS = [RNG.integers(20, size=size) for size in np.ceil(RNG.lognormal(3, 0.8, 1500)).astype(int)]
DATA = {
    "text": [" ".join(WORDS[word] for word in row) for row in IDS],
    "label": RNG.integers(3, size=1500),
    "site": RNG.integers(4, size=1500),
    "w": RNG.integers(4, size=1500),
}
TABLE = RNG.integers(-9, 9, (22, 3)).astype("f4")  # whole, so that sums are exact in any order


@pytest.fixture
def model(tmp_path):
    text = """g (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, 3] logits) {
        votes = Gather(table, input_ids)
        mask = Cast <to = 1> (attention_mask)
        logits = Einsum <equation = "btc,bt->bc"> (votes, mask)
    }"""
    word_tokenizer(WORDS, tmp_path)
    return save(parse(text, table=TABLE), tmp_path, {"max_position_embeddings": 200})


@pytest.fixture
def made(monkeypatch):
    """Every batch, in order."""
    batches, make = [], BatchMaker.make
    monkeypatch.setattr(
        BatchMaker, "make", lambda *given: batches.append(make(*given)) or batches[-1]
    )
    return batches


def results(model, data, path, **options):
    report = om.evaluate(model, data, ["top1", "confusion"], per_sample=path, **options)
    content = report.to_dict()
    return (
        content["sums"],
        content["groups"],
        content["notes"],
        parquet.read_table(path).to_pydict(),
    )


@pytest.mark.parametrize("options", [{}, {"limit": 700}, {"group_by": "site", "weights": "w"}])
def test_as_in_the_datas_order(device, model, tmp_path, options):
    arguments, options = (model, DATA, tmp_path / "rows.parquet"), options | {"device": device}
    assert results(*arguments, **options) == results(*arguments, **options, batch_size=7)
    assert om.validate(model, DATA, "top1", **options).ok


def test_lists_of_ids_with_a_label_for_each_token(device, tmp_path):
    text = "g (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, T, 3] logits) { logits = Gather(table, input_ids) }"
    data = pa.table({"input_ids": [row + 2 for row in IDS], "labels": [row % 3 for row in IDS]})
    arguments, options = (
        (parse(text, table=TABLE), data, tmp_path / "rows.parquet"),
        {"axis": 2, "device": device},
    )
    found = results(*arguments, **options)
    assert found[0]["hits@1"] == sum((TABLE[row + 2].argmax(1) == row % 3).sum() for row in IDS)
    assert found[3] == results(*arguments, **options, batch_size=7)[3]


def test_little_is_padding(model, made):
    report = om.evaluate(model, DATA, "top1", device="cpu")
    masks = [batch.feeds[0]["attention_mask"] for batch in made]
    assert max(mask.size for mask in masks) <= report.settings["batch_tokens"]
    assert sum(mask.sum() for mask in masks) > 0.85 * sum(mask.size for mask in masks)


def test_a_comparison(model):
    assert counts(om.compare(model, model, DATA).candidate) == counts(
        om.evaluate(model, DATA, batch_size=7)
    )


@pytest.mark.parametrize(("column", "value"), [("label", 9), ("text", None)])
def test_an_error_names_the_datas_row(model, column, value):
    data = {name: list(cells) for name, cells in DATA.items()}
    data[column][1234] = value
    with pytest.raises(om.DataError, match="row 1234: "):
        om.evaluate(model, data, "top1")


def test_a_partial_result_is_of_the_first_samples(model, tmp_path, monkeypatch):
    make, windows = BatchMaker.make, []

    def interrupt_in_the_third_window(maker, parcel):
        windows.append(parcel.ends_window)
        if sum(windows) == 2 and not any(windows[-3:]):
            raise KeyboardInterrupt
        return make(maker, parcel)

    expected = results(model, DATA, tmp_path / "rows.parquet", limit=128 + 256, device="cpu")
    monkeypatch.setattr(BatchMaker, "make", interrupt_in_the_third_window)
    with pytest.raises(om.Interrupted) as interrupt:
        results(model, DATA, tmp_path / "partial.parquet", device="cpu")
    partial = interrupt.value.result
    assert partial.run.samples == 128 + 256 and partial.to_dict()["sums"] == expected[0]
    assert parquet.read_table(tmp_path / "partial.parquet").to_pydict() == expected[3]


def test_a_partial_result_has_notes_on_its_own_samples(model, monkeypatch):
    texts = ["w1"] * 1000
    texts[5] = texts[130] = texts[500] = "w1 " * 300
    make, rows = BatchMaker.make, []

    def interrupt_in_the_second_window(maker, parcel):
        if len(rows) > 128:
            raise KeyboardInterrupt
        rows.extend(parcel.numbers)
        return make(maker, parcel)

    monkeypatch.setattr(BatchMaker, "make", interrupt_in_the_second_window)
    with pytest.raises(om.Interrupted) as interrupt:
        om.evaluate(model, {"text": texts, "label": [0] * 1000}, "top1", device="cpu")
    partial = interrupt.value.result
    assert (partial.run.samples, partial.notes) == (128, ["1 text was cut to 200 tokens"])


def test_a_row_that_fails_the_model_is_named(model):
    ids = [row + 2 for row in IDS]
    ids[555] = np.append(ids[555], 99)
    with pytest.raises(om.ModelError, match="row 555: the model failed.*Gather"):
        om.evaluate(model, pa.table({"input_ids": ids, "label": DATA["label"]}), device="cpu")


@pytest.mark.parametrize("models", [1, 2])
def test_ctrl_c_before_any_result(model, models):
    def data():
        raise KeyboardInterrupt
        yield

    with pytest.raises(om.Interrupted) as interrupt:
        (om.evaluate if models == 1 else om.compare)(*[model] * models, data())
    assert interrupt.value.result is None
