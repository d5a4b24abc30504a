"""Settles the preprocessing: a config's steps, with the user's own in their place."""

import dataclasses
from pathlib import Path

import numpy as np

from ortmetrics._data.images.preprocessing import Preprocessing
from ortmetrics._data.images.processors import class_for_model, class_named_in, processor_steps
from ortmetrics._data.images.target import ImageInput
from ortmetrics._data.images.timm import timm_config_in, timm_steps
from ortmetrics._errors import DataError, OptionError
from ortmetrics._files import read_json
from ortmetrics._tasks.subject import Subject

_CONFIGS = ("processor_config.json", "preprocessor_config.json", "config.json")  # as transformers
_GIVE_STEPS = (
    "give resize, mean and std, and any other steps, as preprocessing=om.Preprocessing(...) "
    "or with --resize, --crop, --mean and --std"
)


def preprocessing_for(subject: Subject, target: ImageInput) -> Preprocessing:
    option = subject.options.preprocessing
    if option is None or isinstance(option, Preprocessing):
        own = option or Preprocessing()
        base = steps_beside_model(subject, target, own)
    else:
        own, path = Preprocessing(), subject.reads.add(Path(option))
        if (base := _read_steps(path, subject, target)) is None:
            raise DataError(f"{path} holds no image preprocessing; {_GIVE_STEPS}")
    if base is None and target.spec.dtype == np.uint8:
        base = Preprocessing(scale=1)
    if base is None and option is None:
        raise OptionError(
            "images need preprocessing: put a Hugging Face preprocessor_config.json or a timm "
            f"config.json beside the model, or {_GIVE_STEPS}"
        )
    steps = own.over(base or Preprocessing())
    if len(subject.scores.row_dims) == 1:
        if own.reduce_labels:
            raise OptionError("reduce_labels has no effect here, as the labels are not masks")
        steps = dataclasses.replace(steps, reduce_labels=False)
    return steps


def steps_beside_model(
    subject: Subject, target: ImageInput, own: Preprocessing
) -> Preprocessing | None:
    try:
        for name in _CONFIGS:
            if (path := subject.beside(name)) and (steps := _read_steps(path, subject, target)):
                return steps
    except DataError:
        # Only the user's own size and normalization can stand in for a config that we cannot use.
        if not (own.given.keys() >= {"mean", "std"} and own.given.keys() & {"resize", "crop"}):
            raise
    return None


def _read_steps(path: Path, subject: Subject, target: ImageInput) -> Preprocessing | None:
    """None if the file is about something else, such as the model alone."""
    saved = read_json(path)
    config = saved.get("image_processor", saved)
    try:
        if (timm := timm_config_in(config)) is not None:
            return timm_steps(timm, target.channels, target.size)
        is_processor = config is not saved or config.keys() & {"image_mean", "do_resize"}
        if not is_processor and path.name in ("config.json", "processor_config.json"):
            return None
        name = class_named_in(config) or class_for_model(_model_config(path, subject))
        return processor_steps(name, config)
    except ValueError as error:
        problem = str(error)
    except KeyError as error:
        problem = f"it lacks {error}"
    except (TypeError, IndexError, AttributeError, ArithmeticError) as error:
        problem = f"a setting has an unexpected value ({error})"
    raise DataError(f"cannot reproduce the preprocessing in {path}: {problem}; {_GIVE_STEPS}")


def _model_config(processor_path: Path, subject: Subject) -> dict[str, object]:
    path = processor_path.with_name("config.json")
    return read_json(subject.reads.add(path)) if path.is_file() else subject.config
