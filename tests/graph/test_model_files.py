"""External weights: shared, copied, linked, and never followed outside the model's folder."""

import os
import tracemalloc

import onnx
import onnxruntime as ort
import pytest

import ortmetrics as om
from support.models import counts, labelled, linear, run

DATA = labelled(features=4)
EXPECTED = counts(om.evaluate(linear(), DATA, "top1", device="cpu"))


def external(folder, seed=0):
    folder.mkdir(exist_ok=True)
    onnx.save(
        linear(seed=seed),
        folder / "model.onnx",
        save_as_external_data=True,
        location="weights",
        size_threshold=0,
    )
    return folder / "model.onnx"


def relocated(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return path


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_beside_its_source_a_graft_shares_the_weights(tmp_path):
    source = external(tmp_path)
    before = contents(tmp_path)
    om.attach(source, "top1", tmp_path / "grafted.onnx")
    assert contents(tmp_path).items() - before.items() == {
        ("grafted.onnx", (tmp_path / "grafted.onnx").read_bytes())
    }
    assert run(tmp_path / "grafted.onnx", DATA)["sums/hits@1"] == EXPECTED[0]


def test_elsewhere_it_takes_a_copy_and_replaces_nothing(tmp_path):
    source, neighbour = external(tmp_path / "a"), external(tmp_path / "b", seed=1)
    before = contents(neighbour.parent)
    for _ in range(2):
        om.attach(source, "top1", tmp_path / "b" / "grafted.onnx")
    (tmp_path / "a" / "weights").unlink()
    assert run(tmp_path / "b" / "grafted.onnx", DATA)["sums/hits@1"] == EXPECTED[0]
    assert (
        before.items() <= contents(neighbour.parent).items()
        and len(contents(neighbour.parent)) == 4
    )


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_the_source_is_never_overwritten(tmp_path, name):
    with pytest.raises(om.OptionError, match="would overwrite"):
        om.attach(external(tmp_path), "top1", tmp_path / name)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "out.onnx").write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(om.Error, match="No space left"):
        om.attach(linear(), "top1", tmp_path / "out.onnx")
    assert contents(tmp_path) == {"out.onnx": b"old"}


def test_the_hugging_face_cache_evaluates_in_place(tmp_path):
    blobs, snapshot = external(tmp_path / "blobs").parent, tmp_path / "snapshot"
    snapshot.mkdir()
    for name, blob in (("model.onnx", "1a2b"), ("weights", "3c4d")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../blobs/{blob}")
    before = contents(snapshot), contents(blobs)
    assert counts(om.evaluate(snapshot / "model.onnx", DATA, "top1", device="cpu")) == EXPECTED
    assert (contents(snapshot), contents(blobs)) == before


@pytest.mark.parametrize("how", ["parent", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(tmp_path, how):
    path = external(tmp_path / "model")
    (path.parent / "weights").rename(tmp_path / "private")
    (path.parent / "link").symlink_to(tmp_path / "private")
    relocated(
        path, {"parent": "../private", "absolute": str(tmp_path / "private"), "link": "link"}[how]
    )
    with pytest.raises(om.ModelError, match="outside its folder"):
        om.evaluate(path, DATA)
    for target in (None, tmp_path / "out" / "model.onnx"):
        with pytest.raises(om.ModelError, match="outside its folder"):
            om.attach(path, "top1", target)
    assert not (tmp_path / "out").exists()


def test_missing_weights_are_named(tmp_path):
    with pytest.raises(om.ModelError, match="no file .*gone"):
        om.evaluate(relocated(external(tmp_path), "gone"), DATA)


def test_a_model_over_2_gb_is_grafted_without_reading_its_weights(tmp_path):
    model = onnx.load(external(tmp_path), load_external_data=False)
    weights, classes = model.graph.initializer[0], 200_000_000
    weights.dims[1] = model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = classes
    weights.external_data[2].value = str(16 * classes)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    os.truncate(tmp_path / "weights", 16 * classes)
    tracemalloc.start()
    om.attach(tmp_path / "model.onnx", ["top1", "nll"], tmp_path / "grafted.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and (tmp_path / "grafted.onnx").stat().st_size < 100_000


def test_an_ort_file_is_named_as_the_cause(tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ort.InferenceSession(linear().SerializeToString(), options, ["CPUExecutionProvider"])
    with pytest.raises(om.ModelError, match=r"in ONNX Runtime's \.ort format"):
        om.evaluate(tmp_path / "model.ort", DATA)
