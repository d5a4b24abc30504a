"""Windows of running text, and the inputs that decoders want."""

import itertools
import json

import numpy as np
import onnx
import pytest
from scipy.special import log_softmax

import ortmetrics as om
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.text import running_text, windows
from ortmetrics._data.text.tokenizer import Tokenizer
from ortmetrics._data.text.tokenizer_files import tokenizer_files
from ortmetrics._runtime.arrays import object_array
from support.internals import described
from support.models import counts, language_model, parse, save, scores_of, word_tokenizer

IDS = np.random.default_rng(0).integers(2, 300, size=101)


def token_losses(window, stride):
    """Each token is scored in the first window that holds it past the first position."""
    losses = {}
    for start in range(0, len(IDS), stride):
        ids = IDS[start : start + window]
        logs = log_softmax(scores_of(language_model(), {"input_ids": ids[None]})[0].astype("f8"), 1)
        for position in range(1, len(ids)):
            losses.setdefault(start + position, -logs[position - 1, ids[position]])
    return list(losses.values())


def assert_scores_like(report, window=20, stride=20):
    losses = token_losses(window, stride)
    assert report["perplexity"].total == len(losses)
    assert report["perplexity"].value == pytest.approx(np.exp(np.mean(losses)), rel=1e-3)


@pytest.mark.parametrize(
    ("window", "stride"), [(20, 20), (16, 16), (20, 7), (20, 19), (20, 1), (500, 500)]
)
@pytest.mark.parametrize("frozen", [False, True])
def test_no_token_is_scored_twice(device, window, stride, frozen):
    model = language_model(dims=f"2, {window}" if frozen else "B, T")
    assert_scores_like(
        om.evaluate(model, IDS, window=window, stride=stride, device=device), window, stride
    )


def test_a_file_a_string_and_ids_agree(tmp_path):
    path = save(language_model(), tmp_path, {"n_positions": 20})
    word_tokenizer([f"w{i}" for i in range(2, 300)], tmp_path)
    text = "\r\n".join(f"w{i}" for i in IDS)
    (tmp_path / "text.txt").write_bytes(text.encode("utf-8-sig"))
    for data in (tmp_path / "text.txt", om.Text(text), om.Text(IDS.tolist())):
        assert_scores_like(report := om.evaluate(path, data))
    assert "95 tokens in 5 windows" in str(report) and "window=20, stride=20" in str(report)
    assert om.evaluate(path, om.Text(text), limit=2)["top1"].total == 38
    assert om.validate(path, om.Text(text), ["perplexity", "top5"]).samples == 5


BOS, EOS = 2, 3
WORDS = [f"w{i}" for i in range(2, 300)]
BODY = [i for i in IDS.tolist() if i not in (BOS, EOS)]


def losses_after(opening, ids, window, stride):
    """Each token is scored in the first window that holds it."""
    losses = {}
    for start in range(0, len(ids), stride):
        row = [*opening, *ids[start : start + window - len(opening)]]
        logits = scores_of(language_model(), {"input_ids": np.array([row])})[0]
        logs = log_softmax(logits.astype("f8"), 1)
        for position in range(len(opening), len(row)):
            losses.setdefault(start + position, -logs[position - 1, row[position]])
    return list(losses.values())


@pytest.mark.parametrize("opening", [[BOS], [BOS, EOS]])
@pytest.mark.parametrize(("window", "stride"), [(20, None), (20, 20), (20, 7), (3, 1), (200, 50)])
@pytest.mark.parametrize("frozen", [False, True])
def test_every_window_starts_with_bos(tmp_path, opening, window, stride, frozen):
    path = save(language_model(dims=f"2, {window}" if frozen else "B, T"), tmp_path)
    word_tokenizer(WORDS, tmp_path, [f"w{i}" for i in opening], [f"w{EOS}"])
    ids, used_stride = [*BODY, EOS], min(stride or window, window - len(opening))
    perplexity = np.exp(np.mean(losses_after(opening, ids, window, used_stride)))
    for content in (" ".join(f"w{i}" for i in BODY), ids, opening + ids):
        report = om.evaluate(path, om.Text(content), window=window, stride=stride)
        assert report["perplexity"].total == len(ids)
        assert report["perplexity"].value == pytest.approx(perplexity, rel=1e-3)
        assert (report.settings["bos_ids"], report.settings["stride"]) == (opening, used_stride)


def test_a_tokenizer_with_no_bos_leaves_given_ids_alone(tmp_path):
    word_tokenizer(WORDS, tmp_path, closing=[f"w{EOS}"])
    report = om.evaluate(save(language_model(), tmp_path), IDS, window=20)
    assert_scores_like(report)
    assert not {"bos_ids", "tokenizer"} & report.settings.keys()


def parcel_of(**columns):
    cells = {name: object_array(rows) for name, rows in columns.items()}
    return Parcel(cells, range(len(next(iter(cells.values())))))


