"""Recomputes the ends of each row pass by pass, with the mode applied before every pass."""

from typing import Any

from numba import cuda, int32, int64, uint64

from study import gpu
from study.filtering.model import Ends, extend
from study.gpu.maths import fma

MOST_THREADS = 1024
HELD = 5  # weights kept in registers: short ones come with many passes, each waiting on the last


@gpu.kernel(launch_bounds=MOST_THREADS)
def redo_ends(
    source: Any, target: Any, edge: Any, ends: Ends, weights: Any, left: int, passes: int
) -> None:
    """A block for each end, and a thread for each value of that end once extended.

    A thread beyond the end repeats the sum of the value that it stands for, so the extension
    needs no step of its own. The piece's inner end is treated as a true one, and is not stored.
    """
    n, inner, mode, cval = edge
    cells, thread = cuda.shared.array(0, source.dtype), int64(cuda.threadIdx.x)
    row, is_tail = int64(cuda.blockIdx.x) >> 1, cuda.blockIdx.x & 1
    first = (row // inner * n + (n - ends.length if is_tail else 0)) * inner + row % inner
    i = extend(thread - left, ends.length, mode)
    value = source[first + i * inner] if i >= 0 else cval
    held, taps = cuda.local.array(HELD, source.dtype), int32(len(weights))
    for k in range(HELD):
        held[k] = weights[min(k, taps - 1)]
    half = 0
    for _ in range(passes):
        half = cuda.blockDim.x - half  # two halves take turns, so one barrier a pass is enough
        cells[uint64(half + thread)] = value
        cuda.syncthreads()
        if i >= 0:
            value = held[0] * cells[uint64(half + i)]
            for k in range(1, HELD):
                value = fma(held[k], cells[uint64(half + i + k)], value) if k < taps else value
            for k in range(HELD, taps):
                value = fma(weights[uint64(k)], cells[uint64(half + i + k)], value)
    if i == thread - left >= 0 and (i >= ends.length - ends.tail if is_tail else i < ends.head):
        target[first + i * inner] = value
