"""Text tables are parsed in blocks, on several threads. Where a block ends must change nothing."""

import csv
import io
import json
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import csv as arrow_csv
from pyarrow import parquet

import ortmetrics as om
from ortmetrics._data.formats import lines
from ortmetrics._data.formats.delimited import read_delimited
from ortmetrics._data.needs import Needs
from support.models import counts, labelled, parse, passthrough

X, Y = labelled(400, 3).values()
MODEL = passthrough("N, 3")
ROWS = [[*map(str, x), str(y)] for x, y in zip(X.tolist(), Y, strict=True)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "OPENING_LINES", 2)
    monkeypatch.setattr(lines, "_FIRST_BYTES", 16)
    monkeypatch.setattr(lines, "_LATER_BYTES", 300)


def evaluate(data, model=MODEL, **options):
    return om.evaluate(model, data, ["top1", "nll"], batch_size=16, device="cpu", **options)


def table(tmp_path, edits=(), delimiter=",", ending="\n"):
    """Row r is on line r + 2."""
    rows = [["a", "b", "c", "label"], *map(list, ROWS)]
    for row, column, cell in edits:
        rows[row + 1][column] = cell
    path = tmp_path / "d.csv"
    path.write_bytes("".join(delimiter.join(row) + ending for row in rows).encode())
    return path


def records(tmp_path, edits=()):
    rows = [
        {"a": a, "b": b, "c": c, "label": int(y)}
        for (a, b, c), y in zip(X.tolist(), Y, strict=True)
    ]
    for row, key, value in edits:
        rows[row][key] = value
    path = tmp_path / "d.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.lists(st.text('a é,;"\n\r', max_size=6), min_size=2, max_size=2), max_size=30),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(",;"),
)
def test_what_python_writes_comes_back_with_its_lines(tmp_path, rows, ending, delimiter):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerow(["one", "two", "label"])
    starts = []
    for row in rows:
        starts.append(len(text.getvalue().splitlines()) + 1)
        writer.writerow([*row, "0"])
    (tmp_path / "d.csv").write_bytes(text.getvalue().encode())
    parcels = list(filter(len, read_delimited(tmp_path / "d.csv", [], ["label"], Needs(), [])))
    pairs = [zip(parcel.columns["one"], parcel.columns["two"], strict=True) for parcel in parcels]
    assert [list(row) for part in pairs for row in part] == rows
    assert [line for parcel in parcels for line in parcel.numbers] == starts


@pytest.mark.parametrize(
    "ending", ["\n", "\r\n", "\r", ",\n", "\n\n", "\n,,,\n", "\n \n", "\n\xa0,,,\n"]
)
@pytest.mark.parametrize("delimiter", [",", ", "])
def test_later_blocks_give_the_arrays_numbers(tmp_path, delimiter, ending):
    report = evaluate(table(tmp_path, (), delimiter, ending))
    assert report.to_dict()["sums"] == evaluate({"x": X, "labels": Y}).to_dict()["sums"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("", np.nan),
        ("nUll", np.nan),
        (" NA", np.nan),
        ('"2"', 2),
        ("TRUE", 1),
        ("\N{MINUS SIGN}3", -3),
    ],
)
def test_other_spellings_in_a_later_block(tmp_path, cell, value):
    edited = X.copy()
    edited[300, 1] = value
    report = evaluate(table(tmp_path, [(300, 1, cell)]))
    np.testing.assert_equal(report.sums, evaluate({"x": edited, "labels": Y}).sums)
    assert ("1 missing values" in str(report)) == np.isnan(value)


def test_decimal_commas_that_begin_late(tmp_path):
    whole = X.copy()
    whole[:200] = whole[:200].round()
    rows = (f"{a:g}\t{b:g}\t{c:g}\t{y}\n" for (a, b, c), y in zip(whole.round(2), Y, strict=True))
    text = "a\tb\tc\tlabel\n" + "".join(rows).replace(".", ",")
    (tmp_path / "d.tsv").write_text(text)
    assert evaluate(tmp_path / "d.tsv").sums == evaluate({"x": whole.round(2), "labels": Y}).sums
    (tmp_path / "d.tsv").write_text(text + "1\t2\t3\t0\n" * 50 + "1.5\t2\t3\t0\n")
    with pytest.raises(om.DataError, match="line 452: .*other numbers mark decimals with ','"):
        evaluate(tmp_path / "d.tsv")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((300, 1, "x"), "'b' is 'x', which is not a number"),
        ((300, 1, '"1,5"'), "other numbers mark decimals with '.'"),
        ((300, 1, "0x10"), "which is not a number"),
        ((300, 1, "1e300"), "which float32 cannot hold"),
        ((300, 1, "1,2"), "there are 5 cells"),
        ((300, 1, '"1'), "badly quoted"),
        ((300, 1, '"1"2'), "badly quoted"),
        ((300, 3, "7"), "label 7 is outside"),
    ],
)
def test_a_late_error_names_its_line_and_lies_beyond_a_limit(tmp_path, edit, message):
    path = table(tmp_path, [edit])
    with pytest.raises(om.DataError, match=f"line 302: .*{message}"):
        evaluate(path)
    assert counts(evaluate(path, limit=300))[1] == 300


