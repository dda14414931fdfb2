"""The whole run in one launch, with the grid in the GPU's registers and no halo.

A block keeps one tile: a warp holds a band of its rows, and a lane four columns of the band. At
every step it posts its edges to the four blocks around it. Only the excitation needs them, so the
recovery is computed while they travel.
"""

import math
from functools import cache
from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import WARP
from study.stencil.kernels import ghosts
from study.stencil.kernels.cues import act, due
from study.stencil.kernels.ghosts import COLUMNS, PITCH, WIDE, look, origin, receive, send, slot
from study.stencil.kernels.summary import publish
from study.stencil.model import Coefficients, diffuse, excite, recover


@gpu.inlined
def fill(copy: Any, field: Any, tile: Any) -> None:
    """Read a tile of a field into shared memory.

    Fields come and go this way, by loops, because unrolled loads would claim so many registers
    that the compiler would stop interleaving the cells' arithmetic.
    """
    top, left, tall, width = tile
    cuda.syncthreads()
    for y in range(int32(cuda.threadIdx.x // WARP), tall, int32(cuda.blockDim.x // WARP)):
        for j in range(COLUMNS):
            x = cuda.threadIdx.x % WARP + j * WARP
            copy[uint32(slot(y, x))] = field[uint32((top + y) * width + left + x)]
    cuda.syncthreads()


@gpu.inlined
def empty(copy: Any, field: Any, tile: Any) -> Any:
    """Write out the cells that no earlier tile holds. Returns their peak, squares, and 0 or NaN."""
    top, left, tall, width = tile
    peak, squares, flaw = copy.dtype.type(-math.inf), copy.dtype.type(0), copy.dtype.type(0)
    cuda.syncthreads()
    for y in range(int32(cuda.threadIdx.x // WARP), tall, int32(cuda.blockDim.x // WARP)):
        for j in range(COLUMNS):
            x = cuda.threadIdx.x % WARP + j * WARP
            if (top + y >= cuda.blockIdx.y * tall) & (left + x >= cuda.blockIdx.x * WIDE):
                value = field[uint32((top + y) * width + left + x)] = copy[uint32(slot(y, x))]
                peak, squares = max(peak, value), fma(value, value, squares)
                flaw += value - value
    cuda.syncthreads()
    return peak, squares, flaw


@gpu.inlined
def follow(script: Any, cue: int, copy: Any, tile: Any) -> None:
    """Carry out a cue on the tile in shared memory."""
    top, left, tall, width = tile
    for i in range(int32(cuda.threadIdx.x), int32(tall * WIDE), int32(cuda.blockDim.x)):
        y, x = i // WIDE, i % WIDE
        at, place = uint32(slot(y, x)), uint32((top + y) * width + left + x)
        copy[at] = act(script, cue, place, width, copy[at], True)
    cuda.syncthreads()


@gpu.inlined
def take(cells: Any, band: Any) -> None:
    for i in range(len(cells)):
        for j in range(COLUMNS):
            cells[i, j] = band[slot(i, j)]


@gpu.inlined
def put(cells: Any, band: Any) -> None:
    for i in range(len(cells)):
        for j in range(COLUMNS):
            band[slot(i, j)] = cells[i, j]


@gpu.inlined
def excite_row(i: int, args: Any) -> None:
    """Excite row i in place. ``north`` carries the row above as it was before its own step."""
    e, r, band, north, beneath, c = args
    west, beyond = band[slot(i, -1)], band[slot(i, COLUMNS)]
    cuda.syncwarp()  # or a lane could overwrite a cell that the next has yet to read
    for j in range(COLUMNS):
        south = e[i + 1, j] if i + 1 < len(e) else beneath[j]
        east = e[i, j + 1] if j + 1 < COLUMNS else beyond
        excited = excite(diffuse(e[i, j], north[j], south, west, east, c), r[i, j], c)
        north[j] = west = e[i, j]
        band[slot(i, j)] = e[i, j] = excited


@gpu.inlined
def recover_row(i: int, args: Any) -> None:
    e, r, first, c = args
    for j in range(COLUMNS):
        r[first + i, j] = recover(e[first + i, j], r[first + i, j], c)


@cache
def resident(rows: int, warps: int, scripted: bool) -> Kernel:
    """A kernel whose threads hold ``rows`` rows, for a grid no smaller than one tile.

    A block has up to ``warps`` warps. Only a ``scripted`` kernel spends registers on cues.
    """
    twice = ghosts.ghosts_each(rows, warps) == 2
    excite_all, early = gpu.unrolled(rows, excite_row), rows // 2
    recover_some, recover_rest = (gpu.unrolled(n, recover_row) for n in (early, rows - early))

    @gpu.kernel(launch_bounds=(WARP * warps, 1))
    def run(
        e_in: Any,
        r_in: Any,
        e_out: Any,
        r_out: Any,
        board: Any,
        table: Any,
        masks: Any,
        frames: Any,
        steps: int,
        taken: int,
        partials: Any,
        shape: Any,
        c: Coefficients,
    ) -> None:
        e = cuda.local.array((rows, COLUMNS), e_in.dtype)
        r = cuda.local.array((rows, COLUMNS), e_in.dtype)
        north = cuda.local.array(COLUMNS, e_in.dtype)
        beneath = cuda.local.array(COLUMNS, e_in.dtype)
        (height, width), copy = shape, cuda.shared.array(0, e_in.dtype)
        warp, lane = cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
        tall = int32(cuda.blockDim.x // WARP * rows)
        band = copy[warp * rows * PITCH + lane :]  # in which the thread's own corner is (0, 0)
        top = int32(origin(cuda.blockIdx.y, tall, height))
        left = int32(origin(cuda.blockIdx.x, WIDE, width))
        tile = top, left, tall, width
        way = ghosts.route(cuda.threadIdx.x, height, width, tall)
        other_way = ghosts.route(cuda.threadIdx.x + cuda.blockDim.x, height, width, tall)
        fill(copy, r_in, tile)
        take(r, band)
        fill(copy, e_in, tile)

        script, cue, done = (table, masks, frames), int32(0), int32(0)
        while True:
            while scripted and due(script, cue) == done:
                follow(script, cue, copy, tile)
                cue = int32(cue + 1)
            take(e, band)
            if done == steps:
                break
            first, stop = done, int32(min(steps, due(script, cue)) if scripted else steps)
            while True:  # a turn finishes one step and begins the next
                stamp = int32(taken + done + 1)
                cuda.syncthreads()  # the copy is whole
                if done < stop:
                    send(board, copy, way, stamp)
                    if twice:
                        send(board, copy, other_way, stamp)
                if done > first:
                    recover_some((e, r, 0, c))
                cuda.syncwarp()  # or the compiler looks for the posts before they can have come
                seen = look(board, way, stamp, c.alpha)
                other_seen = look(board, other_way, stamp, c.alpha) if twice else seen
                if done > first:
                    recover_rest((e, r, early, c))
                if done == stop:
                    break
                receive(board, copy, way, stamp, seen)
                if twice:
                    receive(board, copy, other_way, stamp, other_seen)
                cuda.syncthreads()  # so is its ring
                for j in range(COLUMNS):
                    north[j], beneath[j] = band[slot(-1, j)], band[slot(rows, j)]
                cuda.syncthreads()  # no warp needs another's old rows any more
                excite_all((e, r, band, north, beneath, c))
                done = int32(done + 1)
            if not scripted:
                break

        peak, squares, _ = empty(copy, e_out, tile)
        put(r, band)
        publish(partials, peak, squares + empty(copy, r_out, tile)[2])

    return run
