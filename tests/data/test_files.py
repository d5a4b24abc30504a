"""Tables and arrays on disk, as people really save them."""

import json
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import ortmetrics as om
from ortmetrics._read_files import planning
from support.models import counts, labelled, parse, passthrough, save, word_tokenizer

X, Y = labelled(50, 3).values()
MODEL = passthrough("N, 3")
NAMES = ["cat", "dog", "=eel"]
CLEAN = "a,b,c,label\n" + "".join(
    f"{a},{b},{c},{y}\n" for (a, b, c), y in zip(X.tolist(), Y, strict=True)
)


def result(path, model=MODEL, **options):
    report = om.evaluate(model, path, ["top1", "nll"], batch_size=16, device="cpu", **options)
    return (*counts(report), round(report["nll"].value, 6))


EXPECTED = result({"x": X, "labels": Y})


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n", 3),
    "a title": "Results, final\n\n" + CLEAN,
    "upper case": CLEAN.replace("label", "LABEL"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "an unnamed index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "labels as decimals": CLEAN.replace("\n", ".0\n").replace("label.0", "label"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_csv(tmp_path, spelling):
    assert result(write(tmp_path / "data.csv", SPELLINGS[spelling])) == EXPECTED


def test_typed_formats(tmp_path):
    np.savez(tmp_path / "plain.npz", x=X, labels=Y)
    np.savez_compressed(tmp_path / "small.npz", x=np.asfortranarray(X.astype(">f8")), LABELS=Y)
    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays" / "x.npy", X)
    np.save(tmp_path / "arrays" / "labels.npy", Y)
    parquet.write_table(
        pa.table({"x": X.tolist(), "label": Y}), tmp_path / "lists.parquet", row_group_size=7
    )
    parquet.write_table(
        pa.table({"a": X[:, 0], "label": Y, "b": X[:, 1], "c": X[:, 2]}), tmp_path / "wide.parquet"
    )
    lines = (
        json.dumps({"x": x, "label": y}) + "\r\n\r\n"
        for x, y in zip(X.tolist(), Y.tolist(), strict=True)
    )
    write(tmp_path / "data.jsonl", "\ufeff" + "".join(lines))
    records = [{"x": x, "label": y} for x, y in zip(X.tolist(), Y.tolist(), strict=True)]
    write(tmp_path / "array.json", json.dumps(records, indent=2))
    decimals = {name: [Decimal(f"{v:.12f}") for v in X[:, i]] for i, name in enumerate("abc")}
    labels = [Decimal(y) for y in Y.tolist()]
    parquet.write_table(pa.table(decimals | {"label": labels}), tmp_path / "decimals.parquet")
    assert [result(path) for path in tmp_path.iterdir()] == [EXPECTED] * 8


def test_a_csv_with_no_header(tmp_path):
    rows = CLEAN.partition("\n")[2]
    assert result(write(tmp_path / "d.csv", rows), label_column="3") == EXPECTED
    numbered_by_pandas = "0,1,2,3\n" + rows
    assert result(write(tmp_path / "d.csv", numbered_by_pandas), label_column="3") == EXPECTED
    named_by_years = "2020,2021,2022,2023\n" + rows
    assert result(write(tmp_path / "d.csv", named_by_years), label_column="2023") == EXPECTED


def shard(path, rows, order=("a", "b", "c", "label")):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {"a": X[rows, 0], "b": X[rows, 1], "c": X[rows, 2], "label": Y[rows]}
    parquet.write_table(pa.table({name: columns[name] for name in order}), path)


def test_a_folder_of_shards(tmp_path):
    shard(tmp_path / "a" / "part-0.parquet", slice(20))
    shard(tmp_path / "b" / "part-1.parquet", slice(20, 50), order=("label", "c", "b", "a"))
    shard(tmp_path / "b" / "part-2.parquet", slice(0))
    for skipped in ("_temporary/part-0.parquet", ".part-0.parquet"):
        shard(tmp_path / skipped, slice(5))
    for other in ("_SUCCESS", "README.md", "figure.png"):
        write(tmp_path / other, "")
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert result(tmp_path) == EXPECTED
    shard(tmp_path / "b" / "part-3.parquet", slice(5), order=("b", "c", "label"))
    with pytest.raises(om.DataError, match="not shards of one table.*'a'"):
        result(tmp_path)


def test_every_shard_counts_once_whatever_its_name(tmp_path):
    shard(tmp_path / "000000_0", slice(10))
    shard(tmp_path / "b.parquet.gzip", slice(10, 20))
    shard(tmp_path / "c.parquet", slice(20, 50))
    (tmp_path / "latest.parquet").symlink_to("c.parquet")
    assert result(tmp_path) == EXPECTED


def test_labels_in_the_names_of_partitions(tmp_path):
    table = pa.table({"a": X[:, 0], "label": Y, "b": X[:, 1], "c": X[:, 2], "day": Y % 2})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["day", "label"])
    assert result(tmp_path) == EXPECTED


