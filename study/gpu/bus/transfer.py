"""The current GPU and stream, and jobs that several threads feed to the GPUs, a piece each.

A thread takes its piece through a *lane*: a stream with a pinned buffer. One piece's copy then
overlaps another's kernels.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from study.gpu.arrays import Array, is_device_array, to_device, to_host, xp
from study.gpu.bus.mapped import mapped
from study.gpu.jit import SIMULATED

MOST_LANES = 8  # for each GPU
PIECE_BYTES = 16 << 20
LEAST_PIECE_BYTES = 4 << 20  # a smaller piece does not repay its thread
BUFFER_BYTES = 2 * PIECE_BYTES  # anything larger goes the driver's own, slower way


def device_count() -> int:
    """How many GPUs this process can use."""
    return 1 if SIMULATED else xp().cuda.runtime.getDeviceCount()


def current_queue() -> tuple[int, int]:
    """The GPU and the stream on which work is being queued."""
    if SIMULATED:
        return 0, 0
    cuda = xp().cuda
    index = cuda.runtime.getDevice()
    return index, cuda.get_current_stream(index).ptr


def on_device(index: int) -> contextlib.AbstractContextManager[Any]:
    """Makes a GPU the current one."""
    return contextlib.nullcontext() if SIMULATED else xp().cuda.Device(index)


def finish() -> None:
    """Wait for the current stream."""
    if not SIMULATED:
        xp().cuda.get_current_stream().synchronize()


def lane_count() -> int:
    """How many threads should feed one GPU."""
    return min(MOST_LANES, numba.config.NUMBA_NUM_THREADS)


def piece_bytes(total: int, lanes: int) -> int:
    """How large the pieces of an array should be, to keep these lanes busy."""
    return min(PIECE_BYTES, max(LEAST_PIECE_BYTES, -(-total // lanes)))


class Lane:
    """A stream and a pinned buffer on one GPU, for one thread at a time.

    Get one from ``lane``, and use it for at most one upload and then one download.
    """

    def __init__(self) -> None:
        self.stream = contextlib.nullcontext() if SIMULATED else xp().cuda.Stream(non_blocking=True)
        self.buffer = np.empty(0, np.uint8)

    def _staging(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray | None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if SIMULATED or size > BUFFER_BYTES:
            return None
        if size > self.buffer.size:
            finish()  # an upload may still be reading the old one
            self.buffer = mapped((size,), np.uint8).host
        return self.buffer[:size].view(dtype).reshape(shape)

    def upload(self, piece: Array, dtype: Any) -> Array:
        """A contiguous array on this lane's GPU, from the host or from any GPU."""
        if is_device_array(piece):
            with piece.device:
                piece = to_device(piece, dtype)
                finish()
            here = to_device(piece)
        elif (staging := self._staging(piece.shape, dtype)) is None:
            here = to_device(to_host(piece, dtype))
        else:
            staging[...] = piece
            here = xp().empty(piece.shape, dtype)
            here.set(staging)
            return here
        finish()  # the source may now be freed
        return here

    def download(self, piece: Array, into: Array) -> None:
        """Copy from this lane's GPU into a view of an array on the host or on any GPU."""
        piece = to_device(piece)
        if is_device_array(into):
            finish()
            with into.device:
                into[...] = to_device(piece)
                finish()
        elif (staging := self._staging(piece.shape, piece.dtype)) is None:
            into[...] = to_host(piece)
        else:
            into[...] = piece.get(out=staging)


_idle: dict[int, list[Lane]] = defaultdict(list)


@contextlib.contextmanager
def lane(index: int) -> Iterator[Lane]:
    """Borrow a lane on a GPU, and queue this thread's work on it meanwhile.

    Lanes are kept, since pinning is slow and CuPy pools device memory by stream.
    """
    with on_device(index):
        try:
            borrowed = _idle[index].pop()
        except IndexError:
            borrowed = Lane()
        with borrowed.stream:
            try:
                yield borrowed
            finally:
                finish()
        _idle[index].append(borrowed)
