"""Exact evaluation metrics inside the ONNX graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ortmetrics._errors import (
    DataError,
    DeviceError,
    Error,
    Interrupted,
    Mismatch,
    ModelError,
    OptionError,
)

if TYPE_CHECKING:
    from ortmetrics import ops, reference
    from ortmetrics._calls.attach import attach
    from ortmetrics._calls.compare import compare
    from ortmetrics._calls.evaluate import evaluate
    from ortmetrics._calls.validate import validate
    from ortmetrics._data.preprocessing.steps import Preprocessing
    from ortmetrics._data.text.windows import Text
    from ortmetrics._results.comparison import Comparison
    from ortmetrics._results.report import Report
    from ortmetrics._runtime.library import library_path, session_options

__version__ = "0.1.0"

__all__ = [
    "Comparison",
    "DataError",
    "DeviceError",
    "Error",
    "Interrupted",
    "Mismatch",
    "ModelError",
    "OptionError",
    "Preprocessing",
    "Report",
    "Text",
    "attach",
    "compare",
    "evaluate",
    "library_path",
    "ops",
    "reference",
    "session_options",
    "validate",
]

# Imported on first use, so that `ortmetrics --help` does not wait for ONNX Runtime.
_HOMES = {
    "Comparison": "_results.comparison",
    "Preprocessing": "_data.preprocessing.steps",
    "Report": "_results.report",
    "Text": "_data.text.windows",
    "attach": "_calls.attach",
    "compare": "_calls.compare",
    "evaluate": "_calls.evaluate",
    "library_path": "_runtime.library",
    "session_options": "_runtime.library",
    "validate": "_calls.validate",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(import_module(f"ortmetrics.{_HOMES[name]}"), name)
        if name in __all__:
            return import_module(f"ortmetrics.{name}")
        raise AttributeError(f"module 'ortmetrics' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