@pytest.mark.parametrize(
    "names",
    [
        ("train.parquet", "test.parquet"),
        ("split=train/0.parquet", "split=val/0.parquet"),
        ("test_a-00000-of-00001.parquet", "test_b-00000-of-00001.parquet"),
    ],
    ids=str,
)
def test_splits_are_not_mixed(tmp_path, names):
    for name in names:
        shard(tmp_path / name, slice(5))
    with pytest.raises(om.DataError, match="several splits"):
        result(tmp_path)


def test_data_files_count_as_read(tmp_path):
    shard(tmp_path / "shards" / "0.parquet", slice(5))
    files = [tmp_path / "shards" / "0.parquet", write(tmp_path / "classes.txt", "a\nb\nc")]
    for file in files:
        with planning([file]), pytest.raises(om.OptionError, match="overwrite an input"):
            result(tmp_path / "shards", classes=files[1])


def test_class_names_come_from_the_config(tmp_path):
    model = save(MODEL, tmp_path, {"id2label": dict(enumerate(NAMES))})
    rows = (f"{NAMES[y].upper()},{a},{b},{c}\n" for (a, b, c), y in zip(X.tolist(), Y, strict=True))
    assert (
        result(
            write(tmp_path / "d.csv", "animal,a,b,c\n" + "".join(rows)),
            model,
            label_column="animal",
        )
        == EXPECTED
    )


def test_names_match_however_accents_are_stored_and_null_is_no_name(tmp_path):
    model = save(MODEL, tmp_path, {"id2label": {0: "\u00e9meu", 1: "None", 2: "c"}})
    line = '{"x": [9, 0, 0], "label": "e\\u0301meu"}\n'
    assert result(write(tmp_path / "d.jsonl", line), model)[:2] == (1, 1)
    with pytest.raises(om.DataError, match="line 2"):
        result(write(tmp_path / "d.jsonl", line + '{"x": [9, 0, 0], "label": null}'), model)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "d.csv",
            "a,b,c,label\n1,2,3,0\n\n1,x,3,0\n",
            "d.csv, line 4: 'b' is 'x', which is not a number",
        ),
        ("d.csv", "a,b,c,label\n1,2,3,\n", "line 2: 'label' is ''"),
        ("d.csv", "a,b,c,label\n1,2,0\n", "line 2: there are 3 cells, and the header has 4"),
        ("d.csv", "a,b,c,label\n1,5,2,3,0\n", "line 2: there are 5 cells"),
        ("d.csv", 'a,b,c,label\n1,2,3,"0\n1,2,3,0\n', "line 2: a cell is badly quoted"),
        ("d.csv", "a,b,c,label\n1,2,3,0\n1,2,3,7\n", "line 3: label 7 is outside"),
        ("d.csv", "z,a,b,c,label\n1,1,2,3,0\n", "other 4 columns do not.*feature_columns"),
        ("d.csv", "a,a,c,label\n1,2,3,0\n", "more than one column is named 'a'"),
        ("d.csv", "1,2,3,0\n1,2,3,0\n", "line 1: the first row must name the columns"),
        ("d.csv", "a,b,c,y\n1,2,3,0\n", "no column 'label' or 'labels'"),
        (
            "d.csv",
            "a;b;c;label\n1.234;2;3;0\n",
            "'1.234', where '.' may mark decimals or thousands",
        ),
        ("d.tsv", "a\tb\tc\tlabel\n1,234\t2\t3\t0\n", "'1,234', where ',' may mark"),
        ("d.csv", "a;b;c;label\n1,5;1.234;3;0\n", "other numbers mark decimals with ','"),
        ("d.csv", "a,b,c,label\n", "d.csv is empty"),
        ("d.csv", "", "d.csv is empty"),
        ("d.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("d.jsonl", '{"x": [1, 2, 3], "label": 0}\n{"x": [1, 2', "line 2: not valid JSON"),
        ("d.jsonl", '{"x": [1, 2, 3], "label": 0}\n{"x": [1, 2, 3]}', "line 2: 'label' is None"),
        (
            "d.jsonl",
            '{"x": [1, 2, 3], "label": 0}\n{"x": [1, 2], "label": 0}',
            r"line 2: 'x' has shape \(2,\)",
        ),
        ("d.json", '[{"x": [1, 2, 3], "label": 0}, 7]', "record 1: each item must be"),
        ("d.json", '[{"x": [1, 2, 3], "label": 0}', "not valid JSON"),
        ("d.json", '{\n"data": []\n}', "one array of objects"),
        ("d.csv", "1.5,2,3,cat\n", "set label_column or feature_columns to positions"),
        ("d.parquet", "PAR1", "not a readable Parquet file"),
        ("d.npz", "PK", "not a readable NumPy file"),
        ("d.xlsx", "", "cannot tell the format"),
    ],
)
def test_messages(tmp_path, name, text, message):
    with pytest.raises(om.DataError, match=message):
        result(write(tmp_path / name, text))


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "d.npz", x=X, labels=Y.astype(object))
    with pytest.raises(om.DataError, match="pickled objects"):
        result(tmp_path / "d.npz")


