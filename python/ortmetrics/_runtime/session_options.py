"""Sets up SessionOptions for one session, and leaves the user's as they were.

They are used in place, because a copy would lose the user's op libraries.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import onnx
import onnxruntime as ort

from ortmetrics._errors import OptionError
from ortmetrics._runtime.device import CPU
from ortmetrics._runtime.library import session_options
from ortmetrics._runtime.messages import captured_log

WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
EMPTY_MODEL = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["": 13]> empty (float[1] x) => (float[1] x) {}'
).SerializeToString()

_LOCK = threading.RLock()  # held while the user's options hold anything of ours


def check_session_options(options: Any, threads: int | None) -> None:
    if not isinstance(options, ort.SessionOptions):
        raise OptionError(
            f"session_options must be an onnxruntime.SessionOptions, not {type(options).__name__}"
        )
    with _LOCK:
        own_threads = options.intra_op_num_threads
    if threads and own_threads and threads != own_threads:
        raise OptionError(
            f"threads is {threads}, but session_options has intra_op_num_threads={own_threads}; "
            "give only one"
        )
    if hasattr(options, "has_providers") and options.has_providers():
        raise OptionError("session_options already holds providers; give them as providers instead")


def config_entry(options: ort.SessionOptions, key: str) -> str | None:
    try:
        return options.get_session_config_entry(key)
    except RuntimeError:
        return None


@contextlib.contextmanager
def borrowed(options: ort.SessionOptions | None) -> Iterator[ort.SessionOptions]:
    """The user's options, which no other call uses meanwhile, or else new ones."""
    if options is None:
        yield ort.SessionOptions()
    else:
        with _LOCK:
            yield options


@contextlib.contextmanager
def changed(
    options: ort.SessionOptions, attributes: Mapping[str, Any], entries: Mapping[str, str]
) -> Iterator[None]:
    """A config entry cannot be removed, so a new one ends with the value that means unset."""
    with contextlib.ExitStack() as undo:
        for name, value in attributes.items():
            undo.callback(setattr, options, name, getattr(options, name))
            setattr(options, name, value)
        for key, value in entries.items():
            before = config_entry(options, key) or ("" if key == WEIGHTS_FOLDER else "0")
            if value != before:
                undo.callback(_set_entry, options, key, before)
                _set_entry(options, key, value)
        yield


def copy_without_libraries(options: ort.SessionOptions) -> ort.SessionOptions:
    """With no op library but ours. Only a session can make the copy."""
    with captured_log():
        session = ort.InferenceSession(EMPTY_MODEL, options, [CPU])
        return session_options(session.get_session_options())


def _set_entry(options: ort.SessionOptions, key: str, value: str) -> None:
    with captured_log():  # ONNX Runtime warns of each entry that is overwritten
        options.add_session_config_entry(key, value)
