"""The whole run in one launch, with the grid held in the GPU's registers.

A block keeps one tile and a halo ``depth`` cells deep. It takes ``depth`` steps alone, which use
the halo up, then trades rims with its eight neighbours through global memory. A warp holds a band
of the tile's rows, and a lane a few columns of the band.
"""

from functools import cache
from typing import Any

from numba import cuda, int64, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import load2, observe, signal, wide_store
from study.gpu.warp import WARP
from study.stencil.kernels.row import advance_row, assign
from study.stencil.model import Coefficients, mirror

# Sets of a thread's cells, a bit a cell: all, those it does not own, those it does, and the
# owned ones that another block reads.
ALL, HALO, OWN, RIM = range(4)


@gpu.inlined
def place(block: int, offset: int, extent: int, size: int, depth: int) -> Any:
    """Along one axis, a tile cell's index in the grid, whether it is owned, and whether hidden."""
    start = block * (extent - 2 * depth)
    stop = min(start + extent - 2 * depth, size)
    i = start - depth + offset
    # A mirror image reaches one cell further in than a neighbour's halo does.
    hidden = max(start, 1) + depth <= i < min(stop, size - 1) - depth
    return mirror(min(i, size - 1 + depth), size), start <= i < stop, hidden


@gpu.inlined
def survey(sets: Any, starts: Any, xs: Any, shape: Any, depth: int) -> None:
    """Work out once where a thread's cells are, so that an exchange needs little arithmetic."""
    (height, width), rows, columns = shape, len(starts), len(xs)
    tall, wide = cuda.blockDim.y * rows, WARP * columns
    own = rim = int64(0)
    for cell in range(rows * columns):
        i, j = divmod(cell, columns)
        y, own_y, hidden_y = place(
            cuda.blockIdx.y, cuda.threadIdx.y * rows + i, tall, height, depth
        )
        x, own_x, hidden_x = place(
            cuda.blockIdx.x, cuda.threadIdx.x * columns + j, wide, width, depth
        )
        if cuda.threadIdx.x == 0:
            starts[i] = 2 * y * width
        if cuda.threadIdx.y == 0:
            xs[j] = 2 * x
        own |= int64(own_y and own_x) << cell
        rim |= int64(own_y and own_x and not (hidden_y and hidden_x)) << cell
    sets[ALL], sets[HALO], sets[OWN], sets[RIM] = -1, ~own, own, rim
    cuda.syncthreads()


@gpu.inlined
def load_cells(i: int, args: Any) -> None:
    e, r, state, starts, xs, chosen = args
    start = starts[i]
    for j in range(len(xs)):
        if chosen >> (i * len(xs) + j) & 1:
            e[i, j], r[i, j] = load2(state, uint32(start + xs[j]))


@gpu.inlined
def store_cells(i: int, args: Any) -> None:
    e, r, state, starts, xs, chosen = args
    start = starts[i]
    for j in range(len(xs)):
        if chosen >> (i * len(xs) + j) & 1:
            wide_store(state, uint32(start + xs[j]), (e[i, j], r[i, j]))


@gpu.inlined
def advance_cells(i: int, args: Any) -> None:
    """Step row i in place. ``north`` carries the row above as it was before its own step."""
    e, r, north, beneath, out, c = args
    advance_row(north, e[i], r[i], e[i + 1] if i + 1 < len(e) else beneath, out, c)
    assign(north, e[i])
    assign(e[i], out)


@gpu.inlined
def trade_edges(edges: Any, e: Any, north: Any, beneath: Any) -> None:
    """Show this warp's first and last rows to the warps above and below, and take theirs."""
    lane, warp = cuda.threadIdx.x, cuda.threadIdx.y
    for j in range(len(north)):
        edges[warp, 0, j, lane], edges[warp, 1, j, lane] = e[0, j], e[len(e) - 1, j]
    cuda.syncthreads()
    above, below = uint32(max(warp - 1, 0)), uint32(min(warp + 1, cuda.blockDim.y - 1))
    for j in range(len(north)):
        north[j], beneath[j] = edges[above, 1, j, lane], edges[below, 0, j, lane]


@gpu.inlined
def meet_neighbours(flags: Any, turn: int) -> None:
    """Announce that this block's rim is written, and wait until those around it are."""
    lane, across = cuda.threadIdx.x, cuda.gridDim.x
    cuda.syncthreads()
    if cuda.threadIdx.y == 0:
        if lane == 0:
            signal(flags, WARP * (cuda.blockIdx.y * across + cuda.blockIdx.x), turn)
        x, y = cuda.blockIdx.x + lane % 3 - 1, cuda.blockIdx.y + lane // 3 - 1
        if lane < 9 and lane != 4 and 0 <= x < across and 0 <= y < cuda.gridDim.y:
            while observe(flags, WARP * (y * across + x)) < turn:  # a cache line to each flag
                pass
    cuda.syncthreads()


@cache
def resident(columns: int, rows: int, warps: int) -> Kernel:
    """A kernel whose threads hold rows × columns cells, in blocks of up to ``warps`` warps.

    The state starts in ``even``, and changes buffer with every ``depth`` steps begun.
    """
    load_tile, store_tile = gpu.unrolled(rows, load_cells), gpu.unrolled(rows, store_cells)
    advance_tile = gpu.unrolled(rows, advance_cells)

    @gpu.kernel(launch_bounds=(WARP * warps, 1))
    def run(
        even: Any, odd: Any, flags: Any, shape: Any, depth: int, steps: int, c: Coefficients
    ) -> None:
        e = cuda.local.array((rows, columns), even.dtype)
        r = cuda.local.array((rows, columns), even.dtype)
        north, out = cuda.local.array(columns, even.dtype), cuda.local.array(columns, even.dtype)
        beneath, xs = cuda.local.array(columns, even.dtype), cuda.local.array(columns, uint32)
        # Two sets, used in turn, so a fast warp cannot overwrite what a slow one has yet to read.
        edges = cuda.shared.array((2, warps, 2, columns, WARP), even.dtype)
        # Addresses wait in shared memory, because the cells need every register.
        all_sets = cuda.shared.array((warps, 4, WARP), int64)
        all_starts = cuda.shared.array((warps, rows), uint32)
        all_xs = cuda.shared.array((WARP, columns), uint32)
        lane, warp = cuda.threadIdx.x, cuda.threadIdx.y
        sets, starts = all_sets[warp, :, lane], all_starts[warp]
        survey(sets, starts, all_xs[lane], shape, depth)

        for turn in range((steps + depth - 1) // depth):
            source, target = (odd, even) if turn % 2 else (even, odd)
            assign(xs, all_xs[lane])
            load_tile((e, r, source, starts, xs, sets[HALO if turn else ALL]))
            remaining = steps - turn * depth
            for step in range(min(depth, remaining)):
                trade_edges(edges[step % 2], e, north, beneath)
                advance_tile((e, r, north, beneath, out, c))
            assign(xs, all_xs[lane])
            store_tile((e, r, target, starts, xs, sets[RIM if remaining > depth else OWN]))
            meet_neighbours(flags, turn + 1)

    return run
