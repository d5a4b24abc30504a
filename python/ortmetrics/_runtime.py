"""Chooses a device, opens sessions on it, and runs them on host or device tensors."""

import contextlib
import dataclasses
import functools
import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from ortmetrics._data.arrays import gpu_value, is_on_gpu
from ortmetrics._errors import DeviceError, ModelError, import_extra, listing
from ortmetrics._graph.portable import raise_ir_version
from ortmetrics._graph.storage import inline_weights_of_nodes, to_proto, weight_locations
from ortmetrics._library import FATAL_ONLY, build_info, session_options
from ortmetrics._options import Options

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_EXTENSION_DOMAINS = {"ai.onnx.contrib", "com.microsoft.extensions"}


class RunFailure(ModelError):
    """ONNX Runtime refused a batch. The caller may be able to say why."""


@dataclasses.dataclass(frozen=True)
class Device:
    providers: tuple[str, ...]  # the one in charge first
    index: int = 0
    threads: int = 0  # 0 leaves it to ONNX Runtime
    exact_float32: bool = False  # turns TF32 off, unless the user's provider options name it

    @property
    def has_cuda(self) -> bool:
        return CUDA in self.providers


def choose_device(
    options: Options, models: Sequence[ir.Model], columns: Iterable[Any] = ()
) -> Device:
    """`columns` are those of the first batch, once it is known."""
    return dataclasses.replace(
        _device_named(options.device or "auto"), threads=options.threads or 0
    )


def _device_named(name: str) -> Device:
    match = re.fullmatch(r"(\w+?)(?:executionprovider)?(?::(\d+))?", name.lower())
    kind, index = (match[1], int(match[2] or 0)) if match else (name, 0)
    if kind == "cpu" or (kind == "auto" and cuda_problem(0)):
        return Device((CPU,))
    if kind in ("auto", "cuda", "tensorrt") and (problem := cuda_problem(index)):
        raise DeviceError(f"device {name!r} cannot be used: {problem}")
    if kind in ("auto", "cuda"):
        return Device((CUDA, CPU), index)
    others = {p.removesuffix("ExecutionProvider").lower(): p for p in ort.get_available_providers()}
    if kind not in others:
        raise DeviceError(f"no device {name!r}; the choices are {listing(['auto', *others])}")
    return Device((others[kind], CUDA, CPU) if kind == "tensorrt" else (others[kind], CPU), index)


@functools.cache
def cuda_problem(index: int) -> str | None:
    """Why that GPU cannot be used. A wheel lists the CUDA provider whether or not it works."""
    if problem := build_info().get(
        "cuda_problem", "ortmetrics was built without CUDA, as nvcc was not found"
    ):
        return problem
    if CUDA not in ort.get_available_providers():
        return "this ONNX Runtime has no CUDA provider; install onnxruntime-gpu, and no other"
    probe = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> probe (float[1] x) => (float[1] y) { y = Neg(x) }'
    )
    with _captured_log() as log:
        getattr(ort, "preload_dlls", lambda: None)()  # finds CUDA and cuDNN in pip's packages
        try:
            providers = [(CUDA, {"device_id": index})]
            session = ort.InferenceSession(
                probe.SerializeToString(), None, providers, enable_fallback=0
            )
            if CUDA in session.get_providers():
                return None
        except Exception as error:
            return _plain(error)
        log.seek(0)
        said = re.sub(r"\x1b\[\d*;?\d*m", "", log.read().decode(errors="replace"))
    reason = re.search(r"with error: (.*)", said)
    return f"ONNX Runtime's CUDA provider did not load: {reason[1] if reason else said.strip()}"