def test_bytes_that_are_no_text(tmp_path):
    for path in (table(tmp_path), records(tmp_path)):
        path.write_bytes(path.read_bytes()[:-3] + b"\xe9" + path.read_bytes()[-2:])
        with pytest.raises(om.DataError, match="line 40.: not UTF-8"):
            evaluate(path)
        assert counts(evaluate(path, limit=399))[1] == 399


def test_records_of_other_types_read_alike(tmp_path):
    edited = X.copy()
    edited[100, 0], edited[200, 1] = 2.5, 3
    path = records(tmp_path, [(100, "a", "2.5"), (200, "b", 3), (300, "label", str(Y[300]))])
    assert evaluate(path).sums == evaluate({"x": edited, "labels": Y}).sums
    with pytest.raises(om.DataError, match="line 301: 'b' is 'x'"):
        evaluate(records(tmp_path, [(300, "b", "x")]))
    with pytest.raises(om.DataError, match="lines 301 to .*earlier rows have no column 'd'"):
        evaluate(records(tmp_path, [(300, "d", 1)]))


@pytest.mark.parametrize("sites", [[1, 1.5], ["2020-01-01", "2021-01-01"], [True, False]])
def test_group_names_stay_as_they_are_written(tmp_path, sites):
    path = records(tmp_path, [(row, "site", sites[row % 2]) for row in range(400)])
    groups = evaluate(path, group_by="site").groups
    assert {name: group.run.samples for name, group in groups.items()} == {
        str(s): 200 for s in sites
    }


def test_batches_do_not_follow_the_blocks(tmp_path):
    centred = parse(
        "g (float[N, 3] x) => (float[N, 3] logits) { m = ReduceMean(x, axes) logits = Sub(x, m) }",
        axes=np.int64([0]),
    )
    expected = evaluate({"x": X, "labels": Y}, centred).sums
    assert evaluate(table(tmp_path, [(99, 0, f'"{ROWS[99][0]}"')]), centred).sums == expected
    assert evaluate(records(tmp_path, [(99, "a", ROWS[99][0])]), centred).sums == expected


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "shards"])
def test_no_reader_outlives_a_run_that_stops_early(tmp_path, form):
    path = table(tmp_path, [(200, 3, "7")])
    rows = arrow_csv.read_csv(path)
    if form == "jsonl":
        (path := tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows.to_pylist())))
    elif form != "csv":
        (folder := tmp_path / "shards").mkdir()
        parquet.write_table(rows, folder / "d.parquet", row_group_size=20)
        path = folder if form == "shards" else folder / "d.parquet"
    before = set(threading.enumerate())
    evaluate(path, limit=100)
    with pytest.raises(om.DataError, match="label 7") as failure:
        evaluate(path)
    assert failure and [t for t in set(threading.enumerate()) - before if not t.daemon] == []


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("label,text\n0, a\n1, b\n", [" a", " b"]),
        ("label, text\n0, a\n1,  b\n", ["a", "b"]),
        ("label,text,c\n0, a, 1\n1, b, 2\n", ["a", "b"]),
        ('label,text\n0, "a, b"\n1, c\n', ["a, b", " c"]),
    ],
)
def test_spaces_are_text_unless_they_are_the_files_style(tmp_path, monkeypatch, text, cells):
    monkeypatch.undo()
    (tmp_path / "d.csv").write_text(text)
    (parcel,) = read_delimited(tmp_path / "d.csv", [], ["label"], Needs(), [])
    assert parcel.columns["text"].tolist() == cells


@pytest.mark.parametrize(
    ("delimiter", "first", "second", "features"),
    [
        (";", "1e-05;0;0", "2.5;0;0", [2.5, 0, 0]),
        ("\t", "0\t0\t0", "1,125\t2,5\t0", [1.125, 2.5, 0]),
    ],
)
def test_only_a_decimal_mark_settles_it(tmp_path, delimiter, first, second, features):
    zeros = [delimiter.join("000")] * 100
    rows = [delimiter.join("abc"), *zeros, first, *zeros, second]
    text = "".join(f"{row}{delimiter}{0 if line else 'label'}\n" for line, row in enumerate(rows))
    (tmp_path / "d.csv").write_text(text)
    x = np.float32([[0, 0, 0]] * 201 + [features])
    expected = evaluate({"x": x, "labels": [0] * 202})["nll"].value
    assert evaluate(tmp_path / "d.csv")["nll"].value == pytest.approx(expected)


def test_records_that_pyarrow_cannot_take(tmp_path):
    tags = [(row, "tags", [None] * 2 * (row == 300)) for row in range(400)]
    assert counts(evaluate(records(tmp_path, tags), feature_columns=[*"abc"]))[1] == 400
    rows = records(tmp_path).read_text().splitlines(keepends=True)
    for line in range(300, 305):  # one of them starts a block
        (tmp_path / "d.jsonl").write_text("".join([*rows[:line], "null\n", *rows[line:]]))
        with pytest.raises(om.DataError, match=f"line {line + 1}: each line must be"):
            evaluate(tmp_path / "d.jsonl")
