"""Shares a crowded tile among several blocks.

A census counts each tile's hits. For a crowded one it notes none, and queues equal *parts* of them.
Further blocks grid each part into a spare tile, and ``merge`` adds those to the image. Which spares
a tile gets varies from run to run, but the order in which its parts are added does not.

The census's *book* starts with the length of each pass's queue. Then each pass has a page: its
queue, with four words for a part, and its tiles' hits.
"""

from typing import Any, NamedTuple

from numba import cuda, float32, int32, uint32

from study import gpu
from study.askap.kernels import sifting
from study.askap.kernels.pixels import corner_of
from study.askap.kernels.sifting import HEIGHT, MOST_PASSES, THREADS, WARPS, WIDTH, Search
from study.gpu.division import Divisor, quotient
from study.gpu.memory import load2, load4, wide_store
from study.gpu.voting import from_lane
from study.gpu.warp import WARP

AREA = HEIGHT * WIDTH
IN_FLIGHT = 16  # parts of a pixel that are loaded before any is added


class Page(NamedTuple):
    """In words."""

    queue: int
    length: int  # a multiple of four


@gpu.inlined
def _entry(page: Page, turn: Any, part: Any) -> Any:
    return uint32(MOST_PASSES + turn * page.length + 4 * part)


@gpu.inlined
def _count(page: Page, turn: Any, tile: Any) -> Any:
    return uint32(MOST_PASSES + turn * page.length + page.queue + tile)


@cuda.jit
def census(
    marks: Any, starts: Any, book: Any, search: Search, page: Page, crowd: int, least: Divisor
) -> None:
    """A block takes a tile in a pass. From ``crowd`` hits, it cuts parts of ``least`` or more."""
    tile, turn = cuda.blockIdx.x, cuda.blockIdx.y
    among = sifting.candidates(corner_of(tile, search.across, HEIGHT, WIDTH), search, starts, turn)
    hits = sifting.count_hits(marks, search.bands, among)
    if cuda.threadIdx.x == 0:
        book[_count(page, turn, tile)] = hits if hits < crowd else 0
    if cuda.threadIdx.x < WARP and hits >= crowd:
        parts = int32(quotient(hits, least))
        first = from_lane(0, cuda.atomic.add(book, turn, parts) if cuda.laneid == 0 else 0)
        for part in range(cuda.laneid, parts, WARP):
            wide_store(book, _entry(page, turn, first + part), (tile, part, parts, hits))


@gpu.inlined
def assignment(book: Any, page: Page, turn: Any, tiles: Any) -> Any:
    """This block's tile, how many of its hits to skip and to take, and whether they are a part.

    The parts come first, since they take longest. A block beyond the last tile gets −1 hits.
    """
    tile = int32(cuda.blockIdx.x - book[uint32(turn)])
    if tile >= 0:
        return tile, int32(0), book[_count(page, turn, tile)] if tile < tiles else int32(-1), False
    tile, part, parts, hits = load4(book, _entry(page, turn, cuda.blockIdx.x))
    each, extra = uint32(hits) // uint32(parts), int32(uint32(hits) % uint32(parts))
    skip = int32(int32(each) * part + min(part, extra))
    return tile, skip, int32(int32(each) + (part < extra)), True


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
def merge(
    image: Any, spares: Any, book: Any, turn: int, page: Page, shape: Any, across: Divisor
) -> None:
    """The blocks of a tile's parts share its pixels. If there are many, warps share the parts."""
    sums, thread = cuda.shared.array((2, THREADS), image.dtype), cuda.threadIdx.x
    if cuda.blockIdx.x >= book[turn]:
        return
    tile, part, parts, _ = load4(book, _entry(page, turn, cuda.blockIdx.x))
    top, left = corner_of(tile, across, HEIGHT, WIDTH)
    ways = WARPS if parts >= AREA // WARP else 1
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
