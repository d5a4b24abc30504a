"""Checks an export of a classical model against its own label output."""

import numpy as np
import onnx
import pytest
from sklearn import datasets, metrics, preprocessing

import ortmetrics as om
from support.models import counts, run


def data_set(ids):
    """Hard enough that a wrong decision rule shows. `ids` name the classes."""
    x, y = datasets.make_classification(
        240, 8, n_informative=5, n_redundant=0, n_classes=len(ids), class_sep=0.9, random_state=1
    )
    return preprocessing.minmax_scale(x).astype("f4"), np.array(ids)[y]


def assert_scores_as_its_label(model, x, y, probabilities=None):
    """`probabilities` are the producer's. Without them, there must be no loss."""
    data = {model.graph.input[0].name: x, "labels": y}
    predicted = np.ravel(next(iter(run(model, {model.graph.input[0].name: x}, "stock").values())))
    expected = (int((predicted == y).sum()), len(y))

    report = om.evaluate(model, data, device="cpu")
    assert counts(report) == expected
    assert (report["confusion"].value == metrics.confusion_matrix(y, predicted)).all()
    if probabilities is None:
        assert "nll" not in report
        with pytest.raises(om.OptionError, match="nll (needs probabilities|depends on what)"):
            om.evaluate(model, data, "nll")
    else:
        chosen = probabilities[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
        # A probability that float32 rounds to 0 gives an infinite loss, so only the rest count.
        clear = {name: column[chosen > 1e-3] for name, column in data.items()}
        assert om.evaluate(model, clear, "nll", device="cpu")["nll"].value == pytest.approx(
            -np.log(chosen[chosen > 1e-3]).mean(), abs=2e-3
        )
    assert om.validate(model, data, [*report, "f1"], device="cpu").samples == len(y)
    assert om.compare(model, model, data, device="cpu")["top1"].candidate.correct == expected[0]
    for keep_outputs in (True, False):
        grafted = om.attach(model, "top1", keep_outputs=keep_outputs)
        onnx.checker.check_model(grafted)
        assert run(grafted, data)["sums/hits@1"] == expected[0]
        assert counts(om.evaluate(grafted, data, device="cpu")) == expected
        assert om.validate(grafted, data, device="cpu").ok
    return report
