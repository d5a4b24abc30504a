"""A tokenizer's settings, gathered from its files in the order that transformers applies them."""

import copy
import dataclasses
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ortmetrics._data.description import Description
from ortmetrics._data.text import model_types
from ortmetrics._errors import DataError
from ortmetrics._files import read_json

_NO_LIMIT = 10**9  # tokenizer configs spell "none" as a huge number

# The files do not hold what a class of transformers does by default. These are the classes' names
# without "Tokenizer" or "TokenizerFast".
PADS_LEFT = {"CodeLlama", "Cohere", "Gemma", "Llama", "XLNet"}
_LIKE_BERT = {"Bert", "Electra", "LayoutLM", "Lxmert", "MobileBert", "SqueezeBert"}
PASSES_TYPE_IDS = _LIKE_BERT | {"ConvBert", "Deberta", "DebertaV2", "FNet"}
HAS_BERT_NORMALIZER = _LIKE_BERT | {"DistilBert", "Funnel", "MPNet"}
_LIKE_ROBERTA = {"Bart", "LED", "Longformer", "Mvp", "Roberta"}
HAS_BYTE_LEVEL = _LIKE_ROBERTA | {"CodeGen", "Deberta", "GPT2", "GPTNeoX"}
HAS_METASPACE = {"Albert", "BigBird", "Camembert", "Llama", "XLMRoberta"}
MAY_LOWERCASE = {"Albert", "DebertaV2", "XLNet"}


@dataclasses.dataclass(frozen=True)
class TokenizerFiles:
    path: Path | None  # of tokenizer.json
    changes: dict[str, Any]  # the parts of tokenizer.json that the other files overrule
    padding_side: str
    truncation_side: str
    pad_id: int | None
    longest: int | None
    passes_type_ids: bool
    splits_special_tokens: bool
    may_add_tokens: bool  # around a text


_already_read: weakref.WeakKeyDictionary[Description, TokenizerFiles] = weakref.WeakKeyDictionary()


def tokenizer_files(model: Description) -> TokenizerFiles:
    """Any of the files may be absent. This does not need the tokenizers library."""
    if model not in _already_read:
        path = _tokenizer_path(model)
        try:
            _already_read[model] = _read(model, path)
        except DataError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise DataError(
                f"the tokenizer's files beside {path or model.files.path} are malformed: {error!r}"
            ) from None
    return _already_read[model]


def tokenizer_settings(path: Path | None) -> dict[str, Any]:
    """Reports merge whatever the path, but only for the same content."""
    content = path.read_bytes() if path else b""
    return {"tokenizer": str(path), "tokenizer_checksum": f"{zlib.crc32(content):08x}"}


def _tokenizer_path(model: Description) -> Path | None:
    if not (given := model.options.get("tokenizer")):
        return model.files.beside("tokenizer.json")
    path = Path(given)
    return model.files.reads.add(path / "tokenizer.json" if path.is_dir() else path)


def _read(model: Description, path: Path | None) -> TokenizerFiles:
    def companion(name: str) -> dict[str, Any]:
        file = path.with_name(name) if path else model.files.beside(name)
        return read_json(model.files.reads.add(file)) if file and file.is_file() else {}

    stored = read_json(path) if path else {}
    config = companion("tokenizer_config.json")
    if "added_tokens_decoder" not in config:
        config |= companion("special_tokens_map.json")
    name = _class_name(config, model)
    changes = _changes(stored, config, name) if stored and config else {}
    longest = config.get("model_max_length", config.get("max_len"))
    if "model_input_names" in config:
        passes_type_ids = "token_type_ids" in config["model_input_names"]
    else:
        passes_type_ids = name is None or name in PASSES_TYPE_IDS
    return TokenizerFiles(
        path=path,
        changes=changes,
        padding_side=_side("padding", stored, config) or ("left" if name in PADS_LEFT else "right"),
        truncation_side=_side("truncation", stored, config) or "right",
        pad_id=_pad_id(stored | changes, config, model),
        longest=int(longest) if longest and 0 < longest < _NO_LIMIT else None,
        passes_type_ids=passes_type_ids,
        splits_special_tokens=bool(config.get("split_special_tokens")),
        may_add_tokens=(stored.get("post_processor") or {}).get("type") not in (None, "ByteLevel"),
    )


