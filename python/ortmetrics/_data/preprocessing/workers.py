"""Prepares images in other processes, as Pillow's threads spend their time waiting for the GIL.

They are plain subprocesses, one image at a time. So the user's script is never imported again, a
worker that dies has one file to blame, and none outlives the pipe from its parent.
"""

import contextlib
import fcntl
import os
import pickle
import queue
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from ortmetrics._data.preprocessing import worker
from ortmetrics._data.preprocessing.decoding import pillow

Prepare = Callable[[Any], NDArray[Any] | str]  # from an image, to its planes or a problem

_PIPE_BYTES = 1 << 18  # holds a whole image
_BROKEN = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Workers:
    def __init__(self, prepare: Prepare, count: int) -> None:
        """`prepare` must pickle."""
        self._prepare = prepare
        self._idle: queue.SimpleQueue[_Worker | None] = queue.SimpleQueue()
        self._all: list[_Worker] = []
        user_settings = pillow().MAX_IMAGE_PIXELS, pillow("ImageFile").LOAD_TRUNCATED_IMAGES
        with contextlib.suppress(OSError):  # as where a container allows no more processes
            for _ in range(count if _is_python(sys.executable) else 0):
                self._all.append(_Worker((prepare, *user_settings)))
        for position in range(count):
            self._idle.put(self._all[position] if position < len(self._all) else None)

    def prepare(self, source: bytes | Path) -> NDArray[Any] | str:
        """From any thread, which does the work itself if its worker could not start."""
        chosen = self._idle.get()
        try:
            if chosen and chosen.has_started():
                return chosen.ask(source)
            return self._prepare(source)
        finally:
            self._idle.put(chosen)

    def close(self) -> None:
        for each in self._all:
            each.process.kill()
        for each in self._all:
            with contextlib.suppress(OSError), each.process:  # closes its pipes, and waits
                pass


class _Worker:
    def __init__(self, settings: tuple[Any, ...]) -> None:
        environment = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-m", worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        assert self.process.stdin and self.process.stdout
        self._requests: IO[bytes] = self.process.stdin
        self._replies: IO[bytes] = self.process.stdout
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._settings = settings
        self._has_started: bool | None = None
        self._death: str | None = None

    def has_started(self) -> bool:
        if self._has_started is None:
            self._has_started = self.ask(self._settings) is None
        return self._has_started

    def ask(self, request: Any) -> Any:
        if self._death:  # the earlier image ends the run
            return self._death
        try:
            pickle.dump(request, self._requests, pickle.HIGHEST_PROTOCOL)
            self._requests.flush()
            return pickle.load(self._replies)
        except _BROKEN:
            self.process.kill()
            status = self.process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._death = f"the process that was decoding {_name_of(request)} died ({cause})"
        return self._death


def _name_of(request: Any) -> str:
    return repr(str(request)) if isinstance(request, Path) else "an image"


def _is_python(program: str | None) -> bool:
    """An application that embeds Python, or was frozen, gives its own path."""
    return Path(program or "").name.startswith("python")
