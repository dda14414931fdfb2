"""Gridding with no atomics: a block holds a tile of the image in registers.

Each warp has a square of the tile, and visits the samples that touch it. Only the table moves
through memory. A table too large for the L2 cache is taken a slice at a time, in passes.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32

from study import gpu
from study.askap.kernels import crowds, sifting
from study.askap.kernels.pixels import ACROSS, DOWN, accumulate, clear, fetch, in_warp, touches
from study.askap.kernels.samples import Source, read
from study.askap.kernels.sifting import GROUP_BITS, HEIGHT, MOST_HITS, THREADS, WIDTH
from study.gpu.division import Divisor, quotient
from study.gpu.jit import Kernel
from study.gpu.memory import load2, wide_store
from study.gpu.voting import ballot, from_lane, next_lane
from study.gpu.warp import WARP

SIDE = 16  # of a warp's square
HELD = (SIDE // DOWN, SIDE // ACROSS, 2)  # by each lane
PITCH = WIDTH + ACROSS  # of a tile in shared memory, so that the lanes meet different banks
ABREAST = THREADS // WIDTH  # rows of a tile that a block writes at once
TURNS = HEIGHT // ABREAST


class Job(NamedTuple):
    source: Source
    size: Any  # of a stamp, as an int32
    shape: tuple[int, int]  # of the image
    across: Divisor  # tiles in a row of it
    bands: sifting.Bands
    strips: sifting.Strips
    samples: Any  # the start and the stop of this pass, as int32
    crowd: int  # hits from which a tile is cut
    part: Divisor  # the fewest hits in a part of it
    adding: bool  # whether the image is already cleared, or filled by an earlier pass
    helping: bool  # whether blocks take queued parts, and the target is the stack of spare tiles


@gpu.inlined
def square_at(corner: Any) -> Any:
    """The corner of this warp's square of a tile."""
    down, across = divmod(uint32(cuda.threadIdx.x) // WARP, WIDTH // SIDE)
    return int32(corner[0] + down * SIDE), int32(corner[1] + across * SIDE)


@gpu.inlined
def visit(pixels: Any, corner: Any, hits: Any, count: Any, inputs: Any, job: Job) -> None:
    """Add the hits that touch a warp's square."""
    (values, words, table), size, lane = inputs, job.size, int32(cuda.laneid)
    weights = cuda.local.array(HELD, table.dtype)
    clear(weights)
    # A sample is added one turn after it is fetched, so all its loads are in flight together.
    value, point = (weights[0, 0, 0], weights[0, 0, 1]), (size, size)
    for first in range(int32(0), count, int32(WARP)):  # each lane looks at one hit
        hit = hits[uint32(min(int32(first + lane), int32(count - 1)))]
        row, col, stamp, number = read(words, job.source, hit)
        y, x = int32(corner[0] - row), int32(corner[1] - col)
        votes = ballot(touches(y, x, SIDE, size) & (int32(first + lane) < count))
        re, im = load2(values, 2 * int64(number))
        while votes:  # and the warp visits those that touch its pixels
            accumulate(pixels, weights, value, point, size)
            other, votes = next_lane(votes)
            point = in_warp(from_lane(other, y), from_lane(other, x))
            fetch(weights, table, from_lane(other, stamp), point, size)
            value = from_lane(other, re), from_lane(other, im)
    accumulate(pixels, weights, value, point, size)


@gpu.inlined
def deposit(pixels: Any, blank: bool, target: Any, origin: Any, job: Job, adding: bool) -> None:
    """Empty the registers into the block's tile of the image, or into its spare tile.

    They pass through shared memory, and each warp writes whole rows. Rows of an image need not be
    aligned, and memory is slow to take the ragged ends of short ones.
    """
    staged = cuda.shared.array((2, HEIGHT, PITCH), target.dtype)
    if not blank:
        corner = square_at((0, 0))
        y, x = in_warp(corner[0], corner[1])
        for j in range(HELD[0]):
            for i in range(HELD[1]):
                at = uint32(y + j * DOWN), uint32(x + i * ACROSS)
                staged[0, at[0], at[1]], staged[1, at[0], at[1]] = pixels[j, i, 0], pixels[j, i, 1]
        cuda.syncthreads()  # a warp reads what others have written
    (height, width), (top, left) = job.shape, origin
    if job.helping:
        height, width, top, left = cuda.gridDim.x * HEIGHT, WIDTH, cuda.blockIdx.x * HEIGHT, 0
    y, x = uint32(cuda.threadIdx.x) // WIDTH, uint32(cuda.threadIdx.x) % WIDTH
    first = (top + int64(y)) * width + left + int64(x)
    rows = int32(height - top - int64(y) if left + int64(x) < width else 0)
    sums = cuda.local.array((TURNS, 2), target.dtype)
    for k in range(TURNS):
        sums[k, 0] = sums[k, 1] = 0
        if adding and k * ABREAST < rows:
            sums[k, 0], sums[k, 1] = load2(target, 2 * (first + k * ABREAST * width))
    for k in range(TURNS):
        if not blank:
            sums[k, 0] += staged[0, uint32(y + k * ABREAST), x]
            sums[k, 1] += staged[1, uint32(y + k * ABREAST), x]
        if k * ABREAST < rows:
            wide_store(target, 2 * (first + k * ABREAST * width), (sums[k, 0], sums[k, 1]))
    clear(pixels)


@cache
def grid_tiles(resident: int) -> Kernel:
    """A kernel of which so many blocks share a multiprocessor."""

    @gpu.kernel(launch_bounds=(THREADS, resident))
    def grid(
        values: Any,
        rows: Any,
        cols: Any,
        stamps: Any,
        table: Any,
        target: Any,
        flags: Any,
        starts: Any,
        marks: Any,
        queue: Any,
        queued: Any,
        job: Job,
    ) -> None:
        tile, skip, left = int32(cuda.blockIdx.x), int32(0), int32(0)
        if job.helping:
            if tile >= queued[0]:
                return
            tile, skip, left = crowds.take_over(queue)
        corner = crowds.corner_of(tile, job.across)
        among = sifting.candidates(corner, job.size, job.bands, job.strips, starts, job.samples)
        if not job.helping:
            left = sifting.count_hits(marks, job.bands, among)
            if left >= job.crowd:
                crowds.hand_over(tile, left, quotient(left, job.part), queue, queued, flags)
                left = int32(0)
            if job.adding and not left:
                return

        hits, pixels = cuda.shared.array(MOST_HITS, int32), cuda.local.array(HELD, target.dtype)
        inputs = values, (rows, cols, stamps), table
        group, held, adding = int32(among[2] >> GROUP_BITS), int32(0), job.adding
        clear(pixels)
        while True:
            if left:
                found = sifting.list_hits(hits, marks, job.bands, among, group, skip)
                count = min(max(int32(found - skip), int32(0)), left, int32(MOST_HITS))
                visit(pixels, square_at(corner), hits, count, inputs, job)
                skip, left, held = int32(skip + count), int32(left - count), int32(held + count)
                if skip >= found:
                    group, skip = int32(group + THREADS), int32(skip - found)
            if held >= MOST_HITS or not left:  # in a longer sum, rounding errors would build up
                deposit(pixels, not held, target, corner, job, adding)
                held, adding = int32(0), True
            if not left:
                return

    return grid
