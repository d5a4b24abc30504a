"""Tokenizer settings, positions and padding, with transformers as the oracle."""

import json
import shutil

import numpy as np
import pytest

import ortmetrics as om
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.text import decoder, model_types, tokenizer_files
from ortmetrics._data.text.tokens import TextEncoder, padded_ids
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import object_array
from support.internals import described
from support.models import counts, parse, save

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")

BERT, ROBERTA, GPT2 = (
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "openai-community/gpt2",
)
T5, MPNET = "google-t5/t5-small", "sentence-transformers/all-mpnet-base-v2"
TEXTS = [
    "Hello Wörld",
    "A far longer text, with 12345 and 日本語 in it, that goes on well past the limit of some cases.",
    "it's [SEP] </s> <pad> <new> here",
    "x",
]
CLASSIFIER = """g (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, 2] logits) {
    votes = Gather(table, input_ids)
    mask = Cast <to = 1> (attention_mask)
    logits = Einsum <equation = "btc,bt->bc"> (votes, mask)
}"""


def subject_in(folder):
    return described(save(parse(CLASSIFIER, table=np.ones((9, 2), "f4")), folder))


def download(name, folder):
    """The files as they are published."""
    files = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"]
    shutil.copytree(
        hub.snapshot_download(name, allow_patterns=files),
        folder,
        ignore=lambda _, names: set(names) - set(files),
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )


def edit(path, **changes):
    stored = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(stored | changes))


def assert_encodes_as_transformers(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    description = subject_in(folder)
    for texts in ([TEXTS], [TEXTS, TEXTS[::-1]]):
        wanted = tokenizer(
            *texts, padding=True, truncation=True, return_attention_mask=True, return_tensors="np"
        )
        names = ["text", "text_pair"][: len(texts)]
        parcel = Parcel(dict(zip(names, map(object_array, texts), strict=True)), range(len(TEXTS)))
        found = TextEncoder(description, parcel, names, None).encode(parcel)
        assert found["input_ids"].tolist() == wanted["input_ids"].tolist()
        assert found["attention_mask"].tolist() == wanted["attention_mask"].tolist()
        type_ids = found["token_type_ids"] * found["attention_mask"]
        assert (type_ids == wanted.get("token_type_ids", 0) * wanted["attention_mask"]).all()

    rows = tokenizer(TEXTS)["input_ids"]
    found = padded_ids(description, object_array(rows), None)
    wanted = tokenizer.pad({"input_ids": rows}, return_attention_mask=True)
    assert found["input_ids"].tolist() == wanted["input_ids"]
    assert found["attention_mask"].tolist() == wanted["attention_mask"]


@pytest.mark.parametrize(
    "name", [BERT, "google-bert/bert-base-cased", ROBERTA, MPNET, T5, "facebook/bart-large-mnli"]
)
def test_published_tokenizers(tmp_path, name):
    download(name, tmp_path)
    assert_encodes_as_transformers(tmp_path)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (BERT, {"padding_side": "left", "truncation_side": "left", "model_max_length": 12}),
        (BERT, {"model_max_length": 11, "model_input_names": ["input_ids", "attention_mask"]}),
        (GPT2, {"pad_token": "<|endoftext|>", "padding_side": "left", "add_bos_token": True}),
        (GPT2, {"pad_token": "<new>", "add_prefix_space": True, "add_eos_token": True}),
        (
            ROBERTA,
            {"truncation_side": "left", "model_max_length": 13, "split_special_tokens": True},
        ),
    ],
)
def test_settings_that_were_saved(tmp_path, name, settings):
    transformers.AutoTokenizer.from_pretrained(name, **settings).save_pretrained(tmp_path)
    assert_encodes_as_transformers(tmp_path)


LEFT_PADDING = {
    "strategy": {"Fixed": 64},
    "direction": "Left",
    "pad_id": 0,
    "pad_type_id": 0,
    "pad_token": "[PAD]",
}
LEFT_TRUNCATION = {"direction": "Left", "max_length": 5, "strategy": "OnlySecond", "stride": 0}


