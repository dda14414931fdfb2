"""What a thread does with its run of consecutive values, which it keeps in registers."""

from functools import cache
from typing import Any

from numba import uint64

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.memory import wide_load, wide_store

CHUNK = 16  # taps applied to a window between two loads of it


@cache
def read_run(itemsize: int) -> Kernel:
    """``read(array, start, values)`` fills a local array, 16 bytes at a time."""
    width = 16 // itemsize
    load = wide_load(width)

    @gpu.inlined
    def read(array: Any, start: int, values: Any) -> None:
        for group in range(len(values) // width):
            loaded = load(array, start + width * group)
            for k in range(width):
                values[uint64(width * group + k)] = loaded[k]

    return read


@cache
def write_run(itemsize: int) -> Kernel:
    """``write(array, start, values)``, the reverse of ``read_run``."""

    @gpu.inlined
    def write_pairs(array: Any, start: int, v: Any) -> None:
        for k in range(0, len(v), 2):
            wide_store(array, start + k, (v[k], v[k + 1]))

    @gpu.inlined
    def write_fours(array: Any, start: int, v: Any) -> None:
        for k in range(0, len(v), 4):
            wide_store(array, start + k, (v[k], v[k + 1], v[k + 2], v[k + 3]))

    return write_pairs if itemsize == 8 else write_fours


@gpu.inlined
def read_spaced(array: Any, start: int, values: Any, step: int) -> None:
    """Fill a local array from values that lie ``step`` apart."""
    for k in range(len(values)):
        values[k] = array[uint64(start + k * step)]


@gpu.inlined
def write_spaced(array: Any, start: int, values: Any, step: int) -> None:
    for k in range(len(values)):
        array[uint64(start + k * step)] = values[k]


@gpu.inlined
def add_tap(k: int, args: Any) -> None:
    """Add tap k's share to every sum. Padding with zero weights instead would spread NaN."""
    sums, window, weights, taps = args
    if k < taps:
        for i in range(len(sums)):
            sums[i] = fma(weights[k], window[i + k], sums[i])


add_taps = gpu.unrolled(CHUNK, add_tap)
