"""Which of the model's classes a label means."""

import json

import numpy as np
import onnx
import pyarrow as pa
import pytest
from PIL import Image
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

import ortmetrics as om
from support.models import counts, parse, passthrough, save

ANIMALS = ["dog", "ant, emmet", "cat"]
MODEL = passthrough("N, 3")


def hits(labels, predictions=(0, 1, 2), model=MODEL, classes_count=3, **options):
    data = {"x": np.eye(classes_count, dtype="f4")[list(predictions)], "label": labels}
    return counts(om.evaluate(model, data, "top1", **options))


def named(folder, names, model=None):
    model = model or passthrough(f"N, {len(names)}")
    return save(model, folder / "model", {"id2label": dict(enumerate(names))})


CLASS_FILES = {
    "lines.txt": "\ufeffdog\r\nant, emmet\r\ncat\r\n\r\n",
    "numbered.txt": "0 dog\n1 ant\n2 cat",
    "synsets.txt": "n00000003 dog\nn00000001 ant, emmet\nn00000002 cat",
    "printed.txt": "{0: 'dog',\n 1: 'ant',\n 2: 'cat'}",
    "list.json": json.dumps(ANIMALS),
    "by_id.json": '{"2": "cat", "0": "dog", "1": "ant"}',
    "by_name.json": '{"ant": 1, "cat": 2, "dog": 0}',
    "keras.json": '{"0": ["n03", "dog"], "1": ["n01", "ant"], "2": ["n02", "cat"]}',
    "config.json": json.dumps({"id2label": dict(enumerate(ANIMALS)), "vocab_size": 3}),
}


@pytest.mark.parametrize("name", CLASS_FILES)
def test_classes_in_a_file_override_the_config(tmp_path, name):
    (tmp_path / name).write_text(CLASS_FILES[name], "utf-8", newline="")
    model = named(tmp_path, ["cat", "dog", "ant"])
    assert hits(["Dog", "ant", "cat"], model=model, classes=tmp_path / name) == (3, 3)


@pytest.mark.parametrize("labels", [[2, 10, 1], ["2", "10", "1"], [2.0, 10.0, 1.0]], ids=str)
@pytest.mark.parametrize("classes", [[2, 10, 1], np.array([2.0, 10, 1]), {"1": 2, "10": 1, "2": 0}])
def test_numbers_as_classes(labels, classes):
    assert hits(labels, classes=classes) == (3, 3)


def test_a_number_among_names_is_a_name(tmp_path):
    assert hits(["1", "2", "more"], model=named(tmp_path, ["1", "2", "more"])) == (3, 3)


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["a", "b"], "classes has 2 names, and the model has 3.*label_offset"),
        (list("abcd"), "classes has 4 names"),
        ({"a", "b", "c"}, "must be a list"),
        ({1: "a", 2: "b", 3: "c"}, "must be a list"),
        (["a", None, "c"], "must be a list"),
        (3, "must be a list"),
        ("a,b,c", "cannot read the classes file"),
    ],
)
def test_classes_that_do_not_fit(classes, message):
    with pytest.raises(om.OptionError, match=message):
        hits([0, 1, 2], classes=classes)


def test_label_offset_and_names():
    for labels in (["a", "b"], [0, 1]):
        assert hits(labels, [1, 2], classes=["a", "b"], label_offset=1) == (2, 2)
    assert hits([0, 1], [1, 2], classes=["none", "a", "b"], label_offset=1) == (2, 2)
    with pytest.raises(om.OptionError, match="label_offset has no effect"):
        hits(["a", "b"], [1, 2], classes=["none", "a", "b"], label_offset=1)


def test_ignore_index_never_hides_another_class():
    with pytest.raises(om.OptionError, match="also the model's position for the class '1'"):
        hits([1, 2, 0], classes=[1, 2, 3], ignore_index=0)


