"""Single copies across the bus, and streams that work side by side."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.bus.mapped import mapped
from study.gpu.jit import SIMULATED


def pinned(values: np.ndarray) -> np.ndarray:
    """A copy in page-locked host memory, which the GPU can reach without the CPU's help."""
    locked = mapped(values.shape, values.dtype).host
    locked[...] = values
    return locked


def _address(array: Array) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr


def transfer(target: Array, source: Array) -> None:
    """Queue a copy between contiguous arrays of one size, each on the host or the device.

    Only one to or from pinned memory may still be under way when this returns.
    """
    if target.nbytes != source.nbytes:
        raise ValueError(f"target has {target.nbytes} bytes, and source {source.nbytes}")
    if SIMULATED:
        target[...] = source
        return
    cuda = xp().cuda
    to, of = _address(target), _address(source)
    stream = cuda.get_current_stream().ptr
    cuda.runtime.memcpyAsync(to, of, source.nbytes, cuda.runtime.memcpyDefault, stream)


class Streams:
    """Queues whose work may overlap. ``with streams[i]:`` sends launches and copies to one."""

    def __init__(self, count: int):
        self._streams: list[Any] = [
            nullcontext() if SIMULATED else xp().cuda.Stream(non_blocking=True)
            for _ in range(count)
        ]

    def __getitem__(self, index: int) -> AbstractContextManager[Any]:
        return self._streams[index]

    @contextmanager
    def forked(self) -> Iterator[None]:
        """Branch off the current stream and join it again, so a graph can capture the whole."""
        if SIMULATED:
            yield
            return
        trunk = xp().cuda.get_current_stream()
        for stream in self._streams:
            _follow(stream, trunk)
        try:
            yield
        finally:
            for stream in self._streams:
                _follow(trunk, stream)


def _follow(later: Any, earlier: Any) -> None:
    later.wait_event(earlier.record(xp().cuda.Event(disable_timing=True)))
