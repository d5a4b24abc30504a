"""Our pixels equal those of transformers and timm, from the configs that they save."""

import json

import numpy as np
import pytest
from PIL import Image

import ortmetrics as om
from ortmetrics._data.images.processors import MODEL_TYPES, PROCESSORS
from support.images import fed, mean_model, reader_and_parcels
from support.models import counts, parse, save

transformers = pytest.importorskip("transformers")
timm = pytest.importorskip("timm")

RANDOM = np.random.default_rng(0)
PHOTOS = [
    Image.fromarray(RANDOM.integers(256, size=(height, width, 3), dtype="u1"))
    for height, width in [(300, 251), (133, 400), (97, 97), (21, 30), (60, 23)]
]
SETTINGS = [
    {},
    {"size": 40},
    {"size": 390, "resample": 0},
    {"size": 40, "default_to_square": False},
    {"size": {"shortest_edge": 45}, "crop_size": 45, "do_center_crop": True, "resample": 1},
    {"size": {"height": 50, "width": 37}, "crop_size": {"height": 41, "width": 44}},
    {"size": [33, 33], "crop_size": [30, 31], "do_center_crop": False, "resample": 2},
    {"do_resize": False, "do_center_crop": True, "crop_size": 36},
    {"size": 40, "image_mean": [0.1, 0.2, 0.3], "image_std": [0.9, 0.5, 0.7], "crop_pct": 0.8},
    {"size": 40, "image_mean": 0.3, "image_std": 0.6, "rescale_factor": 0.01},
    {"size": 40, "do_normalize": False, "rescale_offset": True, "do_flip_channel_order": False},
    {"size": 40, "do_normalize": True, "do_rescale": False, "rescale_offset": True},
    {"size": 40, "rescale_offset": True, "include_top": False, "do_flip_channel_order": True},
]
# As they are on the Hugging Face hub, each with its model's type.
PUBLISHED = {
    "microsoft/resnet-50": (
        "resnet",
        {
            "crop_pct": 0.875,
            "do_normalize": True,
            "do_resize": True,
            "feature_extractor_type": "ConvNextFeatureExtractor",
            "image_mean": [0.485, 0.456, 0.406],
            "image_std": [0.229, 0.224, 0.225],
            "resample": 3,
            "size": 224,
        },
    ),
    "google/vit-base-patch16-224": (
        "vit",
        {
            "do_normalize": True,
            "do_resize": True,
            "image_mean": [0.5, 0.5, 0.5],
            "image_std": [0.5, 0.5, 0.5],
            "size": 224,
        },
    ),
}
RESNET18_A1_IN1K = {
    "input_size": [3, 224, 224],
    "test_input_size": [3, 288, 288],
    "fixed_input_size": False,
    "interpolation": "bicubic",
    "crop_pct": 0.95,
    "test_crop_pct": 1.0,
    "crop_mode": "center",
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}


@pytest.fixture
def model(tmp_path):
    return save(mean_model("N, 3, H, W"), tmp_path)


def real(name, backend="Pil"):
    return getattr(transformers, f"{name}ImageProcessor{backend}")


def write(model, name, config):
    model.with_name(name).write_text(json.dumps(config))


