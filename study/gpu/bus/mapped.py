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


class Marker:
    """A place in the current stream. Mapped memory that kernels before it use is safe after it."""

    def __init__(self) -> None:
        self.event = None if SIMULATED else xp().cuda.Event(disable_timing=True)

    def place(self) -> None:
        if self.event is not None:
            self.event.record()

    def wait(self) -> None:
        if self.event is not None:
            self.event.synchronize()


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
