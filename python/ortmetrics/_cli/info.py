"""What is installed, and what can run."""

import sys
from importlib import metadata
from typing import Any

import onnx
import onnxruntime as ort

import ortmetrics
from ortmetrics._runtime.library import build_info, library_path
from ortmetrics._runtime.probe import cuda_problem


def installation() -> dict[str, Any]:
    build = build_info()
    # Each of these wheels installs the same `onnxruntime` folder, over the others.
    wheels = sorted(set(metadata.packages_distributions().get("onnxruntime", [])))
    problem = cuda_problem(0)
    conflict = f"{' and '.join(wheels)} overwrite each other; uninstall them all, then install one"
    return {
        "ortmetrics": ortmetrics.__version__,
        "python": sys.version.split()[0],
        "onnxruntime": ort.__version__,
        "onnx": onnx.__version__,
        "library": library_path(),
        "providers": ", ".join(ort.get_available_providers()),
        "SIMD target": f"{build['simd']} (supported: {build['simd_supported']})",
        "CUDA kernels": build.get("cuda_architectures", "not built"),
        "CUDA device": f"not usable: {problem}" if problem else "usable",
        "runtime wheels": f"CONFLICT: {conflict}" if len(wheels) > 1 else ", ".join(wheels),
    }
