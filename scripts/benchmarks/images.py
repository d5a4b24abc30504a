"""A folder of JPEGs through ResNet-50, from the files to the count of correct images.

The weights are random, and the images are noise that compresses as a photograph does.
"""

import functools
import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Bench, Result

IMAGES = {"cpu": 200, "cuda": 16_000}
CLASSES, DISTINCT_IMAGES = 100, 200


def image_folders(bench: Bench) -> Iterator[Result]:
    model, folder = files(bench)
    bench.evaluate(model, folder, limit=8)  # loads the libraries that all contenders share
    yield bench.race(
        "images",
        f"{IMAGES[bench.device]:,} JPEGs, ResNet-50 {'f16' if bench.device == 'cuda' else 'f32'}",
        functools.partial(bench.evaluate, model, folder),
        {"DataLoader + session.run": functools.partial(_script, bench, model, folder)},
        slack=IMAGES[bench.device] // 200,
    )


def files(bench: Bench) -> tuple[Path, Path]:
    count = IMAGES[bench.device]
    write_model = functools.partial(_write_resnet, bench.device == "cuda")
    model = bench.prepared(f"resnet-{bench.device}", write_model) / "model.onnx"
    return model, bench.prepared(f"jpegs-{count}", functools.partial(_write_images, count))


def _script(bench: Bench, model: Path, folder: Path) -> int:
    import timm.data
    import torchvision

    config = json.loads(model.with_name("config.json").read_text())["pretrained_cfg"]
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
    images = torchvision.datasets.ImageFolder(folder, transform)
    loader = torch.utils.data.DataLoader(images, 64, num_workers=torch.get_num_threads())
    session, correct = bench.session(model), 0
    dtype = torch.float16 if bench.device == "cuda" else torch.float32
    for pixels, labels in loader:
        (scores,) = session.run(None, {"x": pixels.to(dtype).numpy()})
        correct += int((scores.argmax(1) == labels.numpy()).sum())
    return correct


def _write_resnet(in_half: bool, folder: Path) -> None:
    import timm

    torch.manual_seed(0)
    network = timm.create_model("resnet50.a1_in1k", num_classes=CLASSES).eval()
    example = torch.zeros(1, 3, 224, 224)
    if in_half:
        network, example = network.half(), example.half()
    folder.mkdir()
    config = {"architecture": "resnet50", "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    torch.onnx.export(
        network,
        (example,),
        folder / "model.onnx",
        input_names=["x"],
        dynamic_axes={"x": {0: "N"}},
        dynamo=False,
    )


def _write_images(count: int, folder: Path) -> None:
    """About 500 x 375 and 110 kB, as ImageNet's are."""
    from PIL import Image

    rng, contents = np.random.default_rng(0), []
    for _ in range(DISTINCT_IMAGES):
        size = [(500, 375), (375, 500), (500, 333)][rng.integers(3)]
        coarse = Image.fromarray(rng.integers(256, size=(48, 48, 3), dtype="u1")).resize(size)
        grain = rng.normal(0, 7, (size[1], size[0], 1))
        file = io.BytesIO()
        Image.fromarray((coarse + grain).clip(0, 255).astype("u1")).save(file, "JPEG", quality=93)
        contents.append(file.getvalue())
    for number in range(count):
        path = folder / f"n{number % CLASSES:03}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents[rng.integers(DISTINCT_IMAGES)])
