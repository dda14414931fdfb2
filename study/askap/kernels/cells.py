"""Gridding samples that lie thinly, in two launches: list each cell's, and give a warp the cell.

Atomics fill the lists in no fixed order, so the warp first sorts its own, and the sums are the same
on every run. A cell whose list overflows is *crowded*. In a small job, helping blocks grid those as
patches. If there are too many, nothing is gridded, and the host is told.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32

from study import gpu
from study.askap.kernels import patches
from study.askap.kernels.pixels import ACROSS, DOWN, clear, corner_of, store, visiting
from study.askap.kernels.samples import CROWDED, MISPLACED, Source, misplaced, read
from study.gpu.division import Divisor, quotient
from study.gpu.jit import Kernel
from study.gpu.memory import load4, wide_store
from study.gpu.voting import ballot
from study.gpu.warp import ALL_LANES, WARP

THREADS = 256  # in a block that lists or clears
CLEARED = 8  # pixels, by each thread


class Job(NamedTuple):
    """``lists`` holds each cell's list, then the crowded cells, then any tries' cells."""

    source: Source
    size: Any  # of a stamp, as an int32
    shape: tuple[int, int]  # of the image
    side: Divisor  # of a cell
    across: Divisor  # cells in a row of the image
    near: Divisor  # the most cells that a stamp can touch. Each is a *try* for each sample
    wide: Divisor  # those of them in a row
    room: Any  # in a cell's list, as an int32
    queue: int  # where the crowded cells are noted
    most_crowded: int
    listers: int  # blocks of the first launch. Any others clear the image
    helpers: int  # blocks of the second launch
    sparse: bool  # whether the image is cleared, and a warp takes a try that opened a list
    turns: int  # of a warp, in the second launch


@gpu.inlined
def _enter(words: Any, flags: Any, counts: Any, attempt: Any, job: Job) -> Any:
    """A try's sample, its cell, and its place in that cell's list, or −1 if they do not touch."""
    i = quotient(attempt, job.near)
    which = uint32(attempt - i * job.near.value)
    row, col, _, _ = read(words, job.source, i)
    if misplaced(words, job.source, i):
        flags[MISPLACED] = 1
    below = quotient(which, job.wide)
    down = uint32(quotient(row, job.side) + below)
    along = uint32(quotient(col, job.side) + which - below * job.wide.value)
    cell = uint32(down * job.across.value + along)
    top, left = int32(down * job.side.value), int32(along * job.side.value)
    meets = (int32(top - row) < job.size) & (int32(left - col) < job.size)
    return i, cell, cuda.atomic.add(counts, cell, int32(1)) if meets else int32(-1)


@cuda.jit
def list_samples(
    rows: Any,
    cols: Any,
    stamps: Any,
    image: Any,
    counts: Any,
    lists: Any,
    note: Any,
    flags: Any,
    job: Job,
) -> None:
    """``counts`` and ``note`` start as zeros. The note's first word counts the crowded cells."""
    if cuda.blockIdx.x >= job.listers:
        first = (cuda.blockIdx.x - job.listers) * CLEARED * THREADS + cuda.threadIdx.x
        for k in range(CLEARED):
            if 2 * (first + k * THREADS) < image.size:
                wide_store(image, 2 * (first + k * THREADS), (0.0, 0.0))
        return
    tries = job.source.samples * int64(job.near.value)
    for attempt in range(cuda.grid(1), tries, job.listers * THREADS):
        i, cell, place = _enter((rows, cols, stamps), flags, counts, uint32(attempt), job)
        if job.sparse:
            lists[job.queue + job.most_crowded + attempt] = int32(cell) if place == 0 else -1
        if 0 <= place < job.room:
            lists[int64(cell) * job.room + place] = i
        elif place == job.room:
            before = cuda.atomic.add(note, 0, 1)
            if before < job.most_crowded:
                lists[job.queue + before] = cell
            elif before == job.most_crowded:
                flags[CROWDED] = 1
        if place >= job.room and not job.most_crowded:
            return  # more atomics on one address would only delay the host


