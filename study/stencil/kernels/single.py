"""One step a launch. Memory-bound: every step moves the whole state."""

import math
from typing import Any

from numba import cuda, int64, uint32, uint64

from study import gpu
from study.gpu.memory import prefetch
from study.stencil.kernels.summary import include, publish
from study.stencil.model import Coefficients, update

THREADS, BLOCKS = 256, 6  # in a block, and on a multiprocessor


@gpu.kernel(launch_bounds=(THREADS, BLOCKS))
def step(
    e: Any, r: Any, e_next: Any, r_next: Any, last: int, partials: Any, width: int, c: Coefficients
) -> None:
    """Threads stride over the flat grid, keeping count of their column. ``r_next`` may be ``r``."""
    i, stride = cuda.grid(1), cuda.gridsize(1)
    x, shift = int64(uint32(i) % uint32(width)), int64(uint32(stride) % uint32(width))
    peak, squares = e.dtype.type(-math.inf), e.dtype.type(0)
    while i < len(e):
        north = e[uint64(i - width if i >= width else i + width)]
        south = e[uint64(i + width if i + width < len(e) else i - width)]
        west = e[uint64(i - 1 if x > 0 else i + 1)]
        east = e[uint64(i + 1 if x + 1 < width else i - 1)]
        here, spent = e[uint64(i)], r[uint64(i)]
        if i + stride < len(e):
            prefetch(e, i + stride)
            prefetch(r, i + stride)
        here, spent = update(here, spent, north, south, west, east, c)
        e_next[uint64(i)], r_next[uint64(i)] = here, spent
        if last:
            peak, squares = include(peak, squares, here, spent)
        i, x = i + stride, x + shift if x + shift < width else x + shift - width
    if last:
        publish(partials, peak, squares)
