"""XGBoost, LightGBM and CatBoost, against the export's own label output."""

import onnx
import pytest

from support.classical import assert_scores_as_its_label, data_set

pytestmark = pytest.mark.filterwarnings("ignore")
onnxmltools = pytest.importorskip("onnxmltools")
TWO, FOUR, NAMED = [0, 1], [0, 1, 2, 3], ["ant", "bee", "cow"]


def features():
    return [("X", onnxmltools.convert.common.data_types.FloatTensorType([None, 8]))]


@pytest.mark.parametrize(
    ("kind", "objective", "ids", "has_probabilities"),
    [
        ("XGBClassifier", "binary:logistic", TWO, True),
        ("XGBClassifier", "binary:hinge", TWO, False),
        ("XGBClassifier", "multi:softprob", FOUR, True),
        ("XGBClassifier", "multi:softmax", FOUR, False),
        ("XGBRFClassifier", "binary:logistic", TWO, True),
    ],
)
def test_xgboost(kind, objective, ids, has_probabilities):
    x, y = data_set(ids)
    estimator = getattr(pytest.importorskip("xgboost"), kind)(n_estimators=6, objective=objective)
    estimator.set_params(n_jobs=1, max_depth=3).fit(x[::2], y[::2])
    model = onnxmltools.convert_xgboost(estimator, initial_types=features())
    assert_scores_as_its_label(
        model, x, y, estimator.predict_proba(x) if has_probabilities else None
    )


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("ids", [TWO, FOUR, NAMED, [3, 7]], ids=str)
@pytest.mark.parametrize("boosting", ["gbdt", "dart"])
def test_lightgbm(boosting, ids, zipmap):
    x, y = data_set(ids)
    estimator = pytest.importorskip("lightgbm").LGBMClassifier(
        boosting_type=boosting, n_estimators=6, n_jobs=1, verbose=-1
    )
    estimator.fit(x[::2], y[::2])
    model = onnxmltools.convert_lightgbm(estimator, initial_types=features(), zipmap=zipmap)
    report = assert_scores_as_its_label(model, x, y, estimator.predict_proba(x))
    assert report["top1"].value == estimator.score(x, y)


@pytest.mark.parametrize(
    ("loss", "ids"), [("Logloss", TWO), ("Logloss", ["no", "yes"]), ("MultiClass", FOUR), ("MultiClass", NAMED)]
)  # fmt: skip
def test_catboost(tmp_path, loss, ids):
    x, y = data_set(ids)
    estimator = pytest.importorskip("catboost").CatBoostClassifier(
        6, loss_function=loss, thread_count=1, verbose=0, allow_writing_files=False
    )
    estimator.fit(x[::2], y[::2]).save_model(tmp_path / "model.onnx", format="onnx")
    model = onnx.load(tmp_path / "model.onnx")
    report = assert_scores_as_its_label(model, x, y, estimator.predict_proba(x))
    assert report["top1"].value == pytest.approx(estimator.score(x, y))
