"""Shares a crowded tile among several blocks.

The tile's own block leaves it empty, and queues equal *parts* of its hits. A second launch grids
each part into a spare tile, and ``merge`` adds those to the image. Which spares a tile gets varies
from run to run, but the order in which its parts are added does not.
"""

from typing import Any

from numba import cuda, float32, int32, uint32

from study import gpu
from study.askap.kernels.samples import CROWDED
from study.askap.kernels.sifting import HEIGHT, THREADS, WARPS, WIDTH
from study.gpu.division import Divisor, quotient
from study.gpu.memory import load2, load4, wide_store
from study.gpu.voting import from_lane
from study.gpu.warp import WARP

AREA = HEIGHT * WIDTH
IN_FLIGHT = 16  # parts of a pixel that are loaded before any is added


@gpu.inlined
def corner_of(tile: Any, across: Divisor) -> Any:
    down = quotient(tile, across)
    return int32(down * HEIGHT), int32((tile - down * across.value) * WIDTH)


@gpu.inlined
def hand_over(tile: Any, hits: Any, parts: Any, queue: Any, queued: Any, flags: Any) -> None:
    """Queue the parts of a tile."""
    if cuda.threadIdx.x < WARP:
        first = 0
        if cuda.laneid == 0:
            first, flags[CROWDED] = cuda.atomic.add(queued, 0, parts), 1
        first = from_lane(0, first)
        for part in range(cuda.laneid, int32(parts), WARP):
            entry = int32(tile), int32(part), int32(parts), hits
            wide_store(queue, 4 * (first + part), entry)


@gpu.inlined
def take_over(queue: Any) -> Any:
    """This block's tile, how many of its hits come before the block's part, and how many in it."""
    tile, part, parts, hits = load4(queue, 4 * cuda.blockIdx.x)
    each, extra = uint32(hits) // uint32(parts), int32(uint32(hits) % uint32(parts))
    return tile, int32(int32(each) * part + min(part, extra)), int32(int32(each) + (part < extra))


@gpu.inlined
def _sum_parts(spares: Any, at: int, count: Any) -> Any:
    """The sum of one pixel over some consecutive spares."""
    terms = cuda.local.array((IN_FLIGHT, 2), spares.dtype)
    re = im = float32(0)  # widens with the data
    while count > 0:
        for k in range(IN_FLIGHT):
            terms[k, 0] = terms[k, 1] = 0
            if count > k:
                terms[k, 0], terms[k, 1] = load2(spares, 2 * (at + k * AREA))
        for k in range(IN_FLIGHT):
            re, im = re + terms[k, 0], im + terms[k, 1]
        at, count = at + IN_FLIGHT * AREA, int32(count - IN_FLIGHT)
    return re, im


@cuda.jit
def merge(image: Any, spares: Any, queue: Any, queued: Any, shape: Any, across: Divisor) -> None:
    """The blocks of a tile's parts share its pixels. If there are many, warps share the parts."""
    sums, thread = cuda.shared.array((2, THREADS), image.dtype), cuda.threadIdx.x
    if cuda.blockIdx.x >= queued[0]:
        return
    tile, part, parts, _ = load4(queue, 4 * cuda.blockIdx.x)
    (top, left), ways = corner_of(tile, across), WARPS if parts >= AREA // WARP else 1
    abreast, each = THREADS // ways, (parts + ways - 1) // ways
    done = thread // abreast * each
    for pixel in range(part * abreast + thread % abreast, AREA, parts * abreast):
        at = (cuda.blockIdx.x - part + done) * AREA + pixel
        re, im = _sum_parts(spares, at, int32(min(each, parts - done)))
        if ways > 1:  # and there is then only one turn of this loop
            sums[0, thread], sums[1, thread] = re, im
            cuda.syncthreads()  # the first warp must not read a sum before it is written
            if thread >= WARP:
                return
            for other in range(thread + WARP, THREADS, WARP):
                re, im = re + sums[0, other], im + sums[1, other]
        y, x = top + pixel // WIDTH, left + pixel % WIDTH
        if y < shape[0] and x < shape[1]:
            earlier = load2(image, 2 * (y * shape[1] + x))
            wide_store(image, 2 * (y * shape[1] + x), (earlier[0] + re, earlier[1] + im))
