"""Checks answers, then times whole jobs and single ops beside their peers."""

import argparse
import dataclasses
import json
import re
from pathlib import Path

import onnxruntime as ort
import torch

from benchmarks import (
    accuracy,
    end_to_end,
    images,
    language,
    overheads,
    scatter,
    softmax,
    tables,
    texts,
)
from benchmarks.timing import Bench
from ortmetrics._runtime.library import build_info

SUITES = {
    "images": images.image_folders,
    "texts": texts.mixed_lengths,
    "tables": tables.wide_tables,
    "overheads": overheads.overheads,
    "scan": accuracy.full_scans,
    "random": accuracy.random_scans,
    "top-k": accuracy.top_k,
    "LabelStats": softmax.label_stats,
    "Divergence": softmax.divergence,
    "SparseToDense": scatter.scatter_add,
    "metrics": end_to_end.all_metrics,
    "evaluate": end_to_end.evaluate,
    "language": language.language_models,
}


def hardware(device: str) -> str:
    if device == "cuda":
        name = torch.cuda.get_device_name()
    else:
        models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = f"{torch.get_num_threads()} cores of {(models or ['?'])[0]}, {build_info()['simd']}"
    return f"{name}; ONNX Runtime {ort.__version__}, PyTorch {torch.__version__}"


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seconds", type=float, default=0.3, help="spent on each contender")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--json", type=Path, help="also save the results here")
    parser.add_argument("--rounds", type=int, default=3, help="of each job from files")
    parser.add_argument("--folder", type=Path, default="build/benchmark", help="for those files")
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    args.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.device, args.seconds, not args.no_compile, args.rounds, args.folder)
    print(hardware(args.device))
    results = []
    for suite in args.suite or SUITES:
        print(f"\n{suite}")
        for result in SUITES[suite](bench):
            print(result, flush=True)
            results.append(dataclasses.asdict(result))
            if args.json:
                args.json.write_text(
                    json.dumps({"hardware": hardware(args.device), "results": results})
                )


if __name__ == "__main__":
    main()
