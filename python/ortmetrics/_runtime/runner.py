"""Runs a graph on host or device tensors."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from ortmetrics._errors import DeviceError, ModelError
from ortmetrics._graph.editing import raise_ir_version
from ortmetrics._graph.model_files import to_proto
from ortmetrics._runtime import probe
from ortmetrics._runtime.arrays import gpu_index, gpu_value, is_on_gpu, on_host, using_gpu_of
from ortmetrics._runtime.device import TENSORRT, Device
from ortmetrics._runtime.messages import plain
from ortmetrics._runtime.opening import open_session
from ortmetrics._runtime.settings import stated_settings

_UNFIT_GPU = r"no kernel image|PTX|(?i:cudnn)(?!.*ALLOC)"
_NO_MEMORY = r"Failed to allocate|Available memory of|out of memory|ALLOC_FAILED|bad_alloc"
_TENSORRT_TF32 = (
    "TensorRT may run float32 as TF32, whose error is near float16's. "
    "Only NVIDIA_TF32_OVERRIDE=0 in the environment turns that off."
)


class RunFailure(ModelError):
    """ONNX Runtime refused a batch. The caller may be able to say why."""


class OutOfMemory(RunFailure):
    """A smaller batch may fit."""


class Runner:
    """A graph on a device."""

    def __init__(self, graph: ir.Model, device: Device) -> None:
        """Weight locations must be absolute."""
        raise_ir_version(graph, 4)
        self._session, notes = open_session(to_proto(graph), device)
        self._device = device
        self.settings = stated_settings(device, self._session)  # those that affect the numbers
        self.notes = [*device.notes, *notes]
        if device.exact_float32 and TENSORRT in device.providers and self.settings["tf32"]:
            self.notes.append(_TENSORRT_TF32)
        self._inputs = {value.name for value in self._session.get_inputs()}
        self.outputs = [value.name for value in self._session.get_outputs()]
        self._takes_text = any(v.type == "tensor(string)" for v in self._session.get_inputs())

    def run(self, feeds: Mapping[str, Any], keep_on_device: bool = False) -> list[Any]:
        """Outputs are arrays, or with `keep_on_device` whatever another session can be fed."""
        try:
            columns = {
                name: self._within_reach(value)
                for name, value in feeds.items()
                if name in self._inputs
            }
            on_gpu = [column for column in columns.values() if is_on_gpu(column)]
            with using_gpu_of(on_gpu[0]) if on_gpu else contextlib.nullcontext():
                values = {name: _feedable(column) for name, column in columns.items()}
                all_arrays = all(isinstance(value, np.ndarray) for value in values.values())
                if self._takes_text or (all_arrays and not keep_on_device):
                    return self._session.run(None, values)
                return self._run_bound(values, keep_on_device, wait=bool(on_gpu))
        except Exception as error:  # ONNX Runtime's exceptions share no base
            message = plain(error)
        # A GPU that the user named has had no trial run.
        suspect = self._device.has_cuda and re.search(_UNFIT_GPU, message)
        if suspect and (problem := probe.cuda_problem(self._device.index)):
            raise DeviceError(f"GPU {self._device.index} cannot be used: {problem}")
        raise (OutOfMemory if re.search(_NO_MEMORY, message) else RunFailure)(message)

    def _within_reach(self, column: Any) -> Any:
        """A tensor on a GPU that the session does not use comes through the host."""
        if not is_on_gpu(column):
            return column
        if not self._device.has_cuda or gpu_index(column) != self._device.index:
            note = f"Tensors on GPU {gpu_index(column)} went through the host to reach the model."
            if note not in self.notes:
                self.notes.append(note)
            return on_host(column)
        return on_host(column) if self._takes_text else column  # IOBinding takes no text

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
