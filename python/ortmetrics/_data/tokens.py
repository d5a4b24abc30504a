"""Text columns, through the model's tokenizer.json."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data import decoder
from ortmetrics._data.chunks import Chunk
from ortmetrics._data.labels import require_column
from ortmetrics._errors import DataError, OptionError, import_extra, listing
from ortmetrics._files import read_json
from ortmetrics._subject import Subject

_PAIRS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text", "text_pair"),
]
_NO_LIMIT = 10**9  # tokenizer configs spell "none" as a huge number


def tokenizer_path(subject: Subject) -> Path:
    given = subject.options.tokenizer
    path = Path(given) if given else subject.beside("tokenizer.json")
    if path is None:
        raise OptionError("text needs a tokenizer.json beside the model, or the tokenizer option")
    return path / "tokenizer.json" if path.is_dir() else path


def load_tokenizer(path: Path) -> Any:
    tokenizers = import_extra("tokenizers", "text")
    try:
        return tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise DataError(f"cannot read the tokenizer {path}: {error}") from None


def context_length(subject: Subject) -> int | None:
    config = subject.config
    length = config.get("n_positions") or config.get("max_position_embeddings")
    if length and "roberta" in config.get("model_type", ""):
        return length - 2  # its positions start after the padding id
    return length or subject.genai_config.get("context_length")


def padding_changes_results(subject: Subject) -> bool:
    tokens = decoder.token_input(subject.inputs)
    names = [spec.name for spec in subject.inputs]
    unmasked = "input_ids" in names and "attention_mask" not in names
    return bool(tokens and unmasked and not tokens.size(1) and not decoder.predicts_tokens(subject))


class TextEncoder:
    def __init__(
        self, subject: Subject, chunk: Chunk, spare: list[str], length: int | None
    ) -> None:
        """`spare` are the columns with no other use. `length` is the model's, if it is fixed."""
        self.columns = _text_columns(subject, chunk, spare)
        self.path = tokenizer_path(subject)
        self.truncated = 0
        self._tokenizer = load_tokenizer(self.path)
        config_path = self.path.with_name("tokenizer_config.json")
        config = read_json(config_path) if config_path.is_file() else {}
        limits = [length, config.get("model_max_length"), context_length(subject)]
        self.longest = min(
            (n for n in limits if isinstance(n, int) and n < _NO_LIMIT), default=None
        )
        self._tokenizer.no_truncation()
        if self.longest:
            self._tokenizer.enable_truncation(self.longest)
        pad_ids = [
            (self._tokenizer.padding or {}).get("pad_id"),
            subject.config.get("pad_token_id"),
            *map(self._tokenizer.token_to_id, ("[PAD]", "<pad>")),
        ]
        self._tokenizer.enable_padding(
            pad_id=next((i for i in pad_ids if i is not None), 0), length=length
        )

    @property
    def settings(self) -> dict[str, Any]:
        return {"tokenizer": str(self.path), "text_columns": self.columns}

    @property
    def notes(self) -> list[str]:
        if not self.truncated:
            return []
        return [f"{self.truncated:,} texts were cut to {self.longest} tokens"]

    def encode(self, chunk: Chunk) -> dict[str, NDArray[np.int64]]:
        texts = [chunk.columns[name].tolist() for name in self.columns]
        for name, cells in zip(self.columns, texts, strict=True):
            for row, cell in enumerate(cells):
                if not isinstance(cell, str):
                    raise chunk.error(f"{name!r} is {cell!r:.80}, which is not text", row)
        batch = texts[0] if len(texts) == 1 else list(zip(*texts, strict=True))
        encodings = self._tokenizer.encode_batch_fast(batch)
        self.truncated += sum(bool(encoding.overflowing) for encoding in encodings)
        return {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": np.array(
                [encoding.attention_mask for encoding in encodings], np.int64
            ),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
        }


def _text_columns(subject: Subject, chunk: Chunk, spare: list[str]) -> list[str]:
    if given := subject.options.text_columns:
        if len(given) > 2:
            raise OptionError("text_columns takes one column, or the two of a pair")
        return [require_column(chunk, [name], "the text") for name in given]

    def is_text(name: str) -> bool:
        cells = chunk.columns[name]
        return cells.ndim == 1 and any(
            isinstance(c, str) and re.search(r"[^\d\s.,+-]", c) for c in cells
        )

    texts = spare if len(spare) == 1 else [name for name in spare if is_text(name)]
    by_lower = {name.lower(): name for name in texts}
    for pair in _PAIRS:
        if by_lower.keys() == set(pair):
            return [by_lower[name] for name in pair]
    if len(texts) != 1:
        raise DataError(
            f"{chunk.source} has no 'input_ids', and which column holds the text is unclear; set "
            f"text_columns to one or two of {listing(texts or spare)}"
        )
    return texts


def padded_ids(subject: Subject, rows: NDArray[Any], length: int | None) -> dict[str, NDArray[Any]]:
    """Lists of token ids as `input_ids` and `attention_mask`. `length` is the model's, if fixed."""
    lengths = np.array([np.size(row) for row in rows])
    return {"input_ids": rows, "attention_mask": np.arange(lengths.max()) < lengths[:, None]}
