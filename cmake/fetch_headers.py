"""Download the ONNX Runtime and Highway headers from conda-forge into DIR/include.

No ONNX Runtime wheel holds the C headers. Only headers are used, so the linux-64 packages serve
every platform.
"""

import asyncio
import sys
from pathlib import Path

import rattler

PINNED_SHA256 = {
    # The oldest supported runtime: a library built on its headers loads in every later one.
    "onnxruntime-cpp ==1.20.1": "7f922be30f5aa09c14ca836f69dc31114d20fbcc44271eb7b4ee4a73c3693541",
    "libhwy ==1.4.0": "06ab9eb5db305b29f0f671dced4a43eca4b0c1990351bad963d25341057f74d4",
}


async def fetch(prefix: Path) -> None:
    found = await rattler.Gateway().query(
        ["conda-forge"], ["linux-64"], list(PINNED_SHA256), recursive=False
    )
    by_hash = {record.sha256.hex(): record for group in found for record in group if record.sha256}
    if missing := [spec for spec, digest in PINNED_SHA256.items() if digest not in by_hash]:
        sys.exit(f"conda-forge does not list the pinned build of {', '.join(missing)}")
    records = [by_hash[digest] for digest in PINNED_SHA256.values()]
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1])))
