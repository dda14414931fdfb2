"""Gridding a small job in one launch: a block holds a patch, and its warps share the samples.

Such a job is over when its longest chain of loads is. So the patches are small, and a warp has
several samples in flight.
"""

from typing import Any

from numba import cuda, int32, int64

from study import gpu
from study.askap.kernels.pixels import accumulate, clear, fetch, store, touches
from study.askap.kernels.samples import Source, audit, read
from study.gpu.memory import load2
from study.gpu.voting import ballot, from_lane, next_lane
from study.gpu.warp import WARP

SIDE, ROWS = 8, 2  # of a patch, and those of which a lane holds a pixel
PITCH = (SIDE // ROWS, SIDE)
MOST_WARPS, IN_FLIGHT = 16, 4


@gpu.inlined
def visit(pixels: Any, votes: Any, held: Any, inputs: Any) -> Any:
    """Add the next few of the samples that the lanes hold. Returns the votes that are left."""
    (my_y, my_x, stamp, number), (values, table, size), lane = held, inputs, cuda.laneid
    weights = cuda.local.array((IN_FLIGHT, ROWS, 1, 2), table.dtype)
    factors = cuda.local.array((IN_FLIGHT, 2), table.dtype)
    points = cuda.local.array((IN_FLIGHT, 2), int32)
    for k in range(IN_FLIGHT):
        missing = votes == 0
        source, votes = next_lane(votes)
        y, x = from_lane(source, my_y) + lane // SIDE, from_lane(source, my_x) + lane % SIDE
        y, x = int32(size if missing else y), int32(x)  # row `size` is off the stamp
        points[k, 0], points[k, 1] = y, x
        factors[k, 0], factors[k, 1] = load2(values, 2 * int64(from_lane(source, number)))
        fetch(weights[k], PITCH, table, from_lane(source, stamp), y, x, size)
    for k in range(IN_FLIGHT):
        accumulate(pixels, PITCH, weights[k], factors[k], points[k, 0], points[k, 1], size)
    return votes


@gpu.kernel(launch_bounds=WARP * MOST_WARPS)
def grid_patches(
    values: Any,
    rows: Any,
    cols: Any,
    stamps: Any,
    table: Any,
    image: Any,
    flags: Any,
    source: Source,
    size: Any,
    shape: tuple[int, int],
) -> None:
    words, lane, warp = (rows, cols, stamps), cuda.laneid, cuda.threadIdx.x // WARP
    across = (shape[1] + SIDE - 1) // SIDE
    top, left = cuda.blockIdx.x // across * SIDE, cuda.blockIdx.x % across * SIDE
    pixels = cuda.local.array((ROWS, 1, 2), image.dtype)
    clear(pixels)
    for first in range(warp * WARP, source.samples, cuda.blockDim.x):
        row, col, stamp, number = read(words, source, min(first + lane, source.samples - 1))
        y, x = int32(top - row), int32(left - col)
        votes = ballot(touches(y, x, (SIDE, SIDE), size) & (first + lane < source.samples))
        while votes:
            votes = visit(pixels, votes, (y, x, stamp, number), (values, table, size))
    audit(words, source, flags)

    sums = cuda.shared.array((MOST_WARPS, ROWS, 2, WARP), image.dtype)
    for j in range(ROWS):
        sums[warp, j, 0, lane], sums[warp, j, 1, lane] = pixels[j, 0, 0], pixels[j, 0, 1]
    cuda.syncthreads()  # the first warp must not read a sum before it is written
    if warp == 0:
        for other in range(1, cuda.blockDim.x // WARP):
            for j in range(ROWS):
                pixels[j, 0, 0] += sums[other, j, 0, lane]
                pixels[j, 0, 1] += sums[other, j, 1, lane]
        store(pixels, PITCH, image, shape, top + lane // SIDE, left + lane % SIDE)
