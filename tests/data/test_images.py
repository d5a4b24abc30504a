import dataclasses
import io
import json
import pickle
import struct

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

import ortmetrics as om
from ortmetrics._data.preprocessing import steps as images
from ortmetrics._read_files import planning
from support.images import fed, mean_model
from support.models import counts, parse, save

COLOURS = ["red", "green", "blue"]
SIZED = om.Preprocessing(resize=10, crop=8)
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
CONFIG = {
    "image_processor_type": "MobileNetV1ImageProcessor",
    "size": {"shortest_edge": 10},
    "crop_size": {"height": 8, "width": 8},
    "resample": 3,
    "image_mean": MEAN,
    "image_std": STD,
}
NOISE = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype="u1")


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
    assert om.Preprocessing().planes_or_problem(tmp_path / "turned.jpg", 3).shape == (3, 6, 4)
    assert om.Preprocessing().planes_or_problem(tmp_path / "deep.png", 1).max() == 128


def netpbm(magic, samples, maxval):
    header = f"{magic} {samples.shape[1]} {samples.shape[0]} {maxval}\n".encode()
    if magic in ("P2", "P3"):
        return header + " ".join(map(str, samples.ravel())).encode()
    return header + samples.astype(">u2").tobytes()


def encoded(array, kind, **options):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind, **options)
    return file.getvalue()


def raw_pixels(source, channels=1):
    return om.Preprocessing().planes_or_problem(source, channels).transpose(1, 2, 0)


@pytest.mark.parametrize("maxval", [256, 1023, 4095, 65535])
@pytest.mark.parametrize(("magic", "channels"), [("P2", 1), ("P5", 1), ("P3", 3), ("P6", 3)])
def test_deep_netpbm_scales_like_a_16_bit_png(magic, channels, maxval):
    samples = np.random.default_rng(0).integers(maxval + 1, size=(5, 7, channels))
    stretched = np.round(samples / maxval * 65535).astype("u2").reshape(5, -1)
    expected = raw_pixels(encoded(stretched, "PNG")).reshape(samples.shape)
    file = netpbm(magic, samples, maxval)
    np.testing.assert_array_equal(raw_pixels(file, channels), expected)
    np.testing.assert_array_equal(raw_pixels(Image.open(io.BytesIO(file)), channels), expected)


def grey_tiff(strip, bits, photometric):
    """Two pixels, in forms that Pillow reads and does not write."""
    tags = {256: 2, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 8, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 12) + strip.ljust(4, b"\0") + directory


def test_deep_tiff():
    samples = np.array([[0x12FF, 0xFE00]], "u2")
    for file in (
        encoded(samples, "TIFF"),
        encoded(samples.astype(">u2"), "TIFF"),
        encoded(samples, "TIFF", compression="tiff_lzw"),
        grey_tiff(bytes.fromhex("12ffe0"), 12, 1),
        grey_tiff((~samples).astype("<u2").tobytes(), 16, 0),
    ):
        assert raw_pixels(file).ravel().tolist() == [0x12, 0xFE]


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_samples_of_unknown_range_are_refused(dtype):
    array = np.ones((8, 8), dtype)
    for image in (encoded(array, "TIFF"), Image.fromarray(array)):
        data = {"x": np.array([image, None], object)[:1], "label": [0]}
        with pytest.raises(om.DataError, match="range is unknown"):
            om.evaluate(colour_model(), data, preprocessing=SIZED)


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(CONFIG))
    return save(mean_model("N, 3, H, W"), tmp_path)


