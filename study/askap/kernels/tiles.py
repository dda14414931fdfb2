"""Gridding with no atomics: a block holds a tile of the image in registers.

It visits the samples that touch its tile, and only the table moves through memory. A table too
large for the L2 cache is taken a slice at a time, in passes.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint16, uint32

from study import gpu
from study.askap.kernels import crowds
from study.askap.kernels.pixels import accumulate, add_from, clear, fetch, store, touches
from study.askap.kernels.samples import RECORD, Source, audit, read
from study.askap.kernels.sifting import WARPS, Cells, candidates, hit_number, place_of, sift
from study.gpu.jit import Kernel
from study.gpu.memory import load2, load4
from study.gpu.voting import ballot, from_lane, next_lane
from study.gpu.warp import WARP

WIDTH = 64  # of a tile
LONGEST_SUM = 1024  # hits, after which the registers are emptied, or rounding errors would build up


class Shape(NamedTuple):
    """How a warp holds its part of a tile."""

    lanes: int  # side by side
    rows: int  # of pixels that a lane holds, two in each
    resident: int  # blocks that share a multiprocessor

    @property
    def pitch(self) -> tuple[int, int]:
        return WARP // self.lanes, self.lanes

    @property
    def part(self) -> tuple[int, int]:
        return self.rows * WARP // self.lanes, 2 * self.lanes

    @property
    def tile(self) -> tuple[int, int]:
        return WARPS * self.part[0] * self.part[1] // WIDTH, WIDTH


class Job(NamedTuple):
    source: Source
    size: Any  # of a stamp, as an int32
    shape: tuple[int, int]  # of the image
    cells: Cells
    span: int  # candidates that are sifted at a time
    hits: crowds.Load  # for a tile whose candidates are one span
    candidates: crowds.Load  # for any other
    adding: bool  # whether an earlier pass has filled the image
    helping: bool  # whether blocks take queued parts, and the target is the spare tiles


@cache
def grid_tiles(shape: Shape) -> Kernel:
    (lanes, height, resident), pitch, part, extent = shape, shape.pitch, shape.part, shape.tile
    side_by_side = WIDTH // part[1]

    @gpu.inlined
    def visit(pixels: Any, inputs: Any, found: Any, corner: Any) -> None:
        """Add the hits that touch a warp's part of the tile."""
        (values, table, size), (hits, lists, (words, source, ranges), start, stop) = inputs, found
        weights, lane = cuda.local.array((height, 2, 2), table.dtype), int32(cuda.laneid)
        clear(weights)
        # A sample is added one turn after it is fetched, so all its loads are in flight together.
        value, y, x = (weights[0, 0, 0], weights[0, 0, 1]), size, size
        for first in range(0, hits, WARP):  # each lane looks at one hit
            candidate = hit_number(int32(min(first + lane, hits - 1)), lists, start, stop)
            row, col, stamp, number = read(words, source, place_of(candidate, ranges))
            my_y, my_x = int32(corner[0] - row), int32(corner[1] - col)
            votes = ballot(touches(my_y, my_x, part, size) & (first + lane < hits))
            re, im = load2(values, 2 * int64(number))
            while votes:  # and the warp visits those that touch its pixels
                accumulate(pixels, pitch, weights, value, y, x, size)
                other, votes = next_lane(votes)
                y = int32(from_lane(other, my_y) + lane // lanes)
                x = int32(from_lane(other, my_x) + lane % lanes)
                fetch(weights, pitch, table, from_lane(other, stamp), y, x, size)
                value = from_lane(other, re), from_lane(other, im)
        accumulate(pixels, pitch, weights, value, y, x, size)

    @gpu.inlined
    def corners(tile: Any, image_width: int) -> Any:
        """Those of a tile, and of this warp's part of it."""
        across, warp = uint32((image_width + WIDTH - 1) // WIDTH), uint32(cuda.threadIdx.x) // WARP
        top, left = uint32(tile) // across * extent[0], uint32(tile) % across * WIDTH
        y, x = top + warp // side_by_side * part[0], left + warp % side_by_side * part[1]
        return (int32(top), int32(left)), (int32(y), int32(x))

    @gpu.inlined
    def deposit(pixels: Any, target: Any, tile: Any, job: Job, adding: bool) -> None:
        """Empty the registers into the image, or into this block's spare tile."""
        bounds = (int64(cuda.gridDim.x) * extent[0], WIDTH) if job.helping else job.shape
        _, (top, left) = corners(tile, bounds[1])
        y, x = top + cuda.laneid // lanes, left + cuda.laneid % lanes
        if adding:
            add_from(pixels, pitch, target, bounds, y, x)
        store(pixels, pitch, target, bounds, y, x)
        clear(pixels)

    @gpu.kernel(launch_bounds=(WARP * WARPS, resident))
    def grid(
        values: Any,
        rows: Any,
        cols: Any,
        stamps: Any,
        table: Any,
        target: Any,
        flags: Any,
        starts: Any,
        queue: Any,
        queued: Any,
        job: Job,
    ) -> None:
        words, source, size, block = (rows, cols, stamps), job.source, job.size, cuda.blockIdx.x
        lists = cuda.shared.array(0, uint16), cuda.shared.array(WARPS, int32)
        tile, turn, turns = block, int32(0), int32(1)
        if job.helping:
            if block >= queued[0]:
                return
            tile, turn, turns, _ = load4(queue, 4 * block)
        else:
            audit(words, source, flags)
        # Read after each barrier, this keeps the stores' addresses from taking registers all along.
        destination = cuda.shared.array(1, int32)
        if cuda.threadIdx.x == 0:
            destination[0] = block
        origin, corner = corners(tile, job.shape[1])
        ranges, total = candidates(starts, source, job.cells, (origin, extent), size)
        start, end = int32(total * turn // turns), int32(total * (turn + 1) // turns)

        where, pixels = (words, source, ranges), cuda.local.array((height, 2, 2), target.dtype)
        clear(pixels)
        held, adding = int32(0), job.adding
        while True:
            stop = int32(min(start + job.span, end))
            hits = sift(lists, where, start, stop, (origin, extent), size)
            parts = 0 if start or job.helping else parts_of(job, starts, hits, end)
            if parts >= crowds.FEWEST_PARTS:
                crowds.enlist(block, parts, queue, queued, flags)
                hits, stop = int32(0), end
            if hits:
                visit(pixels, (values, table, size), (hits, lists, where, start, stop), corner)
            held = int32(held + hits)
            if held >= LONGEST_SUM or (stop == end and (held or not adding)):
                deposit(pixels, target, destination[0], job, adding)
                held, adding = int32(0), True
            if stop == end:
                return
            start = stop
            cuda.syncthreads()  # every warp has read these hits before the next overwrite them

    return grid


@gpu.inlined
def parts_of(job: Job, starts: Any, hits: Any, total: int) -> int:
    """Into how many parts a tile would be cut, by its share of the work of this pass."""
    samples, (_, _, down, across, first) = job.source.samples, job.cells
    if total < crowds.FEWEST_PARTS * job.hits.least:
        return 0
    if job.source.step == RECORD:
        samples = starts[first + down * across] - starts[first]
    if total <= job.span:
        return crowds.parts_for(hits, job.hits, samples)
    return crowds.parts_for(total, job.candidates, samples)
