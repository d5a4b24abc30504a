"""The exceptions that a user's mistake raises."""

import contextlib
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import islice
from typing import Any


class Error(Exception):
    """The base of every error that ortmetrics raises on purpose.

    Example:
        >>> issubclass(om.DataError, om.Error)
        True
    """


class OptionError(Error, ValueError):
    """An argument is invalid, or is needed because the graph does not settle it.

    Example:
        >>> try:
        ...     om.evaluate("models/digits.onnx", "models/digits_test.npz", [])
        ... except om.OptionError as error:
        ...     print(error)
        name at least one metric, such as 'top1'
    """


class ModelError(Error):
    """The model cannot be read, grafted or run.

    Example:
        >>> try:
        ...     om.attach("absent.onnx", "top1")
        ... except om.ModelError as error:
        ...     print(error)
        cannot read absent.onnx: No such file or directory
    """


class DataError(Error, ValueError):
    """The data cannot be read, or does not fit the model.

    Example:
        >>> try:
        ...     om.evaluate("models/digits.onnx", "absent.csv")
        ... except om.DataError as error:
        ...     print(error)
        cannot read absent.csv: No such file or directory
    """


class DeviceError(Error):
    """The requested device cannot be had.

    Example:
        >>> try:
        ...     om.evaluate("models/digits.onnx", "models/digits_test.npz", device="cpu:1")
        ... except om.DeviceError as error:
        ...     print(error)
        no device 'cpu:1': cpu takes no number
    """


class Mismatch(Error):
    """`validate` found that the graph and NumPy disagree.

    Example:
        >>> try:
        ...     checked = om.validate("models/digits.onnx", "models/digits_test.npz")
        ... except om.Mismatch as error:
        ...     print(error)  # names the batch, the row and the sum
    """


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. `result` is the partial report or comparison, if any batch had finished.

    Example:
        >>> try:
        ...     report = om.evaluate("models/digits.onnx", "models/digits_test.npz")
        ... except om.Interrupted as interrupt:
        ...     report = interrupt.result
    """

    def __init__(self, result: Any) -> None:
        super().__init__()
        self.result = result

    def __reduce__(self) -> tuple[type["Interrupted"], tuple[Any]]:
        return Interrupted, (self.result,)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C comes as `Interrupted` even before there is any result."""
    try:
        yield
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted(None) from None


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Items for a message, quoted so that control characters stay visible."""
    shown = [repr(item) for item in islice(items, limit + 1)]
    return ", ".join([*shown[:limit], "..."] if len(shown) > limit else shown) or "none"


def printable(text: str) -> str:
    """With control characters spelled out, so that a terminal cannot act on them."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    )


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(f"this needs {module}: install ortmetrics with the [{extra}] extra") from error
