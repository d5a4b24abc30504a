"""Reads and checks the user's `providers` and `provider_options`."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import onnxruntime as ort

from ortmetrics._errors import DeviceError, OptionError, listing
from ortmetrics._runtime.device import CPU, NUMBERED, ProviderOptions

_REPLAYS = "a replayed graph would score the first batch's inputs again"
# Each with the state that is refused, and why.
_UNSAFE = {
    "enable_cuda_graph": (True, _REPLAYS),
    "enable_hip_graph": (True, _REPLAYS),
    "enable_graph_capture": (True, _REPLAYS),
    "enableGraphCapture": (True, _REPLAYS),
    "trt_cuda_graph_enable": (True, _REPLAYS),
    "trt_engine_cache_enable": (True, "a cached engine may hold another model's weights"),
    "do_copy_in_default_stream": (False, "copies would race with the kernels that read them"),
}


def listed_providers(providers: Any, provider_options: Any) -> ProviderOptions:
    """Each provider's options, in order, from the forms that InferenceSession takes."""
    if not _is_list(providers) or not providers:
        raise OptionError(
            f"providers must be a list of names or (name, options) pairs, not {providers!r}"
        )
    listed: ProviderOptions = {}
    for entry in providers:
        name, options = entry if _is_list(entry) and len(entry) == 2 else (entry, {})
        if not isinstance(name, str):
            raise OptionError(f"providers holds {entry!r}: not a name or a (name, options) pair")
        if name not in (available := ort.get_available_providers()):
            raise DeviceError(f"no provider {name!r}; the choices are {listing(available)}")
        if name in listed:
            raise OptionError(f"providers lists {name} twice")
        listed[name] = _checked_options(name, options)
    if provider_options is None:
        return listed
    if any(listed.values()):
        raise OptionError("give options in the pairs of providers or as provider_options, not both")
    return listed | options_by_provider(list(listed), provider_options)


def options_by_provider(names: Sequence[str], provider_options: Any) -> ProviderOptions:
    """From one dict for the first provider, or a list with a dict for each."""
    if provider_options is None:
        return {}
    if not _is_list(provider_options):
        return {names[0]: _checked_options(names[0], provider_options)}
    if len(provider_options) != len(names):
        raise OptionError(
            f"provider_options has {len(provider_options)} entries, but must have one for each of "
            f"{listing(names)}, or be one dict for the first"
        )
    pairs = zip(names, provider_options, strict=True)
    return {name: _checked_options(name, options) for name, options in pairs}


def device_index(options: ProviderOptions, named: int | None) -> int:
    """The one GPU that `device`, as in cuda:1, and every device_id agree on."""
    indices = set() if named is None else {named}
    for name in NUMBERED:
        if (text := options.get(name, {}).get("device_id")) is None:
            continue
        if not text.isdecimal():
            raise OptionError(f"device_id is {text!r}, but must be a GPU's number")
        indices.add(int(text))
    if len(indices) > 1:
        raise OptionError(f"device and device_id must name one GPU, not {listing(sorted(indices))}")
    return indices.pop() if indices else 0


def is_on(text: str) -> bool:
    return text.lower() not in ("", "0", "false")


def refuse_unsafe(options: Mapping[str, str]) -> None:
    for key, (state, reason) in _UNSAFE.items():
        if key in options and is_on(options[key]) == state:
            raise OptionError(f"provider option {key}={options[key]} is not supported: {reason}")


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _checked_options(name: str, options: Any) -> dict[str, str]:
    if not isinstance(options, Mapping):
        raise OptionError(f"provider_options for {name} must be a dict, not {options!r}")
    for key, value in options.items():
        if not isinstance(key, str) or not isinstance(value, str | Real | os.PathLike):
            raise OptionError(f"provider option {key!r} must be text or a number, not {value!r}")
    texts = {key: str(value) for key, value in options.items()}
    refuse_unsafe(texts)
    if name == CPU and texts:  # ONNX Runtime would drop them
        raise OptionError(
            f"provider option {listing(texts)} has no effect: {CPU} takes no provider_options"
        )
    return texts
