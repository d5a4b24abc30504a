"""Settles the preprocessing: a config's steps, with the user's own in their place."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from ortmetrics._data.description import Description
from ortmetrics._data.images.processors import class_for_model, class_named_in, processor_steps
from ortmetrics._data.images.target import ImageInput
from ortmetrics._data.images.timm import timm_config_in, timm_steps
from ortmetrics._data.preprocessing.steps import Preprocessing
from ortmetrics._errors import DataError, OptionError
from ortmetrics._files import read_json

_CONFIGS = ("processor_config.json", "preprocessor_config.json", "config.json")  # as transformers
_GIVE_STEPS = (
    "give resize, mean and std, and any other steps, as preprocessing=om.Preprocessing(...) "
    "or with --resize, --crop, --mean and --std"
)


def preprocessing_for(model: Description, target: ImageInput) -> Preprocessing:
    option = model.options.get("preprocessing")
    if option is None or isinstance(option, Preprocessing):
        own = option or Preprocessing()
        base = steps_beside_model(model, target, own)
    elif not isinstance(option, str | os.PathLike):
        raise OptionError(
            f"preprocessing must be a path or om.Preprocessing, not {type(option).__name__}"
        )
    else:
        own, path = Preprocessing(), model.files.reads.add(Path(option))
        if (base := _read_steps(path, model, target)) is None:
            raise DataError(f"{path} holds no image preprocessing; {_GIVE_STEPS}")
    if base is None and target.spec.dtype == np.uint8:
        base = Preprocessing(scale=1)
    if base is None and option is None:
        raise OptionError(
            "images need preprocessing: put a Hugging Face preprocessor_config.json or a timm "
            f"config.json beside the model, or {_GIVE_STEPS}"
        )
    steps = own.over(base or Preprocessing())
    if len(model.row_dims) == 1:
        if own.reduce_labels:
            raise OptionError("reduce_labels has no effect here, as the labels are not masks")
        steps = dataclasses.replace(steps, reduce_labels=False)
    return steps


def steps_beside_model(
    model: Description, target: ImageInput, own: Preprocessing
) -> Preprocessing | None:
    try:
        for name in _CONFIGS:
            if (path := model.files.beside(name)) and (steps := _read_steps(path, model, target)):
                return steps
    except DataError:
        # Only the user's own size and normalization can stand in for a config that we cannot use.
        if not (own.given.keys() >= {"mean", "std"} and own.given.keys() & {"resize", "crop"}):
            raise
    return None


def _read_steps(path: Path, model: Description, target: ImageInput) -> Preprocessing | None:
    """None if the file is about something else, such as the model alone."""
    saved = read_json(path)
    config = saved.get("image_processor", saved)
    try:
        if (timm := timm_config_in(config)) is not None:
            return timm_steps(timm, target.channels, target.size)
        is_processor = config is not saved or config.keys() & {"image_mean", "do_resize"}
        if not is_processor and path.name in ("config.json", "processor_config.json"):
            return None
        name = class_named_in(config) or class_for_model(_model_config(path, model))
        return processor_steps(name, config)
    except ValueError as error:
        problem = str(error)
    except KeyError as error:
        problem = f"it lacks {error}"
    except (TypeError, IndexError, AttributeError, ArithmeticError) as error:
        problem = f"a setting has an unexpected value ({error})"
    raise DataError(f"cannot reproduce the preprocessing in {path}: {problem}; {_GIVE_STEPS}")


def _model_config(processor_path: Path, model: Description) -> dict[str, object]:
    path = processor_path.with_name("config.json")
    return read_json(model.files.reads.add(path)) if path.is_file() else model.files.config
