"""How the triangle of pairs is shared among warps, and how their partial sums are put together.

Bodies are cut into tiles of ``held × 32``. A row of the triangle is one tile of targets against
all later bodies, taken in chunks of 32 sources. A launch covers a band of rows: their chunks are
laid end to end, and each warp takes an equal share. Every partial sum has a place that only one
warp writes, and they are added in a fixed order, so the result has the same bits on every run.
A band has a bounded number of rows, so memory is linear in N.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.extending import register_jitable

from study import gpu
from study.gpu.warp import WARP
from study.nbody.kernels.bodies import store_checked

THREADS = 128
LOADS = 16  # partial sums that a thread fetches before it adds the first


class Band(NamedTuple):
    n: int
    held: int  # targets in a lane's registers, and so chunks in a tile
    first: int  # tile
    rows: int
    longest: int  # chunks in the first row
    share: int  # chunks for each warp
    reactions: int  # where they begin among the partial sums, after the pulls on targets


@register_jitable
def row_start(row: int, band: Band) -> int:
    """How many chunks the band's earlier rows hold. Each is a tile shorter than the one before."""
    return row * band.longest - band.held * (row * (row - 1) // 2)


@gpu.inlined
def strided_sum(sums: Any, at: Any, stride: Any, count: Any) -> Any:
    total, at, stride, left = 0.0, np.uint64(at), np.uint64(stride), np.int32(count)
    while left > 0:
        some = sums.dtype.type(0)
        for k in range(LOADS):
            some += sums[at] if k < left else sums.dtype.type(0)
            at += stride
        total, left = total + some, np.int32(left - LOADS)
    return total


@cuda.jit
def gather(sums: Any, out: Any, fault: Any, band: Band, gain: float) -> None:
    """Add a band's partial sums to the accelerations, a thread for each component."""
    i, tile = cuda.grid(1), 3 * WARP * band.held
    at, row = band.first * tile + i, np.int64(np.uint32(i) // np.uint32(tile))
    if at >= out.size:
        return
    # As a source, a body has a reaction from each row above its own.
    pitch, above = 3 * WARP * band.longest, min(row, band.rows)
    total = -strided_sum(sums, band.reactions + i - tile, pitch, above) if above else 0.0
    if row < band.rows:  # as a target, it has a pull from each warp that worked on its row
        first = np.int64(np.uint32(row_start(row, band)) // np.uint32(band.share))
        last = np.int64(np.uint32(row_start(row + 1, band) - 1) // np.uint32(band.share))
        total += strided_sum(sums, first * tile + i, tile, last - first + 1)
    store_checked(out, at, out[at] + gain * total, fault)
