"""One step a launch. Memory-bound: every step moves the whole state."""

import math
from typing import Any

from numba import cuda, uint32, uint64

from study import gpu
from study.stencil.kernels.summary import include, publish
from study.stencil.model import Coefficients, update

THREADS, BLOCKS = 256, 8  # in a block, and on a multiprocessor


@gpu.kernel(launch_bounds=(THREADS, BLOCKS))
def step(
    e: Any, r: Any, e_next: Any, r_next: Any, last: int, partials: Any, width: int, c: Coefficients
) -> None:
    """Threads stride over the flat grid, keeping count of their column. ``r_next`` may be ``r``.

    Indices keep the type of ``width``, since Numba would widen them to 64 bits.
    """
    index = type(width)
    i, stride, cells = index(cuda.grid(1)), index(cuda.gridsize(1)), index(len(e))
    x, shift = index(uint32(i) % uint32(width)), index(uint32(stride) % uint32(width))
    peak, squares = e.dtype.type(-math.inf), e.dtype.type(0)
    while i < cells:
        above, below = index(i - width), index(i + width)
        north = e[uint64(above if above >= 0 else below)]
        south = e[uint64(below if below < cells else above)]
        west = e[uint64(index(i - 1 if x > 0 else i + 1))]
        east = e[uint64(index(i + 1 if index(x + 1) < width else i - 1))]
        excited, spent = update(e[uint64(i)], r[uint64(i)], north, south, west, east, c)
        e_next[uint64(i)], r_next[uint64(i)] = excited, spent
        if last:
            peak, squares = include(peak, squares, excited, spent)
        i, x = index(i + stride), index(x + shift)
        x = x if x < width else index(x - width)
    if last:
        publish(partials, peak, squares)
