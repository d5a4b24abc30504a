"""Where, and with what settings, sessions run."""

import dataclasses
from typing import Any

import onnxruntime as ort

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"

# The providers that take a device_id.
NUMBERED = (
    CUDA,
    TENSORRT,
    "DmlExecutionProvider",
    "MIGraphXExecutionProvider",
    "ROCMExecutionProvider",
)

ProviderOptions = dict[str, dict[str, str]]  # by provider, and as text, which ONNX Runtime takes


@dataclasses.dataclass(frozen=True)
class Device:
    providers: tuple[str, ...]  # the one in charge first
    index: int = 0
    threads: int = 0  # 0 leaves it to ONNX Runtime
    exact_float32: bool = False  # turns TF32 off, unless the user's provider options name it
    provider_options: ProviderOptions = dataclasses.field(default_factory=dict)  # the user's
    session_options: ort.SessionOptions | None = None  # the user's
    notes: tuple[str, ...] = ()  # on how it was chosen

    @property
    def has_cuda(self) -> bool:
        return CUDA in self.providers and self.providers[0] != CPU

    def provider_arguments(self) -> list[tuple[str, dict[str, Any]]]:
        """The `providers` of an InferenceSession."""
        arguments = []
        for name in self.providers:
            defaults: dict[str, Any] = {}
            if name in NUMBERED and self.index:  # naming the default makes ONNX Runtime warn
                defaults["device_id"] = self.index
            if name == CUDA:
                defaults["arena_extend_strategy"] = "kSameAsRequested"
            if name == CUDA and self.exact_float32:
                defaults["use_tf32"] = 0
            arguments.append((name, defaults | self.provider_options.get(name, {})))
        if len(arguments) > 1 and self.providers[-1] == CPU:
            arguments.pop()  # implied, and naming it conflicts with session.disable_cpu_ep_fallback
        return arguments