@pytest.mark.parametrize(
    ("name", "config", "others"),
    [
        (BERT, {"do_lower_case": False}, {}),
        (BERT, {"strip_accents": False, "tokenize_chinese_chars": False}, {}),
        (
            BERT,
            {
                "tokenizer_class": "PreTrainedTokenizerFast",
                "pad_token": "[MASK]",
                "do_lower_case": False,
            },
            {},
        ),
        (BERT, {"added_tokens_decoder": {"30522": {"content": "<new>", "special": True}}}, {}),
        (
            BERT,
            {"model_max_length": 9},
            {"tokenizer.json": {"padding": LEFT_PADDING, "truncation": LEFT_TRUNCATION}},
        ),
        (BERT, {"padding_side": "right"}, {"tokenizer.json": {"padding": LEFT_PADDING}}),
        (ROBERTA, {"add_prefix_space": True}, {}),
        (GPT2, {"add_bos_token": True, "pad_token": "<|endoftext|>"}, {}),
        (GPT2, {}, {"special_tokens_map.json": {"pad_token": {"content": "<|endoftext|>"}}}),
    ],
)
def test_settings_that_were_edited_in_one_file(tmp_path, name, config, others):
    download(name, tmp_path)
    edit(tmp_path / "tokenizer_config.json", **config)
    if name == GPT2:  # a classifier needs one
        edit(tmp_path / "config.json", pad_token_id=0)
    for file, changes in others.items():
        edit(tmp_path / file, **changes)
    assert_encodes_as_transformers(tmp_path)


def tiny_tokenizer(name):
    """One of transformers' class `name`, whose tokens are single characters."""
    kind = getattr(transformers, f"{name}Tokenizer")
    special = [
        "<pad>",
        "<unk>",
        "<s>",
        "</s>",
        "<mask>",
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
    ]
    letters = sorted(set("▁Ġo" + "".join(TEXTS).lower() + "".join(TEXTS)) - {" "})
    pieces = [*special, *letters, *(f"##{letter}" for letter in letters), *"ABCDEFGIJKLMNOPQRSTUV"]
    pieces = list(dict.fromkeys(pieces))
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    if name == "Camembert" or kind.model.__name__ == "Unigram":
        return kind(vocab=[(piece, -1.0) for piece in pieces], pad_token="<pad>")
    merges = {"merges": []} if kind.model.__name__ == "BPE" else {}
    return kind(vocab=vocabulary, pad_token="<pad>", **merges)


CLASSES = sorted(
    tokenizer_files.PADS_LEFT
    | tokenizer_files.PASSES_TYPE_IDS
    | tokenizer_files.HAS_BERT_NORMALIZER
    | tokenizer_files.HAS_BYTE_LEVEL
    | tokenizer_files.HAS_METASPACE
    | tokenizer_files.MAY_LOWERCASE
    | set(model_types.TOKENIZER_CLASSES.values())
)


@pytest.mark.parametrize("name", CLASSES)
def test_the_defaults_and_settings_of_each_class(tmp_path, name):
    tiny_tokenizer(name).save_pretrained(tmp_path)
    config = tmp_path / "tokenizer_config.json"
    edit(config, tokenizer_class=f"{name}Tokenizer")
    assert_encodes_as_transformers(tmp_path)
    if name in tokenizer_files.HAS_BERT_NORMALIZER | tokenizer_files.MAY_LOWERCASE:
        edit(config, do_lower_case=not json.loads(config.read_text())["do_lower_case"])
    if name in tokenizer_files.HAS_BYTE_LEVEL | tokenizer_files.HAS_METASPACE:
        edit(config, add_prefix_space=name in tokenizer_files.HAS_BYTE_LEVEL)
    assert_encodes_as_transformers(tmp_path)


