"""Pads rows of token ids as their tokenizer does, and tells whether the model can notice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.description import Description
from ortmetrics._data.text import decoder, model_types
from ortmetrics._data.text.tokenizer_files import tokenizer_files
from ortmetrics._errors import OptionError


class Padding:
    def __init__(self, model: Description, lengths: Sequence[int], fixed: int | None) -> None:
        """For rows of these `lengths`. `fixed` is the model's own length, if it has one."""
        self.pad_id = tokenizer_files(model).pad_id or 0
        counts = np.array(lengths)
        places = np.arange(max(*lengths, fixed or 1))
        on_left = padding_side(model) == "left"
        self.mask = (places[::-1] if on_left else places) < counts[:, None]
        ends_in_padding = len(places) > 1 and not on_left and not self.mask.all()
        if ends_in_padding and _cannot_find_its_last_token(model):
            remedy = "export it with a free length" if fixed else "set batch_size to 1"
            raise OptionError(
                "the model would classify the padding, since its config.json has no pad_token_id; "
                f"{remedy}, or set the tokenizer's padding_side to 'left'"
            )

    def apply(self, rows: Sequence[Any], fill: int) -> NDArray[Any]:
        values = np.concatenate([row for row in rows if len(row)] or [np.empty(0, np.int64)])
        are_integers = np.can_cast(values.dtype, np.int64)  # others are checked on conversion
        padded = np.full(self.mask.shape, fill, np.int64 if are_integers else object)
        padded[self.mask] = values
        return padded


def padding_side(model: Description) -> str:
    """With a score for each token it is the right, where tokens keep their positions and labels."""
    return "right" if _scores_each_token(model) else tokenizer_files(model).padding_side


def notices_padding(model: Description) -> bool:
    """Whether a row's score can change with the amount of padding."""
    name, is_encoder = model_types.type_of(model), model_types.is_encoder(model)
    if decoder.predicts_tokens(model) and not is_encoder:
        return False  # a causal model does not see what follows
    inputs = {spec.name for spec in model.inputs}
    if "attention_mask" not in inputs or name in model_types.SEE_PADDING:
        return True
    if _scores_each_token(model):
        return False
    if padding_side(model) == "left":
        takes_positions = name in model_types.ABSOLUTE_DECODERS and "position_ids" in inputs
        return not (takes_positions or name in model_types.RELATIVE_DECODERS)
    pad_ids_differ = model_types.pad_id(model) not in (None, tokenizer_files(model).pad_id)
    if _cannot_find_its_last_token(model) or (pad_ids_differ and not is_encoder):
        return True
    return model.pools_last_position


def _scores_each_token(model: Description) -> bool:
    return len(model.row_dims) > 1


def _cannot_find_its_last_token(model: Description) -> bool:
    name = model_types.type_of(model)
    is_decoder = name in model_types.ABSOLUTE_DECODERS or name in model_types.RELATIVE_DECODERS
    return is_decoder and not _scores_each_token(model) and model_types.pad_id(model) is None
