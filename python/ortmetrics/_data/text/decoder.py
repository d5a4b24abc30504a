"""The inputs that transformer exports want beside the token ids: masks, positions, empty caches."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.description import Description
from ortmetrics._data.text import model_types
from ortmetrics._errors import ModelError
from ortmetrics._inputs import Input
from ortmetrics._runtime.arrays import Column, on_host

LAST_POSITION_ONLY = (
    "scoring text needs logits for every position, as [batch, sequence, vocabulary]; a model that "
    "returns only the last position's must be exported again without that pruning"
)
_SMALLEST_VOCABULARY = 256


def token_input(inputs: Sequence[Input]) -> Input | None:
    named = [spec for spec in inputs if spec.name == "input_ids"]
    others = [
        s for s in inputs if s.dtype.kind == "i" and len(s.dims or ()) == 2 and not is_derived(s)
    ]
    return next(iter(named or (others if len(others) == 1 else [])), None)


def is_derived(spec: Input) -> bool:
    names = (
        "attention_mask",
        "token_type_ids",
        "position_ids",
        "cache_position",
        "use_cache_branch",
    )
    return spec.name in names or _is_cache(spec)


def predicts_tokens(model: Description) -> bool:
    per_token = len(model.output_dims) == 3 and model.class_axis == 2 and token_input(model.inputs)
    large = (model.classes or _SMALLEST_VOCABULARY) >= _SMALLEST_VOCABULARY
    is_named = re.search("LMHead|CausalLM", str(model.files.config.get("architectures")))
    return bool(per_token) and (large or bool(is_named) or any(map(_is_cache, model.inputs)))


def derive(
    spec: Input,
    shape: Sequence[int],
    mask: Column | None,
    model: Description,
    ids: Column | None = None,
) -> NDArray[Any]:
    """`shape` is that of the token `ids`."""
    if _is_cache(spec):
        return np.zeros(_empty_cache_shape(spec, shape[0], model), spec.dtype)
    if spec.name == "use_cache_branch":
        return np.zeros([1] * len(spec.dims or ()), spec.dtype)
    if spec.name == "cache_position":
        return np.arange(shape[1], dtype=spec.dtype)
    if spec.name == "token_type_ids":
        return np.zeros(shape, spec.dtype)
    attended = np.ones(shape, spec.dtype) if mask is None else on_host(mask)
    if spec.name == "position_ids":
        return _positions(attended != 0, ids, model).astype(spec.dtype)
    return attended


def samples_of(spec: Input, value: Column, rows: slice) -> Column:
    """Some of a batch. The batch is every input's first axis, but for a few that are derived."""
    if spec.name in ("cache_position", "use_cache_branch"):
        return value
    return (
        np.ascontiguousarray(value[:, rows]) if _is_cache(spec) and value.ndim == 5 else value[rows]
    )


def shifted(labels: NDArray[Any], mask: Column | None, ignored: int) -> NDArray[np.int64]:
    """Each position's label is the next token, unless either of the two is padding."""
    result = np.full(labels.shape, ignored, np.int64)
    result[:, :-1] = labels[:, 1:]
    if mask is not None:
        attended = on_host(mask) != 0
        result[:, :-1][~(attended[:, :-1] & attended[:, 1:])] = ignored
    return result


def _positions(attended: NDArray[np.bool_], ids: Column | None, model: Description) -> NDArray[Any]:
    """An encoder's own default. Other models count the attended tokens, as generation does."""
    if (padding := model_types.padding_position(model)) is not None:
        counted = attended if ids is None else on_host(ids) != padding
        return counted.cumsum(1) * counted + padding
    if (first := model_types.FIRST_POSITIONS.get(model_types.type_of(model))) is not None:
        return np.tile(first + np.arange(attended.shape[1]), (len(attended), 1))
    return np.maximum(attended.cumsum(1) - 1, 0)


def _is_cache(spec: Input) -> bool:
    return re.match(r"past(_key_values)?[._]", spec.name) is not None and len(spec.dims or ()) >= 3


def _empty_cache_shape(spec: Input, batch: int, model: Description) -> list[int]:
    """[batch, heads, 0, head size], perhaps after an axis of two for keys and values."""
    config, decoder = model.files.config, model.files.genai_config.get("decoder", {})
    heads = config.get("num_attention_heads") or config.get("n_head")
    hidden = config.get("hidden_size") or config.get("n_embd")
    head_size = (
        decoder.get("head_size") or config.get("head_dim") or (hidden and heads and hidden // heads)
    )
    cache_heads = decoder.get("num_key_value_heads") or config.get("num_key_value_heads") or heads
    rank = len(spec.dims or ())
    defaults = [2, batch, cache_heads, 0, head_size][-rank:] if rank > 3 else [batch, 0, None]
    if spec.size(rank - 2):
        raise ModelError(
            f"{spec.name!r} has a fixed length, so the model cannot run without a cache"
        )
    shape = [spec.size(axis) or default for axis, default in enumerate(defaults)]
    if None in shape:
        raise ModelError(
            f"{spec.name!r} has shape {list(spec.dims or ())}; put the model's config.json or "
            "genai_config.json beside it, so that its sizes are known"
        )
    return shape  # type: ignore[return-value]
