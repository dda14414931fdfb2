"""Fast copies between ordinary host arrays and GPUs.

A card copies at full speed only from pinned memory, and one core fills pinned memory several times
slower than the bus empties it. So an array is cut into pieces, and several threads each take a
piece through a *lane*: a stream with a pinned buffer. One piece's copy then overlaps another's
kernels.
"""

import contextlib
import math
import os
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from study.gpu.arrays import Array, is_device_array, to_device, to_host, xp
from study.gpu.jit import SIMULATED
from study.gpu.mapped import Mapped, mapped

MOST_LANES = 8  # for each GPU
PIECE_BYTES = 16 << 20
LEAST_PIECE_BYTES = 4 << 20  # a smaller piece does not repay its thread
BUFFER_BYTES = 2 * PIECE_BYTES  # anything larger goes the driver's own, slower way
THROUGH_BYTES = 8 << 20  # the most for ``through``, beyond which overlapping pieces is faster
COPY_BYTES = 1 << 20  # the least for a thread that does nothing but copy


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


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """Starting threads takes as long as a small job, so they are kept. A fork loses them."""
    return ThreadPoolExecutor(threads)


def in_threads(
    work: Callable[[Any], Any], items: Sequence[Any], threads: int
) -> Generator[Any, None, None]:
    """The results of ``work``, in order. An error or Ctrl-C drops the items not yet begun.

    The threads are shared, so ``work`` must not call this function.
    """
    if min(threads, len(items)) <= 1:
        yield from map(work, items)
        return
    pool, futures = _pool(threads, os.getpid()), []
    own = int(len(items) <= threads)  # rather than wait, the caller then does the first
    try:
        for item in items[own:]:
            futures.append(pool.submit(work, item))
        yield from map(work, items[:own])
        for future in futures:
            yield future.result()
    finally:
        wait([future for future in futures if not future.cancel()])


def _spread(target: np.ndarray, source: np.ndarray) -> None:
    """``target[...] = source``, on several threads if there is enough to copy."""
    parts = min(lane_count(), target.nbytes // COPY_BYTES)
    axis = int(np.argmax(np.array(target.shape) >= parts))
    pairs = list(zip(*(np.array_split(a, parts, axis) for a in (target, source)), strict=True))
    list(in_threads(lambda pair: np.copyto(*pair, "unsafe"), pairs, lane_count()))


_windows: dict[int, list[Mapped]] = defaultdict(list)


def through(
    work: Callable[[Array, Array], None],
    values: np.ndarray,
    dtype: np.dtype[Any],
    into: np.ndarray,
    part: Any = ...,
    threaded: bool = False,
) -> None:
    """Have ``work(source, target)`` read a host array and write one like it, and keep a part.

    Both lie in pinned host memory, so the kernels' own loads and stores cross the bus, in both
    directions at once. If ``threaded``, this must not be called from ``in_threads``.
    """
    shape, size = values.shape, values.size * dtype.itemsize
    idle, half = _windows[current_queue()[0]], size + -size % 256
    try:
        window = idle.pop()
    except IndexError:
        window = None
    if window is None or window.host.size < 2 * half:
        window = mapped((2 << (half - 1).bit_length(),), np.uint8)
    source, target = (np.ndarray(shape, dtype, window.host, start) for start in (0, half))
    copy = _spread if threaded and size >= 2 * COPY_BYTES else partial(np.copyto, casting="unsafe")
    copy(source, values)
    try:
        if SIMULATED:
            work(source, target)
        else:
            view, memory = xp().ndarray, window.device.data
            work(view(shape, dtype, memory), view(shape, dtype, memory + half))
    finally:
        finish()
    copy(into, target[part])
    idle.append(window)


def _copy(source: Array, target: Array) -> None:
    """Copy between two flat arrays, of which one is on the current GPU."""
    index, lanes = current_queue()[0], lane_count()
    step = piece_bytes(source.nbytes, lanes) // source.itemsize

    def move(start: int) -> None:
        piece, into = source[start : start + step], target[start : start + step]
        with lane(index) as mine:
            if is_device_array(into):
                into[...] = mine.upload(piece, piece.dtype)
            else:
                mine.download(piece, into)

    finish()  # the lanes' streams do not wait for the caller's
    for _ in in_threads(move, range(0, source.size, step), lanes):
        pass


def upload(values: np.ndarray) -> Array:
    """``to_device`` for a large host array."""
    source = to_host(values, values.dtype.newbyteorder("="))
    target = xp().empty(source.shape, source.dtype)
    _copy(source.ravel(), target.ravel())
    return target


def download(values: Array, into: np.ndarray | None = None) -> np.ndarray:
    """``to_host`` for a large device array; or into a contiguous one of its size and type."""
    target = np.empty(values.shape, values.dtype) if into is None else into
    if values.nbytes <= 2 * LEAST_PIECE_BYTES and not SIMULATED:
        values.get(out=target.reshape(values.shape))
    else:
        _copy(to_device(values).ravel(), target.ravel())
    return target
