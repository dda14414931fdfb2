"""Short pieces of many rows, pass by pass, with the mode applied before every pass.

A piece is a whole short row, or a part of a longer one. Where it was cut it is treated as if it
ended, and what that spoils is not stored.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from study import gpu
from study.filtering.kernels.runs import read_run, write_run
from study.gpu.jit import Kernel
from study.gpu.maths import fma

MOST_THREADS = 1024
CELL_BYTES = 16  # a cell holds one position of several pieces, which then share an index
HELD = 4  # taps kept in registers: short weights come with many passes, each waiting on the last


class Cuts(NamedTuple):
    """Where a row's pieces lie. The last one always ends where the row does."""

    total: int
    length: int
    stride: int
    start: int  # the first position stored of each piece but the first
    stop: int  # and where storing stops in each but the last


class Cells(NamedTuple):
    """How a block lays out its slots, each a piece's cells and then one that holds the constant."""

    slots: int
    slot_step: int
    step: int  # between positions. The smaller step follows the signal's contiguous axis.
    size: int


@gpu.inlined
def row_start(row: int, n: int, inner: int) -> int:
    """The index of a row's first value. The rest lie ``inner`` apart."""
    plane = row if inner == 1 else int64(uint64(row) // uint64(inner))
    return plane * n * inner + row - plane * inner


@cache
def pieces(itemsize: int) -> Kernel:
    """A kernel with a thread for each cell. The grid's second axis picks the piece of the row.

    ``reads[i + k]`` is the cell that tap k reads for position i, so the loop knows no modes.
    """
    depth = CELL_BYTES // itemsize
    read, write = read_run(itemsize), write_run(itemsize)

    @gpu.inlined
    def add_tap(cells: Any, cell: int, weight: Any, sums: Any) -> None:
        values = cuda.local.array(depth, cells.dtype)
        read(cells, uint32(cell), values)
        for v in range(depth):
            sums[v] = fma(weight, values[v], sums[v])

    @gpu.kernel(launch_bounds=MOST_THREADS)
    def step_through(
        source: Any,
        target: Any,
        edge: Any,
        cuts: Cuts,
        layout: Cells,
        reads: Any,
        weights: Any,
        passes: int,
    ) -> None:
        n, inner, cval = edge
        cells, sums = cuda.shared.array(0, source.dtype), cuda.local.array(depth, source.dtype)
        places = cuda.local.array(depth, int64)
        across = uint32(cuts.length if inner == 1 else layout.slots)
        slow = int64(uint32(cuda.threadIdx.x) // across)
        fast = cuda.threadIdx.x - slow * across
        slot, i = (slow, fast) if inner == 1 else (fast, slow)
        piece, base = int64(cuda.blockIdx.y), slot * layout.slot_step
        position = min(piece * cuts.stride, n - cuts.length) + i

        for v in range(depth):
            sums[v] = cval
        if i == 0:
            write(cells, base + cuts.length * layout.step, sums)
            write(cells, base + cuts.length * layout.step + layout.size, sums)
        for v in range(depth):
            row = (int64(cuda.blockIdx.x) * depth + v) * layout.slots + slot
            places[v] = row_start(row, n, inner) + position * inner
        for v in range(depth):
            sums[v] = source[uint64(places[v])] if places[v] < source.size else cval

        taps, held = int32(len(weights)), cuda.local.array(HELD, source.dtype)
        held_cells = cuda.local.array(HELD, int32)
        for k in range(HELD):
            held[k] = weights[uint64(min(k, taps - 1))]
            held_cells[k] = reads[uint64(i + min(k, taps - 1))]
        half = 0
        for _ in range(passes):
            half = layout.size - half  # two halves take turns, so one barrier a pass is enough
            write(cells, half + base + i * layout.step, sums)
            cuda.syncthreads()
            for v in range(depth):
                sums[v] = 0
            for k in range(HELD):
                if k < taps:
                    add_tap(cells, half + base + held_cells[k], held[k], sums)
            k = int32(HELD)
            while k < taps:
                add_tap(cells, half + base + reads[uint32(i + k)], weights[uint32(k)], sums)
                k = int32(k + 1)

        if (i >= cuts.start or piece == 0) and (i < cuts.stop or piece == cuts.total - 1):
            for v in range(depth):
                if places[v] < target.size:
                    target[uint64(places[v])] = sums[v]

    return step_through
