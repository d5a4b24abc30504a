"""Data as datasets, pandas and PyTorch really hand it over."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import ortmetrics as om
from support.models import counts, labelled, parse, passthrough, save

datasets = pytest.importorskip("datasets")
pd = pytest.importorskip("pandas")

MNLI = ["entailment", "neutral", "contradiction"]
X, Y = labelled(30, 3).values()
EXPECTED = (int((X.argmax(1) == Y).sum()), 30)


def model_with(folder, names):
    return save(passthrough(f"N, {len(names)}"), folder, {"id2label": dict(enumerate(names))})


def data_set(names, ids, x=X):
    label = datasets.ClassLabel(names=names)
    features = {"x": datasets.Sequence(datasets.Value("float32")), "label": label}
    columns = {"x": x.tolist(), "label": list(ids)}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def test_class_labels_are_matched_by_name(tmp_path):
    model = model_with(tmp_path, [name.upper() for name in reversed(MNLI)])
    data = data_set(MNLI, 2 - Y)
    data.to_parquet(tmp_path / "d.parquet")
    data.select(range(10)).to_parquet(tmp_path / "shards" / "0.parquet")
    data_set(MNLI[::-1], Y[10:], X[10:]).to_parquet(tmp_path / "shards" / "1.parquet")
    forms = [
        tmp_path / "d.parquet",
        tmp_path / "shards",
        data,
        data.data.table,
        data.shuffle(0).add_column("note", ["a"] * 30).with_format("numpy", ["x", "label"]),
        data.with_transform(lambda batch: batch),
        data.to_iterable_dataset(),
    ]
    assert [counts(om.evaluate(model, form, "top1")) for form in forms] == [EXPECTED] * 7
    with pytest.raises(om.DataError, match="the splits 'test'; give one"):
        om.evaluate(model, datasets.DatasetDict(test=data))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["LABEL_0", "LABEL_1", "LABEL_2"], MNLI),
        (MNLI, ["0", "1", "2"]),
        (MNLI, ["n01", "n02", "n03"]),
        (["crane", "tench, Tinca tinca", "crane"], ["crane", "tench, Tinca tinca", "crane2"]),
        (MNLI, [*MNLI, "unused"]),
    ],
    ids=str,
)
def test_ids_that_stand_as_they_are(tmp_path, ours, theirs):
    for model in (model_with(tmp_path, ours), passthrough("N, 3")):
        assert counts(om.evaluate(model, data_set(theirs, Y), "top1")) == EXPECTED


@pytest.mark.parametrize(
    "names", [["no", "maybe", "yes"], ["no", "neutral", "entailment"]], ids=str
)
def test_names_that_differ_need_classes(tmp_path, names):
    model, data = model_with(tmp_path, MNLI), data_set(names, 2 - Y)
    with pytest.raises(om.DataError, match="'no'.*set classes"):
        om.evaluate(model, data)
    assert counts(om.evaluate(model, data, classes=names[::-1])) == EXPECTED


def test_numbers_that_were_encoded_as_text_need_classes():
    columns = {"x": np.eye(12).tolist(), "label": range(12)}
    data = datasets.Dataset.from_dict(columns).class_encode_column("label")
    with pytest.raises(om.DataError, match="the class '10' is class 10 by .* 2 by its id"):
        om.evaluate(passthrough("N, 12"), data)
    assert counts(om.evaluate(passthrough("N, 12"), data, classes=range(12))) == (12, 12)


@pytest.mark.parametrize("names", [MNLI, ["LABEL_0", "LABEL_1", "LABEL_2"]], ids=str)
def test_unlabelled_rows_are_skipped_and_counted(tmp_path, names):
    report = om.evaluate(model_with(tmp_path, names), data_set(MNLI, [0, -1, 1], np.eye(3)))
    assert counts(report) == (1, 2) and "1 labels are -1" in str(report)


def test_tags_are_matched_by_name(tmp_path):
    text = """g (int64[B, T] input_ids, int64[B, T] attention_mask) => (float[B, T, 3] logits) {
        logits = Gather(table, input_ids)
    }"""
    config = {"id2label": {0: "B", 1: "I", 2: "O"}}
    model = save(parse(text, table=np.eye(3, dtype="f4")), tmp_path, config)
    features = {
        "input_ids": datasets.Sequence(datasets.Value("int32")),
        "labels": datasets.Sequence(datasets.ClassLabel(names=["O", "B", "I"])),
    }
    columns = {"input_ids": [[0, 1, 2], [2, 2]], "labels": [[1, 2, 0], [-100, 0]]}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    data.to_parquet(tmp_path / "d.parquet")
    for form in (data, tmp_path / "d.parquet", data.to_iterable_dataset()):
        assert counts(om.evaluate(model, form, "top1")) == (4, 4)


def test_frames(tmp_path):
    frame = pd.DataFrame(X, pd.Index(np.arange(30) ** 2, name="patient"), list("abc"))
    labels = pd.Series(pd.Categorical(np.array(MNLI)[Y]), frame.index)
    whole = frame.assign(label=labels)
    whole.to_parquet(tmp_path / "d.parquet")
    for data in (whole, tmp_path / "d.parquet", (frame, labels), [whole[:9], whole[9:]]):
        report = om.evaluate(passthrough("N, C"), data, "top1", classes=MNLI)
        assert counts(report) == EXPECTED and report.settings["feature_columns"] == list("abc")
    with pytest.raises(om.DataError, match="other 2 columns do not form"):
        om.evaluate(passthrough("N, 3"), whole.drop(columns="c"), classes=MNLI)


def passengers():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "PassengerId": np.arange(1, 301),
            "Pclass": rng.integers(1, 4, 300),
            "Age": np.where(rng.random(300) < 0.2, np.nan, rng.integers(1, 70, 300) / 8),
            "home.port": rng.choice(np.array(["C", "NA", "S", np.nan], object), 300),
        }
    )
    odds = frame["Pclass"] - frame["Age"].fillna(0) / 2 + 3 * frame["home.port"].isna()
    return frame.assign(Survived=(odds + rng.normal(size=300) > 1).astype(int))


@pytest.mark.parametrize("marker", ["", "missing", "one-hot NaN", "ordinal NaN"])
def test_empty_cells_as_scikit_learn_takes_them(tmp_path, marker):
    frame = passengers()
    training = frame.rename(columns={"home.port": "home_port"})
    if marker.endswith("NaN"):
        encoder = (
            OneHotEncoder() if marker == "one-hot NaN" else OrdinalEncoder(encoded_missing_value=9)
        )
    else:
        training = training.fillna({"home_port": marker})
        imputer = SimpleImputer(missing_values=marker, strategy="most_frequent")
        encoder = make_pipeline(imputer, OneHotEncoder())
    steps = [(OneHotEncoder(), ["Pclass"]), (SimpleImputer(), ["Age"]), (encoder, ["home_port"])]
    pipeline = make_pipeline(make_column_transformer(*steps), LogisticRegression())
    x, y = training[["Pclass", "Age", "home_port"]], frame["Survived"].to_numpy()
    chances = pipeline.fit(x, y).predict_proba(x)
    types = (Int64TensorType, FloatTensorType, StringTensorType)
    inputs = [(name, kind([None, 1])) for name, kind in zip(x, types, strict=True)]
    model = to_onnx(pipeline, initial_types=inputs)

    frame.to_csv(tmp_path / "d.csv", index=False)
    frame.to_parquet(tmp_path / "d.parquet")
    frame.to_json(tmp_path / "d.json", orient="records")
    frame.to_json(tmp_path / "d.jsonl", orient="records", lines=True)
    nullable = frame.convert_dtypes()
    for data in (*tmp_path.iterdir(), frame, nullable, dict(nullable), frame.to_dict("records")):
        report = om.evaluate(model, data, ["top1", "nll"], label_column="Survived")
        assert counts(report) == ((pipeline.predict(x) == y).sum(), 300)
        assert report["nll"].value == pytest.approx(-np.log(chances[range(300), y]).mean(), 1e-5)
        assert f"{frame['Age'].isna().sum()} missing values" in str(report)


@pytest.mark.parametrize("collated", [False, True])
def test_a_loader_that_refills_its_arrays(collated):
    torch = pytest.importorskip("torch")
    x, y = np.empty((5, 3), "f4"), np.empty(5, "i8")

    def refilled(rows):
        x[:], y[:] = X[rows], Y[rows]
        return x, y

    class Batches(torch.utils.data.Dataset):
        def __len__(self):
            return 6

        def __getitem__(self, number):
            return refilled(slice(5 * number, 5 * number + 5))

    if collated:
        loader = torch.utils.data.DataLoader(range(30), 5, collate_fn=refilled)
    else:
        loader = torch.utils.data.DataLoader(Batches(), batch_size=None)
    assert counts(om.evaluate(passthrough(), loader, "top1", batch_size=30)) == EXPECTED
