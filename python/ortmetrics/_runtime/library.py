"""Finds the custom-op library, registers it, and asks it how it was built."""

import os
from pathlib import Path

import onnxruntime as ort
from onnx import TensorProto, helper

import ortmetrics
from ortmetrics._errors import Error
from ortmetrics.ops import DOMAIN, OPSET

FATAL_ONLY = 4  # ONNX Runtime logs what it also raises


def library_path() -> str:
    """The shared library, for `register_custom_ops_library` in any language.

    The environment variable `ORTMETRICS_LIBRARY` names another build.

    Raises:
        Error: The package was not built.

    Example:
        >>> om.library_path().endswith(".so")
        True
    """
    if other_build := os.environ.get("ORTMETRICS_LIBRARY"):
        return other_build
    for folder in ortmetrics.__path__:  # an editable install has two
        if (library := Path(folder) / "libortmetrics.so").exists():
            return str(library)
    raise Error("libortmetrics.so is missing: install the package, which builds it")


def session_options(options: ort.SessionOptions | None = None) -> ort.SessionOptions:
    """Registers the library, for a session of your own. Doing so twice is harmless.

    Args:
        options: Changed in place, and returned. Default: new ones.

    Raises:
        Error: The library cannot be loaded.

    Example:
        >>> import onnxruntime as ort
        >>> grafted = om.attach("models/digits.onnx", "top1").SerializeToString()
        >>> session = ort.InferenceSession(grafted, om.session_options())
    """
    options = ort.SessionOptions() if options is None else options
    path = library_path()
    try:
        options.register_custom_ops_library(path)
    except Exception as error:  # ONNX Runtime's exceptions share no base
        raise Error(f"cannot load {path}: {error}") from None
    return options


def build_info() -> dict[str, str]:
    """`simd` and `simd_supported`; in a CUDA build, `cuda_architectures` and `cuda_problem`."""
    node = helper.make_node("BuildInfo", [], ["info"], domain=DOMAIN)
    info = helper.make_tensor_value_info("info", TensorProto.STRING, [])
    model = helper.make_model(
        helper.make_graph([node], "build_info", [], [info]),
        opset_imports=[helper.make_opsetid("", 13), OPSET],
        ir_version=8,
    )
    options = session_options()
    options.intra_op_num_threads = 1
    options.log_severity_level = FATAL_ONLY
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise Error(str(error)) from None
    lines = session.run(None, {})[0].item().splitlines()
    return {key: value.strip() for key, _, value in (line.partition("=") for line in lines)}
