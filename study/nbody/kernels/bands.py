"""How the triangle of pairs is shared among warps, and how their partial sums are put together.

Bodies are cut into tiles. A row of the triangle is one tile of targets against itself and all
later bodies, taken in chunks of sources. A launch covers a band of rows: their chunks are laid end
to end, and each warp takes an equal share. Every partial sum has a place that only one warp writes,
and they are added in a fixed order, so the result has the same bits on every run. A band has a
bounded number of rows, so memory is linear in N.

The partial sums are planes, one for each axis: first the pulls on a tile, for each warp and each
row that it works on, and then the reactions on the sources, for each row.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numba.extending import register_jitable

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.warp import WARP
from study.nbody.kernels.bodies import Form, check_body, reading, store_checked
from study.nbody.model import add_pull, strength

WARPS = 8  # that share the partial sums of 32 bodies
THREADS = WARPS * WARP
LOADS = 8  # vectors that a thread fetches before it adds the first


class Band(NamedTuple):
    n: int
    first: int  # body
    rows: int
    width: int  # sources in a chunk: 32, or a smaller power of two to share the work more evenly
    longest: int  # chunks in the first row
    shorter: int  # chunks in a tile, by which each row is shorter than the one before
    share: int  # chunks for each warp
    reactions: int  # where they begin among the partial sums
    pitch: int  # the size of one of their planes


@register_jitable
def row_start(row: int, band: Band) -> int:
    """How many chunks the band's earlier rows hold."""
    return row * band.longest - band.shorter * (row * (row - 1) // 2)


@gpu.inlined
def sum_planes(sums: Any, at: int, plane: int, begin: int, end: int) -> Any:
    """This warp's share of the vectors from begin to end, each of which takes three planes."""
    x = y = z = sums.dtype.type(0)
    left, step = np.int32(end - begin - cuda.threadIdx.y), np.uint64(plane)
    place = np.uint64(at + 3 * plane * (begin + cuda.threadIdx.y))
    while left > 0:
        for k in range(LOADS):
            if k * WARPS < left:
                x, y, z = x + sums[place], y + sums[place + step], z + sums[place + step + step]
            place += np.uint64(3 * WARPS) * step
        left = np.int32(left - LOADS * WARPS)
    return x, y, z


@cache
def gathering(form: Form, held: int) -> Kernel:
    """``total(x, weights, sums, frame, band)``, of a band's partial sums for a block's 32 bodies.

    It gives a coordinate, its sum, and whether this thread has one.
    """
    (fetch, offset), real, zero, tile = reading(form), form.real, form.real(0), held * WARP

    @gpu.inlined
    def add_same_lane(pull: Any, x: Any, weights: Any, frame: Any, i: int, n: int) -> Any:
        """The bodies that one lane held together did not meet, or each would have met itself."""
        target = fetch(x, weights, frame, i)
        for k in range((held + WARPS - 1) // WARPS):
            place = k * WARPS + cuda.threadIdx.y
            j = np.uint32(i) // np.uint32(tile) * tile + place * WARP + cuda.threadIdx.x
            source = fetch(x, weights, frame, min(np.uint32(j), np.uint32(n - 1)))
            d = offset(target, source)
            s = strength(d[0], d[1], d[2], frame[0]) * source[3]
            pull = add_pull(pull, d, s if (place < held) & (j < n) & (j != i) else zero)
        return pull

    @gpu.inlined
    def total(x: Any, weights: Any, sums: Any, frame: Any, band: Band) -> Any:
        found = cuda.shared.array((8, 96), real)  # for each warp, a vector for each body
        lane, warp, start = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x * WARP
        at, row = min(start + lane, band.n - 1 - band.first), start // tile
        # As a source, a body has a reaction from each row above its own.
        back = sum_planes(sums, band.reactions + at, band.pitch, 0, min(row, band.rows))
        pull = zero, zero, zero
        if row < band.rows:  # as a target, it has a pull from each warp that worked on its row
            first = np.uint32(row_start(row, band)) // np.uint32(band.share)
            last = np.uint32(row_start(row + 1, band) - 1) // np.uint32(band.share)
            pull = sum_planes(sums, at - row * tile, tile, row + first, row + last + 1)
            pull = add_same_lane(pull, x, weights, frame, band.first + at, band.n)
        for axis in range(3):
            found[warp, 3 * lane + axis] = pull[axis] - back[axis]
        cuda.syncthreads()
        mine, whole = warp * WARP + lane, 0.0
        if warp < 3:
            for k in range(WARPS):
                whole += found[k, mine]
        i = 3 * (band.first + start) + mine
        return i, whole, (warp < 3) & (i < 3 * band.n)

    return total


@cache
def gather(form: Form, held: int) -> Kernel:
    """Add a band's partial sums to the accelerations."""
    total, fetch = gathering(form, held), reading(form)[0]

    @cuda.jit
    def run(
        x: Any,
        weights: Any,
        sums: Any,
        out: Any,
        fault: Any,
        frame: Any,
        band: Band,
        limit: float,
        gain: float,
    ) -> None:
        i, pull, owns = total(x, weights, sums, frame, band)
        if owns:
            store_checked(out, i, gain * pull + (out[i] if band.first else 0.0), fault)
        if cuda.threadIdx.y == 3 and band.first == 0:
            at = min(cuda.blockIdx.x * WARP + cuda.threadIdx.x, band.n - 1)
            check_body(fetch(x, weights, frame, at), weights, at, limit, fault)

    return run
