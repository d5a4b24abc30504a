"""The Hugging Face image processors that we know, as transformers' Pillow backend runs them."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ortmetrics._data.preprocessing.steps import INTERPOLATIONS, Preprocessing, Size, pair

Config = dict[str, Any]


class Processor(NamedTuple):
    defaults: Config  # for the keys that a file leaves out, where they differ from `_DEFAULTS`
    quirk: Callable[[Config], None] | None = None  # rewrites its own settings as the common ones


def _convnext(config: Config) -> None:
    if not config["do_resize"]:
        return
    side = config["size"]
    if not isinstance(side, int):
        raise ValueError("its size has no shortest_edge")
    if side >= 384:
        config["size"] = (side, side)
        return
    if config["do_center_crop"] and pair(config["crop_size"]) != (side, side):
        raise ValueError("a second crop, by do_center_crop, is not supported")
    share = config["crop_pct"] or 0.875  # as transformers 4 read a null
    config.update(size=int(side / share), do_center_crop=True, crop_size=side)


def _poolformer(config: Config) -> None:
    if not config["do_resize"] or config["crop_pct"] is None:
        return
    height, width = pair(config["size"])
    enlarged = (int(height / config["crop_pct"]), int(width / config["crop_pct"]))
    config["size"] = enlarged[0] if height == width else enlarged


def _levit(config: Config) -> None:
    if config["do_resize"] and isinstance(config["size"], int):
        config["size"] = int(256 / 224 * config["size"])


def _efficientnet(config: Config) -> None:
    """It may subtract 1 after scaling, and divide by the std a second time."""
    mean, std = (config["image_mean"], config["image_std"]) if config["do_normalize"] else (0, 1)
    if config["rescale_offset"] and config["do_rescale"]:
        mean = np.add(mean, 1)
    if config["include_top"]:
        std = np.multiply(std, config["image_std"])
    config.update(do_normalize=True, image_mean=mean, image_std=std)


def _mobilevit(config: Config) -> None:
    config["do_normalize"] = False


def _segformer(config: Config) -> None:
    config["do_center_crop"] = False


_DEFAULTS: Config = {
    "do_convert_rgb": False,
    "do_resize": True,
    "size": 224,
    "default_to_square": True,  # or else a lone number is the shorter side
    "resample": INTERPOLATIONS.index("bicubic"),
    "do_center_crop": False,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.5, 0.5, 0.5],
    "image_std": [0.5, 0.5, 0.5],
}
_BILINEAR: Config = {"resample": INTERPOLATIONS.index("bilinear")}
_CROP: Config = {"do_center_crop": True, "crop_size": 224}
_SHORTER_SIDE: Config = {"default_to_square": False}
_MASKS: Config = {"do_reduce_labels": False}
_IMAGENET: Config = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_OPENAI: Config = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
    "do_convert_rgb": True,
}
_CLIP = _SHORTER_SIDE | _CROP | _OPENAI
_MOBILENET = _SHORTER_SIDE | _CROP | _BILINEAR | {"size": 256}

PROCESSORS = {
    "Beit": Processor(_MASKS | {"crop_size": 224}),
    "Bit": Processor(_CLIP),
    "Blip": Processor(_OPENAI | {"size": 384}),
    "ChineseCLIP": Processor(_CLIP),
    "CLIP": Processor(_CLIP),
    "ConvNext": Processor(_SHORTER_SIDE | {"size": 384, "crop_pct": 0.875}, _convnext),
    "DeiT": Processor(_CROP | {"size": 256}),
    "EfficientNet": Processor(
        {"size": 346, "crop_size": 289, "rescale_offset": False, "include_top": True},
        _efficientnet,
    ),
    "Levit": Processor(_SHORTER_SIDE | _CROP | _IMAGENET, _levit),
    "MobileNetV1": Processor(_MOBILENET),
    "MobileNetV2": Processor(_MOBILENET | _MASKS),
    "MobileViT": Processor(
        _SHORTER_SIDE | _CROP | _MASKS | {"crop_size": 256, "do_flip_channel_order": True},
        _mobilevit,
    ),
    "PoolFormer": Processor(_SHORTER_SIDE | _CROP | _IMAGENET | {"crop_pct": 0.9}, _poolformer),
    "Pvt": Processor(_IMAGENET),
    "Segformer": Processor(_BILINEAR | _IMAGENET | _MASKS | {"size": 512}, _segformer),
    "Siglip": Processor(_SHORTER_SIDE | {"size": [224, 224], "do_convert_rgb": True}),
    "ViT": Processor(_BILINEAR),
}

# The oldest files name no class, and transformers then goes by the model's type.
MODEL_TYPES = {
    "beit": "Beit",
    "bit": "Bit",
    "blip": "Blip",
    "chinese_clip": "ChineseCLIP",
    "clip": "CLIP",
    "convnext": "ConvNext",
    "convnextv2": "ConvNext",
    "cvt": "ConvNext",
    "data2vec-vision": "Beit",
    "deit": "DeiT",
    "dinat": "ViT",
    "dinov2": "Bit",
    "efficientnet": "EfficientNet",
    "focalnet": "Bit",
    "hiera": "Bit",
    "levit": "Levit",
    "mobilenet_v1": "MobileNetV1",
    "mobilenet_v2": "MobileNetV2",
    "mobilevit": "MobileViT",
    "mobilevitv2": "MobileViT",
    "poolformer": "PoolFormer",
    "pvt": "Pvt",
    "pvt_v2": "Pvt",
    "regnet": "ConvNext",
    "resnet": "ConvNext",
    "segformer": "Segformer",
    "siglip": "Siglip",
    "swiftformer": "ViT",
    "swin": "ViT",
    "swinv2": "ViT",
    "upernet": "Segformer",
    "vit": "ViT",
    "vit_mae": "ViT",
    "vit_msn": "ViT",
}


def class_named_in(config: Config) -> str | None:
    return config.get("image_processor_type") or config.get("feature_extractor_type")


def class_for_model(model_config: Config) -> str:
    if name := class_named_in(model_config):
        return name
    model_type = model_config.get("model_type")
    if model_type not in MODEL_TYPES:
        raise ValueError(
            "it has no image_processor_type, and "
            + (
                f"the processor of the model_type {model_type!r} is not known"
                if model_type
                else "no config.json beside it has a model_type"
            )
        )
    return f"{MODEL_TYPES[model_type]}ImageProcessor"


def processor_steps(class_name: str, saved: Config) -> Preprocessing:
    """Raises ValueError for a class or a setting that we do not reproduce."""
    spelled = re.fullmatch(r"(.+)(?:ImageProcessor(?:Fast|Pil)?|FeatureExtractor)", class_name)
    if not spelled or spelled[1] not in PROCESSORS:
        raise ValueError(f"{class_name!r} is not among the known classes ({', '.join(PROCESSORS)})")
    if {"AutoImageProcessor", "AutoFeatureExtractor"} & set(saved.get("auto_map") or ()):
        raise ValueError("its auto_map names a processor with code of its own")
    for key in ("do_pad", "use_square_size"):
        if saved.get(key):
            raise ValueError(f"{key} is not supported")

    config = _as_run(PROCESSORS[spelled[1]], saved)
    if config["resample"] not in range(len(INTERPOLATIONS)):
        raise ValueError(f"the resample {config['resample']!r} is not supported")
    return Preprocessing(
        resize=config["size"] if config["do_resize"] else None,
        crop=config["crop_size"] if config["do_center_crop"] else None,
        interpolation=INTERPOLATIONS[config["resample"]],
        scale=config["rescale_factor"] if config["do_rescale"] else 1.0,
        mean=config["image_mean"] if config["do_normalize"] else (0.0,),
        std=config["image_std"] if config["do_normalize"] else (1.0,),
        floor_crop=True,
        channel_order="BGR" if config["do_flip_channel_order"] else "RGB",
        white_background=bool(config["do_convert_rgb"]),
        reduce_labels=bool(config["do_reduce_labels"]),
    )


def _as_run(processor: Processor, saved: Config) -> Config:
    """With defaults filled in, and sizes as `Preprocessing` takes them."""
    defaults = _DEFAULTS | processor.defaults
    defaults["size"] = _size(defaults["size"], defaults["default_to_square"])
    config = defaults | saved  # a null turns its step off
    if "reduce_labels" in saved and "do_reduce_labels" not in saved:  # its older name
        config["do_reduce_labels"] = saved["reduce_labels"]
    for key in ("do_flip_channel_order", "do_reduce_labels"):  # other classes ignore them
        if key not in processor.defaults:
            config[key] = False
    if config["do_resize"] and "size" in saved:
        config["size"] = _size(saved["size"], config["default_to_square"])
    if config["do_center_crop"] and not isinstance(config["crop_size"], int):
        crop = config["crop_size"]
        config["crop_size"] = (crop["height"], crop["width"]) if isinstance(crop, dict) else crop
    if processor.quirk:
        processor.quirk(config)
    return config


def _size(size: Any, square: bool) -> Size:
    if isinstance(size, int):
        return pair(size) if square else size
    if isinstance(size, list):
        return size[0], size[1]
    sides = {name: side for name, side in size.items() if side is not None}
    if sides.keys() == {"shortest_edge"}:
        return sides["shortest_edge"]
    if sides.keys() == {"height", "width"}:
        return sides["height"], sides["width"]
    raise ValueError(f"the size {sides} is not supported")
