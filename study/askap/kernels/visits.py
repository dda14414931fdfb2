"""How the warps of a block add hits to a tile in shared memory. Each has its own square of it.

The block first puts the hits on a *shelf*, so that each is read from memory only once. There a hit
has a value, and a record: where its corner is in the tile, the same as an index, and its stamp.
Each warp then chooses those that touch its square, and visits them in order.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint8, uint32

from study import gpu
from study.askap.kernels.pixels import ACROSS, DOWN, accumulate, clear, covers, fetch, in_warp
from study.askap.kernels.samples import RECORD, Source, read
from study.askap.kernels.sifting import MOST_HITS, WARPS, WIDTH
from study.askap.model import multiply_add
from study.gpu.jit import Kernel
from study.gpu.memory import load2, load4, wide_store
from study.gpu.voting import ballot, rank
from study.gpu.warp import ALL_LANES, WARP

SIDE = 16  # of a warp's square
HELD = (SIDE // DOWN, SIDE // ACROSS, 2)  # by each lane
PITCH = WIDTH + ACROSS  # of the tile, so that the lanes meet different banks
CHOICES = WARPS * MOST_HITS  # a byte each
IN_FLIGHT = 4  # narrow stamps


@gpu.inlined
def _square() -> Any:
    """The corner of this warp's square."""
    down, across = divmod(uint32(cuda.threadIdx.x) // WARP, WIDTH // SIDE)
    return int32(down * SIDE), int32(across * SIDE)


@gpu.inlined
def shelve(shelf: Any, count: Any, corner: Any, values: Any, words: Any, source: Source) -> None:
    """A thread takes a hit, whose record so far holds its place among the samples."""
    (records, factors), own = shelf, uint32(cuda.threadIdx.x)
    if own < uint32(count):
        row, col, stamp, number = read(words, source, records[uint32(RECORD * own)])
        y, x = int32(row - corner[0]), int32(col - corner[1])
        wide_store(records, uint32(RECORD * own), (y, x, int32(y * PITCH + x), stamp))
        wide_store(factors, uint32(2 * own), load2(values, 2 * int64(number)))
    cuda.syncthreads()  # every warp reads the whole shelf


@gpu.inlined
def _choose(records: Any, count: Any, size: Any) -> Any:
    """The hits that touch this warp's square, and how many there are."""
    lists, (top, left), found = cuda.shared.array(CHOICES, uint8), _square(), int32(0)
    chosen = lists[uint32(cuda.threadIdx.x) // WARP * MOST_HITS :]
    for first in range(int32(0), count, int32(WARP)):
        hit = int32(first + cuda.laneid)
        y, x = load2(records, uint32(RECORD * hit))
        touches = covers(y - top + size - 1, x - left + size - 1, size + SIDE - 1) & (hit < count)
        votes = ballot(touches)
        if touches:
            chosen[uint32(found + rank(votes))] = hit
        found = int32(found + cuda.popc(votes))
    cuda.syncwarp(ALL_LANES)
    return chosen, found


@gpu.inlined
def visit_wide(tile: Any, shelf: Any, count: Any, table: Any, size: Any) -> None:
    """Lanes hold the square's pixels in registers.

    A sample is added one turn after it is fetched, so all its loads are in flight together.
    """
    (records, factors), (top, left) = shelf, _square()
    pixels, weights = cuda.local.array(HELD, table.dtype), cuda.local.array(HELD, table.dtype)
    clear(pixels)
    clear(weights)
    own, point = in_warp(top, left), (size, size)
    value = weights[0, 0, 0], weights[0, 0, 1]
    (chosen, found), done = _choose(records, count, size), uint32(0)
    while done < uint32(found):
        hit, done = int64(chosen[done]), uint32(done + 1)
        y, x, _, stamp = load4(records, RECORD * hit)
        accumulate(pixels, weights, value, point, size)
        point = int32(own[0] - y), int32(own[1] - x)
        fetch(weights, table, stamp, point, size)
        value = load2(factors, 2 * hit)
    accumulate(pixels, weights, value, point, size)
    for j in range(HELD[0]):
        for i in range(HELD[1]):
            at = uint32(2 * ((own[0] + j * DOWN) * PITCH + own[1] + i * ACROSS))
            re, im = load2(tile, at)
            wide_store(tile, at, (re + pixels[j, i, 0], im + pixels[j, i, 1]))


@cache
def visiting_narrow(points: int) -> Kernel:
    """A ``visit`` whose lanes each take so many points of the stamp, since it covers few pixels."""
    loaded, laid, pairs = (IN_FLIGHT, points, 2), (points, 4), (points, 2)

    @gpu.inlined
    def lay_out(own: Any, size: Any) -> None:
        """A lane's points: from the square's corner, in the tile, and in the stamp."""
        top, left = _square()
        for j in range(points):
            point = uint32(j * WARP + cuda.laneid)
            y, x = divmod(point, uint32(size))
            own[j, 0], own[j, 1] = y - top if int32(y) < size else 2 * SIDE, x - left
            own[j, 2], own[j, 3] = y * PITCH + x, point if int32(y) < size else 0

    @gpu.inlined
    def add(tile: Any, shelf: Any, hit: Any, weights: Any, own: Any) -> None:
        """A point off the square goes to the thread's own pixel of the tile's padding."""
        y, x, corner, _ = load4(shelf[0], RECORD * hit)
        value, (row, col) = load2(shelf[1], 2 * hit), divmod(uint32(cuda.threadIdx.x), ACROSS)
        places, sums = cuda.local.array(points, uint32), cuda.local.array(pairs, tile.dtype)
        for j in range(points):
            inside = covers(y + own[j, 0], x + own[j, 1], SIDE)
            places[j] = int32(corner + own[j, 2]) if inside else int32(row * PITCH + WIDTH + col)
            sums[j, 0], sums[j, 1] = load2(tile, 2 * places[j])
        for j in range(points):
            wide_store(tile, 2 * places[j], multiply_add(value, weights[j], sums[j]))
        cuda.syncwarp(ALL_LANES)  # other lanes may take these pixels next

    @gpu.inlined
    def visit(tile: Any, shelf: Any, count: Any, table: Any, size: Any) -> None:
        own, weights = cuda.local.array(laid, int32), cuda.local.array(loaded, table.dtype)
        hits, (chosen, found) = cuda.local.array(IN_FLIGHT, uint32), _choose(shelf[0], count, size)
        lay_out(own, size)
        for first in range(int32(0), found, int32(IN_FLIGHT)):
            for k in range(IN_FLIGHT):
                hits[k] = chosen[uint32(min(int32(first + k), int32(found - 1)))]
                start = int64(uint32(shelf[0][RECORD * hits[k] + 3])) * uint32(size * size)
                for j in range(points):
                    at = 2 * (start + uint32(own[j, 3]))
                    weights[k, j, 0], weights[k, j, 1] = load2(table, at)
            for k in range(IN_FLIGHT):
                if k == 0 or int32(first + k) < found:
                    add(tile, shelf, hits[k], weights[k], own)

    return visit
