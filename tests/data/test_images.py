import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import ortmetrics as om
from ortmetrics._data import images
from support.models import counts, parse, save

COLOURS = ["red", "green", "blue"]
SIZED = om.Preprocessing(resize=10, crop=8)
TIMM = {
    "input_size": [3, 224, 224],
    "crop_pct": 0.95,
    "interpolation": "bicubic",
    "mean": [0.4, 0.5, 0.6],
    "std": [0.2, 0.3, 0.4],
}


def colour_model(channels_last=False):
    dims, axes = ("N, 8, 8, 3", [1, 2]) if channels_last else ("N, 3, 8, 8", [2, 3])
    return parse(
        f"g (float[{dims}] x) => (float[N, 3] logits) {{ logits = ReduceMean <keepdims = 0> (x, axes) }}",
        axes=axes,
    )


def picture_folder(root, names):
    for name, colour in zip(names, COLOURS, strict=True):
        (root / name).mkdir(parents=True)
        Image.new("RGB", (30, 20), colour).save(root / name / "a.JPG")
        Image.new("RGBA", (11, 25), colour).convert("P").save(root / name / "b.png")
    (root / names[0] / ".DS_Store").write_text("")
    return root


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("names", [COLOURS, ["0", "1", "2"], ["n01", "n02", "n03"]], ids=str)
def test_a_folder_for_each_class(tmp_path, names, channels_last):
    model = save(colour_model(channels_last), tmp_path, {"id2label": dict(enumerate(COLOURS))})
    folder = picture_folder(tmp_path / "val", names)
    (folder / names[1] / "notes.txt").write_text("")
    report = om.evaluate(model, folder, "top1", preprocessing=SIZED)
    assert counts(report) == (6, 6)
    assert "preprocessing: resize=10, crop=8" in str(report) and "Skipped 1 files" in str(report)


def test_lists_of_files(tmp_path):
    picture_folder(tmp_path, ["a a", "b", "c"])
    rows = [("a a/a.JPG", 0), ("c/b.png", 2)]
    (tmp_path / "list.txt").write_text("".join(f"{file} {label}\n" for file, label in rows))
    (tmp_path / "list.csv").write_text(
        "file,label\n" + "".join(f"{file},{label}\n" for file, label in rows)
    )
    embedded = [
        {"image": {"bytes": (tmp_path / file).read_bytes(), "path": file}, "label": y}
        for file, y in rows
    ]
    parquet.write_table(pa.Table.from_pylist(embedded), tmp_path / "list.parquet")
    for suffix in ("txt", "csv", "parquet"):
        assert counts(
            om.evaluate(colour_model(), tmp_path / f"list.{suffix}", preprocessing=SIZED)
        ) == (2, 2)


def test_mistakes(tmp_path, monkeypatch):
    folder = picture_folder(tmp_path, ["x", "y", "z"])
    with pytest.raises(om.OptionError, match="images need preprocessing"):
        om.evaluate(colour_model(), folder)
    (folder / "y" / "a.JPG").write_bytes((folder / "y" / "a.JPG").read_bytes()[:300])
    with pytest.raises(om.DataError, match=r"image 2: cannot read .*y/a\.JPG"):
        om.evaluate(colour_model(), folder, preprocessing=SIZED)
    monkeypatch.setattr(images, "MAX_PIXELS", 500)
    with pytest.raises(om.DataError, match="30 x 20 is over the limit"):
        om.evaluate(colour_model(), folder, preprocessing=SIZED)
    (folder / "extra").mkdir()
    with pytest.raises(om.DataError, match="4 folders cannot stand in order for its 3 classes"):
        om.evaluate(colour_model(), folder, preprocessing=SIZED)


def test_orientation_and_16_bit_grey(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (6, 4)).save(tmp_path / "turned.jpg", exif=exif)
    Image.fromarray(np.full((2, 2), 0x8080, "u2")).save(tmp_path / "deep.png")
    assert om.Preprocessing().apply(tmp_path / "turned.jpg", 3).shape == (3, 6, 4)
    assert om.Preprocessing(scale=1).apply(tmp_path / "deep.png", 1).max() == 128


@pytest.fixture(params=[(300, 251), (233, 400), (97, 97)], ids=str)
def photo(request, tmp_path):
    Image.fromarray(
        np.random.default_rng(0).integers(256, size=(*request.param, 3), dtype="u1")
    ).save(tmp_path / "p.png")
    return tmp_path / "p.png"


def test_timms_own_pipeline(photo):
    timm = pytest.importorskip("timm")
    expected = timm.data.create_transform(**TIMM)(Image.open(photo))
    np.testing.assert_allclose(images._from_timm(TIMM).apply(photo, 3), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["ViT", "ConvNext", "CLIP"])
def test_hugging_faces_own_pipeline(photo, name):
    transformers = pytest.importorskip("transformers")
    processor = getattr(transformers, f"{name}ImageProcessorPil")(
        **{"size": {"shortest_edge": 224}} if name == "ConvNext" else {}
    )
    expected = processor(Image.open(photo), return_tensors="np").pixel_values[0]
    actual = images._from_hugging_face(json.loads(processor.to_json_string())).apply(photo, 3)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
