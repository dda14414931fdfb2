"""Gridding a small job in one launch: a block holds a patch, and its warps share the samples.

Such a job is over when its longest chain of loads is. So the patches are small, and a warp has
several samples in flight.
"""

from typing import Any

from numba import cuda, int32, int64

from study import gpu
from study.askap.kernels.pixels import ACROSS, DOWN, accumulate, clear, fetch, in_warp, touches
from study.askap.kernels.samples import Source, audit, read
from study.gpu.memory import load2, wide_store
from study.gpu.voting import ballot, from_lane, next_lane
from study.gpu.warp import WARP

SIDE = ACROSS  # of a patch
ROWS = SIDE // DOWN  # of which a lane holds a pixel
MOST_WARPS, IN_FLIGHT = 16, 4


@gpu.inlined
def visit(pixels: Any, votes: Any, held: Any, inputs: Any) -> Any:
    """Add the next few of the samples that the lanes hold. Returns the votes that are left."""
    (y, x, stamp, number), (values, table, size) = held, inputs
    weights = cuda.local.array((IN_FLIGHT, ROWS, 1, 2), table.dtype)
    factors = cuda.local.array((IN_FLIGHT, 2), table.dtype)
    points = cuda.local.array((IN_FLIGHT, 2), int32)
    for k in range(IN_FLIGHT):
        missing = votes == 0
        other, votes = next_lane(votes)
        top, left = from_lane(other, y), from_lane(other, x)
        points[k, 0], points[k, 1] = point = in_warp(
            size if missing else top, left
        )  # off the stamp
        factors[k, 0], factors[k, 1] = load2(values, 2 * int64(from_lane(other, number)))
        clear(weights[k])
        fetch(weights[k], table, from_lane(other, stamp), point, size)
    for k in range(IN_FLIGHT):
        accumulate(pixels, weights[k], factors[k], points[k], size)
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
    top, left = cuda.blockIdx.y * SIDE, cuda.blockIdx.x * SIDE
    pixels = cuda.local.array((ROWS, 1, 2), image.dtype)
    clear(pixels)
    for first in range(warp * WARP, source.samples, cuda.blockDim.x):
        row, col, stamp, number = read(words, source, min(first + lane, source.samples - 1))
        y, x = int32(top - row), int32(left - col)
        votes = ballot(touches(y, x, SIDE, size) & (first + lane < source.samples))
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
        y, x = in_warp(top, left)
        for j in range(ROWS):
            if y + j * DOWN < shape[0] and x < shape[1]:
                at = 2 * ((y + j * DOWN) * shape[1] + x)
                wide_store(image, at, (pixels[j, 0, 0], pixels[j, 0, 1]))
