"""Gridding with no atomics: a block holds a tile of the image in registers.

It walks the list of the samples that touch its tile, and only the table moves through memory. A
crowded tile's list is cut into segments. Spare blocks grid them into partial tiles, which
``merge`` adds in order. A table too large for the L2 cache is taken a slice at a time, in passes.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, uint32

from study import gpu
from study.askap.kernels.binning import Tiling, part_of, sample_of
from study.askap.model import Samples, multiply_add
from study.gpu.jit import Kernel
from study.gpu.memory import load2, wide_store
from study.gpu.voting import ballot, from_lane, next_lane
from study.gpu.warp import WARP

WARPS = 8  # in a block, each holding a few rows of its tile
CHUNKS = 2  # pixels that a lane holds in each row, a warp's width apart so that loads coalesce
WIDTH = WARP * CHUNKS
CROWDED = 3  # a list of more segments than this is cut


class Lists(NamedTuple):
    keys: Any  # sorted, so each tile's are together; with none, each tile lists every sample
    starts: Any  # of each tile's keys, and the end of the last
    segment: int  # a crowded list is cut wherever its index in `keys` is a multiple of this


class Output(NamedTuple):
    image: Any
    shape: tuple[int, int]
    partials: Any  # a tile for each spare block
    spares: int  # the first blocks of the launch, one for each place where a list can be cut
    adding: bool  # whether an earlier pass has filled the image


@gpu.inlined
def first_cut(lists: Lists, tile: int) -> int:
    """Where the tile's own block stops."""
    start, stop = lists.starts[tile], lists.starts[tile + 1]
    crowded = stop - start > CROWDED * lists.segment
    return (start // lists.segment + 1) * lists.segment if crowded else stop


@gpu.inlined
def assignment(lists: Lists, tiling: Tiling, block: int, spares: int) -> Any:
    """A block's tile and its range of keys, which is empty for a spare that is not needed."""
    if not spares:
        return block, 0, lists.segment
    if block >= spares:
        tile = block - spares
        return tile, lists.starts[tile], first_cut(lists, tile)
    start = block * lists.segment
    tile = part_of(lists.keys[start], tiling.tile)
    stop = min(start + lists.segment, lists.starts[tile + 1])
    return tile, start, stop if start >= first_cut(lists, tile) else start


@gpu.inlined
def covers(y: Any, x: Any, size: Any) -> Any:
    """Whether a point is on the stamp. A negative index wraps round to a large one."""
    return (uint32(y) < uint32(size)) & (uint32(x) < uint32(size))


@gpu.inlined
def fetch(weights: Any, table: Any, stamp: Any, y: Any, x: Any, size: Any) -> None:
    """Load the stamp's points under a lane's pixels, the first of which is at (y, x) of it."""
    first = (stamp * size + y) * size + x
    for j in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            weights[j, i, 0] = weights[j, i, 1] = 0
            if covers(y + j, x + i * WARP, size):
                weights[j, i, 0], weights[j, i, 1] = load2(table, 2 * (first + j * size + i * WARP))


@gpu.inlined
def accumulate(pixels: Any, weights: Any, value: Any, y: Any, x: Any, size: Any) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            if covers(y + j, x + i * WARP, size):
                pixels[j, i, 0], pixels[j, i, 1] = multiply_add(value, weights[j, i], pixels[j, i])


@gpu.inlined
def add_from(pixels: Any, image: Any, shape: Any, y: int, x: int) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):  # a pixel beyond the edge is never stored
            at = min(y + j, shape[0] - 1) * shape[1] + min(x + i * WARP, shape[1] - 1)
            re, im = load2(image, 2 * at)
            pixels[j, i, 0], pixels[j, i, 1] = pixels[j, i, 0] + re, pixels[j, i, 1] + im


@gpu.inlined
def store(pixels: Any, target: Any, shape: Any, y: int, x: int) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            if y + j < shape[0] and x + i * WARP < shape[1]:
                at = 2 * ((y + j) * shape[1] + x + i * WARP)
                wide_store(target, at, (pixels[j, i, 0], pixels[j, i, 1]))


@cache
def grid_tiles(rows: int, resident: int) -> Kernel:
    """A kernel whose warps each hold ``rows`` rows of the tile, ``resident`` blocks at a time."""

    @gpu.kernel(launch_bounds=(WARP * WARPS, resident))
    def grid(
        values: Any, samples: Samples, table: Any, size: Any, lists: Lists, tiling: Tiling, out: Any
    ) -> None:
        image, shape, partials, spares, adding = out
        tile, start, stop = assignment(lists, tiling, cuda.blockIdx.x, spares)
        is_spare = cuda.blockIdx.x < spares
        if start == stop and (adding or is_spare):
            return
        lane, below = cuda.threadIdx.x % WARP, cuda.threadIdx.x // WARP * rows
        top = int32(tile // tiling.across * tiling.height + below)
        left = int32(tile % tiling.across * tiling.width)
        pixels = cuda.local.array((rows, CHUNKS, 2), image.dtype)
        weights = cuda.local.array((rows, CHUNKS, 2), image.dtype)
        for j in range(rows):
            for i in range(CHUNKS):
                pixels[j, i, 0] = pixels[j, i, 1] = 0

        # A sample is added one turn after it is fetched, so all its loads are in flight together.
        value, y, x = (pixels[0, 0, 0], pixels[0, 0, 1]), size, size
        for batch in range(start, stop, WARP):  # each lane looks at one sample
            sample = min(batch + lane, stop - 1)
            if spares:
                sample = sample_of(lists.keys[sample])
            my_y, my_x = int32(top - samples.rows[sample]), int32(left - samples.cols[sample])
            stamp, (re, im) = samples.stamps[sample], load2(values, 2 * sample)
            touches = (-rows < my_y) & (my_y < size) & (my_x > -WIDTH) & (my_x < size)
            votes = ballot(touches & (batch + lane < stop))
            while votes:  # and the warp visits those that touch its pixels
                accumulate(pixels, weights, value, y, x, size)
                source, votes = next_lane(votes)
                value = from_lane(source, re), from_lane(source, im)
                y, x = from_lane(source, my_y), int32(from_lane(source, my_x) + lane)
                fetch(weights, table, from_lane(source, stamp), y, x, size)
        accumulate(pixels, weights, value, y, x, size)

        if is_spare:
            stacked, first = (spares * tiling.height, WIDTH), cuda.blockIdx.x * tiling.height
            store(pixels, partials, stacked, first + below, lane)
        else:
            if adding:
                add_from(pixels, image, shape, top, left + lane)
            store(pixels, image, shape, top, left + lane)

    return grid


@cuda.jit
def merge(lists: Lists, tiling: Tiling, out: Output) -> None:
    """Add a tile's partial tiles to the image. The first spare block of each tile does it."""
    image, (height, width), partials, spares, _ = out
    spare, area = cuda.blockIdx.x, tiling.height * tiling.width
    tile, start, stop = assignment(lists, tiling, spare, spares)
    pixel = cuda.blockIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    y = tile // tiling.across * tiling.height + pixel // tiling.width
    x = tile % tiling.across * tiling.width + pixel % tiling.width
    if start < stop and start == first_cut(lists, tile) and y < height and x < width:
        re, im = load2(image, 2 * (y * width + x))
        for other in range(spare, (lists.starts[tile + 1] - 1) // lists.segment + 1):
            part = load2(partials, 2 * (other * area + pixel))
            re, im = re + part[0], im + part[1]
        wide_store(image, 2 * (y * width + x), (re, im))
