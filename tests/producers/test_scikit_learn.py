"""Every classifier that skl2onnx converts, against the export's own label output."""

import numpy as np
import pytest
import skl2onnx
from skl2onnx._supported_operators import sklearn_classifier_list
from sklearn import (
    base,
    calibration,
    cluster,
    datasets,
    dummy,
    ensemble,
    linear_model,
    metrics,
    mixture,
    multiclass,
    multioutput,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

import ortmetrics as om
from support.classical import assert_scores_as_its_label, data_set
from support.models import counts, run

pytestmark = pytest.mark.filterwarnings("ignore")

LOGISTIC, TREE = linear_model.LogisticRegression(), tree.DecisionTreeClassifier(max_depth=3)
MEMBERS = [("a", LOGISTIC), ("b", TREE)]
SMALL = {"n_estimators": 4, "max_iter": 30, "random_state": 0}
# Those that need arguments, and the settings that change what the scores are.
VARIANTS = [
    multiclass.OneVsOneClassifier(svm.LinearSVC()),
    multiclass.OneVsRestClassifier(svm.LinearSVC()),
    multiclass.OneVsRestClassifier(LOGISTIC),
    ensemble.StackingClassifier(MEMBERS),
    ensemble.StackingClassifier(MEMBERS, svm.LinearSVC()),
    ensemble.VotingClassifier(MEMBERS, voting="soft", flatten_transform=False),
    ensemble.VotingClassifier(MEMBERS, flatten_transform=False),
    multiclass.OneVsRestClassifier(svm.SVC()),
    ensemble.BaggingClassifier(LOGISTIC),
    calibration.CalibratedClassifierCV(svm.SVC(), cv=2),
    calibration.CalibratedClassifierCV(method="isotonic", cv=2),
    calibration.CalibratedClassifierCV(svm.SVC(), method="isotonic", cv=2, ensemble=False),
    dummy.DummyClassifier(strategy="constant", constant=1),
    linear_model.SGDClassifier(loss="log_loss"),
    linear_model.SGDClassifier(loss="modified_huber"),
    linear_model.RidgeClassifier(),
    linear_model.RidgeClassifierCV(),
    neighbors.KNeighborsClassifier(4, weights="distance"),
    svm.LinearSVC(C=1e-4),
    svm.SVC(probability=True, C=0.05),
    svm.SVC(decision_function_shape="ovo"),
    pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC()),
]
WITH_ARGUMENTS = ("OneVsOne", "OneVsRest", "Stacking", "Voting")
NOT_RUNNABLE = ("GaussianProcess", "_Constant")  # the first needs an op that ONNX Runtime lacks
DEFAULTS = [
    kind()
    for kind in sklearn_classifier_list
    if kind and not kind.__name__.startswith(WITH_ARGUMENTS + NOT_RUNNABLE)
]


def fitted(estimator, x, y):
    estimator = base.clone(estimator)
    settings = {k: v for k, v in SMALL.items() if k in estimator.get_params(deep=False)}
    if isinstance(estimator, svm.SVC | svm.NuSVC):
        del settings["max_iter"]
    return estimator.set_params(**settings).fit(x[::2], y[::2])


@pytest.mark.parametrize("ids", [[0, 1], [0, 1, 2], [0, 1, 2, 3]], ids=["two", "three", "four"])
@pytest.mark.parametrize("estimator", DEFAULTS + VARIANTS, ids=lambda e: " ".join(str(e).split()))
def test_every_classifier(estimator, ids):
    name = type(estimator).__name__
    x, y = data_set(ids)
    if name == "CategoricalNB":
        x = (x > 0.5).astype("i8")
    estimator = fitted(estimator, x, y)
    # A ZipMap fails on margins and pairwise scores, whose number is not that of the classes.
    is_plain = "ovo" in str(estimator) or name.startswith("Stacking") or len(ids) == 3
    options = {"zipmap": False} if is_plain and name != "LinearSVC" else None
    model = skl2onnx.to_onnx(
        estimator, x[:1], options=options, target_opset=17 if is_plain else None
    )
    probabilities = None
    if hasattr(estimator, "predict_proba"):  # the export's own, as some conversions change them
        rows = list(run(model, {"X": x}, "stock").values())[1]
        probabilities = np.array([list(r.values()) if isinstance(r, dict) else r for r in rows])
        np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-4)
    assert_scores_as_its_label(model, x, y, probabilities)


