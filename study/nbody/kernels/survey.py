"""Finds the range of the coordinates and masses, from which the host chooses its units."""

import math
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.warp import WARP, warp_max

THREADS = 16 * WARP
COLUMNS = 8  # the largest x, y, z and mass, then the largest of each negated


@gpu.inlined
def widen(most: Any, column: int, value: Any) -> None:
    """NaN counts as infinite."""
    most[column] = max(most[column], value if value == value else math.inf)
    most[column + 4] = max(most[column + 4], -value)


@cuda.jit
def survey(x: Any, masses: Any, found: Any) -> None:
    """A block fills a row of ``found``."""
    most, by_warp = cuda.local.array(8, np.float64), cuda.shared.array((16, 8), np.float64)
    for column in range(COLUMNS):
        most[column] = -math.inf
    for i in range(cuda.grid(1), x.size // 3, cuda.gridsize(1)):
        for axis in range(3):
            widen(most, axis, np.float64(x[3 * i + axis]))
        widen(most, 3, np.float64(masses[i]) if masses.size else 0.0)
    for column in range(COLUMNS):
        by_warp[cuda.threadIdx.x // WARP, column] = warp_max(most[column])
    cuda.syncthreads()
    if cuda.threadIdx.x < COLUMNS:
        mine = -math.inf
        for warp in range(cuda.blockDim.x // WARP):
            mine = max(mine, by_warp[warp, cuda.threadIdx.x])
        found[COLUMNS * cuda.blockIdx.x + cuda.threadIdx.x] = mine


@cuda.jit
def weigh(masses: Any, weights: Any, unit: float) -> None:
    i = cuda.grid(1)
    if i < masses.size:
        weights[i] = masses[i] / unit