@pytest.mark.parametrize("output", [None, "label"])
def test_classes_may_rename_a_models_own_ids_but_not_reorder_them(output):
    x = np.eye(3, dtype="f4")
    model = to_onnx(
        LogisticRegression().fit(x, [1, 2, 3]), x, options={"zipmap": False}, target_opset=17
    )
    for labels in (["c", "a", "b"], [1, 2, 3]):
        report = om.evaluate(
            model, (x, np.array(labels)), "top1", classes=list("cab"), output=output
        )
        assert counts(report) == (3, 3) and report.run.class_names == ["c", "a", "b"]
    with pytest.raises(om.OptionError, match="the model itself lists its classes"):
        om.evaluate(model, (x, np.array([1, 2, 3])), classes=[3, 2, 1])


def test_ultralytics_names():
    model = passthrough("N, 3")
    onnx.helper.set_model_props(model, {"names": str(dict(enumerate(["dog", "it's", "cat"])))})
    assert hits(["dog", "it's", "cat"], model=model) == (3, 3)


def test_a_name_that_fits_two_classes_is_an_error_only_when_used(tmp_path):
    model = named(tmp_path, ["crane", "crane", "hen, fowl", "cock, fowl"])
    assert hits(["hen", "cock"], [2, 3], model, 4) == (2, 2)
    for label in ("crane", "fowl"):
        with pytest.raises(om.DataError, match=f"'{label}', which fits the classes"):
            hits([label], [0], model, 4)


def test_a_dictionary_column_holds_names(tmp_path):
    labels = pa.DictionaryArray.from_arrays([2, 0, 1], ["ant", "cat", "dog"])
    table = pa.table({"x": np.eye(3).tolist(), "label": labels})
    assert counts(om.evaluate(named(tmp_path, ANIMALS), table)) == (3, 3)


def test_one_hot_labels():
    for labels in (np.eye(3), np.eye(3, dtype=bool), np.eye(3, dtype=int).tolist()):
        assert hits(labels, [0, 1, 1], classes=[7, 8, 9]) == (2, 3)
    for row in ([0.5, 0.5, 0], [1, 1, 0], [0, 0, 0]):
        with pytest.raises(om.DataError, match="row 1: .* not one-hot"):
            hits([[1, 0, 0], row, [1, 0, 0]])


@pytest.mark.parametrize("labels", [[1, 0.25, 2], ["1", "0.25", "2"]], ids=str)
@pytest.mark.parametrize("classes", [None, [1, 2, 3]])
def test_regression_targets(labels, classes):
    with pytest.raises(om.DataError, match="row 1: .*regression targets"):
        hits(labels, classes=classes)


@pytest.mark.parametrize("labels", [[0, None, 1], [0, np.nan, 1], ["dog", None, "cat"]], ids=str)
def test_an_empty_label(labels):
    with pytest.raises(om.DataError, match="row 1: .*needs a"):
        hits(labels, classes=ANIMALS)


def folder_hits(tmp_path, folders, names=None, count=None, first=0, **options):
    """The model takes the image in folders[i] for class first + i."""
    count = count or len(folders)
    model = parse(
        f"""g (float[N, 1, 1, {count}] x) => (float[N, {count}] logits) {{ logits = Flatten(x) }}"""
    )
    for position, folder in enumerate(folders, first):
        (tmp_path / "val" / folder).mkdir(parents=True, exist_ok=True)
        pixels = np.eye(count, dtype="u1")[[position]]
        Image.fromarray(pixels).save(tmp_path / "val" / folder / "a.png")
    model = named(tmp_path, names, model) if names else model
    steps = om.Preprocessing(scale=1)
    return counts(om.evaluate(model, tmp_path / "val", "top1", preprocessing=steps, **options))[0]


def numbered(start, stop, form="{}"):
    return [form.format(number) for number in range(start, stop)]


@pytest.mark.parametrize(
    "folders",
    [numbered(1, 11), numbered(0, 12), numbered(1, 11, "class{}"), ["ant", "Bee", "cat", "dog"]],
    ids=str,
)
@pytest.mark.parametrize("placeholders", [False, True])
def test_folders_whose_order_is_unclear(tmp_path, folders, placeholders):
    names = numbered(0, len(folders), "LABEL_{}") if placeholders else None
    with pytest.raises(om.DataError, match="torchvision.*timm.*set classes"):
        folder_hits(tmp_path, folders, names)
    for order in (folders, sorted(folders)):
        assert folder_hits(tmp_path, order, names, classes=order) == len(folders)


