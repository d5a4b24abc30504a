"""Exports a pretrained model from huggingface.co, with the files that `evaluate` reads beside it.

Needs torch, onnxscript, and transformers or timm.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

HUB_NAMES = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "gpt2": "openai-community/gpt2",
    "resnet18": "timm/resnet18.a1_in1k",
}


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def export_transformer(model: Any, path: Path) -> None:
    model.config.use_cache = False
    ids = torch.ones(2, 16, dtype=torch.int64)
    axes = {0: "batch", 1: "sequence"}
    torch.onnx.export(
        Logits(model).eval(),
        (ids, torch.ones_like(ids)),
        path,
        output_names=["logits"],
        dynamic_shapes=(axes, axes),
        verbose=False,
    )
    model.config.save_pretrained(path.parent)


def export_timm(model: Any, path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        (torch.randn(2, *model.pretrained_cfg["input_size"]),),
        path,
        input_names=["pixels"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
    (path.parent / "config.json").write_text(json.dumps({"pretrained_cfg": model.pretrained_cfg}))


def quantize(path: Path) -> None:
    model = onnx.load(path)
    del model.graph.value_info[:]  # the quantizer transposes weights, and trips on their old shapes
    quantize_dynamic(
        model, path.with_name("int8.onnx"), weight_type=QuantType.QInt8, reduce_range=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=HUB_NAMES)
    parser.add_argument("folder", type=Path, help="receives model.onnx")
    parser.add_argument("--int8", action="store_true", help="also write int8.onnx")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    path, hub_name = args.folder / "model.onnx", HUB_NAMES[args.name]

    if args.name == "resnet18":
        import timm

        export_timm(timm.create_model(f"hf-hub:{hub_name}", pretrained=True), path)
    else:
        import transformers as hf

        kind = (
            hf.AutoModelForCausalLM
            if args.name == "gpt2"
            else hf.AutoModelForSequenceClassification
        )
        export_transformer(kind.from_pretrained(hub_name, attn_implementation="eager"), path)
        hf.AutoTokenizer.from_pretrained(hub_name).save_pretrained(args.folder)
    if args.int8:
        quantize(path)


if __name__ == "__main__":
    main()