def steps_used(model, preprocessing=None):
    data = {"x": [Image.fromarray(NOISE[0])], "label": [0]}
    return om.evaluate(model, data, "top1", preprocessing=preprocessing).settings["preprocessing"]


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"resize": 12},
        {"crop": 6},
        {"resize": 4, "crop": 6},
        {"interpolation": "bilinear"},
        {"mean": [0.0], "std": [1.0]},
        {"scale": 1.0},
        {"channel_order": "BGR"},
    ],
    ids=str,
)
def test_given_steps_replace_only_their_own(configured, given):
    config = {"resize": 10, "crop": [8, 8], "interpolation": "bicubic", "scale": 1 / 255}
    expected = config | {"mean": MEAN, "std": STD, "floor_crop": True} | given
    steps = om.Preprocessing(**given)
    for same in (steps, pickle.loads(pickle.dumps(steps)), dataclasses.replace(steps)):
        assert steps_used(configured, same) == expected
    assert steps_used(mean_model("N, 3, H, W"), om.Preprocessing(**expected)) == expected


def test_a_configs_step_is_turned_off(configured):
    assert steps_used(configured, om.Preprocessing(resize=6, crop=False))["crop"] is None
    assert steps_used(configured, om.Preprocessing(resize=False))["resize"] is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"resize": 6}, "would pad the images; give both"),
        ({"crop": 12}, "would pad the images; give both"),
        ({"resize": False, "interpolation": "bilinear"}, "interpolation has no effect"),
        ({"reduce_labels": True}, "reduce_labels has no effect"),
        ({"channel_order": "GRB"}, "not one of 'RGB', 'BGR'"),
        ({"resize": 0}, "must be 1 to"),
        ({"resize": 2.5}, "not a whole number"),
        ({"crop": (1, 2, 3)}, "not a whole number"),
        ({"mean": (1, 2)}, "one or three numbers"),
        ({"scale": float("nan")}, "takes a number"),
        ({"std": 0}, "cannot be 0"),
    ],
    ids=str,
)
def test_steps_that_cannot_apply(configured, given, message):
    with pytest.raises(om.OptionError, match=message):
        steps_used(configured, om.Preprocessing(**given))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"channel_order": "BGR"}, "no axis of three colours"),
        ({"mean": MEAN}, "one number each"),
        ({"crop": 6}, "makes images of 6 x 6"),
    ],
    ids=str,
)
def test_steps_that_do_not_fit_the_input(given, message):
    with pytest.raises(om.OptionError, match=message):
        steps_used(mean_model("N, 1, 8, 8"), om.Preprocessing(**given))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_processor_type": "DonutImageProcessor"}, "not among the known classes"),
        ({"image_processor_type": "MyViTImageProcessor"}, "not among the known classes"),
        ({"image_processor_type": None}, "no image_processor_type"),
        ({"auto_map": {"AutoImageProcessor": "own.Own"}}, "code of its own"),
        ({"size": {"shortest_edge": 8, "longest_edge": 9}}, "longest_edge"),
        ({"do_pad": True}, "do_pad"),
        ({"resample": -1}, "resample -1"),
        ({"size": "big"}, "unexpected value"),
        ({"image_std": [0, 1, 1]}, "cannot be 0"),
    ],
    ids=str,
)
def test_a_config_that_we_cannot_reproduce(configured, change, message):
    configured.with_name("preprocessor_config.json").write_text(json.dumps(CONFIG | change))
    for partial in (None, SIZED, om.Preprocessing(mean=MEAN, std=STD)):
        with pytest.raises(om.DataError, match=f"{message}.*give resize, mean and std"):
            steps_used(configured, partial)
    assert steps_used(configured, om.Preprocessing(8, mean=MEAN, std=STD))["mean"] == MEAN


def test_decoded_images_are_prepared_like_their_files(configured, tmp_path):
    files = []
    for number, mode in enumerate(["RGB", "P", "L", "RGBA", "1", "CMYK"]):
        files.append(tmp_path / f"{mode}.tiff")
        Image.fromarray(NOISE[0]).resize((9 + number, 12)).convert(mode).save(files[-1])
    expected = fed(configured, {"x": np.array(files)})
    assert expected.shape == (6, 3, 8, 8)
    decoded = [Image.open(file) for file in files]
    for data in (
        {"x": decoded},
        [{"image": image} for image in decoded],
        [{"image": decoded[:2]}, {"image": decoded[2:]}],
        [(image, 0) for image in decoded],
    ):
        np.testing.assert_array_equal(fed(configured, data), expected)


