"""Opens an InferenceSession for a graph on a device."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort

from ortmetrics._errors import DeviceError, Error, ModelError, OptionError, import_extra
from ortmetrics._graph import in_place
from ortmetrics._graph.model_files import inline_weights_of_nodes, weight_locations
from ortmetrics._runtime.device import CUDA, Device
from ortmetrics._runtime.fallback import (
    RECORD_ASSIGNMENT,
    can_tell_fallback,
    fallback_notes,
    nodes_that_read_data,
)
from ortmetrics._runtime.library import FATAL_ONLY, session_options
from ortmetrics._runtime.messages import captured_log, plain, without_source
from ortmetrics._runtime.providers import refuse_unsafe
from ortmetrics._runtime.session_options import (
    EMPTY_MODEL,
    WEIGHTS_FOLDER,
    borrowed,
    changed,
    config_entry,
    copy_without_libraries,
)

_EXTENSION_DOMAINS = {"ai.onnx.contrib", "com.microsoft.extensions"}
_DEFAULT_LOG_LEVEL = -1


def open_session(model: onnx.ModelProto, device: Device) -> tuple[ort.InferenceSession, list[str]]:
    """The session, and notes on how it runs. `model` is used up."""
    entries = {"ep.context_enable": "0"}  # it would save our graph as the user's compiled model
    entries["session.force_spinning_stop"] = "1"  # between runs, others need the cores
    reads_data = None
    if device.has_cuda and can_tell_fallback():
        entries[RECORD_ASSIGNMENT] = "1"
        reads_data = nodes_that_read_data(model.graph)

    notes = []
    with borrowed(device.session_options) as options, contextlib.ExitStack() as files:
        lent = _lend_weights_in_place(model, None if device.session_options else options, files)
        if folder := not lent and _point_at_weights(model):
            entries[WEIGHTS_FOLDER] = folder
        if folder and config_entry(options, WEIGHTS_FOLDER):
            raise OptionError(
                f"the session option {WEIGHTS_FOLDER} is not supported: weights are read, and "
                "identified, beside the model's file"
            )
        if options.optimized_model_filepath:
            notes.append(
                "optimized_model_filepath was not written: the graph that ran has metrics."
            )
        with changed(session_options(options), _attributes(options, model, device), entries):
            session = _create_with_extensions(model, options, device)

    session.disable_fallback()
    for name in device.providers:
        if name not in session.get_providers():
            raise DeviceError(f"ONNX Runtime could not start its {name}")
    refuse_unsafe(session.get_provider_options().get(CUDA, {}))  # config entries can set them too
    if reads_data is not None:
        notes += fallback_notes(session, reads_data)
    return session, notes


def _attributes(
    options: ort.SessionOptions, model: onnx.ModelProto, device: Device
) -> dict[str, Any]:
    attributes: dict[str, Any] = {"optimized_model_filepath": ""}
    if options.log_severity_level == _DEFAULT_LOG_LEVEL:
        attributes["log_severity_level"] = FATAL_ONLY
    if device.threads:
        attributes["intra_op_num_threads"] = device.threads
    # A planned block of memory comes on top of the first run's, which would double a chunk's.
    if any(node.op_type == "Scan" for node in model.graph.node):
        attributes["enable_mem_pattern"] = False
    return attributes


def _create_with_extensions(
    model: onnx.ModelProto, options: ort.SessionOptions, device: Device
) -> ort.InferenceSession:
    if _EXTENSION_DOMAINS & {opset.domain for opset in model.opset_import}:
        if device.session_options is not None:
            # Only a try tells whether the user's options have the library already.
            try:
                return _create(model, options, device)
            except ModelError as error:
                if not any(f"{domain}:" in str(error) for domain in _EXTENSION_DOMAINS):
                    raise
            # Not on the user's own, which would break if they registered it again.
            options = copy_without_libraries(options)
        extensions = import_extra("onnxruntime_extensions", "extensions")
        options.register_custom_ops_library(extensions.get_library_path())
    return _create(model, options, device)


def _create(
    model: onnx.ModelProto, options: ort.SessionOptions, device: Device
) -> ort.InferenceSession:
    providers = device.provider_arguments()
    try:
        return ort.InferenceSession(
            model.SerializeToString(), options, providers, enable_fallback=0
        )
    except Exception as error:  # ONNX Runtime's exceptions share no base
        raise _explained(plain(error), device) from None


def _explained(message: str, device: Device) -> Error:
    """The model is at fault if the providers start without it."""
    try:
        with captured_log():
            ort.InferenceSession(EMPTY_MODEL, None, device.provider_arguments(), enable_fallback=0)
        return ModelError(f"ONNX Runtime cannot load the model: {message}")
    except Exception as error:
        message = without_source(plain(error))
    for name, options in device.provider_options.items():
        for key in options:
            if re.search(rf"\b{re.escape(key)}\b", message):
                return OptionError(f"{name} refused the provider option {key!r}: {message}")
    return DeviceError(f"ONNX Runtime could not start its {device.providers[0]}: {message}")


def _lend_weights_in_place(
    model: onnx.ModelProto, options: ort.SessionOptions | None, files: contextlib.ExitStack
) -> bool:
    """ONNX Runtime copies what it is lent, so the file may change once the session is open.

    It takes all of a model's files this way or none. Where it cannot, the weights are read in.
    """
    stamps = in_place.files_in_place(model)
    try:
        data = {name: files.enter_context(in_place.mapped(name, stamps[name])) for name in stamps}
    except OSError as error:
        raise ModelError(f"cannot read {error.filename}: {error.strerror}") from None
    lend = getattr(options, "add_external_initializers_from_files_in_memory", None)
    entries = list(weight_locations(model))
    if lend and data and all(entry.value in data for entry in entries):
        names = {location: str(position) for position, location in enumerate(data)}
        for entry in entries:
            entry.value = names[entry.value]
        lend([*names.values()], [*data.values()], [*map(len, data.values())])
        return True
    for location, content in data.items():
        in_place.read_in(model, location, content)
    return False


def _point_at_weights(model: onnx.ModelProto) -> str | None:
    """A model given as bytes finds its weights under one folder. Returns that folder."""
    if ort.__version__.startswith("1.20."):
        # It has no such folder. It takes whole paths, but only for the main graph's weights.
        inline_weights_of_nodes(model)
        return None
    entries = list(weight_locations(model))
    if not entries:
        return None
    folder = os.path.commonpath([Path(entry.value).parent for entry in entries])
    for entry in entries:
        entry.value = os.path.relpath(entry.value, folder)
    return folder
