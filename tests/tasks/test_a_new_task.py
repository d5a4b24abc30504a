"""A task that has no classes is one module and a line in `TASKS`. Its metrics are added apart."""

import dataclasses

import numpy as np
import pytest
from pyarrow import parquet
from skl2onnx import to_onnx
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error

import ortmetrics as om
from ortmetrics._data.description import Description
from ortmetrics._data.values import Numbers
from ortmetrics._graph.builder import DOUBLE, INT64
from ortmetrics._metrics import definitions, expected, sums, terms
from ortmetrics._tasks import choice
from ortmetrics._tasks.task import Predictions, Task
from ortmetrics.reference import IGNORED_RANK, NAN_RANK
from support.models import labelled, passthrough, run

SKIP = -(2**62)
ERROR = sums.Sum("l1_error", sums.Unit.REAL)


class Targets:
    def __init__(self, model, folders):
        self.settings, self.notes, self._numbers = {}, [], Numbers()

    def read(self, parcel, name, column, narrow_ok):
        return self._numbers.convert(parcel, [name], column, np.dtype(np.float64))


class Estimates(Predictions):
    def __init__(self, tensor):
        self._values = tensor.astype(DOUBLE).reshape(-1)

    def facts(self, labels, wanted):
        b, skipped = labels.builder, labels == SKIP
        status = b.where(skipped, IGNORED_RANK, b.isnan(self._values).astype(INT64) * NAN_RANK)
        return {"status": status, "residual": b.where(skipped, 0, self._values - labels)}


@dataclasses.dataclass
class ExpectedErrors(expected.ExpectedRows):
    estimates: np.ndarray
    targets: np.ndarray

    def unweighted_flags(self, key):
        return np.isnan(self.estimates) & (self.targets != SKIP) if key == sums.NAN_ROWS else None

    def weighted_term(self, key):
        values = {sums.ROWS: 1, ERROR: abs(self.estimates - self.targets)}.get(key)
        return None if values is None else (np.where(self.targets != SKIP, values, 0), 0, None)


class Regression(Task):
    name, facts, status_fact = "regression", ("status", "residual"), "status"

    def __init__(self, model, output):
        self.model, self.notes, self._output = model, [], output

    @classmethod
    def recognise(cls, model, options, metrics, needs_scores, reference):
        for node in model.ir.graph:
            if node.op_type == "LinearRegressor":
                return cls(model, node.outputs[0])
        raise om.ModelError("this is no regressor")

    @property
    def settings(self):
        return {"output": self._output.name}

    def describe(self, options):
        model, output = self.model, self._output
        known = model.inputs_for(output), model.files, options, model.weight_count, False
        return Description(*known, output.name, (None, 1), (None,), Targets, SKIP)

    def default_metrics(self, candidates, is_language, has_labels):
        return ["mae"]

    def encoded_labels(self, labels):
        return labels.astype(DOUBLE)

    def graft_labels(self, b, resize):
        return (b.input("labels", DOUBLE, [None]),) * 2

    def predictions(self, fetch, resize_to):
        return Estimates(fetch(self._output))

    def paired_terms(self, labels, facts):
        return {sums.ROWS: ~(labels == SKIP)}

    def tensors_to_check(self):
        return {"scores": self._output}

    def expected_rows(self, tensors, labels):
        return ExpectedErrors(tensors["scores"].ravel(), labels)


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(choice, "TASKS", [Regression, *choice.TASKS])
    monkeypatch.setitem(sums._DECLARED, ERROR.quantity, ERROR)
    monkeypatch.setitem(
        terms._TERMS, ERROR, terms.Term(lambda r, _: abs(r.real("residual")), ("residual",))
    )
    monkeypatch.setitem(
        definitions._NAMED, "mae", definitions._mean("mae", ERROR, higher_is_better=False)
    )
    monkeypatch.setitem(expected._MEANS, "mae", ERROR)


RNG = np.random.default_rng(0)
X = RNG.standard_normal((100, 4), "f4")
Y = X @ [1, 2, 3, 4] + RNG.standard_normal(100)
DATA = {"X": X, "label": Y, "w": RNG.random(100), "site": np.arange(100) % 2}
GOOD, POOR = (Ridge(alpha).fit(X, Y) for alpha in (1, 100))


def exported(regressor, batch=None):
    model = to_onnx(regressor, X[:1], target_opset=18)
    if batch:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    return model


def mae(regressor, rows=slice(None), weights=None):
    return pytest.approx(
        mean_absolute_error(Y[rows], regressor.predict(X[rows]), sample_weight=weights), rel=1e-5
    )


@pytest.mark.parametrize("batch", [None, 16])
def test_evaluate(tmp_path, batch):
    report = om.evaluate(
        exported(GOOD, batch), DATA, group_by="site", per_sample=tmp_path / "rows.parquet"
    )
    assert report["mae"].value == mae(GOOD) and report.groups["1"]["mae"].value == mae(
        GOOD, slice(1, None, 2)
    )
    assert om.evaluate(exported(GOOD, batch), DATA, weights="w")["mae"].value == mae(
        GOOD, weights=DATA["w"]
    )
    rows = parquet.read_table(tmp_path / "rows.parquet")
    assert rows["label"].to_pylist() == Y.tolist() and rows.column_names == [
        "sample",
        "label",
        "residual",
    ]
    report.save(tmp_path / "report.json")
    report.save_html(tmp_path / "report.html")
    assert "mae" in str(om.Report.load(tmp_path / "report.json") + report)


def test_compare():
    result = om.compare(exported(GOOD), exported(POOR), DATA)
    assert (result["mae"].reference.value, result["mae"].candidate.value) == (mae(GOOD), mae(POOR))
    assert result.failures(0.9) == ["mae"] and result.agreement is None
    assert om.Comparison.from_dict(result.to_dict()) == result and "agreement" not in str(
        result + result
    )


def test_attach_and_validate():
    grafted = om.attach(exported(GOOD), "mae", keep_outputs=False)
    assert run(grafted, {"X": X, "labels": Y})["mae"] == mae(GOOD)
    assert om.evaluate(grafted, DATA)["mae"].value == mae(GOOD)
    assert om.validate(grafted, DATA).ok and om.validate(exported(GOOD), DATA, weights="w").ok


def test_what_belongs_to_another_task_is_refused():
    with pytest.raises(om.OptionError, match="mae is no metric for classification"):
        om.evaluate(passthrough(), labelled(), "mae")
    with pytest.raises(om.OptionError, match="top1 is no metric for regression"):
        om.evaluate(exported(GOOD), DATA, "top1")
    with pytest.raises(om.OptionError, match="threshold has no effect"):
        om.evaluate(exported(GOOD), DATA, threshold=0.5)
