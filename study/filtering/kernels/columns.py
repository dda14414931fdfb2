"""One stage along an axis that is not the contiguous one.

Neighbouring threads take neighbouring columns, so their loads coalesce with no shared memory.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint64

from study import gpu
from study.filtering.kernels.runs import CHUNK, add_taps, read_run
from study.gpu.jit import Kernel

RUN = 16
WINDOW = RUN + CHUNK - 1
THREADS = 128


@gpu.inlined
def load_window(column: Any, first: int, count: int, edge: Any, window: Any) -> None:
    """Values ``first`` to ``first + count`` of a column, whose values lie ``inner`` apart.

    ``beyond`` lists what stands at the ``left`` positions before the column, and then after it.
    """
    n, inner, left, beyond, cval = edge
    if 0 <= first <= n - count:
        for k in range(WINDOW):
            window[k] = column[uint64((first + k) * inner)] if k < RUN or k < count else cval
        return
    for k in range(WINDOW):
        i = first + k
        if uint64(i) >= uint64(n):
            i = beyond[uint64(i + left - (n if i > 0 else 0))]
        window[k] = column[uint64(i * inner)] if (i >= 0) & (k < count) else cval


@cache
def columns(itemsize: int) -> Kernel:
    """A kernel with a thread for each run of results down each column."""
    read = read_run(itemsize)

    @gpu.kernel(launch_bounds=(THREADS, 4 if itemsize == 4 else 3))
    def descend(source: Any, target: Any, edge: Any, weights: Any, taps: int) -> None:
        sums, window = cuda.local.array(RUN, source.dtype), cuda.local.array(WINDOW, source.dtype)
        chunk = cuda.local.array(CHUNK, source.dtype)
        n, inner, left = edge[:3]
        thread, runs = int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x, (n + RUN - 1) // RUN
        band = int64(uint64(thread) // uint64(inner))
        plane = int64(uint64(band) // uint64(runs))
        top, first = plane * n * inner + thread - band * inner, (band - plane * runs) * RUN
        if top >= source.size:
            return
        for i in range(RUN):
            sums[i] = 0
        for done in range(0, taps, CHUNK):
            count = min(CHUNK, taps - done)
            load_window(source[top:], first + done - left, RUN + count - 1, edge, window)
            read(weights, done, chunk)
            add_taps((sums, window, chunk, int32(count)))
        for i in range(RUN):
            if first + i < n:
                target[uint64(top + (first + i) * inner)] = sums[i]

    return descend
