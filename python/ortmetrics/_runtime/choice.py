"""Turns `device`, `providers` and their options into a Device that can be had."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from ortmetrics._errors import DeviceError, OptionError, listing
from ortmetrics._runtime import probe
from ortmetrics._runtime.arrays import gpu_index, is_on_gpu
from ortmetrics._runtime.device import CPU, CUDA, NUMBERED, TENSORRT, Device, ProviderOptions
from ortmetrics._runtime.options import DeviceOptions
from ortmetrics._runtime.providers import device_index, listed_providers, options_by_provider
from ortmetrics._runtime.session_options import check_session_options
from ortmetrics._runtime.workload import why_cpu_is_faster


def choose_device(
    options: DeviceOptions, models: Sequence[ir.Model], columns: Iterable[Any] = ()
) -> Device:
    """`columns` are those of the first batch, once it is known."""
    if options.get("session_options") is not None:
        check_session_options(options.get("session_options"), options.get("threads"))
    if options.get("providers") is None:
        device = _named(options, models, columns)
    elif options.get("device") is not None:
        raise OptionError("give device or providers, not both")
    else:
        listed = listed_providers(options.get("providers"), options.get("provider_options"))
        device = _started(tuple(listed), listed, None, f"providers {listing(listed)}")
    return dataclasses.replace(
        device, threads=options.get("threads") or 0, session_options=options.get("session_options")
    )


def _named(options: DeviceOptions, models: Sequence[ir.Model], columns: Iterable[Any]) -> Device:
    name = str(options.get("device", "auto"))
    match = re.fullmatch(r"(\w+?)(?:executionprovider)?(?::(\d+))?", name.lower())
    kind = match[1] if match else name
    index = int(match[2]) if match and match[2] else None
    if kind == "auto":
        if options.get("provider_options"):
            raise OptionError("provider_options belong to one provider: name it with device")
        return _fastest(models, columns, index)

    known = {p.removesuffix("ExecutionProvider").lower(): p for p in ort.get_available_providers()}
    first = (known | {"cuda": CUDA}).get(kind)  # the probe says how to get CUDA
    if first is None:
        raise DeviceError(f"no device {name!r}; the choices are {listing(['auto', *known])}")
    if index and first not in NUMBERED:
        raise DeviceError(f"no device {name!r}: {kind} takes no number")
    providers = {CPU: (CPU,), TENSORRT: (TENSORRT, CUDA, CPU)}.get(first, (first, CPU))
    given = options_by_provider([first], options.get("provider_options"))
    return _started(providers, given, index, f"device {name!r}")


def _started(
    providers: tuple[str, ...], options: ProviderOptions, named_index: int | None, title: str
) -> Device:
    index = device_index(options, named_index)
    if {CUDA, TENSORRT} & set(providers) and (problem := probe.start_problem(index)):
        raise DeviceError(f"{title} cannot be used: {problem}")
    return Device(providers, index, provider_options=options)


def _fastest(models: Sequence[ir.Model], columns: Iterable[Any], index: int | None) -> Device:
    holders = [gpu_index(column) for column in columns if is_on_gpu(column)]
    if index is None:
        index = holders[0] if holders else 0
    if reason := why_cpu_is_faster(models, data_on_gpu=bool(holders)):
        note = f"device=auto chose the CPU, because {reason}. device=cuda uses the GPU."
    elif problem := probe.cuda_problem(index):
        note = f"device=auto chose the CPU, because GPU {index} cannot be used: {problem}"
    else:
        return Device((CUDA, CPU), index)
    return Device((CPU,), notes=(note,) if probe.gpu_is_present() else ())
