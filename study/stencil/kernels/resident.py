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
from study.gpu.posts import glance, post
from study.gpu.warp import WARP
from study.stencil.kernels.cues import act, due
from study.stencil.kernels.summary import include, publish
from study.stencil.model import Coefficients, diffuse, excite, recover

COLUMNS, WARPS = 4, 8  # of a lane, and in a block
WIDE, THREADS = WARP * COLUMNS, WARP * WARPS  # so a block has a thread for each end of a column
PLANE = WARP + 1
PITCH = COLUMNS * PLANE
POSTS = 4 * THREADS  # a block's inbox: two axes, and two sets that are used in turn


def shared_cells(rows: int) -> int:
    """The size of a tile's copy in shared memory, with its ring of ghosts."""
    return (WARPS * rows + 2) * PITCH + 1


@gpu.inlined
def slot(y: int, x: int) -> int:
    """Where the copy has a cell. Every fourth column is adjacent, so lanes share no bank."""
    return (y + 1) * PITCH + (x & 3) * PLANE + (x >> 2) + 1


@gpu.inlined
def origin(block: int, extent: int, size: int) -> int:
    """Where a tile starts. The last one overlaps its neighbour, to end with the grid."""
    return min(block * extent, size - extent)


@gpu.inlined
def facing(block: int, side: int, extent: int, size: int) -> Any:
    """On a tile's near (0) or far (1) side: the line to post, and the block and side to get it.

    At the grid's edge, a tile posts the line that the mirror shows to itself.
    """
    other, start = block + 2 * side - 1, origin(block, extent, size)
    if other < 0 or other * extent >= size:
        return extent - 2 if side else 1, block, side
    return origin(other, extent, size) + (-1 if side else extent) - start, other, 1 - side


@gpu.inlined
def routes(height: int, width: int, tall: int) -> Any:
    """For each axis: the cell this thread posts, its address, its own, and the ghost it fills."""
    side, along = cuda.threadIdx.x // WIDE, cuda.threadIdx.x % WIDE
    row, column, across = cuda.blockIdx.y, cuda.blockIdx.x, cuda.gridDim.x
    y, to_row, y_side = facing(row, side, tall, height)
    x, to_column, x_side = facing(column, side, WIDE, width)
    inbox = (row * across + column) * POSTS + cuda.threadIdx.x
    vertical = (
        uint32(slot(y, along)),
        uint32((to_row * across + column) * POSTS + y_side * WIDE + along),
        uint32(inbox),
        uint32(slot(tall if side else -1, along)),
    )
    horizontal = (
        uint32(slot(along, x)),
        uint32((row * across + to_column) * POSTS + THREADS + x_side * WIDE + along),
        uint32(inbox + THREADS),
        uint32(slot(along, WIDE if side else -1)),
    )
    return vertical, horizontal, along < tall


@gpu.inlined
def in_turn(address: int, stamp: int) -> int:
    """A block can be a step ahead of its neighbour, so odd and even steps have their own posts."""
    return uint32(address + (stamp & 1) * (POSTS // 2))


@gpu.inlined
def look(board: Any, route: Any, stamp: int, like: Any) -> Any:
    return glance(board, in_turn(route[2], stamp), like)


@gpu.inlined
def send(board: Any, copy: Any, route: Any, stamp: int) -> None:
    post(board, in_turn(route[1], stamp), copy[route[0]], stamp, stamp)


@gpu.inlined
def receive(board: Any, copy: Any, route: Any, stamp: int, seen: Any) -> None:
    """Fill a ghost. ``seen`` is an earlier glance at its post, which may have come too soon."""
    while (seen[1] != stamp) | (seen[2] != stamp):
        seen = look(board, route, stamp, seen[0])
    copy[route[3]] = seen[0]


@gpu.inlined
def load_row(i: int, args: Any) -> None:
    band, r, e_in, r_in, corner, width = args
    for j in range(COLUMNS):
        place = uint32(corner + i * width + j)
        band[slot(i, j)], r[i, j] = e_in[place], r_in[place]


@gpu.inlined
def take_row(i: int, args: Any) -> None:
    e, band = args
    for j in range(COLUMNS):
        e[i, j] = band[slot(i, j)]


@gpu.inlined
def store_row(i: int, args: Any) -> None:
    """Store and summarise the cells that no earlier tile holds too."""
    e, r, e_out, r_out, corner, width, (first_i, first_j), found = args
    for j in range(COLUMNS):
        if (i >= first_i) & (j >= first_j):
            place = uint32(corner + i * width + j)
            e_out[place], r_out[place] = e[i, j], r[i, j]
            found[0], found[1] = include(found[0], found[1], e[i, j], r[i, j])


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
def resident(rows: int, crowd: int, early: int = 0) -> Kernel:
    """A kernel whose threads hold ``rows`` rows, for a grid no smaller than one tile."""
    load, take, store = (gpu.unrolled(rows, each) for each in (load_row, take_row, store_row))
    excite_all, early = gpu.unrolled(rows, excite_row), early or rows // 2
    recover_some, recover_rest = (gpu.unrolled(n, recover_row) for n in (early, rows - early))

    @gpu.kernel(launch_bounds=(THREADS, crowd))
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
        band = copy[warp * rows * PITCH + lane :]  # in which the thread's own corner is (0, 0)
        top = int32(origin(cuda.blockIdx.y, WARPS * rows, height) + warp * rows)
        left = int32(origin(cuda.blockIdx.x, WIDE, width) + lane * COLUMNS)
        corner = uint32(top * width + left)
        vertical, horizontal, beside = routes(height, width, WARPS * rows)
        load((band, r, e_in, r_in, corner, width))

        script, cue, done = (table, masks, frames), int32(0), int32(0)
        while True:
            while due(script, cue) == done:
                for cell in range(rows * COLUMNS):
                    i, j = cell >> 2, cell & 3
                    place, at = uint32(corner + i * width + j), uint32(slot(i, j))
                    band[at] = act(script, cue, place, width, band[at], True)
                cue = int32(cue + 1)
            take((e, band))
            if done == steps:
                break
            first, stop = done, int32(min(steps, due(script, cue)))
            while True:  # a turn finishes one step and begins the next
                stamp = int32(taken + done + 1)
                cuda.syncthreads()  # the copy is whole
                if done < stop:
                    send(board, copy, vertical, stamp)
                    if beside:
                        send(board, copy, horizontal, stamp)
                if done > first:
                    recover_some((e, r, 0, c))
                cuda.syncwarp()  # or the compiler looks for the posts before they can have come
                seen = (
                    look(board, vertical, stamp, c.alpha),
                    look(board, horizontal, stamp, c.alpha),
                )
                if done > first:
                    recover_rest((e, r, early, c))
                if done == stop:
                    break
                receive(board, copy, vertical, stamp, seen[0])
                if beside:
                    receive(board, copy, horizontal, stamp, seen[1])
                cuda.syncthreads()  # so is its ring
                for j in range(COLUMNS):
                    north[j], beneath[j] = band[slot(-1, j)], band[slot(rows, j)]
                cuda.syncthreads()  # no warp needs another's old rows any more
                excite_all((e, r, band, north, beneath, c))
                done = int32(done + 1)

        found = cuda.local.array(2, e_in.dtype)
        found[0], found[1] = -math.inf, 0
        shared = int32(cuda.blockIdx.y * WARPS * rows - top), int32(cuda.blockIdx.x * WIDE - left)
        store((e, r, e_out, r_out, corner, width, shared, found))
        publish(partials, found[0], found[1])

    return run
