"""The notes that say why a number is low."""

import numpy as np
import pytest

import ortmetrics as om
from support.models import labelled, parse, passthrough, save


def notes(x, labels, model=None, metrics="top1", **options):
    model = model or passthrough(f"N, {x.shape[1]}")
    return " ".join(om.evaluate(model, {"x": x, "labels": labels}, metrics, **options).run.notes)


@pytest.mark.parametrize("metrics", ["top1", "nll", "f1"])
@pytest.mark.parametrize(
    "order", [[1, 0], [1, 2, 0], [2, 1, 0], [0, 1, 2, 3, 4, 5, 6, 7, 9, 8]], ids=str
)
def test_labels_in_another_order(device, order, metrics):
    x, classes = labelled(400, len(order)).values()
    by_label = np.argsort(classes, kind="stable")  # as folders are read
    x, classes = x[by_label] + 2 * np.eye(len(order))[classes[by_label]], classes[by_label]
    said = notes(x, np.array(order)[classes], metrics=metrics, device=device, batch_size=32)
    assert f"label {order[-1]} as class {len(order) - 1}" in said or order[-1] == len(order) - 1
    assert f"would be {np.mean(x.argmax(1) == classes):.1%} on 400 rows" in said
    assert "label_offset" not in said


def test_a_comparison_says_it_too():
    x, labels = labelled(300, 3).values()
    assert "another order" in str(
        om.compare(passthrough(), passthrough(), {"x": x, "labels": 2 - labels})
    )


def test_tags_in_another_order():
    x, labels = labelled(600, 3).values()
    model = parse("g (float[N, T, 3] x) => (float[N, T, 3] logits) { logits = Identity(x) }")
    assert "label 0 as class 2" in notes(x.reshape(60, 10, 3), 2 - labels.reshape(60, 10), model)


@pytest.mark.parametrize("rows", [1, 300])
def test_a_background_class(device, rows):
    labels = np.random.default_rng(0).integers(1000, size=rows)
    assert "label_offset=1, accuracy would be 100.0%" in notes(
        np.eye(1001)[labels + 1], labels, device=device
    )


@pytest.mark.parametrize("classes", [2, 10, 50, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_chance_is_not_taken_for_another_order(classes, seed):
    said = notes(*labelled(300, classes, seed, features=classes).values())
    assert ("no better than chance" in said and "no preprocessing" in said) or classes == 2
    assert "another order" not in said and "label_offset" not in said


def test_one_class_always(tmp_path):
    model = save(passthrough("N, 3"), tmp_path, {"id2label": {0: "cat", 1: "dog", 2: "eel"}})
    said = notes(np.tile([0, 1, 0], (90, 1)), np.arange(90) % 3 // 2 * 2, model)
    assert "always predicts class 1 ('dog')" in said and "order 'cat', 'dog', 'eel'" in said


@pytest.mark.parametrize("classes", [2, 5, 100])
def test_a_fair_model_gets_no_note(classes):
    assert notes(*labelled(2000, classes).values()) == ""


def test_finding_a_rare_class_at_a_price_is_not_chance():
    rng = np.random.default_rng(0)
    labels = (rng.random(5000) < 0.02).astype(int)
    flagged = rng.random(5000) < np.where(labels, 0.98, 0.6)
    assert "chance" not in notes(np.eye(2, dtype="f4")[flagged.astype(int)], labels)
