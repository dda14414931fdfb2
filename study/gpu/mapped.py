"""Host memory that kernels read and write directly: for a few values, cheaper than a copy."""

import math
from typing import Any, NamedTuple

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED


class Mapped(NamedTuple):
    """The same elements, as the host and as a kernel see them."""

    host: np.ndarray
    device: Array

    def read(self) -> np.ndarray:
        """Wait for the current stream, and return the host's view."""
        if not SIMULATED:
            xp().cuda.get_current_stream().synchronize()
        return self.host


def mapped(shape: tuple[int, ...], dtype: Any) -> Mapped:
    """Allocate pinned host memory, with a view of it for the current GPU."""
    if SIMULATED:
        values = np.empty(shape, dtype)
        return Mapped(values, values)
    cuda, count = xp().cuda, math.prod(shape)
    pinned = cuda.alloc_pinned_memory(count * np.dtype(dtype).itemsize)
    host = np.frombuffer(pinned, dtype, count).reshape(shape)
    memory = cuda.UnownedMemory(pinned.ptr, host.nbytes, pinned, cuda.runtime.getDevice())
    return Mapped(host, xp().ndarray(shape, dtype, cuda.MemoryPointer(memory, 0)))
