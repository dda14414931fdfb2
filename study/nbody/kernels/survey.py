"""Finds the range of the coordinates and masses, from which the host chooses its units."""

import math
from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.warp import warp_max

COLUMNS = 8  # the largest x, y, z and mass, then the largest of each negated


@gpu.inlined
def widen(most: Any, column: int, value: Any) -> None:
    """NaN counts as infinite."""
    most[column] = max(most[column], value if value == value else math.inf)
    most[column + 4] = max(most[column + 4], -value)


@cuda.jit
def survey(x: Any, masses: Any, found: Any) -> None:
    """A block is one warp, and fills a row of ``found``."""
    most = cuda.local.array(8, np.float64)
    for column in range(COLUMNS):
        most[column] = -math.inf
    for i in range(cuda.grid(1), x.size // 3, cuda.gridsize(1)):
        for axis in range(3):
            widen(most, axis, np.float64(x[3 * i + axis]))
        widen(most, 3, np.float64(masses[i]) if masses.size else 0.0)
    mine = 0.0
    for column in range(COLUMNS):
        whole = warp_max(most[column])
        mine = whole if cuda.laneid == column else mine
    if cuda.laneid < COLUMNS:
        found[COLUMNS * cuda.blockIdx.x + cuda.laneid] = mine
