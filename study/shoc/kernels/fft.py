"""512 = 8 × 8 × 8: three passes in registers, and one trip through device memory."""

from typing import Any

import numpy as np
from numba import cuda

from study.gpu.fft import forward, gather, scatter, twiddle

POINTS, THREADS = 512, 64
# Rows of 64 are padded, so that the lanes that cross them meet different banks.
FIRST_PITCH, SECOND_PITCH = 72, 66
SHARED = 8 * FIRST_PITCH
eight = gather(8)


@cuda.jit
def radix8(source: Any, target: Any, roots: Any) -> None:
    """A block transforms one row of the flat ``source``. ``target`` may be the same array."""
    rows = cuda.shared.array(SHARED, source.dtype)
    t = np.uint32(cuda.threadIdx.x)
    high, low, first = t >> 3, t & 7, np.int64(cuda.blockIdx.x) * POINTS + t

    values = twiddle(forward(eight(source, first, THREADS)), roots[t])
    scatter(rows, t, FIRST_PITCH, values)
    cuda.syncthreads()

    values = twiddle(forward(eight(rows, high * FIRST_PITCH + low, 8)), roots[8 * low])
    cuda.syncthreads()  # everyone has read the first exchange before the second overwrites it
    scatter(rows, low * SECOND_PITCH + high, 8, values)
    cuda.syncthreads()

    scatter(target, first, THREADS, forward(eight(rows, t, SECOND_PITCH)))
