"""In a comparison, every model gets inputs that are prepared as the reference's files say."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ortmetrics._data.description import Description
from ortmetrics._data.images.configs import steps_beside_model
from ortmetrics._data.images.target import ImageInput
from ortmetrics._data.preprocessing.steps import Preprocessing
from ortmetrics._errors import ModelError
from ortmetrics._files import read_json


def check_same_preparation(
    reference: Description, candidate: Description, settings: Mapping[str, Any]
) -> None:
    """The files beside the candidate must not ask for other inputs than it is given."""
    options = reference.options
    if "tokenizer" in settings and options.get("tokenizer") is None:
        paths = [model.files.beside("tokenizer.json") for model in (reference, candidate)]
        if paths[0] and paths[1] and not _have_same_vocabulary(paths[0], paths[1]):
            raise ModelError(
                f"the two models have different vocabularies, in {paths[0]} and {paths[1]}; "
                "evaluate each on its own, or set tokenizer to one that suits both"
            )
    own = options.get("preprocessing") or Preprocessing()
    if "preprocessing" in settings and isinstance(own, Preprocessing):
        first, second = (_image_steps(model, own) for model in (reference, candidate))
        if first and second and first != second:
            raise ModelError(
                "the configs beside the two models prepare images differently; evaluate each on "
                "its own, or set preprocessing to the config that suits both"
            )


def _have_same_vocabulary(first: Path, second: Path) -> bool:
    if first.read_bytes() == second.read_bytes():
        return True
    models = [read_json(path).get("model") for path in (first, second)]
    vocabularies = [model.get("vocab") if isinstance(model, dict) else None for model in models]
    return vocabularies[0] == vocabularies[1]


def _image_steps(model: Description, own: Preprocessing) -> Preprocessing | None:
    inputs = [spec for spec in model.inputs if len(spec.dims or ()) == 4]
    steps = steps_beside_model(model, ImageInput(inputs[0]), own) if inputs else None
    return own.over(steps) if steps else None