@pytest.mark.parametrize(
    ("shape", "message"), [((50, 10**10), "the limit is"), ((50, 3), "truncated")]
)
def test_an_archive_is_not_taken_at_its_word(tmp_path, shape, message):
    np.savez(tmp_path / "d.npz", labels=Y)
    with zipfile.ZipFile(tmp_path / "d.npz", "a") as archive, archive.open("x.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": shape}
        )
    with pytest.raises(om.DataError, match=message):
        result(tmp_path / "d.npz")


@pytest.fixture
def sentiment(tmp_path):
    """Counts "good" against "bad". Padding would count as good, were it not masked."""
    text = """g (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, 2] logits) {
        votes = Gather(table, input_ids)
        mask = Cast <to = 1> (attention_mask)
        logits = Einsum <equation = "btc,bt->bc"> (votes, mask)
    }"""
    word_tokenizer(["bad", "good"], tmp_path)
    return save(
        parse(text, table=np.float32([[0, 9], [0, 0], [1, 0], [0, 1]])),
        tmp_path,
        {"max_position_embeddings": 5},
    )


def test_text_columns(tmp_path, sentiment):
    path = write(
        tmp_path / "d.tsv",
        'idx\ttext\tlabel\n0\t" a bad one\t0\n1\tgood\t1\n2\tbad bad so good "\t0\n3\tbad x x x x good good\t0\n',
    )
    report = om.evaluate(sentiment, path, "top1")
    assert counts(report) == (4, 4) and "1 text was cut" in str(report)


def test_two_text_columns_are_a_pair_only_by_name_or_option(tmp_path, sentiment):
    path = write(tmp_path / "d.csv", "note,text,label\nbad bad,good,1\n")
    with pytest.raises(om.DataError, match="set text_columns to one or two of 'note', 'text'"):
        om.evaluate(sentiment, path)
    assert counts(om.evaluate(sentiment, path, text_columns="text")) == (1, 1)
    assert counts(
        om.evaluate(sentiment, write(path, "premise,hypothesis,label\ngood,bad bad,0\n"))
    ) == (1, 1)


def test_token_lists_of_different_lengths(tmp_path, sentiment):
    path = write(
        tmp_path / "d.jsonl",
        '{"input_ids": [2], "label": 0}\n{"input_ids": [3, 3, 2], "label": 1}\n',
    )
    assert counts(om.evaluate(sentiment, path)) == (2, 2)