def test_the_rows_of_a_text_column_are_joined_by_two_newlines(tmp_path):
    each_character = {
        "type": "Split",
        "pattern": {"Regex": "[\\s\\S]"},
        "behavior": "Isolated",
        "invert": False,
    }
    word_tokenizer(["a", "b", "\n"], tmp_path, pre_tokenizer=each_character)
    description = described(save(language_model(), tmp_path), window=50)
    parcels = [
        parcel_of(text=rows, label=[0] * len(rows)) for rows in ([""], [], ["a\n", ""], ["b"])
    ]
    stream = windows.open_text_column(iter(parcels), description)
    (window,) = stream.parcels
    assert window.columns["input_ids"].tolist() == [[4, 4, 2, 4, 4, 4, 4, 4, 3]]
    assert stream.settings["text_columns"] == ["text"] and "'label' is not used" in stream.notes[0]
    with pytest.raises(om.DataError, match="row 1: 'text' is None"):
        list(windows.open_text_column(iter([parcel_of(text=["a", None])]), description).parcels)
    with pytest.raises(om.DataError, match="set text_columns"):
        windows.open_text_column(iter([parcel_of(title=["a"], text=["b"])]), description)


def test_a_text_column_is_streamed(tmp_path):
    word_tokenizer(WORDS, tmp_path)
    description = described(save(language_model(), tmp_path), window=4)
    endless = itertools.repeat(parcel_of(text=["w5 w6"] * 100))
    first = next(windows.open_text_column(endless, description).parcels)
    assert first.columns["input_ids"].tolist() == [[5, 6, 5, 6]]


@pytest.mark.parametrize(
    ("columns", "options", "config", "wanted"),
    [
        ({"text": [""]}, {}, None, True),
        ({"id": [7], "text": [""]}, {}, None, True),
        ({"id": [7], "text": ["a"], "label": ["positive"]}, {}, None, True),
        ({"title": ["a"], "text": ["b"]}, {"text_columns": "text"}, None, True),
        ({"text": ["a"], "labels": [[1, 2]]}, {}, None, False),
        ({"text": ["a"], "input_ids": [[1, 2]]}, {}, None, False),
        ({"premise": ["a"], "hypothesis": ["b"]}, {}, None, False),
        ({"tokens": [[1, 2]]}, {}, None, False),
        ({"text": ["a"]}, {"shift_labels": True}, None, False),
        ({"text": ["a"]}, {}, {"model_type": "bert"}, False),
    ],
)
def test_which_tables_are_running_text(tmp_path, columns, options, config, wanted):
    description = described(save(language_model(), tmp_path, config), **options)
    assert windows.is_running_text(parcel_of(**columns), description) == wanted


def merging_model():
    """BPE whose merges cross spaces and build long runs, so that a careless cut shows."""
    merges = [
        "t h",
        "th e",
        "▁ c",
        "a t",
        "▁c at",
        "a a",
        "aa aa",
        "aaaa aaaa",
        "▁ ▁",
        "s ▁",
        "Ġ Ġ",
    ]
    letters = [*"thecas.▁Ġ\nĊé日", "[UNK]"]
    pieces = letters + [merge.replace(" ", "") for merge in merges]
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    return {"type": "BPE", "vocab": vocabulary, "merges": merges, "unk_token": "[UNK]"}


