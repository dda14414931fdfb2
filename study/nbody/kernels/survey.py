"""Finds the range of the coordinates and masses, from which the host chooses its units."""

import math
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.warp import warp_max

LOADS = 8  # values that a thread fetches before it looks at the first


@gpu.inlined
def extremes(values: Any) -> Any:
    """The largest value and the largest negated one, over this warp's share. NaN is infinite."""
    up = down = -math.inf
    for start in range(cuda.grid(1), values.size, LOADS * cuda.gridsize(1)):
        for k in range(LOADS):
            value = np.float64(values[min(start + k * cuda.gridsize(1), values.size - 1)])
            up, down = max(up, value if value == value else math.inf), max(down, -value)
    return warp_max(up), warp_max(down)


@cuda.jit
def survey(x: Any, masses: Any, found: Any) -> None:
    """A block is one warp, and fills a column of ``found``."""
    both = extremes(x) + extremes(masses)
    if cuda.threadIdx.x == 0:
        warp = cuda.blockIdx.x
        found[0, warp], found[1, warp], found[2, warp], found[3, warp] = both