def test_the_usual_class_of_each_model_type():
    usual = transformers.models.auto.tokenization_auto.TOKENIZER_MAPPING_NAMES
    for model_type, name in model_types.TOKENIZER_CLASSES.items():
        assert usual[model_type] == f"{name}Tokenizer"


PAD = 3
SIZES = {
    "vocab_size": 140,
    "hidden_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "intermediate_size": 16,
    "embedding_size": 24,
    "max_position_embeddings": 128,
    "initializer_range": 0.5,
    "pad_token_id": PAD,
}
OWN_SIZES = {
    "big_bird": {"block_size": 2, "num_random_blocks": 1},
    "esm": {"position_embedding_type": "absolute"},
    "gpt_neo": {"attention_types": [[["global"], 1]]},
    "gptj": {"rotary_dim": 4},
    "layoutlmv3": {"visual_embed": False, "coordinate_size": 4, "shape_size": 4},
    "lilt": {"channel_shrink_ratio": 2},
    "longformer": {"attention_window": 4},
    "luke": {"entity_vocab_size": 4},
    "mobilebert": {"embedding_size": 8, "intra_bottleneck_size": 8},
    "stablelm": {"partial_rotary_factor": 0.5},
    "xmod": {"default_language": "en_XX"},
}
ROW = [5, 6, 7, 8, 9]


def tiny(model_type, auto="AutoModelForSequenceClassification", **changes):
    sizes = SIZES | OWN_SIZES.get(model_type, {}) | changes
    if model_type == "funnel":
        del sizes["num_hidden_layers"]
        sizes |= {"block_sizes": [1, 1], "architectures": ["FunnelModel"]}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **sizes)
    return getattr(transformers, auto).from_config(config).eval()


def output_of(model, row, **inputs):
    ids = torch.tensor([row])
    with torch.no_grad():
        return model(input_ids=ids, attention_mask=(ids != PAD).long(), **inputs)[0][0]


def same(first, second):
    return bool((first - second).abs().max() <= 1e-5 * first.abs().max())


def assert_ends_where_we_say(model, description):
    longest = model_types.context_length(description)
    output_of(model, [5] * longest)
    if model_types.has_position_table(description):
        with pytest.raises((IndexError, RuntimeError)):
            output_of(model, [5] * (longest + 1))
    else:
        output_of(model, [5] * (longest + 1))


def positions_for(row, description):
    ids = np.array([row])
    spec = Input("position_ids", np.dtype(np.int64), ("B", "T"))
    return torch.from_numpy(decoder.derive(spec, ids.shape, ids != PAD, description, ids))


@pytest.mark.parametrize(
    "model_type", sorted(model_types.COUNT_AFTER_PAD_ID | set(model_types.FIRST_POSITIONS))
)
def test_the_positions_and_length_of_each_encoder(tmp_path, model_type):
    model = tiny(model_type, "AutoModel", max_position_embeddings=20)
    model.config.save_pretrained(tmp_path)
    description = subject_in(tmp_path)
    for row in ([*ROW, PAD, PAD, PAD], [PAD, PAD, PAD, *ROW]):
        given = output_of(model, row, position_ids=positions_for(row, description))
        assert same(output_of(model, row), given)

    assert_ends_where_we_say(model, description)


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [
        *((name, {}) for name in [*sorted(model_types.ABSOLUTE_DECODERS), "opt", "llama", "qwen2"]),
        ("deberta-v2", {"position_biased_input": False, "relative_attention": True}),
        ("esm", {"position_embedding_type": "rotary"}),
    ],
)
def test_which_models_run_out_of_positions(tmp_path, model_type, changes):
    model = tiny(model_type, "AutoModel", max_position_embeddings=20, **changes)
    model.config.save_pretrained(tmp_path)
    assert_ends_where_we_say(model, subject_in(tmp_path))


