"""Inputs that evaluation scripts get wrong, at the level of a whole report."""

import tracemalloc

import numpy as np
import pytest

import ortmetrics as om
from support.models import ALL_METRICS, SCALARS, counts, labelled, passthrough, run


def evaluate(x, labels, metrics, device, dtype="float", **options):
    model = passthrough(f"N, {np.shape(x)[1]}", dtype)
    return om.evaluate(model, {"x": x, "labels": labels}, metrics, device=device, **options)


@pytest.mark.parametrize("more", [[], ["mrr"]])
def test_ties_are_reported(device, more):
    report = evaluate([[5, 127, 0, 127]], [3], ["top1", "top2", *more], device, "int8")
    assert [(report[k].correct, report[k].tied) for k in ("top1", "top2")] == [(0, 1), (1, 0)]
    assert "A tie decided top-1 in 1 row" in str(report)


@pytest.mark.parametrize("metrics", [["top1"], ALL_METRICS])
def test_nan_rows_are_reported(device, metrics):
    report = evaluate(np.full((4, 3), np.nan), [0, 0, 0, 1], metrics, device)
    assert counts(report) == (0, 4) and report.nan_rows == 4
    assert "4 rows had NaN" in str(report)
    if "nll" in metrics:
        assert np.isnan([report["nll"].value, report["ece"].value]).all()
        assert report["f1"].value == report["mrr"].value == report["confusion"].value.sum() == 0


def test_a_clean_report_has_no_notes():
    assert om.evaluate(passthrough(), labelled(), ALL_METRICS).notes == []


def test_column_labels(device):
    assert counts(evaluate(np.eye(3), [[0], [1], [2]], "top1", device)) == (3, 3)


def test_a_background_class(device):
    assert counts(evaluate(np.eye(1001)[[66]], [65], "top1", device, label_offset=1)) == (1, 1)


def test_the_offset_leaves_ignored_labels_ignored(device):
    assert counts(evaluate(np.eye(3), [-1, -100, 1], "top1", device, label_offset=1)) == (2, 2)


def test_batches_count_by_their_rows(device):
    batches = [(np.eye(4), np.arange(4)), (np.eye(4)[:2], [-100, -100]), (np.eye(4)[:1], [3])]
    report = om.evaluate(passthrough(), batches, ["top1", "nll"], device=device)
    assert counts(report) == (4, 5) and np.isfinite(report["nll"].value)


def test_only_ignored_rows(device):
    report = evaluate(np.eye(2), [-100, -100], ALL_METRICS, device)
    assert counts(report) == (0, 0) and np.isnan([report[name].value for name in SCALARS]).all()
    assert om.Report.from_dict(report.to_dict()) == report and "n/a" in str(report)


def test_absent_classes_do_not_dilute_a_mean(device):
    assert (
        evaluate([[3, 2, 1]] * 3, [0, 0, 2], "balanced_accuracy", device)["balanced_accuracy"].value
        == 0.5
    )


def test_a_zero_probability(device):
    x, labels = [[1, 0], [0.5, 0.5]], [1, 0]
    report = evaluate(x, labels, "nll", device, scores="probabilities")
    assert report["nll"].value == np.inf and "1 row gave the label zero probability" in str(report)
    data = {"x": x, "labels": labels, "w": [0, 2]}
    weighted = om.evaluate(
        passthrough(), data, "nll", scores="probabilities", weights="w", device=device
    )
    assert weighted["nll"].value == pytest.approx(np.log(2))


def test_a_confusion_matrix_of_50_000_classes(device):
    data = labelled(40, 50_000)
    tracemalloc.start()
    report = evaluate(*data.values(), ["confusion", "per_class"], device)
    restored = om.Report.from_dict(report.to_dict())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert (restored["confusion"].value[data["labels"], data["x"].argmax(1)] == 1).all()


@pytest.mark.parametrize("opset", [16, 18, 21])
def test_every_runtime_counts_ties_and_nans_alike(opset):
    rng = np.random.default_rng(0)
    data = {"x": rng.integers(3, size=(60, 4)).astype("f2"), "labels": rng.integers(4, size=60)}
    data["x"][::9, 2], data["labels"][::11] = np.nan, -100
    for metrics in (["top1", "top2"], ALL_METRICS):
        model = om.attach(passthrough("N, 4", "float16", opset), metrics)
        ours, *others = (
            run(model, data, runtime) for runtime in ("library", "stock", "onnx.reference")
        )
        assert ours["sums/tied@1"] > 0 and ours["sums/nan_rows"] == 6
        for other in others:
            for name, value in ours.items():
                np.testing.assert_allclose(other[name], value, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize("metrics", [["top1"], SCALARS])
def test_without_the_library_a_bad_label_poisons_every_output(metrics):
    model = om.attach(passthrough(), metrics, keep_outputs=False)
    for name, value in run(
        model, {"x": np.eye(3, dtype="f4"), "labels": np.array([0, 1, 3])}, "stock"
    ).items():
        assert (value == -1).all() if value.dtype.kind == "i" else np.isnan(value).all(), name


@pytest.mark.parametrize("dims", ["N, 3", "N, C"])
@pytest.mark.parametrize("metrics", [["top1"], ALL_METRICS])
@pytest.mark.parametrize("label", [7, -1])
def test_a_bad_label_names_its_row(device, dims, metrics, label):
    model, data = passthrough(dims), {"x": np.eye(3), "labels": [2, label, 0]}
    for call in (
        om.evaluate,
        om.validate,
        lambda *arguments, **more: om.compare(model, *arguments, **more),
    ):
        with pytest.raises(om.DataError, match=f"row 1: label {label} is outside"):
            call(model, data, metrics, device=device)


def test_logits_given_as_probabilities(device):
    with pytest.raises(om.DataError, match="a confidence is over 1"):
        evaluate([[5, 1]], [0], "ece", device, scores="probabilities")


def test_too_many_groups(monkeypatch):
    monkeypatch.setattr("ortmetrics._engine.accumulator.MAX_GROUPS", 10)
    with pytest.raises(om.DataError, match="too many groups"):
        om.evaluate(passthrough(), labelled() | {"id": np.arange(200)}, "top1", group_by="id")


def test_a_huge_group_id_allocates_nothing():
    with pytest.raises(Exception, match="outside the valid range"):
        run(om.attach(passthrough(), "f1", group_by="g"), labelled(2) | {"g": np.array([0, 2**40])})
