"""Finds the samples that touch a tile, and keeps them in order.

The sort only brings together the samples whose corners are in one *cell*, which is several tiles
large. A tile's *candidates* are those of the cells nearby, or all of them if there was no sort.
Each warp of the tile's block tests a share, and notes its *hits* in shared memory.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32

from study import gpu
from study.askap.kernels.pixels import touches
from study.askap.kernels.samples import RECORD, Source, read
from study.gpu.voting import ballot, rank
from study.gpu.warp import WARP

WARPS = 8  # in a block
IN_FLIGHT = 4  # candidates that a lane loads before it tests any


class Cells(NamedTuple):
    height: int  # in pixels, and enough that a tile's candidates are in two rows of cells
    width: int
    down: int
    across: int
    first: int  # the bin of the first cell, in this pass


@gpu.inlined
def _cells_near(edge: int, extent: int, size: Any, side: int, count: int) -> Any:
    first, last = uint32(max(edge - size + 1, 0)), uint32(edge + extent - 1)
    return int64(first // uint32(side)), min(int64(last // uint32(side)), count - 1)


@gpu.inlined
def candidates(starts: Any, source: Source, cells: Cells, box: Any, size: Any) -> Any:
    """Two ranges of the samples, for ``place_of``, and how many they hold."""
    if source.step != RECORD:
        return (int32(0), int32(source.samples), int32(0)), source.samples
    (top, left), (height, width) = box
    upper, lower = _cells_near(top, height, size, cells.height, cells.down)
    west, east = _cells_near(left, width, size, cells.width, cells.across)
    one, other = cells.first + upper * cells.across, cells.first + lower * cells.across
    start, second = starts[one + west], starts[other + west]
    length, more = starts[one + east + 1] - start, starts[other + east + 1] - second
    total = length + more if lower > upper else length
    return (start, int32(length), int32(second - length)), total


@gpu.inlined
def place_of(candidate: Any, ranges: Any) -> Any:
    start, length, offset = ranges
    return int32(candidate + (start if int32(candidate) < length else offset))


@gpu.inlined
def share_of(start: int, stop: int) -> Any:
    """How many candidates each warp tests."""
    return int32((stop - start + WARPS - 1) // WARPS)


@gpu.inlined
def sift(lists: Any, where: Any, start: int, stop: int, box: Any, size: Any) -> Any:
    """Note which of these candidates touch the box, as offsets from ``start``, and count them."""
    (hits, counts), (words, source, ranges), ((top, left), extent) = lists, where, box
    warp, share = uint32(cuda.threadIdx.x) >> 5, share_of(start, stop)
    first, found = int32(warp * share), int32(0)
    end, mine = int32(min(first + share, stop - start)), first
    corners = cuda.local.array((IN_FLIGHT, 2), int32)
    while first < end:
        for k in range(IN_FLIGHT):
            offset = min(int32(first + k * WARP + cuda.laneid), int32(end - 1))
            sample = read(words, source, place_of(start + offset, ranges))
            corners[k, 0], corners[k, 1] = sample[0], sample[1]
        for k in range(IN_FLIGHT):
            offset = int32(first + k * WARP + cuda.laneid)
            hit = touches(top - corners[k, 0], left - corners[k, 1], extent, size) & (offset < end)
            votes = ballot(hit)
            if hit:
                hits[uint32(mine + found + rank(votes))] = offset
            found = int32(found + cuda.popc(votes))
        first = int32(first + IN_FLIGHT * WARP)
    if cuda.laneid == 0:
        counts[warp] = found
    cuda.syncthreads()  # every warp reads every other's hits
    total = 0
    for other in range(WARPS):
        total += counts[other]
    return int32(total)


@gpu.inlined
def hit_number(n: Any, lists: Any, start: int, stop: int) -> Any:
    """The candidate that was the block's nth hit."""
    (hits, counts), at, before, share = lists, n, int32(0), share_of(start, stop)
    for warp in range(1, WARPS):
        before = int32(before + counts[warp - 1])
        if n >= before:
            at = int32(warp * share + n - before)
    return start + hits[uint32(at)]
