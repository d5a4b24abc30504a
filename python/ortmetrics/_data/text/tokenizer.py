"""One interface over the tokenizers library, whose own differs between 0.x and 1.x."""

import json
from collections.abc import Sequence
from typing import Any

from ortmetrics._data.text.tokenizer_files import TokenizerFiles
from ortmetrics._errors import DataError, OptionError, import_extra
from ortmetrics._files import read_json


class Tokenizer:
    """It neither pads nor cuts unasked, whatever tokenizer.json has stored."""

    def __init__(self, files: TokenizerFiles) -> None:
        if files.path is None:
            raise OptionError(
                "text needs a tokenizer.json beside the model, or the tokenizer option"
            )
        self._files = files
        self._library = import_extra("tokenizers", "text")
        self._compiles = hasattr(self._library, "CompiledTokenizer")  # from 1.0 on
        try:
            if files.changes:
                edited = json.dumps(read_json(files.path) | files.changes)
                loaded = self._library.Tokenizer.from_str(edited)
            else:
                loaded = self._library.Tokenizer.from_file(str(files.path))
            self._loaded = loaded.compile() if self._compiles else loaded
        except Exception as error:  # 0.x raises nothing narrower
            # 1.x refuses some older files, and 0.x cannot read those that 1.x saves.
            other = "tokenizers<1" if self._compiles else "tokenizers>=1"
            raise DataError(
                f"tokenizers {self._library.__version__} cannot read {files.path}: {error}. If the "
                f'file is sound, it needs another version: pip install "{other}"'
            ) from None
        if not self._compiles:
            self._loaded.no_padding()
            self._loaded.encode_special_tokens = files.splits_special_tokens

    def encode(
        self, texts: Sequence[Any], longest: int | None = None, special_tokens: bool = True
    ) -> list[Any]:
        """For each text or pair of texts, an object with `ids` and `type_ids`."""
        side = self._files.truncation_side
        try:
            if self._compiles:
                return self._loaded.encode_batch(
                    texts,
                    add_special_tokens=special_tokens,
                    encode_special_tokens=self._files.splits_special_tokens,
                    padding=None,
                    truncation=longest and self._library.Truncation(longest, direction=side),
                )
            if longest:
                self._loaded.enable_truncation(longest, direction=side)
            else:
                self._loaded.no_truncation()
            return self._loaded.encode_batch_fast(texts, add_special_tokens=special_tokens)
        except Exception as error:
            raise DataError(f"{self._files.path} cannot encode the text: {error}") from None

    def plain_ids(self, text: str) -> list[int]:
        """Without the special tokens around them."""
        return self.encode([text], special_tokens=False)[0].ids

    def special_ids(self) -> tuple[list[int], list[int]]:
        """Those that the tokenizer puts before a text, and those after it."""
        empty, sample = self.encode(["", "a 1"])
        opening = shared_start(empty.ids, sample.ids)
        return empty.ids[:opening], empty.ids[opening:]


def shared_start(first: list[int], second: list[int]) -> int:
    """How many ids two lists have in common before they first differ."""
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))
