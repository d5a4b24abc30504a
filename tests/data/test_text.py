"""Tokenizer settings and padding, under whichever version of tokenizers is installed."""

import json

import numpy as np
import pyarrow as pa
import pytest

import ortmetrics as om
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.text.tokenizer import Tokenizer
from ortmetrics._data.text.tokenizer_files import tokenizer_files
from ortmetrics._data.text.tokens import TextEncoder, padded_ids, padding_changes_results
from ortmetrics._runtime.arrays import object_array
from support.internals import described
from support.models import counts, language_model, parse, save, word_tokenizer

WORDS = ["a", "b", "c", "<s>"]  # ids 2 to 5
MASKED_SUM = """mask = Cast <to = 1> (attention_mask)
    logits = Einsum <equation = "btc,bt->bc"> (votes, mask)"""
LAST = "logits = Gather <axis = 1> (votes, last)"
SLICED = "end = Slice(votes, starts, ends, axes) logits = Squeeze(end, axes)"


def classifier(folder, pooling=MASKED_SUM, length="T", config=None, **settings):
    """Word "a" votes for class 0, and "b" for class 1. `settings` are the tokenizer's."""
    text = f"""g (int64[B, {length}] input_ids, int64[B, {length}] attention_mask) => (float[B, 2] logits) {{
        votes = Gather(table, input_ids)
        {pooling}
    }}"""
    table = np.float32([[9, 0], [0, 0], [1, 0], [0, 1], [0, 0], [0, 0]])
    model = parse(text, table=table, last=np.int64(-1), starts=[-1], ends=[2**62], axes=[1])
    word_tokenizer(WORDS, folder, opening=["<s>"])
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return save(model, folder, config)


def description_of(path, **options):
    return described(path, **options)


def encoded(path, *columns, length=None):
    names = ["text", "text_pair"][: len(columns)]
    cells = dict(zip(names, map(object_array, columns), strict=True))
    parcel = Parcel(cells, range(len(columns[0])))
    encoder = TextEncoder(description_of(path), parcel, names, length)
    return {name: array.tolist() for name, array in encoder.encode(parcel).items()}, encoder.notes


@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize(
    "column",
    [{"text": ["b", "b b a", "a a a b"]}, {"input_ids": [[3], [3, 3, 2], [2, 2, 2, 3]]}],
    ids=["text", "ids"],
)
def test_left_padding_keeps_the_last_token_last(tmp_path, column, batch_size):
    path = classifier(tmp_path, LAST, padding_side="left")
    ((name, cells),) = column.items()
    rows = [{name: cell, "label": label} for cell, label in zip(cells, [1, 0, 1], strict=True)]
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    report = om.evaluate(path, tmp_path / "d.jsonl", batch_size=batch_size)
    assert counts(report) == (3, 3)


@pytest.mark.parametrize(
    "columns",
    [
        {"input_ids": [[3], [3, 3, 3, 3, 2], [3, 3, 3, 2]]},
        {
            "input_ids": [[3, 0, 0, 0, 0], [3, 3, 3, 3, 2], [3, 3, 3, 2, 0]],
            "attention_mask": [[1, 0, 0, 0, 0], [1, 1, 1, 1, 1], [1, 1, 1, 1, 0]],
        },
    ],
    ids=["lists", "padded"],
)
def test_more_ids_than_positions_are_refused(tmp_path, columns):
    data = pa.table({**columns, "label": [1, 1, 1]})
    config = {"model_type": "bert", "max_position_embeddings": 4}
    path = classifier(tmp_path, config=config)
    with pytest.raises(om.DataError, match=r"row 1: there are 5 token ids, .* at most 4"):
        om.evaluate(path, data)
    assert counts(om.evaluate(path, data.take([0, 2]))) == (2, 2)

    rotary = classifier(tmp_path, config=config | {"model_type": "modernbert"})
    assert counts(om.evaluate(rotary, data)) == (3, 3)


def test_the_report_states_the_sides(tmp_path):
    path = classifier(tmp_path, padding_side="left", truncation_side="left", model_max_length=2)
    report = om.evaluate(path, pa.table({"text": ["a a b"], "label": [1]}))
    assert counts(report) == (1, 1)
    assert report.settings["padding_side"] == report.settings["truncation_side"] == "left"


@pytest.mark.parametrize(("side", "kept"), [("right", [2, 3]), ("left", [3, 4])])
def test_only_texts_over_the_limit_are_cut(tmp_path, side, kept):
    path = classifier(tmp_path, truncation_side=side, model_max_length=3, pad_token="[UNK]")
    feeds, notes = encoded(path, ["a b c", "a b", ""])
    assert feeds["input_ids"] == [[5, *kept], [5, 2, 3], [5, 1, 1]]
    assert notes == ["1 text was cut to 3 tokens"]


