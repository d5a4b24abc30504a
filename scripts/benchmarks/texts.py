"""Texts of mixed length through BERT, from their file to the count of correct rows.

The weights and the words are random. The lengths are log-normal, as those of real texts are.
"""

import csv
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Bench, Result

WORDS = [f"w{number}" for number in range(30_000)]
LONGEST = 512
# The median count of words, the spread of its logarithm, and the rows for a CPU and for a GPU.
# The first two are near those of SST-2's sentences and of WikiText's paragraphs.
CASES = {"sentences": (20, 0.55, 1024, 40_000), "paragraphs": (80, 0.95, 256, 8000)}


def mixed_lengths(bench: Bench) -> Iterator[Result]:
    for name in CASES:
        model, path = files(bench, name)
        bench.evaluate(model, path, limit=8)  # loads the libraries that all contenders share
        rows = CASES[name][2 + (bench.device == "cuda")]
        script = functools.partial(_script, bench, model, path)
        yield bench.race(
            "texts",
            f"{rows:,} {name}, BERT-base",
            functools.partial(bench.evaluate, model, path),
            {"padded batches": script, "sorted batches": functools.partial(script, sort=True)},
            slack=rows // 200,
        )


def files(bench: Bench, name: str) -> tuple[Path, Path]:
    median, spread, *counts = CASES[name]
    rows = counts[bench.device == "cuda"]
    write = functools.partial(_write_texts, median, spread, rows)
    return bench.prepared("bert", _write_bert) / "model.onnx", bench.prepared(
        f"{name}-{rows}.csv", write
    )


def _script(bench: Bench, model: Path, path: Path, sort: bool = False) -> int:
    """Batches of 64, each padded to its longest. Sorted, they hold 16,384 tokens instead."""
    from tokenizers import Tokenizer

    with path.open(encoding="utf-8") as file:
        texts, labels = zip(*list(csv.reader(file))[1:], strict=True)
    tokenizer = Tokenizer.from_file(str(model.with_name("tokenizer.json")))
    tokenizer.enable_truncation(LONGEST)
    rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    order = list(range(len(rows)))
    if sort:
        order.sort(key=lambda row: -len(rows[row]))
    session, correct, start = bench.session(model), 0, 0
    while start < len(order):
        size = 16_384 // len(rows[order[start]]) if sort else 64
        batch, start = order[start : start + size], start + size
        ids = np.zeros((len(batch), max(len(rows[row]) for row in batch)), np.int64)
        for place, row in enumerate(batch):
            ids[place, : len(rows[row])] = rows[row]
        (scores,) = session.run(None, {"input_ids": ids, "attention_mask": (ids > 0).astype("i8")})
        correct += int((scores.argmax(1) == [int(labels[row]) for row in batch]).sum())
    return correct


def _write_texts(median: int, spread: float, rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    lengths = np.ceil(rng.lognormal(np.log(median), spread, rows)).astype(int)
    with path.open("w", encoding="utf-8") as file:
        file.write("text,label\n")
        for length in lengths:
            words = [WORDS[word] for word in rng.integers(len(WORDS), size=length)]
            file.write(f"{' '.join(words)},{rng.integers(2)}\n")


def _write_bert(folder: Path) -> None:
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(attn_implementation="eager")
    network = transformers.BertForSequenceClassification(config).eval()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    vocabulary = {token: position for position, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary, model_max_length=LONGEST).save_pretrained(folder)
    config.save_pretrained(folder)
    names = ["input_ids", "attention_mask"]
    example = torch.ones(2, 8, dtype=torch.int64)
    torch.onnx.export(
        network,
        (example, example.tril()),
        folder / "model.onnx",
        input_names=names,
        output_names=["logits"],
        dynamic_axes={name: {0: "N", 1: "T"} for name in names} | {"logits": {0: "N"}},
        dynamo=False,
    )
