"""Fast copies between ordinary host arrays and the current GPU.

A card reaches only pinned memory, and the driver fills and empties that on one core, several times
slower than the bus. Here porters share that work, in a *window* of pinned memory that is kept.
Results are never left in one: CuPy would then upload them later than its callers expect.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study.gpu.arrays import Array, is_device_array, to_device, to_host, xp
from study.gpu.bus import porters
from study.gpu.bus.mapped import Mapped, mapped
from study.gpu.bus.transfer import current_queue, finish
from study.gpu.jit import SIMULATED
from study.gpu.streams import transfer

THROUGH_BYTES = 8 << 20  # the most for ``through``, beyond which overlapping pieces is faster
LEAST_BYTES = 3 << 18  # the driver is as quick with less
WHOLE_BYTES = 64 << 20  # the most for one thread to send, work on and fetch, with no overlap
PIECES, LEAST_PIECE_BYTES, MOST_PIECE_BYTES = 4, 2 << 20, 16 << 20

_idle: dict[int, list[Mapped]] = defaultdict(list)


class Window:
    """At least so many pinned bytes. If an error keeps it open, it is never used again."""

    def __init__(self, size: int):
        self.idle = _idle[current_queue()[0]]
        with contextlib.suppress(IndexError):
            self.pinned = self.idle.pop()
            if self.pinned.host.size >= size:
                return
        self.pinned = mapped((1 << (size - 1).bit_length(),), np.uint8)

    def view(self, shape: tuple[int, ...], dtype: Any, start: int = 0) -> Mapped:
        """An array that begins at this byte."""
        host = np.ndarray(shape, dtype, self.pinned.host, start)
        if SIMULATED:
            return Mapped(host, host)
        memory = self.pinned.device.data
        return Mapped(host, xp().ndarray(shape, dtype, memory + start if start else memory))

    def hold(self, arrays: Sequence[np.ndarray]) -> list[Array]:
        """Copies of the arrays, as kernels see them. Each takes its ``room``."""
        views, start = [], 0
        for array in arrays:
            here, there = self.view(array.shape, array.dtype, start)
            porters.copy(here, array)
            views.append(there)
            start += room(array.nbytes)
        return views

    def close(self) -> None:
        """Give it back, once the GPU has finished with it."""
        self.idle.append(self.pinned)


def room(size: int) -> int:
    """The bytes that an array takes in a window, where the next must be aligned."""
    return size + -size % 256


def through(
    work: Callable[[Array, Array], None],
    values: np.ndarray,
    dtype: np.dtype[Any],
    into: np.ndarray,
    part: Any = ...,
    *,
    in_place: bool = False,
) -> np.ndarray:
    """Have ``work(source, target)`` read a host array and write one like it, and keep a part.

    Both lie in a window, so the kernels' own loads and stores cross the bus, in both directions at
    once.
    """
    size = room(values.size * dtype.itemsize)
    window = Window(size if in_place else 2 * size)
    source = window.view(values.shape, dtype)
    target = source if in_place else window.view(values.shape, dtype, size)
    porters.copy(source.host, values)
    try:
        work(source.device, target.device)
    finally:
        finish()
    porters.copy(into, target.host[part])
    window.close()
    return into


def _relay(on_host: np.ndarray, on_card: Array, upward: bool) -> None:
    """Copy between contiguous arrays in pieces, which take the two halves of a window by turns.

    One piece crosses the bus while the porters carry its neighbour.
    """
    size, (here, there) = on_host.nbytes, (a.reshape(-1).view(np.uint8) for a in (on_host, on_card))
    step = min(max(-(-size // PIECES), LEAST_PIECE_BYTES), MOST_PIECE_BYTES, size)
    window, waiting = Window(min(2 * step, size)), None
    for start in range(0, size, step):
        piece, at = here[start : start + step], start % (2 * step)
        half, part = window.pinned.host[at : at + piece.size], there[start : start + step]
        if upward:
            porters.share(half, piece)
        if start:
            finish()
        transfer(*((part, half) if upward else (half, part)))
        if waiting:
            porters.share(*waiting)
        waiting = None if upward else (piece, half)
    finish()
    if waiting:
        porters.share(*waiting)
    window.close()


def _suits(values: Array) -> bool:
    return values.nbytes >= LEAST_BYTES and porters.would_help(values.nbytes)


def upload(values: Array, dtype: Any = None) -> Array:
    """``to_device``, at the speed of the bus. The card converts a very large array's type."""
    if is_device_array(values):
        return to_device(values, dtype)
    as_it_is = values.nbytes > MOST_PIECE_BYTES and values.dtype.char not in "gG"
    source = to_host(values, values.dtype.newbyteorder("=") if as_it_is or dtype is None else dtype)
    target = xp().ndarray(source.shape, source.dtype)
    if _suits(source):
        _relay(source, target, upward=True)
    else:  # `asarray` takes several times as long over a small array
        transfer(target, source)
    return to_device(target, dtype) if as_it_is else target


def download(values: Array, into: np.ndarray | None = None) -> np.ndarray:
    """``to_host`` for a device array; or into a contiguous one of its size and type."""
    source = to_device(values)
    target = np.empty(source.shape, source.dtype) if into is None else into
    if not _suits(source):
        transfer(target, source)
        finish()
    else:
        _relay(target, source, upward=False)
    return target


def moved(values: Array, to_gpu: bool) -> Array:
    """The values on the GPU, or else on the host. They are copied only to cross over."""
    if is_device_array(values) == to_gpu:
        return values
    return to_device(values) if to_gpu else download(values)


def fetching(arrays: Sequence[Array]) -> Callable[[], list[np.ndarray]]:
    """Queue the small contiguous device arrays' downloads, so that one wait serves them all.

    The function that is returned waits, and gives every array on the host.
    """
    starts, size = {}, 0
    for i, array in enumerate(arrays):
        if is_device_array(array) and 0 < array.nbytes < LEAST_BYTES:
            starts[i], size = size, size + room(array.nbytes)
    window = Window(size)
    for i, start in starts.items():
        arrays[i].data.copy_to_host_async(window.pinned.device.data.ptr + start, arrays[i].nbytes)

    def collect() -> list[np.ndarray]:
        finish()
        found = [
            np.ndarray(each.shape, each.dtype, window.pinned.host, starts[i]).copy()
            if i in starts
            else None
            for i, each in enumerate(arrays)
        ]
        window.close()
        return [moved(a, False) if b is None else b for a, b in zip(arrays, found, strict=True)]

    return collect
