"""Memory that workers write and their parent reads in place. Reusing it spares page faults."""

import collections
import ctypes
import math
import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BYTES = 2 << 30  # of addresses: a page takes memory only once it is written
_CLOSE_ON_EXEC = 1


class SharedMemory:
    def __init__(self) -> None:
        # Unlike /dev/shm, which is 64 MB in a container. Some builds of Python lack it in `os`.
        self.descriptor = ctypes.CDLL(None).memfd_create(b"ortmetrics", _CLOSE_ON_EXEC)
        if self.descriptor < 0:
            raise OSError("the system gives no shared memory")
        self._close_descriptor = weakref.finalize(self, os.close, self.descriptor)
        os.ftruncate(self.descriptor, _BYTES)
        self._bytes = mmap.mmap(self.descriptor, _BYTES)
        self._used = 0
        self._free: dict[int, list[int]] = collections.defaultdict(list)  # offsets, by size

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any] | None:
        """None if there is no room. Its place is reused once the array and its views are gone."""
        size = max(1 << (math.prod(shape) * dtype.itemsize - 1).bit_length(), mmap.PAGESIZE)
        if self._free[size]:
            offset = self._free[size].pop()
        elif self._used + size <= _BYTES:
            offset, self._used = self._used, self._used + size
        else:
            return None
        array: NDArray[Any] = np.ndarray(shape, dtype, self._bytes, offset)
        weakref.finalize(array, self._free[size].append, offset)
        return array

    def offset_of(self, array: NDArray[Any]) -> int | None:
        """None for an array that lies elsewhere."""
        offset = array.ctypes.data - np.frombuffer(self._bytes, np.uint8).ctypes.data
        return offset if 0 <= offset < _BYTES else None

    def close(self) -> None:
        """The arrays stay valid, and the last of them frees the memory."""
        self._close_descriptor()
        del self._bytes