@pytest.mark.parametrize("zipmap", [True, False, "columns"])
@pytest.mark.parametrize(
    "ids", [[3, 7, 20], ["ant", "bee", "cow"], ["no", "yes"], [-1, 1]], ids=str
)
@pytest.mark.parametrize(
    "estimator",
    [LOGISTIC, neural_network.MLPClassifier(8), svm.SVC(), linear_model.SGDClassifier()],
    ids=lambda estimator: type(estimator).__name__,
)
def test_class_ids_and_output_forms(estimator, ids, zipmap):
    x, y = data_set(ids)
    estimator = fitted(estimator, x, y)
    model = skl2onnx.to_onnx(
        estimator, x[:1], options={"zipmap": zipmap}, target_opset=9 if zipmap is True else 17
    )
    probabilities = estimator.predict_proba(x) if hasattr(estimator, "predict_proba") else None
    report = assert_scores_as_its_label(model, x, y, probabilities)
    assert report["top1"].value == estimator.score(x, y)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("ids", [[3, 7, 20], ["ant", "bee", "cow"], [-1, 1]], ids=str)
def test_a_baseline_that_ignores_its_features(ids, zipmap):
    x, y = data_set(ids)
    estimator = fitted(dummy.DummyClassifier(), x, y)
    model = skl2onnx.to_onnx(estimator, x[:1], options={"zipmap": zipmap})
    report = assert_scores_as_its_label(model, x, y, estimator.predict_proba(x))
    assert report["top1"].value == estimator.score(x, y)


@pytest.mark.parametrize("ids", [[0, 1], [0, 1, 2]], ids=["two", "three"])
@pytest.mark.parametrize(
    "estimator",
    [LOGISTIC, ensemble.GradientBoostingClassifier(), ensemble.AdaBoostClassifier()],
    ids=str,
)
def test_raw_scores_are_no_probabilities(estimator, ids):
    x, y = data_set(ids)
    options = {"raw_scores": True, "zipmap": False}
    assert_scores_as_its_label(
        skl2onnx.to_onnx(fitted(estimator, x, y), x[:1], options=options), x, y
    )


def test_the_support_vector_machine_on_breast_cancer():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    x = preprocessing.scale(x).astype("f4")
    model = skl2onnx.to_onnx(svm.SVC().fit(x, y), x[:1])
    assert counts(om.evaluate(model, {"X": x, "labels": y})) == (562, 569)
    with pytest.raises(om.OptionError, match="scores has no effect"):
        om.evaluate(model, {"X": x, "labels": y}, scores="logits")


@pytest.mark.parametrize(
    "settings", [{}, {"decision_function_shape": "ovo"}, {"probability": True}]
)
def test_scores_that_do_not_decide_the_label_are_not_ranked(settings):
    x, y = data_set(range(7))
    model = skl2onnx.to_onnx(svm.SVC(**settings).fit(x, y), x[:1])
    assert "top5" not in om.evaluate(model, {"X": x, "labels": y}, details=True)
    for metric in ("top2", "mrr", "ndcg3", "curve"):
        with pytest.raises(om.OptionError, match="scores do not decide its label"):
            om.attach(model, metric)


@pytest.mark.parametrize("estimator", [LOGISTIC, multiclass.OneVsRestClassifier(svm.LinearSVC())])
def test_scores_that_decide_the_label_are_ranked(estimator):
    x, y = data_set(range(7))
    estimator = fitted(estimator, x, y)
    model, data = skl2onnx.to_onnx(estimator, x[:1]), {"X": x, "labels": y}
    expected = metrics.top_k_accuracy_score(y, estimator.decision_function(x), k=5)
    assert om.evaluate(model, data)["top5"].value == expected
    assert om.validate(model, data, ["top2", "mrr", "curve"]).ok


