"""Prepares images in other processes, as Pillow's threads spend their time waiting for the GIL.

They are plain subprocesses. So the user's script is never imported again, a worker that dies has
one file to blame, and none outlives the pipe from its parent.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortmetrics._data.preprocessing import worker
from ortmetrics._data.preprocessing.decoding import pillow
from ortmetrics._data.preprocessing.preparer import Outcome, Preparer
from ortmetrics._data.preprocessing.shared_memory import SharedMemory
from ortmetrics._data.preprocessing.worker import Request, Setup

_BROKEN = (OSError, EOFError, ValueError, pickle.UnpicklingError)
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # Otherwise glibc returns each image's memory to the system, and faults it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class Workers:
    def __init__(self, preparer: Preparer, count: int) -> None:
        """Raises OSError if there is no shared memory."""
        self.memory = SharedMemory()
        self._all = [_Worker(preparer, self.memory) for _ in range(count)]
        # The last one in is the first out, so that no more start than are needed.
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for each in self._all:
            self._idle.put(each)

    def fill(self, places: NDArray[Any], sources: list[bytes | Path]) -> list[Outcome] | None:
        """Of up to 256 images. None if its worker could not start.

        Not for the main thread, where Ctrl-C could lose a process as it starts.
        """
        chosen = self._idle.get()
        try:
            if not chosen.has_started():
                return None
            return chosen.ask(Request(sources, places.shape[1:], self.memory.offset_of(places)))
        finally:
            self._idle.put(chosen)

    def kill(self) -> None:
        """Calls of `fill` then end soon."""
        for each in self._all:
            each.kill()

    def close(self) -> None:
        """After `kill`, once those calls have ended."""
        for each in self._all:
            if each.process:
                with contextlib.suppress(OSError), each.process:  # closes its pipes, and waits
                    pass
        self.memory.close()


class _Worker:
    def __init__(self, preparer: Preparer, memory: SharedMemory) -> None:
        position = memory.take((1,), np.dtype(np.uint8))
        assert position is not None
        self._position = position
        self._setup = Setup(
            preparer,
            memory.descriptor,
            memory.offset_of(position) or 0,
            pillow().MAX_IMAGE_PIXELS,
            pillow("ImageFile").LOAD_TRUNCATED_IMAGES,
        )
        self.process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._has_started: bool | None = None if _is_python(sys.executable) else False
        self._death: str | None = None

    def has_started(self) -> bool:
        # An OSError comes where a container allows no more processes.
        with self._starting, contextlib.suppress(OSError):
            if self._has_started is None and not self._death:
                self.process = _start(self._setup.shared_file)
        if self._has_started is None:
            self._has_started = bool(self.process) and self._exchange(self._setup) is not None
        return self._has_started or bool(self._death)

    def kill(self) -> None:
        with self._starting:
            self._death = "the run has ended"
            if self.process:
                self.process.kill()

    def ask(self, request: Request) -> list[Outcome]:
        """If the worker dies, the last outcome is for the image that it had come to."""
        if self._death:  # the earlier image ends the run
            return [self._death]
        self._position[0] = 0
        if (outcomes := self._exchange(request)) is not None:
            return outcomes
        assert self.process
        status, position = self.process.wait(), int(self._position[0])
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        name = _name_of(request.sources[position])
        self._death = f"the process that was decoding {name} died ({cause})"
        return [None] * position + [self._death]

    def _exchange(self, message: Setup | Request) -> list[Outcome] | None:
        assert self.process and self.process.stdin and self.process.stdout
        try:
            pickle.dump(message, self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except _BROKEN:
            self.process.kill()
            return None


def _start(shared_file: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-Wignore", "-c", f"import {worker.__name__} as w; w.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[shared_file],
        env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C is the parent's to handle
    )


def _name_of(source: bytes | Path) -> str:
    return repr(str(source)) if isinstance(source, Path) else "an image"


def _is_python(program: str | None) -> bool:
    """An application that embeds Python, or was frozen, gives its own path."""
    return Path(program or "").name.startswith("python")