def test_the_callers_image_is_left_alone():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.open(io.BytesIO(encoded(NOISE[0, :4], "JPEG", exif=exif)))
    pixels = fed(mean_model("N, 3, H, W"), {"x": [image] * 40}, preprocessing=om.Preprocessing())
    assert pixels.shape == (40, 3, 8, 4)
    assert image.size == (8, 4) and image.getexif()[0x0112] == 6


@pytest.mark.parametrize("dims", ["N, 3, 8, 8", "N, 8, 8, 3"])
@pytest.mark.parametrize("form", ["PIL", "last", "first", "float", "rows"])
def test_mean_and_std_are_in_rgb_order(dims, form):
    given = {
        "PIL": [Image.fromarray(array) for array in NOISE],
        "last": NOISE,
        "first": NOISE.transpose(0, 3, 1, 2),
        "float": NOISE.astype("f4"),
        "rows": list(NOISE),
    }[form]
    steps = om.Preprocessing(mean=MEAN, std=STD, channel_order="BGR")
    expected = ((NOISE / 255 - MEAN) / STD)[..., ::-1]
    if dims == "N, 3, 8, 8":
        expected = expected.transpose(0, 3, 1, 2)
    actual = fed(mean_model(dims), {"x": given}, preprocessing=steps)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_arrays_are_resized_like_images(configured):
    for arrays in (list(NOISE), [NOISE[0], NOISE[1, :5], NOISE[2, :, :, 0]]):
        expected = fed(configured, {"x": [Image.fromarray(array) for array in arrays]})
        np.testing.assert_array_equal(fed(configured, {"x": arrays}), expected)
        reals = {"x": [array.astype("f4") for array in arrays]}
        actual = fed(configured, reals, preprocessing=om.Preprocessing())
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dims", ["N, 64", "N, 8, 8", "N, 1, 8, 8", "N, 8, 8, 1"])
def test_a_table_of_pixels(tmp_path, dims):
    grey, table = NOISE[..., 0], tmp_path / "digits.csv"
    header = ",".join(f"pixel{i}" for i in range(64))
    np.savetxt(table, grey.reshape(4, 64), "%d", ",", header=header, comments="")
    steps = om.Preprocessing(scale=1 / 16, mean=0.5)
    for data in (table, {"x": grey}, {"x": [Image.fromarray(array) for array in grey]}):
        actual = fed(mean_model(dims), data, preprocessing=steps)
        np.testing.assert_array_equal(actual.ravel(), grey.ravel() / 16 - 0.5)


def test_numbers_that_are_not_raw_pixels(configured):
    data = {"x": (NOISE / 255).astype("f4").transpose(0, 3, 1, 2)}
    np.testing.assert_array_equal(fed(configured, data), data["x"])
    model, raw = mean_model("N, 3, H, W"), NOISE.transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(fed(model, {"x": raw}), raw)
    with pytest.raises(om.DataError, match="from 0 to 255.*set scale"):
        fed(model, data, preprocessing=om.Preprocessing(mean=0.5))
    with pytest.raises(om.DataError, match="only such pixels can be resized"):
        fed(model, data, preprocessing=om.Preprocessing(resize=4, scale=1))
    with pytest.raises(om.DataError, match="cannot be resized"):
        fed(mean_model("N, 4"), {"x": np.ones((2, 4))}, preprocessing=om.Preprocessing(resize=2))
    actual = fed(model, data, preprocessing=om.Preprocessing(scale=1, mean=0.5))
    np.testing.assert_array_equal(actual, data["x"] - 0.5)


def test_an_input_of_bytes_takes_pixels_as_they_are():
    model, data = mean_model("N, 8, 8, 3", "uint8"), {"x": [Image.fromarray(a) for a in NOISE]}
    np.testing.assert_array_equal(fed(model, data), NOISE)
    with pytest.raises(om.OptionError, match="scale to 1"):
        fed(model, data, preprocessing=om.Preprocessing(scale=0.5))


