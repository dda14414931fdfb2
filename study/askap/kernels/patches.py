"""Gridding a small job in one launch: a block holds a patch, and its warps share the samples.

Such a job is over when its longest chain of loads is. So the patches are small, and a warp has
several samples in flight.
"""

from typing import Any

from numba import cuda, int32

from study import gpu
from study.askap.kernels.pixels import ACROSS, DOWN, clear, store, touches, visiting
from study.askap.kernels.samples import Source, audit, read
from study.gpu.voting import ballot
from study.gpu.warp import WARP

SIDE = ACROSS  # of a patch
ROWS = SIDE // DOWN  # of which a lane holds a pixel
MOST_WARPS = 16
visit = visiting(SIDE)


@gpu.inlined
def fill_patch(image: Any, corner: Any, inputs: Any, source: Source, size: Any, shape: Any) -> None:
    """A whole block looks at every sample, and writes the patch."""
    (values, words, table), lane, warp = inputs, cuda.laneid, cuda.threadIdx.x // WARP
    pixels = cuda.local.array((ROWS, 1, 2), image.dtype)
    clear(pixels)
    for first in range(warp * WARP, source.samples, cuda.blockDim.x):
        row, col, stamp, number = read(words, source, min(first + lane, source.samples - 1))
        y, x = int32(corner[0] - row), int32(corner[1] - col)
        votes = ballot(touches(y, x, SIDE, size) & (first + lane < source.samples))
        visit(pixels, votes, (y, x, stamp, number), values, table, size)

    sums = cuda.shared.array((MOST_WARPS, ROWS, 2, WARP), image.dtype)
    for j in range(ROWS):
        sums[warp, j, 0, lane], sums[warp, j, 1, lane] = pixels[j, 0, 0], pixels[j, 0, 1]
    cuda.syncthreads()  # the first warp must not read a sum before it is written
    if warp == 0:
        for other in range(1, MOST_WARPS):
            if other * WARP < cuda.blockDim.x:
                for j in range(ROWS):
                    pixels[j, 0, 0] += sums[other, j, 0, lane]
                    pixels[j, 0, 1] += sums[other, j, 1, lane]
        store(pixels, image, corner, shape)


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
    words = rows, cols, stamps
    corner = int32(cuda.blockIdx.y * SIDE), int32(cuda.blockIdx.x * SIDE)
    audit(words, source, flags)
    fill_patch(image, corner, (values, words, table), source, size, shape)
