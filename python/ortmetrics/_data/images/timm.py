"""timm's preprocessing for evaluation, from the config that it saves."""

import math
from typing import Any

from ortmetrics._data.preprocessing.steps import Preprocessing, Size


def timm_config_in(config: dict[str, Any]) -> dict[str, Any] | None:
    if "pretrained_cfg" in config:  # transformers' TimmWrapper saves it so too
        return config["pretrained_cfg"]
    if config.get("image_processor_type") == "TimmWrapperImageProcessor":
        return config["data_config"]
    is_flat = "input_size" in config and ("architecture" in config or "mean" in config)
    return config if is_flat else None


def timm_steps(
    config: dict[str, Any], channels: int, fixed_size: tuple[int | None, int | None]
) -> Preprocessing:
    """The test size and its crop apply only to a graph that was exported at that size."""
    height, width = config["input_size"][1:]
    share = config.get("crop_pct") or 0.875
    test_size = tuple((config.get("test_input_size") or config["input_size"])[1:])
    if fixed_size == test_size != (height, width):
        height, width = test_size
        share = config.get("test_crop_pct") or share

    sides = (math.floor(height / share), math.floor(width / share))
    mode = config.get("crop_mode") or "center"
    resize: Size
    if mode == "center" and sides[0] == sides[1]:
        resize, keep_ratio = sides[0], None
    elif mode in ("center", "border", "squash"):
        resize, keep_ratio = sides, {"center": "cover", "border": "contain"}.get(mode)
    else:
        raise ValueError(f"the crop_mode {mode!r} is not supported")

    mean = config.get("mean") or [0.485, 0.456, 0.406]
    std = config.get("std") or [0.229, 0.224, 0.225]
    if channels == 1:  # a colour model that was made grey
        mean, std = [sum(mean) / len(mean)], [sum(std) / len(std)]
    return Preprocessing(
        resize,
        (height, width),
        config.get("interpolation") or "bicubic",
        mean=tuple(mean),
        std=tuple(std),
        keep_ratio=keep_ratio,
    )