@pytest.mark.parametrize("dtype", ["u1", "i8"])
@pytest.mark.parametrize("ignore_index", [None, 255])
def test_reduced_labels(tmp_path, dtype, ignore_index):
    config = {"feature_extractor_type": "SegformerFeatureExtractor", "size": 2}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config | {"reduce_labels": True}))
    model = save(
        parse("g (float[N, 3, 2, 2] x) => (float[N, 3, 2, 2] y) { y = Identity(x) }"), tmp_path
    )
    masks = np.array([[[0, 1], [1, 255]], [[3, 3], [3, 1]]], dtype)
    data = {"x": [Image.new("RGB", (5, 5), colour) for colour in ("red", "blue")], "label": masks}
    assert counts(om.evaluate(model, data, "top1", axis=1, ignore_index=ignore_index)) == (5, 6)
    with pytest.raises(om.OptionError, match="already ignores label 0"):
        om.evaluate(model, data, "top1", axis=1, ignore_index=0, label_offset=-1)
    classifier = save(mean_model("N, 3, 2, 2"), tmp_path)
    assert counts(om.evaluate(classifier, data | {"label": [0, 2]}, "top1")) == (2, 2)


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("0/loop", "."),
        ("0/up", ".."),
        ("0/above", "../.."),
        ("0/other", "../1"),
        ("loop", "."),
        ("3", "2"),
    ],
)
def test_a_folder_that_is_reached_twice(tmp_path, link, target):
    folder = picture_folder(tmp_path / "val", ["0", "1", "2"])
    (folder / link).symlink_to(target)
    with pytest.raises(om.DataError, match="remove the link"):
        om.evaluate(colour_model(), folder, preprocessing=SIZED)


def test_a_link_to_an_image_beside_it(tmp_path):
    folder = picture_folder(tmp_path / "val", ["0", "1", "2"])
    (folder / "0" / "latest.png").symlink_to("b.png")
    with pytest.raises(om.DataError, match="would count twice"):
        om.evaluate(colour_model(), folder, preprocessing=SIZED)


def test_links_to_files_and_to_class_folders(tmp_path):
    store, folder = picture_folder(tmp_path / "store", ["0", "1", "2"]), tmp_path / "val"
    (folder / "0").mkdir(parents=True)
    for name in ("a.jpg", "same.jpg"):  # a hub's cache keeps equal files once
        (folder / "0" / name).symlink_to(store / "0" / "a.JPG")
    for name in "12":
        (folder / name).symlink_to(store / name)
    (tmp_path / "link").symlink_to(folder)
    assert counts(om.evaluate(colour_model(), tmp_path / "link", preprocessing=SIZED)) == (6, 6)


def test_no_output_replaces_an_image_or_a_config(configured, tmp_path):
    folder = picture_folder(tmp_path / "val", ["0", "1", "2"])
    given = tmp_path / "steps.json"
    given.write_text(json.dumps(CONFIG))
    beside = configured.with_name("preprocessor_config.json")
    for file, option in ((folder / "0" / "b.png", None), (beside, None), (given, given)):
        with planning([file]), pytest.raises(om.OptionError, match="overwrite an input"):
            om.evaluate(configured, folder, preprocessing=option)


def test_masks_as_decoded_images():
    model = parse("g (float[N, 2, 4, 4] x) => (float[N, 2, 4, 4] logits) { logits = Identity(x) }")
    x = np.random.default_rng(0).standard_normal((3, 2, 4, 4), "f4")
    masks = [Image.fromarray(mask.astype("u1")).convert("P") for mask in x.argmax(1)]
    assert counts(om.evaluate(model, {"x": x, "labels": masks}, axis=1)) == (48, 48)


def test_a_data_frame_of_decoded_images():
    pandas = pytest.importorskip("pandas")
    pictures = [Image.new("RGB", (30, 20), colour) for colour in COLOURS]
    frame = pandas.DataFrame({"image": pandas.Series(pictures, dtype=object), "label": [0, 1, 2]})
    assert counts(om.evaluate(colour_model(), frame, preprocessing=SIZED)) == (3, 3)
