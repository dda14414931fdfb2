"""Several steps on a tile of any shape, with its excitation in shared memory.

A block holds one tile and a halo ``depth`` cells deep, except beyond the grid's edges. It takes
``depth`` steps alone, which use the halo up. If all the blocks run at once it can then trade rims
with its eight neighbours, through global memory, and carry on.
"""

import math
from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint32, uint64

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import observe, signal
from study.gpu.warp import WARP
from study.stencil.kernels.cues import act, due
from study.stencil.kernels.summary import include, publish
from study.stencil.model import Coefficients, span, update

MOST_THREADS = 1024
# Sorts of a thread's cells, a bit a cell: those it owns, and those that another block reads too.
OWN, RIM = 1, 1 << 8


@gpu.inlined
def survey(places: Any, around: Any, rows: Any, columns: Any, width: int, depth: int) -> int:
    """Find a thread's cells in the grid, and their neighbours in the tile. Returns their sorts.

    The tile's edges are mirrors. That is right at the grid's edges, and harmless in a halo.
    """
    (top, tall, y0, y1), (left, wide, x0, x1), sorts = rows, columns, 0
    for k in range(len(places)):
        slot = int32(k * cuda.blockDim.x + cuda.threadIdx.x)
        i = int32(min(slot, tall * wide - 1))  # a spare slot repeats the last cell
        y = int32(uint32(i) // uint32(wide))
        x = int32(i - y * wide)
        places[k] = (top + y) * width + left + x
        around[k, 0] = i - wide if y > 0 else i + wide
        around[k, 1] = i + wide if y + 1 < tall else i - wide
        around[k, 2] = i - 1 if x > 0 else i + 1
        around[k, 3] = i + 1 if x + 1 < wide else i - 1
        inset = min(min(y - y0, y1 - 1 - y), min(x - x0, x1 - 1 - x))
        own = (slot == i) & (inset >= 0)
        sorts |= (OWN * own + RIM * (own & (inset < depth))) << k
    return int32(sorts)


@gpu.inlined
def meet_neighbours(flags: Any, across: int, stamp: int) -> None:
    """Announce that this block's rim is written, and wait until those around it are."""
    lane, block = cuda.threadIdx.x, cuda.blockIdx.x
    cuda.syncthreads()
    if lane == 0:
        signal(flags, WARP * block, stamp)  # a cache line to each flag
    if lane < 9 and lane != 4:
        x = int64(uint32(block) % uint32(across)) + lane % 3 - 1
        other = block + (lane // 3 - 1) * across + lane % 3 - 1
        if 0 <= x < across and 0 <= other < cuda.gridDim.x:
            while int32(observe(flags, WARP * other) - stamp) < 0:  # stamps may wrap round
                pass
    cuda.syncthreads()


@gpu.inlined
def advance_cells(e: Any, r: Any, around: Any, page: Any, c: Coefficients) -> None:
    for k in range(len(e)):
        page[uint32(k * cuda.blockDim.x + cuda.threadIdx.x)] = e[k]
    cuda.syncthreads()
    for k in range(len(e)):
        north, south = page[around[k, 0]], page[around[k, 1]]
        west, east = page[around[k, 2]], page[around[k, 3]]
        e[k], r[k] = update(e[k], r[k], north, south, west, east, c)


@gpu.inlined
def take_steps(count: int, e: Any, r: Any, around: Any, c: Coefficients) -> None:
    """Steps use two pages in turn, so no warp can overwrite what a slower one has yet to read."""
    even = cuda.shared.array(0, e.dtype)
    odd = even[len(e) * MOST_THREADS :]
    while count > 0:
        advance_cells(e, r, around, even, c)
        if count > 1:
            advance_cells(e, r, around, odd, c)
        count = int32(count - 2)


@cache
def tiled(cells: int) -> Kernel:
    """A kernel whose threads each hold this many cells."""

    @gpu.kernel(launch_bounds=(MOST_THREADS, 1))
    def run(
        e_in: Any,
        r_in: Any,
        e_spare: Any,
        r_spare: Any,
        e_out: Any,
        r_out: Any,
        flags: Any,
        table: Any,
        masks: Any,
        frames: Any,
        steps: int,
        taken: int,
        last: int,
        partials: Any,
        layout: Any,
        c: Coefficients,
    ) -> None:
        """The fields are as ``State.relay`` gives them, for turns of ``depth`` steps."""
        height, width, tall, wide, across, depth = layout
        e, r = cuda.local.array(cells, e_in.dtype), cuda.local.array(cells, e_in.dtype)
        places, around = cuda.local.array(cells, uint64), cuda.local.array((cells, 4), uint32)
        down, along = divmod(uint32(cuda.blockIdx.x), uint32(across))
        rows = span(int64(down), tall, height, depth)
        columns = span(int64(along), wide, width, depth)
        sorts = survey(places, around, rows, columns, width, depth)
        for k in range(cells):
            e[k], r[k] = e_in[places[k]], r_in[places[k]]

        turns = int32(uint32(steps + depth - 1) // uint32(depth))
        script, cue, done = (table, masks, frames), int32(0), int32(0)
        next_cue = due(script, cue)
        for turn in range(turns):
            stop = int32(min(done + depth, steps))
            while done < stop or done == next_cue:
                count = int32(min(stop, next_cue) - done)
                take_steps(count, e, r, around, c)
                done = int32(done + count)
                if done == next_cue:
                    for k in range(cells):
                        e[k] = act(script, cue, places[k], width, e[k], (sorts & OWN << k) != 0)
                    cue = int32(cue + 1)
                    next_cue = due(script, cue)
                    cuda.syncthreads()  # the next steps start again from the first page
            e_to, r_to = (e_out, r_out) if (turns - turn) & 1 else (e_spare, r_spare)
            for k in range(cells):
                if sorts & (RIM if turn + 1 < turns else OWN) << k:
                    e_to[places[k]], r_to[places[k]] = e[k], r[k]
            if turn + 1 < turns:
                meet_neighbours(flags, across, taken + done)
                for k in range(cells):
                    if not sorts & OWN << k:
                        e[k], r[k] = e_to[places[k]], r_to[places[k]]

        if last:
            peak, squares = e_in.dtype.type(-math.inf), e_in.dtype.type(0)
            for k in range(cells):
                if sorts & OWN << k:
                    peak, squares = include(peak, squares, e[k], r[k])
            publish(partials, peak, squares)

    return run
