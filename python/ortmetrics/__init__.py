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
    from ortmetrics._attach import attach
    from ortmetrics._compare import compare
    from ortmetrics._data.images import Preprocessing
    from ortmetrics._data.windows import Text
    from ortmetrics._evaluate import evaluate
    from ortmetrics._library import library_path, session_options
    from ortmetrics._report.comparison import Comparison
    from ortmetrics._report.report import Report
    from ortmetrics._validate import validate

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
    "Comparison": "_report.comparison",
    "Preprocessing": "_data.images",
    "Report": "_report.report",
    "Text": "_data.windows",
    "attach": "_attach",
    "compare": "_compare",
    "evaluate": "_evaluate",
    "library_path": "_library",
    "session_options": "_library",
    "validate": "_validate",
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
