"""Results add up only when the same weights ran in the same way."""

import contextlib
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import ortmetrics as om
from ortmetrics._metrics.sums import BAD_LABELS
from ortmetrics._model.fingerprint import Recipes
from support.models import DIGITS, DIGITS_DATA, counts, labelled, linear, parse, save

DATA = labelled(features=4)
FORMAT_1 = Path(__file__).parent / "format_1"
CUDA = "CUDAExecutionProvider"


def scored(model, metrics="top1", **options):
    return om.evaluate(model, DATA, metrics, device="cpu", **options)


def refused(a, b, message="different models"):
    for first, second in ((a, b), (b, a)):
        with pytest.raises(om.DataError, match=message):
            first + second


def restated(report, settings=(), **keys):
    content = report.to_dict() | keys
    content["settings"].update(settings)
    return om.Report.from_dict(content)


def external(model, folder):
    folder.mkdir()
    options = {"location": "weights", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, **options)
    return folder / "model.onnx"


def in_a_constant(seed):
    model = linear(seed=seed)
    weights = model.graph.initializer.pop()
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weights))
    return model


def in_a_branch(seed):
    model = parse(
        """g (float[N, 4] x) => (float[N, 5] logits) {
            yes = Constant<value = bool {1}>()
            logits = If(yes) <then_branch = a () => (float[N, 5] y) { y = MatMul(x, w) },
                else_branch = b () => (float[N, 5] z) { z = Pad(x, pads) }>
        }""",
        pads=[0, 0, 0, 1],
    )
    model.graph.node[1].attribute[0].g.initializer.extend(linear(seed=seed).graph.initializer)
    return model


def test_other_metrics_and_options_are_refused():
    report = scored(linear())
    refused(report, scored(linear(seed=1)))
    refused(report, scored(linear(), "top2"), "different metrics")
    refused(report, scored(linear(), ignore_index=0), "different ignore_index")


@pytest.mark.parametrize("make", [lambda seed: linear(seed=seed), in_a_constant])
def test_external_weights_are_part_of_the_identity(tmp_path, make):
    a, b = external(make(0), tmp_path / "a"), external(make(1), tmp_path / "b")
    assert a.read_bytes() == b.read_bytes()
    refused(scored(a), scored(b))
    refused(om.compare(a, a, DATA), om.compare(a, b, DATA))

    copied = shutil.copytree(a.parent, tmp_path / "copy") / "model.onnx"
    om.attach(a, "top1", b.with_name("grafted.onnx"))  # whose weights get another name
    same = [a, copied, b.with_name("grafted.onnx"), make(0)]
    assert sum(map(scored, same)).run.samples == 800


def test_every_byte_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("ortmetrics._model.fingerprint._READ_BYTES", 24)
    model = external(linear(), tmp_path / "a")
    report, weights = scored(model), model.with_name("weights").read_bytes()
    for position in (0, 40, 76):
        changed = bytearray(weights)
        changed[position] ^= 1
        model.with_name("weights").write_bytes(changed)
        refused(report, scored(model))


def test_a_branch_is_part_of_the_identity():
    refused(scored(in_a_branch(0)), scored(in_a_branch(1)))
    assert (scored(in_a_branch(0)) + scored(om.attach(in_a_branch(0)))).run.samples == 400


@pytest.mark.filterwarnings("ignore:this model needs the ortmetrics library")
@pytest.mark.parametrize("keep_outputs", [True, False])
@pytest.mark.parametrize("opset", [8, 18])
def test_an_untouched_graft_is_its_source(keep_outputs, opset):
    text = """g (float[N, 4] x) => (float[N, 5] logits, float[N, 4] other) {
        top1 = Relu(x)
        logits = MatMul(top1, w)
        other = Neg(x)
    }"""
    source = parse(text, opset, w=np.eye(4, 5, dtype="f4"))
    once = om.attach(source, "top1", keep_outputs=keep_outputs, output="logits")
    reports = [scored(model, output="logits") for model in (source, once, om.attach(once, "f1"))]
    assert sum(reports).run.samples == 600
    assert len({report.run.checksum for report in reports}) == 1


def test_a_graft_that_was_changed_is_another_model(tmp_path):
    source = scored(linear())
    old = restated(source, format=1)
    om.attach(linear(), "top1", tmp_path / "grafted.onnx")
    assert (old + scored(tmp_path / "grafted.onnx")).run.samples == 400

    quantize_dynamic(tmp_path / "grafted.onnx", tmp_path / "int8.onnx")
    reweighted, rewired = (onnx.load(tmp_path / "grafted.onnx") for _ in range(2))
    weights = next(tensor for tensor in reweighted.graph.initializer if tensor.name == "w")
    weights.raw_data = linear(seed=1).graph.initializer[0].raw_data
    next(node for node in rewired.graph.node if node.op_type == "MatMul").input[0] = "negated"
    rewired.graph.node.insert(0, onnx.helper.make_node("Neg", ["x"], ["negated"]))
    for changed in (tmp_path / "int8.onnx", reweighted, rewired, om.attach(reweighted, "top2")):
        refused(source, scored(changed))
        refused(old, scored(changed), "not known to be the same")


