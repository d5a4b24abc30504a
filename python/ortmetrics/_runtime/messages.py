"""What ONNX Runtime says, in exceptions and on the process's standard error."""

import contextlib
import io
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from typing import IO

_STANDARD_ERROR_LOCK = threading.RLock()


def plain(message: object) -> str:
    """On one line, without status codes or colours."""
    noise = r"\[ONNXRuntimeError\] : \d+ : \w+ : |\x1b\[[\d;]*m"
    return re.sub(noise, "", " ".join(str(message).split()))


def without_source(message: str) -> str:
    """Without the C++ files, lines and signatures that raised it."""
    return re.sub(r"/\S+\.(cc|h):\d+ [^()]*\([^()]*\)( const)? |\S+\.(cc|h):\d+ \S+ ", "", message)


@contextlib.contextmanager
def captured_log() -> Iterator[IO[bytes]]:
    """ONNX Runtime's own logger writes to descriptor 2, and its Python code prints."""
    with (
        _STANDARD_ERROR_LOCK,
        tempfile.TemporaryFile() as log,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)