@pytest.mark.parametrize(
    ("settings", "second"),
    [
        ({}, 1),
        ({"tokenizer_class": "BertTokenizerFast"}, 1),
        ({"tokenizer_class": "RobertaTokenizer"}, 0),
        ({"tokenizer_class": "BertTokenizer", "model_input_names": ["input_ids"]}, 0),
    ],
)
def test_a_pair_loses_from_its_longer_text(tmp_path, settings, second):
    feeds, _ = encoded(classifier(tmp_path, model_max_length=4, **settings), ["a a a a"], ["b"])
    assert feeds["input_ids"] == [[5, 2, 2, 3]] and feeds["token_type_ids"] == [[0, 0, 0, second]]


def test_a_fixed_length_is_filled_and_not_passed(tmp_path):
    path = classifier(tmp_path, length=3, padding_side="left")
    assert encoded(path, ["a", "a b c"], length=3)[0]["input_ids"] == [[0, 5, 2], [5, 2, 3]]
    ids = padded_ids(description_of(path), object_array([[2], []]), 3)
    assert ids["input_ids"].tolist() == [[0, 0, 2], [0, 0, 0]] and ids["attention_mask"].sum() == 1


def test_other_columns_of_tokens_are_padded_alike(tmp_path):
    description = description_of(classifier(tmp_path, padding_side="left", pad_token="c"))
    others = {"token_type_ids": object_array([[1], [0, 1]]), "age": np.array([30, 40])}
    padded = padded_ids(description, object_array([[2], [2, 3]]), None, others)
    assert padded["input_ids"].tolist() == [[4, 2], [2, 3]]
    assert padded["token_type_ids"].tolist() == [[0, 1], [0, 1]]
    assert padded["age"].tolist() == [30, 40]


def test_tokenizer_json_gives_the_sides_but_not_the_lengths(tmp_path):
    path = classifier(tmp_path, model_max_length=2)
    padding = {
        "strategy": {"Fixed": 9},
        "direction": "Left",
        "pad_id": 1,
        "pad_type_id": 0,
        "pad_token": "[UNK]",
    }
    truncation = {"direction": "Left", "max_length": 1, "strategy": "LongestFirst", "stride": 0}
    word_tokenizer(WORDS, tmp_path, padding=padding, truncation=truncation)
    assert encoded(path, ["a", "a b c"])[0]["input_ids"] == [[1, 2], [3, 4]]


def test_the_config_overrules_the_steps_of_a_class_that_reads_it(tmp_path):
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": True,
        "lowercase": False,
        "strip_accents": None,
    }
    for name, wanted in (("BertTokenizer", 2), ("PreTrainedTokenizerFast", 1)):
        path = classifier(tmp_path, tokenizer_class=name, do_lower_case=True)
        word_tokenizer(WORDS, tmp_path, normalizer=normalizer)
        assert encoded(path, ["A"])[0]["input_ids"] == [[wanted]]


@pytest.mark.parametrize(("prefix", "wanted"), [(None, 2), (True, 2), (False, 3)])
def test_the_prefix_space_of_an_older_llama_file(tmp_path, prefix, wanted):
    path = classifier(tmp_path, tokenizer_class="LlamaTokenizer", add_prefix_space=prefix)
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    word_tokenizer(["▁a", "a"], tmp_path, normalizer={"type": "Sequence", "normalizers": steps})
    assert encoded(path, ["a"])[0]["input_ids"] == [[wanted]]


@pytest.mark.parametrize(("splits", "wanted"), [(False, [2, 5]), (True, [1])])
def test_special_tokens_within_a_text(tmp_path, splits, wanted):
    added = {"5": {"content": "<s>", "special": True}}
    path = classifier(tmp_path, added_tokens_decoder=added, split_special_tokens=splits)
    assert encoded(path, ["a<s>"])[0]["input_ids"] == [[5, *wanted]]


@pytest.mark.parametrize(
    ("pooling", "config", "settings", "changes"),
    [
        (MASKED_SUM, None, {}, False),
        (LAST, None, {}, True),
        (SLICED, None, {}, True),
        (MASKED_SUM, {"model_type": "bert"}, {"padding_side": "left"}, True),
        (MASKED_SUM, {"model_type": "convbert"}, {}, True),
        (MASKED_SUM, {"model_type": "gpt2"}, {}, True),
        (MASKED_SUM, {"model_type": "gpt2", "pad_token_id": 0}, {}, False),
        (MASKED_SUM, {"model_type": "gpt2", "pad_token_id": 0}, {"pad_token": "c"}, True),
        (LAST, {"model_type": "llama"}, {"tokenizer_class": "LlamaTokenizer"}, False),
    ],
)
def test_when_padding_changes_results(tmp_path, pooling, config, settings, changes):
    path = classifier(tmp_path, pooling, config=config, **settings)
    assert padding_changes_results(description_of(path)) == changes


def test_a_decoder_with_no_pad_id_is_never_padded_on_the_right(tmp_path):
    path = classifier(tmp_path, LAST, config={"model_type": "gpt2"})
    data = pa.table({"text": ["b", "b a"], "label": [1, 0]})
    assert counts(om.evaluate(path, data)) == (2, 2)
    with pytest.raises(om.OptionError, match="no pad_token_id; set batch_size to 1"):
        om.evaluate(path, data, batch_size=2)