def test_the_progress_bar_does_not_wait_for_the_hash(monkeypatch):
    release, hashes = threading.Event(), Recipes.hashes
    monkeypatch.setattr(Recipes, "hashes", lambda *given: release.wait(60) and hashes(*given))

    @contextlib.contextmanager
    def bar(_wanted):
        yield lambda *_shown: release.set()  # so a bar that waited for the hash would never show

    monkeypatch.setattr("ortmetrics._engine.feed.progress_bar", bar)
    assert scored(linear()).run.fingerprint


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("label_column", "coarse", "fine"),
        ("feature_columns", [*"abcdefghijklmnopq"], [*"abcdefghijklmnoqp"]),
        ("session_options", {"graph_optimization_level": "ORT_DISABLE_ALL"}, None),
    ],
)
def test_other_settings_are_refused(name, ours, theirs):
    report = scored(linear())
    refused(restated(report, {name: ours}), restated(report, {name: theirs}), f"different {name}")


def test_other_class_names_are_refused(tmp_path):
    a, b = (
        save(linear(), tmp_path / names, {"id2label": dict(enumerate(names))})
        for names in ("abcde", "abced")
    )
    refused(scored(a), scored(b), "different class_names: '[de]' and '[de]' at position 3")
    refused(scored(a), scored(linear()), "different class_names")


def test_batch_size_matters_only_where_a_batch_changes_the_scores():
    small, large = scored(linear(), batch_size=2), scored(linear(), batch_size=50)
    assert counts(small + large)[1] == 400
    small, large = (restated(report, {"batch_dependent": True}) for report in (small, large))
    refused(small, large, "different batch_size")


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [("tf32", True, False), ("provider_options", {CUDA: {"prefer_nhwc": "1"}}, None)],
)
def test_gpu_settings_bind_only_gpu_shards(name, ours, theirs):
    cpu = scored(linear())
    first, second = (restated(cpu, {name: value}, provider=CUDA) for value in (ours, theirs))
    for mixed in (cpu + first, first + cpu, first + first):
        assert mixed.settings[name] == ours and (mixed + cpu + first).run.samples == 800
        refused(mixed, second, f"different {name}")


def test_graphs_with_other_spare_sums_merge(tmp_path):
    counted = scored(linear(), "top2")
    summed = scored(linear(), "top2", per_sample=tmp_path / "rows.csv")
    assert BAD_LABELS in summed.sums.keys() - counted.sums.keys()
    merged = om.Report.from_dict((counted + summed).to_dict())
    assert merged.sums == (counted + counted).sums


def test_a_missing_sum_is_refused():
    data = labelled(features=4)
    data["x"][0] = np.nan
    whole = om.evaluate(linear(), data, ["top1", "f1", "nll"])
    for name in whole.sums:
        damaged = om.Report.from_dict(whole.to_dict())
        del damaged.sums[name]
        refused(whole, damaged, "the sum")
    content = whole.to_dict()
    content["sums"] = {k: v for k, v in content["sums"].items() if not k.startswith("nan_rows")}
    refused(whole, om.Report.from_dict(content), "only one has the sum 'nan_rows'")


def test_a_format_1_report_merges_where_its_identity_is_known(tmp_path):
    content = json.loads((FORMAT_1 / "comparison.json").read_text())["reference"]
    old = om.Report.from_dict(om.Report.from_dict(content).to_dict())
    fresh = om.evaluate(DIGITS, DIGITS_DATA, list(old), device="cpu")
    stated = restated(fresh, {"label_column": "coarse"})
    assert counts(old + stated + old) == (3 * 528, 3 * 540)
    refused(old + stated, restated(fresh, {"label_column": "fine"}), "different label_column")
    refused(old, restated(fresh, {"session_options": {"key": "1"}}), "different session_options")

    old_table = restated(old, {"features": "3 columns from a to c"})
    assert (old_table + restated(fresh, {"feature_columns": [*"abc"]})).run.samples == 1080
    refused(old_table, restated(fresh, {"feature_columns": [*"cba"]}), "different features")

    old_graft = om.evaluate(FORMAT_1 / "grafted.onnx", DIGITS_DATA, list(old), device="cpu")
    assert counts(fresh + old_graft) == (2 * 528, 1080)
    refused(old, old_graft, "not known to be the same")