@pytest.mark.parametrize(
    "model_type",
    sorted(
        model_types.COUNT_AFTER_PAD_ID | set(model_types.FIRST_POSITIONS) | model_types.SEE_PADDING
    ),
)
def test_which_encoders_see_padding(model_type):
    model, row = tiny(model_type, "AutoModel"), ROW * 5
    if model_type == "mobilebert":  # training moves it from zero
        model.get_input_embeddings().weight.data[PAD] = 1
    padded = output_of(model, row + [PAD] * 9)[: len(row)]
    assert same(output_of(model, row), padded) != (model_type in model_types.SEE_PADDING)


@pytest.mark.parametrize(
    "model_type", sorted(model_types.ABSOLUTE_DECODERS | model_types.RELATIVE_DECODERS)
)
def test_how_each_decoder_takes_padding(tmp_path, model_type):
    model = tiny(model_type)
    model.config.save_pretrained(tmp_path)
    alone, on_left, on_right = output_of(model, ROW), [PAD, PAD, *ROW], [*ROW, PAD, PAD]
    positions = positions_for(on_left, subject_in(tmp_path))
    assert same(alone, output_of(model, on_right))
    assert same(alone, output_of(model, on_left, position_ids=positions))
    assert same(alone, output_of(model, on_left)) == (model_type in model_types.RELATIVE_DECODERS)
    model.config.pad_token_id = None
    assert not same(alone, output_of(model, on_right))


class Exported(torch.nn.Module):
    def __init__(self, model, names, pools_last):
        super().__init__()
        self.model, self.names, self.pools_last = model, names, pools_last

    def forward(self, *inputs):
        logits = self.model(**dict(zip(self.names, inputs, strict=True))).logits
        return logits[:, -1] if self.pools_last else logits


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model_type", "side", "inputs", "changes", "batch_size"),
    [
        ("roberta", "right", ["position_ids"], {"max_position_embeddings": 20}, None),
        ("bert", "left", ["position_ids"], {}, 1),
        ("gpt2", "left", ["position_ids"], {}, None),
        ("gpt2", "left", [], {}, 1),
        ("gpt2", "right", [], {"pad_token_id": None}, 1),
        ("gpt2", "right", [], {"pad_token_id": 4}, 1),
        ("gpt2", "right", [], {"pools_last": True}, 1),
        ("llama", "left", [], {"pools_last": True}, None),
    ],
)
def test_an_export_scores_each_row_as_transformers_scores_it_alone(
    tmp_path, model_type, side, inputs, changes, batch_size
):
    tokenizer = tiny_tokenizer("Roberta")
    tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = side
    tokenizer.save_pretrained(tmp_path)
    pools_last = "pools_last" in changes
    auto = f"AutoModelFor{'Token' if pools_last else 'Sequence'}Classification"
    sizes = {"pad_token_id": tokenizer.pad_token_id, "use_cache": False, "num_labels": 3} | changes
    model = tiny(model_type, auto, **sizes)
    model.config.save_pretrained(tmp_path)
    names = ["input_ids", "attention_mask", *inputs]
    torch.onnx.export(
        Exported(model, names, pools_last).eval(),
        tuple(torch.tensor([[0, 1, 1]]) for _ in names),
        tmp_path / "model.onnx",
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "B", 1: "T"} for name in names},
        dynamo=False,
    )

    texts = [TEXTS[1][:length] for length in range(2, 60, 3)]
    longest = 19 if model_type == "roberta" else 128
    alone = Exported(model, ["input_ids"], pools_last)
    with torch.no_grad():
        rows = tokenizer(texts, truncation=True, max_length=longest)["input_ids"]
        logits = torch.cat([alone(torch.tensor([row])) for row in rows])
    data = {"text": np.array(texts, object), "label": logits.argmax(1).numpy()}
    report = om.evaluate(tmp_path / "model.onnx", data, ["top1", "nll"], scores="logits")
    assert counts(report) == (len(texts), len(texts))
    loss = torch.nn.functional.cross_entropy(logits, logits.argmax(1)).item()
    assert report["nll"].value == pytest.approx(loss, rel=1e-3)
    assert report.settings.get("batch_size") == batch_size  # none where texts are sorted
