"""The settings of a session that affect its numbers, as a report states them."""

import os
import re
from typing import Any

import onnxruntime as ort

from ortmetrics._runtime.device import CUDA, TENSORRT, Device
from ortmetrics._runtime.providers import is_on
from ortmetrics._runtime.session_options import config_entry

# SessionOptions cannot list its entries, so these are asked for by name.
_ARITHMETIC_ENTRIES = (
    "ep.cuda.fpa_intb_gemm",
    "mlas.disable_kleidiai",
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "mlas.qnbit.force_fp32",
    "mlas.use_lut_gemm",
    "optimization.disable_specified_optimizers",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "session.disable_double_qdq_remover",
    "session.disable_qdq_constant_folding",
    "session.disable_quant_qdq",
    "session.enable_dq_matmulnbits_fusion",
    "session.enable_quant_qdq_cleanup",
    "session.qdq_matmulnbits_accuracy_level",
    "session.qdq_matmulnbits_block_size",
    "session.qdqisint8allowed",
    "session.set_denormal_as_zero",
    "session.x64quantprecision",
)

# Provider options that differ between machines, and change no number.
_INCIDENTAL = re.compile(
    r"device_id|.*streams?|gpu_mem_limit|arena_extend_strategy|gpu_external_.*|num_of_threads"
    r"|trt_max_workspace_size|.*cache_(dir|path|prefix)|trt_dump_.*|trt_detailed_build_log"
)


def stated_settings(device: Device, session: ort.InferenceSession) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if device.session_options and (stated := _session_settings(device.session_options)):
        settings["session_options"] = stated
    for name, options in device.provider_options.items():
        if stated := {k: v for k, v in sorted(options.items()) if not _INCIDENTAL.fullmatch(k)}:
            settings.setdefault("provider_options", {})[name] = stated
    if device.has_cuda or TENSORRT in device.providers:
        settings["tf32"] = _allows_tf32(device, session)
    return settings


def _session_settings(options: ort.SessionOptions) -> dict[str, str]:
    stated = {}
    if options.graph_optimization_level != ort.GraphOptimizationLevel.ORT_ENABLE_ALL:
        stated["graph_optimization_level"] = options.graph_optimization_level.name
    for key in _ARITHMETIC_ENTRIES:
        if value := config_entry(options, key):
            stated[key] = value
    return stated


def _allows_tf32(device: Device, session: ort.InferenceSession) -> bool:
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":  # every NVIDIA library obeys it
        return False
    if TENSORRT in device.providers:  # which has no option for it
        return True
    asked = dict(device.provider_arguments())[CUDA].get("use_tf32", 1)
    return is_on(str(session.get_provider_options()[CUDA].get("use_tf32", asked)))
