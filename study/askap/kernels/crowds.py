"""Shares a crowded tile among several blocks.

The tile's own block leaves it empty, and queues *parts* of its candidates. A second launch grids
each part into a spare tile, and ``merge`` adds those to the image. Which spares a tile gets varies
from run to run, but the order in which its parts are added does not.
"""

from typing import Any, NamedTuple

from numba import cuda, int32

from study import gpu
from study.askap.kernels.samples import CROWDED
from study.gpu.memory import load2, load4, wide_store
from study.gpu.voting import from_lane
from study.gpu.warp import WARP

FEWEST_PARTS = 3  # a tile is not cut into fewer
IN_FLIGHT = 16  # parts of a pixel that are loaded before any is added


class Load(NamedTuple):
    """How many hits, or candidates, make a part."""

    least: int
    reach: int  # the most tiles that one sample adds to
    parts: int  # the most that there can then be in all


@gpu.inlined
def parts_for(amount: int, load: Load, samples: int) -> int:
    return amount // max(load.least, samples * load.reach // load.parts + 1)


@gpu.inlined
def enlist(tile: int, parts: int, queue: Any, queued: Any, flags: Any) -> None:
    """Add a tile's parts to the queue. Its first warp does it."""
    if cuda.threadIdx.x >= WARP:
        return
    first = 0
    if cuda.laneid == 0:
        first, flags[CROWDED] = cuda.atomic.add(queued, 0, parts), 1
    first = from_lane(0, first)
    for part in range(cuda.laneid, parts, WARP):
        wide_store(queue, 4 * (first + part), (int32(tile), int32(part), int32(parts), int32(0)))


@cuda.jit
def merge(image: Any, spares: Any, queue: Any, queued: Any, shape: Any, extent: Any) -> None:
    """The blocks of a tile's parts share its pixels. Each thread adds all the parts of some."""
    if cuda.blockIdx.x >= queued[0]:
        return
    tile, part, parts, _ = load4(queue, 4 * cuda.blockIdx.x)
    (height, width), threads = extent, cuda.blockDim.x
    across, area, first = (shape[1] + width - 1) // width, height * width, cuda.blockIdx.x - part
    for pixel in range(part * threads + cuda.threadIdx.x, area, parts * threads):
        y, x = tile // across * height + pixel // width, tile % across * width + pixel % width
        if y < shape[0] and x < shape[1]:
            re, im = load2(image, 2 * (y * shape[1] + x))
            terms = cuda.local.array((IN_FLIGHT, 2), image.dtype)
            for done in range(0, parts, IN_FLIGHT):
                for k in range(IN_FLIGHT):
                    spare = first + min(done + k, parts - 1)
                    terms[k, 0], terms[k, 1] = load2(spares, 2 * (spare * area + pixel))
                for k in range(IN_FLIGHT):
                    if done + k < parts:
                        re, im = re + terms[k, 0], im + terms[k, 1]
            wide_store(image, 2 * (y * shape[1] + x), (re, im))