@pytest.mark.parametrize("cell", [None, "a b", [2, None], [2, "a"], [2.5], [[2], [2, 3]]])
def test_a_bad_list_of_ids_names_its_line(tmp_path, cell):
    rows = [{"input_ids": ids, "label": 0} for ids in ([2, 3, 2], cell)]
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(om.DataError, match="line 2: 'input_ids'"):
        om.evaluate(classifier(tmp_path), tmp_path / "d.jsonl")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer_config.json", '{"padding_side": "up"}', "padding_side is 'up'"),
        ("tokenizer_config.json", '{"model_max_length": "long"}', "malformed"),
        ("tokenizer_config.json", '{"added_tokens_decoder": []}', "malformed"),
        ("tokenizer.json", "version https://git-lfs", "cannot read .*tokenizer.json"),
        ("tokenizer.json", '{"model": {"type": "Later"}}', "cannot read .*pip install"),
    ],
)
def test_bad_tokenizer_files(tmp_path, file, content, message):
    path = classifier(tmp_path)
    (tmp_path / file).write_text(content)
    with pytest.raises(om.DataError, match=message):
        om.evaluate(path, pa.table({"text": ["a"], "label": [0]}))


def test_text_that_is_not_unicode_is_an_error(tmp_path):
    (tmp_path / "d.jsonl").write_text('{"text": "\\ud800", "label": 0}')
    with pytest.raises(om.DataError, match="line 1: .* which is not text"):
        om.evaluate(classifier(tmp_path), tmp_path / "d.jsonl")


def test_the_files_of_a_tokenizer_elsewhere_count_as_read(tmp_path):
    classifier(tmp_path / "other")
    (tmp_path / "other" / "special_tokens_map.json").write_text("{}")
    description = description_of(classifier(tmp_path), tokenizer=tmp_path / "other")
    tokenizer_files(description)
    for name in ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"):
        with pytest.raises(om.OptionError, match="overwrite an input"):
            description.files.reads.check_output(tmp_path / "other" / name)


# As transformers 5 encodes "Wörld's  12 日本".
PUBLISHED = {
    "google-bert/bert-base-uncased": [101, 2088, 1005, 1055, 2260, 1864, 1876, 102],
    "FacebookAI/roberta-base": [
        0,
        771,
        17920,
        4779,
        18,
        1437,
        316,
        47416,
        6800,
        8210,
        44636,
        11582,
        2,
    ],
    "FacebookAI/xlm-roberta-base": [0, 601, 7118, 7344, 25, 7, 427, 34891, 2],
    "sentence-transformers/all-mpnet-base-v2": [0, 2092, 1009, 1059, 2264, 1868, 1880, 2],
    "openai-community/gpt2": [54, 30570, 335, 338, 220, 1105, 10545, 245, 98, 17312, 105],
    "google-t5/t5-small": [549, 4446, 40, 26, 31, 7, 586, 3, 2, 1],
    "facebook/bart-large-mnli": [
        0,
        771,
        17920,
        4779,
        18,
        1437,
        316,
        47416,
        6800,
        8210,
        44636,
        11582,
        2,
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tokenizers_give_the_same_ids_in_every_version(tmp_path, name):
    from huggingface_hub import hf_hub_download

    description = description_of(
        classifier(tmp_path), tokenizer=hf_hub_download(name, "tokenizer.json")
    )
    tokenizer = Tokenizer(tokenizer_files(description))
    assert tokenizer.encode(["Wörld's  12 日本"])[0].ids == PUBLISHED[name]


def test_padding_is_not_scored_by_a_language_model_that_takes_no_mask(tmp_path):
    path = save(language_model(), tmp_path)
    word_tokenizer(list("abc"), tmp_path)
    report = om.evaluate(path, pa.table({"text": ["a b", "a b c a b"]}), shift_labels=True)
    assert report["top1"].total == 1 + 4


def test_lists_of_ids_in_a_table_need_a_mask_only_if_they_are_padded(tmp_path):
    path = classifier(tmp_path, LAST, padding_side="left")
    table = pa.table({"input_ids": [[3], [3, 3, 2], [2, 2, 2, 3]], "label": [1, 0, 1]})
    assert counts(om.evaluate(path, table)) == (3, 3)
    with pytest.raises(om.DataError, match="row 1: the token ids seem to be padded"):
        om.evaluate(path, pa.table({"input_ids": [[2, 2, 3], [0, 0, 3]], "label": [1, 1]}))


def test_an_id_is_never_the_text_and_lists_of_words_are_refused(tmp_path):
    path = classifier(tmp_path, LAST, padding_side="left")
    rows = pa.table({"id": ["a"], "tokens": [["a", "b"]], "label": [0]})
    for options in ({}, {"text_columns": "tokens"}):
        with pytest.raises(om.DataError, match="Lists of words are not tokenized"):
            om.evaluate(path, rows, **options)