@pytest.mark.parametrize(
    "splitter",
    [
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False},
        {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
        {
            "type": "Split",
            "pattern": {"Regex": "a{1,3}|\\s+"},
            "behavior": "Isolated",
            "invert": False,
        },
        {"type": "WhitespaceSplit"},
    ],
)
def test_text_in_blocks_gets_the_ids_of_the_whole(tmp_path, monkeypatch, splitter):
    words = ["the", " cat", "s", "  ", "\n\n", "é", "日本", "🙂", "a" * 90, ".", " " * 70]
    text = "".join(np.random.default_rng(1).choice(words, 4000))
    monkeypatch.setattr(running_text, "_BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(running_text, "_CONTEXT_CHARACTERS", 100)
    word_tokenizer([], tmp_path, model=merging_model(), pre_tokenizer=splitter)
    description = described(save(language_model(), tmp_path))
    tokenizer = Tokenizer(tokenizer_files(description))
    pieces = running_text.pieces_of_string(text)
    blocks = [ids for ids, _ in running_text.tokenized(pieces, tokenizer)]
    assert len(blocks) > 20 and np.concatenate(blocks).tolist() == tokenizer.plain_ids(text)


def test_batches_of_token_ids_must_say_whether_to_shift():
    ids = IDS[:100].reshape(5, 20)
    assert_scores_like(om.evaluate(language_model(), {"input_ids": ids}, shift_labels=True))
    with pytest.raises(om.OptionError, match="set shift_labels"):
        om.evaluate(language_model(), {"input_ids": ids, "labels": ids})
    mask = np.arange(20) < np.array([20, 20, 20, 9, 1])[:, None]
    padded = om.evaluate(
        language_model(), {"input_ids": ids, "attention_mask": mask}, shift_labels=True
    )
    assert counts(padded)[1] == 3 * 19 + 8


DECODER_INPUTS = ", int64[B, L] attention_mask, int64[B, T] position_ids, float[B, 2, P, head] past"
# Right only if the mask is all ones, the positions count up and the cache is empty with heads of 16.
DECODER_HEAD = """
    counted = CumSum <exclusive = 1> (attention_mask, one)
    drift = Sub(counted, position_ids)
    dims = Shape <start = 2> (past)
    excess = Sub(dims, empty)
    a = ReduceL1 <keepdims = 0> (drift)
    b = ReduceL1 <keepdims = 0> (excess)
    wrong = Add(a, b)
    real = Cast <to = 1> (wrong)
    checked = Add(hidden, real)
    present = Neg(past)
"""


def decoder(head="logits = MatMul(checked, w)", inputs=""):
    model = language_model(DECODER_HEAD + head, DECODER_INPUTS + inputs, empty=[0, 16])
    model.graph.output.append(
        onnx.helper.make_tensor_value_info("present", onnx.TensorProto.FLOAT, [None] * 4)
    )
    text = (
        onnx.printer.to_text(model)
        .replace("past", '"past_key_values.0.key"')
        .replace("present", '"present.0.key"')
    )
    renamed = onnx.parser.parse_model(text)
    renamed.graph.ClearField("initializer")
    renamed.graph.initializer.extend(model.graph.initializer)
    return renamed


def test_masks_positions_and_empty_caches_are_supplied(tmp_path, device):
    path = save(decoder(), tmp_path)
    with pytest.raises(om.ModelError, match=r"config\.json"):
        om.evaluate(path, IDS, window=20)
    (tmp_path / "genai_config.json").write_text(
        json.dumps({"model": {"decoder": {"head_size": 16}}})
    )
    assert_scores_like(om.evaluate(path, IDS, window=20, device=device))


def test_a_merged_decoder(tmp_path):
    branches = """logits = If(use_cache_branch) <
        then_branch = a () => (float[B, T, 300] cached) { n = Neg(checked) cached = MatMul(n, w) },
        else_branch = b () => (float[B, T, 300] fresh) { fresh = MatMul(checked, w) }
    >"""
    path = save(
        decoder(branches, ", bool[1] use_cache_branch"), tmp_path, {"n_embd": 32, "n_head": 2}
    )
    assert_scores_like(report := om.evaluate(path, IDS, window=20))
    assert report.settings["head"] == "chunked"


@pytest.mark.parametrize("dims", ["B, 1, 300", "B, T, 300"])  # declared, or not
@pytest.mark.parametrize("chunk_rows", [0, None])
def test_last_position_logits_are_refused(dims, chunk_rows):
    text = f"""g (int64[B, T] input_ids) => (float[{dims}] logits) {{
        embedded = Gather(table, input_ids)
        last = Gather <axis = 1> (embedded, end)
        logits = MatMul(last, w)
    }}"""
    model = parse(text, table=np.ones((300, 4), "f4"), w=np.ones((4, 300), "f4"), end=[-1])
    with pytest.raises(om.ModelError, match="only the last position"):
        om.evaluate(model, IDS, window=20, chunk_rows=chunk_rows)


@pytest.mark.parametrize(
    ("options", "ids", "message"),
    [
        ({}, IDS, "set window"),
        ({"window": 8, "stride": 9}, IDS, "would skip tokens"),
        ({"window": 8}, IDS[:1], "under two tokens"),
        ({"window": 8}, "some text", "needs a tokenizer.json"),
    ],
)
def test_bad_protocols(options, ids, message):
    with pytest.raises(om.Error, match=message):
        om.evaluate(language_model(), om.Text(ids), **options)


def test_reports_merge_only_for_the_same_tokenizer(tmp_path):
    reports = []
    for name, words in (("one", "abc"), ("copy", "abc"), ("other", "cba")):
        word_tokenizer(words, tmp_path / name)
        path = tmp_path / name / "tokenizer.json"
        reports.append(om.evaluate(language_model(), om.Text("a b c a"), window=4, tokenizer=path))
    assert (reports[0] + reports[1])["perplexity"].total == 6
    with pytest.raises(om.DataError, match="tokenizer_checksum"):
        reports[0] + reports[2]


def test_a_small_vocabulary_is_known_by_the_config(tmp_path):
    model = save(language_model(vocabulary=5), tmp_path, {"architectures": ["GPT2LMHeadModel"]})
    word_tokenizer("abc", tmp_path)
    report = om.evaluate(model, {"text": ["a b c", "c a"]}, "perplexity", window=8)
    assert report["perplexity"].total == 4


def test_running_text_takes_no_label_offset():
    with pytest.raises(om.OptionError, match="label_offset does not apply"):
        om.evaluate(language_model(), IDS, window=20, label_offset=-1)
