import numpy as np
import pytest
from scipy.special import expit, logit

import ortmetrics as om
from support.models import parse, run

RNG = np.random.default_rng(0)
X = RNG.standard_normal((20_000, 1), "f4") * 2
Y = (RNG.random(20_000) < expit(X[:, 0])).astype("i8")  # so the model is calibrated
DATA = {"x": X, "labels": Y}


def model(tail, columns=1):
    w = np.float32([[1]] if columns == 1 else [[-0.25, 0.75]])
    text = f"g (float[N, 1] x) => (float[N, {columns}] logits) {{ h = MatMul(x, w) logits = {tail}(h) }}"
    return parse(text, w=w)


# Each with the threshold that stands for a probability of 0.8.
MODELS = {
    "one logit": (model("Identity"), logit(0.8)),
    "one probability": (model("Sigmoid"), 0.8),
    "two logits": (model("Identity", 2), 0.8),
    "two probabilities": (model("Softmax", 2), 0.8),
    "two log-probabilities": (model("LogSoftmax", 2), 0.8),
}
HITS = ((X[:, 0] > logit(0.8)) == Y).sum()


@pytest.mark.parametrize("name", MODELS)
def test_a_threshold_moves_the_decisions_and_nothing_else(name):
    graph, threshold = MODELS[name]
    metrics = ["top1", "nll", "ece", "f1"]
    plain, moved = (om.evaluate(graph, DATA, metrics, threshold=t) for t in (None, threshold))
    assert moved["top1"].correct == HITS != plain["top1"].correct
    assert (moved["nll"].value, moved["ece"].value) == (plain["nll"].value, plain["ece"].value)
    assert moved["ece"].value < 0.01
    assert om.validate(graph, DATA, metrics, threshold=threshold).ok
    outputs = run(om.attach(graph, metrics, threshold=threshold), DATA, "stock")
    assert outputs["ece"] == pytest.approx(plain["ece"].value, rel=1e-3)


@pytest.mark.parametrize("candidate", MODELS)
@pytest.mark.parametrize("reference", ["one logit", "one probability", "two logits"])
def test_a_comparison_has_one_decision_rule(reference, candidate):
    graph, threshold = MODELS[reference]
    result = om.compare(graph, MODELS[candidate][0], DATA, threshold=threshold, device="cpu")
    assert result["top1"].reference.correct == result["top1"].candidate.correct == HITS
    assert result.agreement.value == 1 and result.kl.value < 1e-6


@pytest.mark.parametrize("name", ["one probability", "two logits"])
def test_a_probability_is_from_0_to_1(name):
    with pytest.raises(
        om.OptionError, match="threshold is 80.0, but is compared with probabilities"
    ):
        om.evaluate(MODELS[name][0], DATA, threshold=80)


@pytest.mark.parametrize("metric", ["mrr", "ndcg10", "top5", "error2", "curve"])
def test_a_single_score_is_not_ranked_as_two_classes(metric):
    with pytest.raises(om.OptionError, match="single score; ranking the candidates of a query"):
        om.evaluate(model("Identity"), DATA, metric)