@pytest.mark.parametrize(
    ("folders", "options"),
    [
        (numbered(0, 10), {}),
        (numbered(1, 6), {}),
        (numbered(0, 12, "{:02}"), {}),
        (numbered(1, 11), {"label_offset": -1}),
        (numbered(1, 11), {"count": 11, "first": 1}),
        (list("abcd"), {"count": 5, "first": 1, "label_offset": 1}),
        (sorted(numbered(0, 12)), {"names": sorted(numbered(0, 12))}),
        (numbered(0, 12), {"names": numbered(0, 12)}),
        (["dog", "ant", "cat", "Bee"], {"names": [*ANIMALS, "bee"]}),
        (["n03", "n01"], {"count": 4, "classes": [("n03", "a"), ("n01", "b"), "c", "d"]}),
    ],
    ids=str,
)
def test_folders_whose_order_is_settled(tmp_path, folders, options):
    assert folder_hits(tmp_path, folders, **options) == len(folders)


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["dog", "ant", "kitten", "bee"], "a folder is named 'kitten', which is no class"),
        (["dog", "ant", "2", "bee"], "a folder is named '2'"),
        (["dogs", "ants", "cats", "bees"], "to say which is which, set classes"),
    ],
)
def test_folders_that_are_not_the_models_classes(tmp_path, folders, message):
    with pytest.raises(om.DataError, match=message):
        folder_hits(tmp_path, folders, [*ANIMALS, "bee"])


@pytest.mark.parametrize("metrics", ["top1", "f1"])
def test_classes_must_fit_a_count_that_the_graph_leaves_open(metrics):
    model, data = passthrough("N, C"), {"x": np.eye(3), "labels": ["a", "b", "a"]}
    assert om.evaluate(model, data, "top1", classes=list("abc"))["top1"].correct == 2
    for call in (om.evaluate, lambda *arguments, **more: om.compare(model, *arguments, **more)):
        with pytest.raises(om.OptionError, match="classes has 2 names, and the model has 3"):
            call(model, data, metrics, classes=list("ab"))


def test_one_hot_labels_follow_their_titles_or_classes():
    assert hits(np.eye(3)[[1, 2, 0]], classes=[1, 2, 0]) == (3, 3)
    frame = pytest.importorskip("pandas").get_dummies(["a", "b", "c"])[["c", "a", "b"]]
    assert counts(om.evaluate(MODEL, (np.eye(3), frame), classes=list("abc"))) == (3, 3)


def test_shards_whose_ids_mean_different_names_need_classes():
    def shard(names):
        features = {"label": {"_type": "ClassLabel", "names": names}}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = pa.table({"x": np.eye(3).tolist(), "label": [names.index(n) for n in "abc"]})
        return table.replace_schema_metadata(metadata)

    shards = [shard(list("abc")), shard(list("cab"))]
    with pytest.raises(om.DataError, match="earlier rows have 'a', 'b', 'c'; set classes"):
        om.evaluate(MODEL, shards)
    with pytest.raises(om.DataError, match="different class_order"):
        om.evaluate(MODEL, shards[0]) + om.evaluate(MODEL, shards[1])
    assert counts(om.evaluate(MODEL, shards, classes=list("abc"))) == (6, 6)


def test_a_masked_label_is_an_empty_one():
    with pytest.raises(om.DataError, match="row 1"):
        hits(np.ma.array([0, 1, 2], mask=[0, 1, 0]))


def test_some_of_the_classes_cannot_stand_in_order_for_all():
    features = {"label": {"_type": "ClassLabel", "names": ["n02", "n03"]}}
    table = pa.table({"x": np.eye(3)[1:].tolist(), "label": [0, 1]})
    table = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    with pytest.raises(om.DataError, match="2 classes.*cannot stand in order for the model's 3"):
        om.evaluate(MODEL, table)
    assert counts(om.evaluate(MODEL, table, classes=["n01", "n02", "n03"])) == (2, 2)


def test_classes_says_when_it_overrules_a_config(tmp_path):
    model = save(MODEL, tmp_path, {"id2label": dict(enumerate("abc"))})
    assert "overrules the order" in str(
        om.evaluate(model, (np.eye(3), [0, 1, 2]), classes=list("cab"))
    )
