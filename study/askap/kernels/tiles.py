"""Gridding with no atomics: a block owns a tile of the image, and adds the samples that touch it.

Only the table moves through memory. A table too large for the L2 cache is taken a slice at a time,
in passes.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32

from study import gpu
from study.askap.kernels import crowds, sifting, visits
from study.askap.kernels.pixels import corner_of
from study.askap.kernels.samples import RECORD, Source
from study.askap.kernels.sifting import GROUP_BITS, HEIGHT, MOST_HITS, THREADS, WIDTH
from study.askap.kernels.visits import PITCH
from study.gpu.jit import Kernel
from study.gpu.memory import WIDE, load2, wide_store

TILE, RECORDS, FACTORS = 2 * HEIGHT * PITCH, RECORD * MOST_HITS, 2 * MOST_HITS  # in shared memory
ABREAST = THREADS // WIDTH  # rows of a tile that a block writes at once
TURNS = HEIGHT // ABREAST
LONGEST_SUM = 4  # shelves. In a longer one, rounding errors would build up


class Job(NamedTuple):
    source: Source
    shape: tuple[int, int]  # of the image
    tiles: int
    search: sifting.Search
    page: crowds.Page
    cleared: bool  # whether the image already is


@gpu.inlined
def _own(k: int) -> Any:
    """Where in the tile a thread's pixel k is.

    Rows of an image need not be aligned, and memory is slow to take the ragged ends of short ones.
    So a warp has part of one long row.
    """
    y, x = divmod(uint32(cuda.threadIdx.x), uint32(WIDTH))
    return uint32(2 * ((y + k * ABREAST) * PITCH + x))


@gpu.inlined
def _column(shape: Any, corner: Any) -> Any:
    """A thread's pixels in an image: the first, the step to the next, and the rows left below."""
    (height, width), (y, x) = shape, divmod(uint32(cuda.threadIdx.x), uint32(WIDTH))
    top, left = uint32(corner[0] + y), uint32(corner[1] + x)
    rows = int32(height - top) if left < uint32(width) else int32(0)
    return uint32(top * uint32(width) + left), uint32(ABREAST * width), rows


@gpu.inlined
def write_blank(image: Any, shape: Any, corner: Any) -> None:
    first, step, rows = _column(shape, corner)
    for k in range(TURNS):
        if k * ABREAST < rows:
            wide_store(image, 2 * int64(uint32(first + k * step)), (0.0, 0.0))


@gpu.inlined
def deposit(tile: Any, image: Any, shape: Any, corner: Any, adding: bool) -> None:
    """Write the tile into an image, or add it."""
    (first, step, rows), sums = _column(shape, corner), cuda.local.array((TURNS, 2), image.dtype)
    for k in range(TURNS):
        sums[k, 0], sums[k, 1] = load2(tile, _own(k))
    if adding:
        earlier = cuda.local.array((TURNS, 2), image.dtype)
        for k in range(TURNS):
            earlier[k, 0] = earlier[k, 1] = 0
            if k * ABREAST < rows:
                earlier[k, 0], earlier[k, 1] = load2(image, 2 * int64(uint32(first + k * step)))
        for k in range(TURNS):
            sums[k, 0], sums[k, 1] = sums[k, 0] + earlier[k, 0], sums[k, 1] + earlier[k, 1]
    for k in range(TURNS):
        if k * ABREAST < rows:
            wide_store(image, 2 * int64(uint32(first + k * step)), (sums[k, 0], sums[k, 1]))


@cache
def grid_tiles(resident: int, points: int) -> Kernel:
    """A kernel of which so many blocks share a multiprocessor.

    ``points`` is how many a lane takes of a narrow stamp, or 0 for stamps of any width.
    """
    visit = visits.visiting_narrow(points) if points else visits.visit_wide

    @gpu.kernel(launch_bounds=(THREADS, resident))
    def grid(
        values: Any,
        rows: Any,
        cols: Any,
        stamps: Any,
        table: Any,
        image: Any,
        spares: Any,
        marks: Any,
        starts: Any,
        book: Any,
        turn: int,
        job: Job,
    ) -> None:
        number, skip, left, is_part = crowds.assignment(book, job.page, turn, job.tiles)
        adding, search = (job.cleared or turn > 0) and not is_part, job.search
        corner = corner_of(number, search.across, HEIGHT, WIDTH)
        if left <= 0:
            if not (left or adding):
                write_blank(image, job.shape, corner)
            return
        among = sifting.candidates(corner, search, starts, turn)
        tile = cuda.shared.array(TILE, image.dtype, alignment=WIDE)
        records = cuda.shared.array(RECORDS, int32, alignment=WIDE)
        shelf = records, cuda.shared.array(FACTORS, image.dtype, alignment=WIDE)
        place = int32(among[2] >> GROUP_BITS), skip
        while left:
            shelves = int32(0)
            for k in range(TURNS):
                wide_store(tile, _own(k), (0.0, 0.0))
            while left and shelves < LONGEST_SUM:
                count = min(left, int32(MOST_HITS))
                place = sifting.list_hits(records, count, marks, search.bands, among, place)
                visits.shelve(shelf, count, corner, values, (rows, cols, stamps), job.source)
                visit(tile, shelf, count, table, search.size)
                left, shelves = int32(left - count), int32(shelves + 1)
            cuda.syncthreads()  # a warp reads what others have added
            target, shape, origin = image, job.shape, corner
            if is_part:  # the spares are a stack of tiles
                origin = int32(cuda.blockIdx.x * HEIGHT), int32(0)
                target, shape = spares, (origin[0] + int64(HEIGHT), int64(WIDTH))
            deposit(tile, target, shape, origin, adding)
            adding = True

    return grid