def _class_name(config: dict[str, Any], model: Description) -> str | None:
    if name := config.get("tokenizer_class") or model.files.config.get("tokenizer_class"):
        return name.removesuffix("Fast").removesuffix("Tokenizer")
    return model_types.TOKENIZER_CLASSES.get(model_types.type_of(model))


def _side(step: str, stored: dict[str, Any], config: dict[str, Any]) -> str | None:
    side = config.get(f"{step}_side")
    if side is None and stored.get(step):
        side = stored[step].get("direction", "Right").lower()
    if side not in (None, "left", "right"):
        raise DataError(f"the tokenizer's {step}_side is {side!r}, but must be 'left' or 'right'")
    return side


def _pad_id(stored: dict[str, Any], config: dict[str, Any], model: Description) -> int | None:
    token = config.get("pad_token")
    candidates = [
        _id_of(token["content"] if isinstance(token, dict) else token, stored) if token else None,
        (stored.get("padding") or {}).get("pad_id"),
        model_types.pad_id(model),
    ]
    for candidate in candidates:
        if candidate is not None:
            return int(candidate)
    usual = _id_of("[PAD]", stored)
    return _id_of("<pad>", stored) if usual is None else usual


def _id_of(token: str, stored: dict[str, Any]) -> int | None:
    for added in stored.get("added_tokens", []):
        if added["content"] == token:
            return added["id"]
    vocabulary = stored.get("model", {}).get("vocab", {})
    if isinstance(vocabulary, dict):
        return vocabulary.get(token)
    return next((i for i, (piece, _) in enumerate(vocabulary) if piece == token), None)


def _changes(stored: dict[str, Any], config: dict[str, Any], name: str | None) -> dict[str, Any]:
    parts = {key: copy.deepcopy(stored.get(key)) for key in ("normalizer", "pre_tokenizer")}
    if name in HAS_BERT_NORMALIZER:
        for step in _steps(parts["normalizer"], "BertNormalizer"):
            step["lowercase"] = config.get("do_lower_case", True)
            step["strip_accents"] = config.get("strip_accents")
            step["handle_chinese_chars"] = config.get("tokenize_chinese_chars", True)
    if name in MAY_LOWERCASE and "do_lower_case" in config:
        parts["normalizer"] = _with_case(parts["normalizer"], config["do_lower_case"])
    if name in HAS_BYTE_LEVEL:
        for step in _steps(parts["pre_tokenizer"], "ByteLevel"):
            step["add_prefix_space"] = bool(config.get("add_prefix_space"))
    if name in HAS_METASPACE and config.get("add_prefix_space") is not None:
        scheme = "first" if name == "Llama" and not config.get("legacy") else "always"
        for step in _steps(parts["pre_tokenizer"], "Metaspace"):
            step.pop("add_prefix_space", None)  # the older spelling
            step["prepend_scheme"] = scheme if config["add_prefix_space"] else "never"
        if not config["add_prefix_space"]:
            for step in _steps(parts["normalizer"], "Prepend"):
                step["prepend"] = ""
    if "added_tokens_decoder" in config:
        parts["added_tokens"] = _added_tokens(stored, config["added_tokens_decoder"])
    return {key: part for key, part in parts.items() if part != stored.get(key)}


def _with_case(normalizer: dict[str, Any] | None, lowercase: bool) -> dict[str, Any] | None:
    if any(_steps(normalizer, "Lowercase")) == lowercase:
        return normalizer
    steps = normalizer.get("normalizers", [normalizer]) if normalizer else []
    others = [step for step in steps if step["type"] != "Lowercase"]
    first = [{"type": "Lowercase"}] if lowercase else []
    return {"type": "Sequence", "normalizers": first + others}


def _steps(part: dict[str, Any] | None, kind: str) -> Iterator[dict[str, Any]]:
    """The steps of one kind in a normalizer or pre-tokenizer, which may be a sequence of others."""
    if part is None:
        return
    if part.get("type") == kind:
        yield part
    for inner in part.get("normalizers") or part.get("pretokenizers") or []:
        yield from _steps(inner, kind)


def _added_tokens(stored: dict[str, Any], by_id: dict[str, Any]) -> list[dict[str, Any]]:
    tokens = {str(token["id"]): token for token in stored.get("added_tokens", [])}
    for number, token in by_id.items():
        flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "special"), False)
        flags["normalized"] = not token.get("special")
        tokens[number] = flags | tokens.get(number, {}) | token | {"id": int(number)}
    return sorted(tokens.values(), key=lambda token: token["id"])