def assert_same_pixels(model, transform, photos=PHOTOS):
    reader, parcels = reader_and_parcels(model, [{"x": [photo]} for photo in photos])
    for photo, parcel in zip(photos, parcels, strict=True):
        expected = transform(photo)
        if isinstance(expected, transformers.BatchFeature):
            expected = expected.pixel_values[0]
        np.testing.assert_allclose(reader.read(parcel)["x"][0], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("settings", SETTINGS, ids=range(len(SETTINGS)))
@pytest.mark.parametrize("name", PROCESSORS)
def test_each_class(model, name, settings):
    real(name)(**settings).save_pretrained(model.parent)
    processor = real(name).from_pretrained(model.parent)
    if name == "ConvNext" and not processor.size.shortest_edge:  # it fails on any image
        with pytest.raises(om.DataError, match="no shortest_edge"):
            fed(model, {"x": PHOTOS})
    else:
        assert_same_pixels(model, processor)


@pytest.mark.parametrize("name", PROCESSORS)
def test_keys_that_a_file_leaves_out(model, name):
    for key, spelling, settings in [
        ("image_processor_type", "ImageProcessorFast", {}),
        ("image_processor_type", "ImageProcessorPil", {"default_to_square": False}),
        ("feature_extractor_type", "FeatureExtractor", {"size": 40}),
        ("image_processor_type", "ImageProcessor", {"size": 384, "crop_pct": None}),
        ("image_processor_type", "ImageProcessor", {"do_resize": False, "do_rescale": None}),
    ]:
        write(model, "preprocessor_config.json", {key: name + spelling, **settings})
        assert_same_pixels(model, real(name).from_pretrained(model.parent), PHOTOS[:2])


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_torchvision_backend_is_close(model, name):
    processor = real(name, "")(**{"size": 288} if name == "MobileViT" else {})
    processor.save_pretrained(model.parent)
    std = reader_and_parcels(model, {"x": PHOTOS})[0].settings["preprocessing"]["std"]
    for photo in PHOTOS:
        difference = fed(model, {"x": [photo]}) - processor(photo).pixel_values[0].numpy()
        assert abs(difference).mean() * min(std) * 255 < 0.5  # in levels of an 8-bit pixel


@pytest.mark.parametrize("name", PROCESSORS)
def test_transparent_and_grey_images(model, name):
    processor = real(name)(size=40, do_convert_rgb=True)
    processor.save_pretrained(model.parent)
    faint = Image.fromarray(RANDOM.integers(256, size=(50, 60, 4), dtype="u1"))
    faint.convert("P").save(model.with_name("palette.png"))
    with Image.open(model.with_name("palette.png")) as palette:
        photos = [palette, *(faint.convert(mode) for mode in ("RGBA", "LA", "P", "L"))]
        assert_same_pixels(model, processor, photos)


def test_model_types():
    names = transformers.models.auto.image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES
    for model_type, name in MODEL_TYPES.items():
        assert names[model_type]["pil"] == f"{name}ImageProcessorPil"


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_configs(model, name):
    model_type, config = PUBLISHED[name]
    write(model, "preprocessor_config.json", config)
    write(model, "config.json", {"model_type": model_type})
    processor = transformers.AutoImageProcessor.from_pretrained(model.parent, backend="pil")
    assert_same_pixels(model, processor)


def test_an_image_processor_inside_a_processor(model):
    processor = real("CLIP")(size=40, crop_size=32)
    transformers.CLIPProcessor(processor, transformers.CLIPTokenizer()).save_pretrained(
        model.parent
    )
    real("ViT")().save_pretrained(model.parent)  # the nested one comes first
    assert_same_pixels(model, real("CLIP").from_pretrained(model.parent))
    assert fed(model, {"x": PHOTOS}).shape == (5, 3, 32, 32)


@pytest.mark.parametrize("name", ["Donut", "Perceiver", "DPT"])
def test_other_classes_are_refused(model, name):
    real(name)().save_pretrained(model.parent)
    with pytest.raises(om.DataError, match=f"'{name}ImageProcessor' is not among the known"):
        fed(model, {"x": PHOTOS})


@pytest.mark.parametrize("reduce", [False, True])
@pytest.mark.parametrize("name", [n for n, p in PROCESSORS.items() if "do_reduce_labels" in p[0]])
def test_masks(tmp_path, name, reduce):
    model = save(
        parse("g (float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) { y = Identity(x) }"), tmp_path
    )
    processor = real(name)(size=[8, 8], do_center_crop=False, do_reduce_labels=reduce)
    processor.save_pretrained(tmp_path)
    masks = RANDOM.choice([0, 1, 2, 2 + reduce, 255], (len(PHOTOS), 8, 8)).astype("u1")
    expected = processor(PHOTOS, list(masks.copy()), return_tensors="np")
    right = expected.pixel_values.argmax(1) == expected.labels
    ignore_index = None if reduce else 255
    report = om.evaluate(
        model, {"x": PHOTOS, "label": masks}, "top1", axis=1, ignore_index=ignore_index
    )
    assert counts(report) == (right.sum(), (expected.labels != 255).sum())


def timm_transform(config, use_test_size=False):
    resolved = timm.data.resolve_data_config(pretrained_cfg=config, use_test_size=use_test_size)
    return timm.data.create_transform(**resolved)


@pytest.mark.parametrize(
    ("size", "use_test_size"), [("224, 224", False), ("288, 288", True), ("H, W", False)]
)
def test_the_graph_settles_timms_size(tmp_path, size, use_test_size):
    model = save(mean_model(f"N, 3, {size}"), tmp_path, {"pretrained_cfg": RESNET18_A1_IN1K})
    assert_same_pixels(model, timm_transform(RESNET18_A1_IN1K, use_test_size))


def test_a_graph_of_neither_of_timms_sizes(tmp_path):
    model = save(mean_model("N, 3, 256, 256"), tmp_path, {"pretrained_cfg": RESNET18_A1_IN1K})
    with pytest.raises(om.OptionError, match="224 x 224.*set resize and crop"):
        fed(model, {"x": PHOTOS})


@pytest.mark.parametrize("crop_pct", [0.875, 1.0, 1.1])
@pytest.mark.parametrize("size", [(3, 64, 64), (3, 48, 75), (1, 65, 32)], ids=str)
@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
def test_as_timm_saves_it(tmp_path, crop_mode, size, crop_pct):
    overlay = {"input_size": size, "crop_mode": crop_mode, "crop_pct": crop_pct}
    overlay |= {"mean": (0.4, 0.5, 0.7)[: size[0]], "std": (0.2, 0.3, 0.4)[: size[0]]}
    network = timm.create_model("test_resnet", in_chans=size[0], pretrained_cfg_overlay=overlay)
    timm.models._hub.save_config_for_hf(network, tmp_path / "config.json")
    model = save(mean_model(f"N, {size[0]}, {size[1]}, {size[2]}"), tmp_path)
    transform, mode = timm_transform(network.pretrained_cfg), "L" if size[0] == 1 else "RGB"
    assert_same_pixels(model, lambda photo: transform(photo.convert(mode)))


def test_a_colour_timm_model_that_was_made_grey(tmp_path):
    network = timm.create_model("test_resnet", in_chans=1, pretrained_cfg_overlay=RESNET18_A1_IN1K)
    model = save(mean_model("N, 1, H, W"), tmp_path, {"pretrained_cfg": RESNET18_A1_IN1K})
    transform = timm.data.create_transform(**timm.data.resolve_input_data_config(network))
    assert_same_pixels(model, lambda photo: transform(photo.convert("L")))


def test_timms_defaults(model):
    config = {"architecture": "resnet18", "input_size": [3, 64, 64]}
    write(model, "config.json", config)
    assert_same_pixels(model, timm_transform(config))


def test_timm_wrapper(model):
    config = {"architecture": "resnet18", "num_classes": 3, "pretrained_cfg": RESNET18_A1_IN1K}
    transformers.TimmWrapperConfig.from_dict(config).save_pretrained(model.parent)
    processor = transformers.AutoImageProcessor.from_pretrained(model.parent)
    assert_same_pixels(model, processor)
    model.with_name("config.json").unlink()
    processor.to_json_file(model.with_name("preprocessor_config.json"))
    assert_same_pixels(model, processor)


def test_a_hugging_face_dataset(model):
    datasets = pytest.importorskip("datasets")
    processor = real("ViT")(size=16)
    processor.save_pretrained(model.parent)
    photos = [photo.convert("P") for photo in PHOTOS]
    dataset = datasets.Dataset.from_dict({"image": photos, "labels": [0] * len(photos)})
    expected = processor([photo.convert("RGB") for photo in photos]).pixel_values
    for data in (iter(dataset), dataset[:], dataset.iter(2), dataset.to_pandas()):
        np.testing.assert_allclose(fed(model, data), expected, atol=1e-6)
