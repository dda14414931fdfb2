"""Recomputes the ends of each row pass by pass, with the mode applied before every pass."""

from typing import Any

from numba import cuda, int64, uint64

from study import gpu
from study.filtering.model import Ends, extend
from study.gpu.maths import fma

MOST_THREADS = 1024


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
    half = 0
    for _ in range(passes):
        half = cuda.blockDim.x - half  # two halves take turns, so one barrier a pass is enough
        cells[uint64(half + thread)] = value
        cuda.syncthreads()
        if i >= 0:
            value, k = weights[0] * cells[uint64(half + i)], 1
            while k < len(weights):
                value, k = fma(weights[uint64(k)], cells[uint64(half + i + k)], value), k + 1
    if i == thread - left >= 0 and (i >= ends.length - ends.tail if is_tail else i < ends.head):
        target[first + i * inner] = value
