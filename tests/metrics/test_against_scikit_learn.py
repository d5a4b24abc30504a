"""Every metric, through evaluate and through the grafted outputs, against an outside oracle."""

import numpy as np
import onnx
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sk

import ortmetrics as om
from support.models import ALL_METRICS, SCALARS, counts, labelled, passthrough, run


def oracle(x, y, w=None):
    p, predicted, classes = softmax(x.astype("f8"), 1), x.argmax(1), range(x.shape[1])
    weights = np.ones(len(y)) if w is None else w
    bins = np.ceil(p.max(1) * 15).astype(int) - 1
    gaps = np.bincount(bins, weights * ((predicted == y) - p.max(1)))
    onehot = np.eye(x.shape[1])[y]
    nll = sk.log_loss(y, p, sample_weight=w, labels=classes)
    return {
        "top1": sk.accuracy_score(y, predicted, sample_weight=w),
        "top3": sk.top_k_accuracy_score(y, x, k=3, sample_weight=w, labels=classes),
        "error1": sk.zero_one_loss(y, predicted, sample_weight=w),
        "mrr": sk.label_ranking_average_precision_score(onehot, x, sample_weight=w),
        "ndcg3": sk.ndcg_score(onehot, x, k=3, sample_weight=w),
        "nll": nll,
        "perplexity": np.exp(nll),
        "ece": abs(gaps).sum() / weights.sum(),
        "balanced_accuracy": sk.recall_score(
            y, predicted, sample_weight=w, labels=np.unique(y), average="macro"
        ),
        "f1": sk.f1_score(y, predicted, sample_weight=w, average="macro"),
        "miou": sk.jaccard_score(y, predicted, sample_weight=w, average="macro"),
    }


def values(report):
    return {name: report[name].value for name in SCALARS}


@pytest.mark.parametrize("classes", [6, 300])  # a dense confusion matrix, and a listed one
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("batch_size", [7, 1000])
def test_evaluate(device, classes, weighted, batch_size):
    data = labelled(400, classes)
    x, y = data["x"], data["labels"]
    w = np.random.default_rng(1).uniform(0.1, 3, 400) if weighted else None
    options = {"weights": "w"} if weighted else {}
    model = passthrough(f"N, {classes}")
    report = om.evaluate(
        model, data | {"w": w}, ALL_METRICS, batch_size=batch_size, device=device, **options
    )

    assert report.device == device
    assert values(report) == pytest.approx(oracle(x, y, w), rel=1e-5)
    shared = {"labels": range(classes), "sample_weight": w}
    np.testing.assert_allclose(
        report["confusion"].value, sk.confusion_matrix(y, x.argmax(1), **shared)
    )
    expected = sk.precision_recall_fscore_support(y, x.argmax(1), zero_division=np.nan, **shared)
    for name, column in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        np.testing.assert_allclose(report["per_class"].value[name], column)
    assert report["curve"].value[2] == pytest.approx(report["top3"].value)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("runtime", ["library", "stock", "onnx.reference"])
def test_grafted_outputs(runtime, weighted):
    data = labelled(100, 6)
    w = np.random.default_rng(1).uniform(0.1, 3, 100).astype("f4") if weighted else None
    model = om.attach(passthrough(), ALL_METRICS, **{"weights": "w"} if weighted else {})
    onnx.checker.check_model(model, full_check=True)
    outputs = run(model, data | ({"w": w} if weighted else {}), runtime)
    assert {name: outputs[name] for name in SCALARS} == pytest.approx(
        oracle(*data.values(), w), rel=1e-5
    )
    assert [node.op_type for node in model.graph.node].count("LabelStats") == 1


@pytest.mark.parametrize("dims", ["N, 6", "N, C"])
def test_groups(device, dims):
    data = labelled(300, 6)
    language = np.random.default_rng(2).choice(["de", "en", "sw"], 300)
    report = om.evaluate(
        passthrough(dims),
        data | {"language": language},
        ALL_METRICS,
        group_by="language",
        batch_size=4,
        device=device,
    )
    assert values(report) == pytest.approx(oracle(*data.values()), rel=1e-5)
    assert list(report.groups) == ["de", "en", "sw"]
    for name, group in report.groups.items():
        assert values(group) == pytest.approx(
            oracle(*(v[language == name] for v in data.values())), rel=1e-5
        )


@pytest.mark.parametrize("runtime", ["library", "stock"])
def test_grafted_sums_by_group(runtime):
    data, groups = labelled(90, 6), np.arange(90) % 3
    outputs = run(
        om.attach(passthrough(), ["top1", "f1"], group_by="g"), data | {"g": groups}, runtime
    )
    hits = data["x"].argmax(1) == data["labels"]
    assert outputs["sums/hits@1"].tolist() == np.bincount(groups, hits).tolist()
    assert outputs["sums/support"].shape == (3, 6)
    assert outputs["f1"] == pytest.approx(oracle(*data.values())["f1"])


def test_many_rows_in_each_sample(device):
    flat = labelled(240, 6)
    flat["labels"][::7] = -100
    w, kept = np.arange(1.0, 13), flat["labels"] >= 0
    data = {
        "x": flat["x"].reshape(12, 20, 6).transpose(0, 2, 1),
        "labels": flat["labels"].reshape(12, 20),
        "w": w,
    }
    report = om.evaluate(
        passthrough("N, 6, T"), data, SCALARS, weights="w", batch_size=5, device=device
    )
    assert values(report) == pytest.approx(
        oracle(flat["x"][kept], flat["labels"][kept], w.repeat(20)[kept]), rel=1e-5
    )


def test_intervals_of_independent_rows():
    data = labelled()
    for metrics in (["top1"], ["top1", "nll"]):
        report = om.evaluate(passthrough(), data, metrics)
        wilson = stats.binomtest(*counts(report)).proportion_ci(method="wilson")
        assert report["top1"].interval == pytest.approx(tuple(wilson))
    losses = om.reference.label_stats(*data.values()).nll.astype("f8")
    assert report["nll"].interval == pytest.approx(
        tuple(stats.ttest_1samp(losses, 0).confidence_interval()), rel=1e-5
    )


def test_copies_of_a_row_do_not_narrow_an_interval():
    data = labelled(100)
    copies = {name: np.repeat(value[:, None], 50, 1) for name, value in data.items()}
    single = om.evaluate(passthrough(), data, ["top1", "nll"])
    clustered = om.evaluate(passthrough("N, T, 5"), copies, ["top1", "nll"])
    assert clustered["nll"].interval == pytest.approx(single["nll"].interval)
    assert clustered["top1"].interval == pytest.approx(single["top1"].interval, abs=0.003)