class Session:
    def __init__(self, graph: ir.Model, device: Device, takes_turns: bool = False) -> None:
        """Weight locations must be absolute. With `takes_turns`, idle threads yield the cores."""
        raise_ir_version(graph, 4)
        model = to_proto(graph)
        options = session_options()
        options.log_severity_level = FATAL_ONLY
        options.intra_op_num_threads = device.threads
        # A planned block of memory comes on top of the first run's, which would double a chunk's.
        options.enable_mem_pattern = not any(node.op_type == "Scan" for node in graph.graph)
        if takes_turns:
            options.add_session_config_entry("session.force_spinning_stop", "1")
        if _EXTENSION_DOMAINS & {opset.domain for opset in model.opset_import}:
            extensions = import_extra("onnxruntime_extensions", "extensions")
            options.register_custom_ops_library(extensions.get_library_path())
        _point_at_weights(model, options)
        gpu: dict[str, Any] = {"arena_extend_strategy": "kSameAsRequested"}
        if device.index:  # naming the default makes ONNX Runtime log a warning
            gpu["device_id"] = device.index
        providers = [(name, gpu if name == CUDA else {}) for name in device.providers]
        try:
            self._session = ort.InferenceSession(
                model.SerializeToString(), options, providers, enable_fallback=0
            )
        except Exception as error:
            raise ModelError(f"ONNX Runtime cannot load the model: {_plain(error)}") from None
        self._session.disable_fallback()
        if self._session.get_providers()[0] != device.providers[0]:
            raise DeviceError(f"ONNX Runtime could not start its {device.providers[0]}")
        self._device = device
        self.settings: dict[str, Any] = {}  # those that affect the numbers
        self.notes: list[str] = []
        self._inputs = {value.name for value in self._session.get_inputs()}
        self.outputs = [value.name for value in self._session.get_outputs()]
        self._takes_text = any(v.type == "tensor(string)" for v in self._session.get_inputs())

    def run(self, feeds: Mapping[str, Any], keep_on_device: bool = False) -> list[Any]:
        """Outputs are arrays, or with `keep_on_device` whatever another session can be fed."""
        try:
            values = {
                name: _feedable(value) for name, value in feeds.items() if name in self._inputs
            }
            on_host = all(isinstance(value, np.ndarray) for value in values.values())
            if self._takes_text or (on_host and not keep_on_device):
                return self._session.run(None, values)
            return self._run_bound(values, keep_on_device, any(map(is_on_gpu, feeds.values())))
        except Exception as error:  # ONNX Runtime's exceptions share no base
            raise RunFailure(_plain(error)) from None

    def _run_bound(self, values: dict[str, Any], keep_on_device: bool, wait: bool) -> list[Any]:
        binding = self._session.io_binding()
        for name, value in values.items():
            bind = (
                binding.bind_cpu_input
                if isinstance(value, np.ndarray)
                else binding.bind_ortvalue_input
            )
            bind(name, value)
        place = (
            ("cuda", self._device.index) if keep_on_device and self._device.has_cuda else ("cpu", 0)
        )
        for name in self.outputs:
            binding.bind_output(name, *place)
        if wait:
            binding.synchronize_inputs()  # their producer may still be writing, on its own stream
        self._session.run_with_iobinding(binding)
        return binding.get_outputs() if keep_on_device else binding.copy_outputs_to_cpu()


def _feedable(value: Any) -> Any:
    if is_on_gpu(value):
        return gpu_value(value)
    if isinstance(value, np.ndarray) and value.dtype.name == "bfloat16":
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(
            value.view(np.uint16), onnx.TensorProto.BFLOAT16
        )
    return value


def _point_at_weights(model: onnx.ModelProto, options: ort.SessionOptions) -> None:
    """A model given as bytes finds its weights under one folder."""
    if ort.__version__.startswith("1.20."):
        # It has no such folder. It takes whole paths, but only for the main graph's weights.
        return inline_weights_of_nodes(model)
    entries = list(weight_locations(model))
    if not entries:
        return
    folder = os.path.commonpath([Path(entry.value).parent for entry in entries])
    for entry in entries:
        entry.value = os.path.relpath(entry.value, folder)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)


def _plain(error: Exception) -> str:
    """ONNX Runtime's message, without its status codes."""
    return re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))


@contextlib.contextmanager
def _captured_log() -> Iterator[Any]:
    """ONNX Runtime tells why a provider failed only on the process's standard error."""
    with tempfile.TemporaryFile() as log, contextlib.redirect_stdout(io.StringIO()):
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)
