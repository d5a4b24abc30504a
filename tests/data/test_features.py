"""Which columns are a model's features, and what an empty cell becomes."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import ortmetrics as om
from support.models import counts, labelled, parse, passthrough

X, Y = labelled(40, 3).values()
EXPECTED = (int((X.argmax(1) == Y).sum()), 40)
A, B, C = X.T
IDS = np.arange(100, 140)
FIXED, SYMBOLIC = passthrough("N, 3"), passthrough("N, C")
# Its top class is the first feature that is missing, or else class 3.
FINDS_NAN = parse(
    """g (float[N, 3] x) => (float[N, 4] logits) {
        missing = IsNaN(x)
        flags = Cast <to = 1> (missing)
        logits = Pad(flags, pads, half)
    }""",
    pads=[0, 0, 0, 1],
    half=np.float32(0.5),
)
PER_COLUMN = parse(
    """g (float[N, 1] a, float[N, 1] home_dest, float[N, 1] c) => (float[N, 3] logits) {
        logits = Concat <axis = 1> (a, home_dest, c)
    }"""
)


@pytest.fixture(params=["mapping", "csv"])
def evaluate(request, tmp_path):
    def run(model, columns, **options):
        data = columns | {"label": Y}
        if request.param == "csv":
            csv.write_csv(pa.table(data), data := tmp_path / "d.csv")
        return om.evaluate(model, data, "top1", **options)

    return run


@pytest.mark.parametrize("name", ["Id", "PassengerId", "user_id", "index", "Unnamed: 0"])
def test_an_id_is_never_a_feature(evaluate, name):
    columns = {name: IDS[::-1], "a": A, "b": B, "c": C}
    report = evaluate(FIXED, columns)
    assert counts(report) == EXPECTED and report.settings["feature_columns"] == ["a", "b", "c"]
    with pytest.raises(om.DataError, match=f"'{name}' that looks like an id.*feature_columns"):
        evaluate(SYMBOLIC, columns)
    del columns["c"]
    with pytest.raises(om.DataError, match="looks like an id"):
        evaluate(FIXED, columns)


def test_a_row_count_of_any_name_is_not_fed(evaluate):
    with pytest.raises(om.DataError, match="'Nr' that looks like an id"):
        evaluate(FIXED, {"Nr": IDS, "a": A, "b": B})


@pytest.mark.parametrize("model", [FIXED, SYMBOLIC])
def test_feature_columns_picks_and_orders(evaluate, model):
    columns = {"z": C, "other": A, "store_id": B, "x": A}
    report = evaluate(model, columns, feature_columns=np.array(["x", "store_id", "z"]))
    assert counts(report) == EXPECTED
    assert report.settings["feature_columns"] == ["x", "store_id", "z"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "b"], r"has 2 columns.*takes \['N', 3\]"),
        (["a", "b", "label"], "holds the labels"),
        (["a", "a", "b"], "each feature once"),
        (3, "each feature once"),
        (["a", "b", "d"], "no column 'd'"),
    ],
)
def test_feature_columns_that_do_not_fit(evaluate, names, message):
    with pytest.raises(om.Error, match=message):
        evaluate(FIXED, {"a": A, "b": B, "c": C}, feature_columns=names)


def test_an_input_for_each_column(evaluate):
    assert counts(evaluate(PER_COLUMN, {"c": C, "id": IDS, "home.dest": B, "A": A})) == EXPECTED
    with pytest.raises(om.DataError, match="no column for the input 'c'.*feature_columns"):
        evaluate(PER_COLUMN, {"a": A, "home.dest": B, "third": C})
    columns = {"a": A, "second": B, "third": C}
    for names in (["a", "second", "third"], ["second", "third"]):
        assert counts(evaluate(PER_COLUMN, columns, feature_columns=names)) == EXPECTED


def test_the_order_of_the_first_batch_holds():
    first = {"a": A[:9], "b": B[:9], "c": C[:9], "label": Y[:9]}
    second = {"c": C[9:], "label": Y[9:], "b": B[9:], "a": A[9:]}
    assert counts(om.evaluate(FIXED, [first, second])) == EXPECTED
    with pytest.raises(om.DataError, match="earlier rows have no column 'd'"):
        om.evaluate(SYMBOLIC, [first, second | {"d": A[9:]}])
    with pytest.raises(om.DataError, match="different feature_columns"):
        om.evaluate(FIXED, first) + om.evaluate(FIXED, second)


def test_missing_values_reach_the_model_as_nan(tmp_path):
    rows = [[None, 1, True, 0], [1.5, None, True, 1], [1.5, 1, None, 2], [1.5, 1, False, 3]]
    records = [dict(zip(["a", "b", "c", "label"], row, strict=True)) for row in rows]
    sparse = [{name: v for name, v in record.items() if v is not None} for record in records]
    lists = [{"x": row[:3], "label": row[3]} for row in rows]
    for name, lines in (("nulls", records), ("sparse", sparse), ("lists", lists)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "d.parquet")
    csv.write_csv(pa.Table.from_pylist(records), tmp_path / "d.csv")
    (tmp_path / "r.csv").write_text("a;b;c;label\nNA;1;1;0\n1,5;#N/A;1;1\n1;1;null;2\n1;1;1;3")
    for data in (*tmp_path.iterdir(), records):
        for batch_size in (1, 4):
            report = om.evaluate(FINDS_NAN, data, "top1", batch_size=batch_size)
            assert counts(report) == (4, 4)
            assert "3 missing values reached the model as NaN" in report.notes


def test_dates_are_not_features():
    with pytest.raises(om.DataError, match="'c' holds dates"):
        om.evaluate(FIXED, {"a": A, "b": B, "c": IDS.astype("datetime64[ns]"), "label": Y})


def test_an_integer_input_needs_every_value():
    model = parse("g (int64[N, 2] x) => (float[N, 2] logits) { logits = Cast <to = 1> (x) }")
    for missing in (None, np.nan, ""):
        with pytest.raises(om.DataError, match="row 1: 'b' is .*, but needs a value"):
            om.evaluate(model, {"a": [1, 2], "b": [1, missing], "label": [0, 0]})
