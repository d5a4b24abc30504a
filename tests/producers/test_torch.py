"""Exports from PyTorch, transformers and timm: classifiers, and models that are something else."""

import json

import numpy as np
import onnx
import pytest

import ortmetrics as om
from support.models import counts

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")
IDS = np.random.default_rng(0).integers(50, size=(30, 6))
TINY_BERT = {
    "vocab_size": 50,
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "intermediate_size": 8,
}


def export(network, example, path, **settings):
    """With a batch of any size."""
    axes = {"x": {0: "N"}}
    torch.onnx.export(
        network, (example,), path, input_names=["x"], dynamic_axes=axes, dynamo=False, **settings
    )
    return path


@pytest.mark.parametrize("dynamo", [False, True])
def test_torch_with_a_frozen_batch(tmp_path, device, dynamo):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 3), torch.nn.Flatten(), torch.nn.Linear(64, 7)
    ).eval()
    x, labels = torch.randn(37, 3, 4, 4), torch.randint(7, (37,))
    path = tmp_path / "net.onnx"
    torch.onnx.export(
        network, (x[:8],), path, dynamo=dynamo, keep_initializers_as_inputs=not dynamo
    )
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, labels), batch_size=5)

    report = om.evaluate(path, loader, ["top1", "nll"], device=device)
    with torch.no_grad():
        assert counts(report) == ((network(x).argmax(1) == labels).sum().item(), 37)
        assert report["nll"].value == pytest.approx(
            torch.nn.functional.cross_entropy(network(x), labels).item(), abs=1e-3
        )
    om.attach(path, ["top1", "f1"], tmp_path / "other" / "net.onnx")
    onnx.checker.check_model(tmp_path / "other" / "net.onnx", full_check=True)
    assert om.validate(tmp_path / "other" / "net.onnx", loader, device=device).samples == 37


@pytest.mark.parametrize("dynamo", [False, True])
def test_training_mode_is_named(tmp_path, dynamo):
    layers = [
        torch.nn.Linear(4, 6),
        torch.nn.BatchNorm1d(6),
        torch.nn.Dropout(),
        torch.nn.Linear(6, 3),
    ]
    x, path = torch.randn(8, 4), tmp_path / "net.onnx"
    legacy = (
        {}
        if dynamo
        else {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    )
    torch.onnx.export(torch.nn.Sequential(*layers).train(), (x,), path, dynamo=dynamo, **legacy)
    said = str(om.evaluate(path, (x, torch.zeros(8, dtype=int))))
    assert "The Dropout node" in said and (dynamo or "The BatchNormalization node" in said)


def test_a_label_output_that_weighs_the_classes(tmp_path):
    class Network(torch.nn.Linear):
        def forward(self, x):
            logits = super().forward(x)
            return logits, (logits.softmax(1) * torch.tensor([1, 3, 0.5])).argmax(1)

    torch.manual_seed(0)
    network, x, labels = Network(4, 3).eval(), torch.randn(99, 4), torch.randint(3, (99,))
    path = export(network, x, tmp_path / "net.onnx")
    assert om.evaluate(path, (x, labels))["top1"].correct == (network(x)[1] == labels).sum()


@pytest.mark.parametrize("opset", [14, 17])  # a layer norm is spelled out, or one node
@pytest.mark.parametrize(
    ("kind", "settings", "outputs", "message"),
    [
        ("BertModel", {}, ["last_hidden_state", "pooler_output"], "gives embeddings"),
        ("BertModel", {}, ["output"], "no head"),
        ("BertForSequenceClassification", {"num_labels": 1}, ["logits"], "a reranker"),
        (
            "BertForSequenceClassification",
            {"problem_type": "regression"},
            ["logits"],
            "a regressor",
        ),
    ],
)
def test_transformers_that_are_no_classifiers(tmp_path, kind, settings, outputs, message, opset):
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(**TINY_BERT, **settings, attn_implementation="eager")
    network = getattr(transformers, kind)(config).eval()
    network.save_pretrained(tmp_path)

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, x):
            return self.network(x).to_tuple()[: len(outputs)]

    path = tmp_path / "model.onnx"
    export(Outputs().eval(), torch.tensor(IDS), path, output_names=outputs, opset_version=opset)
    with pytest.raises(om.Error, match=message):
        om.compare(path, path, {"x": IDS})


@pytest.mark.parametrize("classes", [0, 4])
def test_timm_with_and_without_its_head(tmp_path, classes):
    timm = pytest.importorskip("timm")
    network = timm.create_model("test_resnet", num_classes=classes).eval()
    (tmp_path / "config.json").write_text(json.dumps({"num_classes": classes}))
    x = torch.randn(3, 3, 32, 32)
    path = export(network, x, tmp_path / "model.onnx")
    if classes:
        assert om.compare(path, path, {"x": x}).agreement.value == 1
    else:
        with pytest.raises(om.ModelError, match="no head"):
            om.compare(path, path, {"x": x, "labels": [0, 1, 2]})
