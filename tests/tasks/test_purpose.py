"""A classifier's metrics are only for classifiers, and no option goes unused."""

import numpy as np
import pytest

import ortmetrics as om
from support.models import counts, labelled, language_model, linear, parse, passthrough, save

DATA = labelled(features=4)
UNLABELLED = {"x": DATA["x"]}
W = np.random.default_rng(0).standard_normal((4, 5), "f4")


def ending_in(tail, name="y"):
    text = f"g (float[N, 4] x) => (float[N, 5] {name}) {{ h = MatMul(x, w) {tail.format(name)} }}"
    return parse(text, w=W, axes=[1], gain=np.ones(5, "f4"))


@pytest.mark.parametrize("classes", [1, 5])
def test_a_bare_product_is_a_classifier_only_on_someones_word(tmp_path, classes):
    model = linear(classes=classes)
    with pytest.raises(om.OptionError, match="nothing says that 'y' holds scores of classes"):
        om.compare(model, model, UNLABELLED)
    assert om.compare(model, model, UNLABELLED, scores="logits").agreement.value == 1
    assert counts(om.evaluate(model, DATA | {"labels": DATA["labels"] % 2}))[1] == 200
    timm = save(model, tmp_path, {"num_classes": max(classes, 2)})
    assert om.compare(timm, timm, UNLABELLED).agreement.value == 1


@pytest.mark.parametrize(
    "tail",
    [
        "{} = Tanh(h)",
        "{} = Relu(h)",
        "{} = LayerNormalization(h, gain)",
        "n = ReduceL2(h, axes) u = Div(h, n) {} = Mul(u, gain)",
    ],
)
def test_labels_do_not_make_features_a_classifier(tail):
    model = ending_in(tail)
    for call in (om.evaluate, om.validate, lambda *arguments: om.compare(model, *arguments)):
        with pytest.raises(om.OptionError, match="nothing says"):
            call(model, DATA)
    assert counts(om.evaluate(model, DATA, "top1"))[1] == 200


@pytest.mark.parametrize(
    ("model", "config", "message"),
    [
        (ending_in("{} = Identity(h)", "text_embeds"), None, "gives embeddings"),
        (ending_in("{} = Identity(h)", "class_token"), None, "gives embeddings"),
        (ending_in("{} = Tanh(h)"), {"architectures": ["BertModel"]}, "no head"),
        (ending_in("{} = Relu(h)"), {"num_classes": 0}, "no head"),
        (linear(), {"problem_type": "regression"}, "a regressor"),
        (linear(), {"problem_type": "multi_label_classification"}, "several labels"),
        (linear(classes=1), {"architectures": ["BertForSequenceClassification"]}, "a reranker"),
    ],
)
def test_other_tasks_are_refused_even_with_metrics(tmp_path, model, config, message):
    path, data = save(model, tmp_path, config), DATA | {"labels": DATA["labels"] % 2}
    with pytest.raises(om.ModelError, match=message):
        om.evaluate(path, data, "top1")
    assert counts(om.evaluate(path, data, "top1", scores="logits"))[1] == 200


@pytest.mark.parametrize(
    "option",
    [
        {"tokenizer": "tokenizer.json"},
        {"text_columns": "text"},
        {"window": 8},
        {"stride": 8},
        {"shift_labels": False},
        {"chunk_rows": 8},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_option_with_no_effect_is_an_error(option):
    model = passthrough("N, 5")
    for call in (om.evaluate, om.validate, lambda *a, **k: om.compare(model, *a, **k)):
        with pytest.raises(om.Error, match=next(iter(option))):
            call(model, labelled(), **option)


@pytest.mark.parametrize("config", [{"model_type": "bert"}, {"architectures": ["NewForMaskedLM"]}])
def test_an_encoder_has_no_perplexity(tmp_path, config):
    with pytest.raises(om.ModelError, match="does not predict the next token"):
        om.evaluate(save(language_model(), tmp_path, config), np.arange(50), window=10)


def test_options_that_the_model_or_the_data_overrule():
    with pytest.raises(om.OptionError, match="batch is frozen at 16"):
        om.evaluate(passthrough("16, 5"), labelled(), batch_size=8)
    with pytest.raises(om.OptionError, match="label_offset has no effect"):
        om.compare(passthrough(), passthrough(), {"x": labelled()["x"]}, label_offset=1)
    ids = parse("g (int64[N] x) => (int64[N] y) { y = Abs(x) }")
    with pytest.raises(om.OptionError, match="scores has no effect"):
        om.attach(ids, scores="logits")


def test_a_comparison_says_at_once_that_it_found_no_labels():
    def batches():
        yield {"x": labelled()["x"], "target": labelled()["labels"]}
        assert "set label_column" in str(caught[0].message)

    with pytest.warns(UserWarning) as caught:
        assert "No column 'label'" in str(om.compare(passthrough(), passthrough(), batches()))
    with pytest.raises(om.DataError, match="for the labels"):
        om.compare(passthrough(), passthrough(), UNLABELLED, require_labels=True)