def test_a_run_counts_the_rows_where_the_label_is_not_the_likeliest_class():
    x, y = data_set([0, 1, 2])
    estimator = svm.SVC(probability=True, C=0.05, random_state=0).fit(x, y)
    model = skl2onnx.to_onnx(estimator, x[:1], options={"zipmap": False})
    labels, probabilities = run(model, {"X": x}, "stock").values()
    overruled = (labels != probabilities.argmax(1)).sum()
    report = om.evaluate(model, {"X": x, "labels": y})
    assert report.to_dict()["sums"]["overruled_rows"] == overruled > 0


def test_a_threshold_on_two_columns_of_probabilities():
    x, y = data_set(["no", "yes"])
    estimator = fitted(LOGISTIC, x, y)
    model, data = skl2onnx.to_onnx(estimator, x[:1]), {"X": x, "labels": y}
    hits = ((estimator.predict_proba(x)[:, 1] > 0.6) == (y == "yes")).sum()
    plain, moved = (om.evaluate(model, data, ["top1", "ece"], threshold=t) for t in (None, 0.6))
    assert moved["top1"].correct == hits != plain["top1"].correct
    assert moved["ece"].value == plain["ece"].value
    grafted = om.attach(model, "top1", threshold=0.6)
    assert run(grafted, data)["sums/hits@1"] == om.evaluate(grafted, data)["top1"].correct == hits


def test_a_row_that_comes_out_nan_is_a_miss_whatever_its_label():
    x, y = data_set([0, 1])
    model = skl2onnx.to_onnx(fitted(svm.LinearSVC(), x, y), x[:1])
    report = om.evaluate(model, {"X": np.full_like(x, np.nan), "labels": y})
    assert counts(report) == (0, 240) and report.nan_rows == 240


@pytest.mark.parametrize("detector", [ensemble.IsolationForest(n_estimators=3), svm.OneClassSVM()])
def test_an_outlier_detector(detector):
    x, _ = data_set([0, 1])
    model = skl2onnx.to_onnx(detector.fit(x), x[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    assert_scores_as_its_label(model, x, np.where(np.arange(240) % 5, 1, -1))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (multiclass.OneVsRestClassifier(LOGISTIC), "several labels"),
        (neural_network.MLPClassifier(4), "several labels"),
        (multioutput.MultiOutputClassifier(LOGISTIC), "several labels"),
        (ensemble.RandomForestClassifier(), "several labels"),
        (cluster.KMeans(3), "a clusterer"),
        (mixture.GaussianMixture(3), "a clusterer"),
    ],
)
def test_other_kinds_of_labels_are_refused(estimator, message):
    x, y = data_set([0, 1, 2])
    one_hot = np.eye(3, dtype=int)[y]
    options = {"zipmap": False} if message == "several labels" else None
    model = skl2onnx.to_onnx(fitted(estimator, x, one_hot), x[:1], options=options)
    with pytest.raises(om.ModelError, match=message):
        om.evaluate(model, (x, one_hot), "top1")


def test_classes_pairs_a_model_of_names_with_one_of_numbers():
    x, y = data_set([0, 1, 2])
    names = np.array(["ant", "bee", "cow"])
    named, numbered, from_one = (
        skl2onnx.to_onnx(fitted(LOGISTIC, x, labels), x[:1]) for labels in (names[y], y, y + 1)
    )
    with pytest.raises(om.ModelError, match="different class lists.*set classes"):
        om.compare(named, numbered, (x, names[y]))
    top1 = om.compare(named, numbered, (x, names[y]), classes=names)["top1"]
    assert top1.difference == 0
    assert om.compare(named, numbered, {"X": x}, classes=names).agreement.value == 1
    assert om.evaluate(from_one, (x, y), classes=[0, 1, 2])["top1"] == top1.reference


@pytest.mark.parametrize(
    "estimator",
    [linear_model.Ridge(), neural_network.MLPRegressor(), ensemble.RandomForestRegressor()],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressors_are_refused(estimator):
    x, y = data_set([0, 1])
    model = skl2onnx.to_onnx(fitted(estimator, x, y), x[:1])
    with pytest.raises(om.ModelError, match="regressor"):
        om.compare(model, model, {"X": x})
    with pytest.raises(om.ModelError, match="regressor"):
        om.evaluate(model, {"X": x, "labels": y}, "top1")