@gpu.inlined
def _sort(order: Any, lists: Any, start: int, count: Any) -> None:
    """A warp puts each number of a list after all those that are smaller."""
    for first in range(int32(0), count, int32(WARP)):
        own, place = int32(first + cuda.laneid), uint32(0)
        if own < count:
            number = lists[start + own]
            for j in range(int32(0), count, int32(4)):
                others = load4(lists, start + j)
                for k in range(4):
                    place = uint32(place + ((others[k] < number) & (int32(j + k) < count)))
            order[place] = number
    cuda.syncwarp(ALL_LANES)


@cache
def grid_cells(side: int, resident: int) -> Kernel:
    """A kernel for cells of this side, with registers for so many of the largest blocks.

    It leaves zeros in the counts and the note, if it grids.
    """
    visit, held = visiting(side), (side // DOWN, side // ACROSS, 2)
    abreast = side // patches.SIDE

    @gpu.inlined
    def fill_cell(image: Any, cell: Any, count: Any, lists: Any, inputs: Any, job: Job) -> None:
        (values, words, table), lane = inputs, int32(cuda.laneid)
        corner = corner_of(cell, job.across, side, side)
        order = cuda.shared.array(0, int32)[uint32(cuda.threadIdx.x) // WARP * job.room :]
        _sort(order, lists, int64(cell) * job.room, count)
        pixels = cuda.local.array(held, image.dtype)
        clear(pixels)
        for first in range(int32(0), count, int32(WARP)):
            i = order[uint32(min(int32(first + lane), int32(count - 1)))]
            row, col, stamp, number = read(words, job.source, i)
            sample = int32(corner[0] - row), int32(corner[1] - col), stamp, number
            visit(pixels, ballot(int32(first + lane) < count), sample, values, table, job.size)
        store(pixels, image, corner, job.shape)

    @gpu.inlined
    def help_out(image: Any, crowded: int, lists: Any, note: Any, inputs: Any, job: Job) -> None:
        for patch in range(cuda.blockIdx.x, crowded * abreast**2, job.helpers):
            top, left = corner_of(lists[job.queue + patch // abreast**2], job.across, side, side)
            down, along = patch // abreast % abreast, patch % abreast
            corner = int32(top + down * patches.SIDE), int32(left + along * patches.SIDE)
            patches.fill_patch(image, corner, inputs, job.source, job.size, job.shape)
            cuda.syncthreads()  # the first warp has read this patch's sums
        if crowded and cuda.threadIdx.x == 0 and cuda.atomic.add(note, 1, 1) == job.helpers - 1:
            note[0] = note[1] = 0

    @gpu.kernel(launch_bounds=(WARP * patches.MOST_WARPS, resident))
    def grid(
        values: Any,
        rows: Any,
        cols: Any,
        stamps: Any,
        table: Any,
        image: Any,
        counts: Any,
        lists: Any,
        note: Any,
        job: Job,
    ) -> None:
        inputs, crowded = (values, (rows, cols, stamps), table), note[0]
        if crowded > job.most_crowded:
            return
        if cuda.blockIdx.x < job.helpers:
            help_out(image, crowded, lists, note, inputs, job)
            return
        turn = ((cuda.blockIdx.x - job.helpers) * cuda.blockDim.x + cuda.threadIdx.x) // WARP
        if turn >= job.turns:
            return
        cell = lists[job.queue + job.most_crowded + turn] if job.sparse else int32(turn)
        if cell >= 0:
            count = counts[uint32(cell)]
            cuda.syncwarp(ALL_LANES)  # every lane has read the count
            counts[uint32(cell)] = 0
            if count <= job.room:
                fill_cell(image, cell, count, lists, inputs, job)

    return grid
