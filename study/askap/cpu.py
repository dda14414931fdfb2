"""The CPU back end. Each output belongs to one task, so the thread count never changes a bit."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numba import uint64
from numba.extending import register_jitable

from study.askap.model import Sizes, Solve, multiply_add
from study.gpu import blocks_for, to_host
from study.gpu.bus import porters
from study.gpu.cpu.crew import share
from study.gpu.cpu.threads import add, claim, in_threads
from study.gpu.maths import prefer_wide_vectors

VARIANTS = ("threaded", "serial")
BAND_PIXELS = 1 << 16  # their sums should stay in one core's L2 cache
FEWEST_ROWS = 16  # of a band, however wide, or each stamp would be fetched a sliver at a time
SHALLOW = 512  # stamps on a pixel. More are summed in double precision, to keep its accuracy
TASK_POINTS, TASKS_A_THREAD = 250_000, 4  # less work than this is not worth waking a thread for
TASK_INDICES = 1 << 14
FRESH_BYTES = 32 << 20  # a larger array always comes straight from the operating system
CACHED_TABLE_BYTES = 1 << 20  # a smaller table stays in cache in any order
AS_GIVEN = np.zeros(0, np.int32)  # the order of samples that are not sorted


# The inner loops index flat arrays with unsigned integers. A slice for each row would cost more
# than a short row does, and a signed index carries a test that stops the vectoriser.


@register_jitable
def _misplaced(row: int, col: int, stamp: int, shape: Any, table: Any) -> bool:
    (stamps, size, _), (height, width) = table.shape, shape
    return not (0 <= row <= height - size and 0 <= col <= width - size and 0 <= stamp < stamps)


@numba.njit(nogil=True)
def survey(inputs: Any, shape: Any) -> tuple[int, int, int]:
    """The columns that the stamps span, and a bound on how many cover one pixel.

    The bound is 0 if a sample is misplaced.
    """
    _, rows, cols, stamps, table = inputs
    size, left, right = table.shape[1], shape[1], 0
    shift = math.ceil(math.log2(size))  # a stamp is on two strips this wide, at most
    down = np.zeros((shape[0] >> shift) + 1, np.int32)
    across = np.zeros((shape[1] >> shift) + 1, np.int32)
    deepest_row = deepest_col = 0
    for k in range(len(rows)):
        if _misplaced(rows[k], cols[k], stamps[k], shape, table):
            return 0, 0, 0
        left, right = min(left, cols[k]), max(right, cols[k] + size)
        y, x = uint64(rows[k] >> shift), uint64(cols[k] >> shift)
        down[y] += 1
        across[x] += 1
        deepest_row, deepest_col = max(deepest_row, down[y]), max(deepest_col, across[x])
    return left, right, min(2 * deepest_row, 2 * deepest_col, len(rows))


@numba.njit(nogil=True)
def divide(rows: Any, size: int, height: int, order: Any, tallest: int, parts: int) -> Any:
    """Cut the image into bands, each small enough for the cache and for an even load.

    Returns each band's top and first member, and the members: the samples that touch it.
    """
    changes, fair = np.zeros(height + 1, np.int32), len(rows) * size // parts
    for row in rows:
        changes[row] += 1
        changes[row + size] -= 1
    bands = np.zeros((height // tallest + 2 * parts + 3, 2), np.int64)
    band = depth = load = 0
    band_of = changes  # each is replaced once it has been read
    for y in range(height):
        if y - bands[band, 0] == tallest or load > fair:
            band, load = band + 1, 0
            bands[band, 0] = y
        depth += changes[y]
        band_of[y], load = band, load + depth
    bands = bands[: band + 2]
    for row in rows:
        for b in range(band_of[row], band_of[row + size - 1] + 1):
            bands[b, 1] += 1
    for b in range(1, len(bands)):
        bands[b, 1] += bands[b - 1, 1]
    members, bands[-1, 0] = np.empty(bands[-1, 1], np.int32), height
    for turn in range(len(rows) - 1, -1, -1):  # each band fills from its end
        k = order[turn] if len(order) else turn
        for b in range(band_of[rows[k]], band_of[rows[k] + size - 1] + 1):
            bands[b, 1] -= 1
            members[bands[b, 1]] = k
    return bands, members


@numba.njit(nogil=True)
def add_stamps(inputs: Any, members: Any, top: int, left: int, sums: Any) -> None:
    """Add to a box of the image with this corner, in the box's own precision.

    The members are some of the samples, or all of them if there are none.
    """
    prefer_wide_vectors()
    values, rows, cols, stamps, table = inputs
    size, weights, pixels = table.shape[1], table.reshape(-1), sums.reshape(-1)
    kind = sums.dtype.type
    for turn in range(len(members) or len(rows)):
        k = members[turn] if len(members) else turn
        value, row = kind(values[k]), rows[k]
        for y in range(max(row, top), min(row + size, top + len(sums))):
            at = uint64((y - top) * sums.shape[1] + cols[k] - left)
            start = uint64((stamps[k] * size + y - row) * size)
            for i in range(uint64(size)):
                weight, total = kind(weights[start + i]), pixels[at + i]
                re, im = multiply_add(
                    (value.real, value.imag), (weight.real, weight.imag), (total.real, total.imag)
                )
                pixels[at + i] = complex(re, im)


@numba.njit(nogil=True, fastmath={"reassoc"})  # the order of a row's sum is the vectoriser's
def degrid_some(inputs: Any, order: Any, values: Any, start: int, stop: int) -> bool:
    """Whether it could fill them all: it stops at a misplaced sample."""
    prefer_wide_vectors()
    image, rows, cols, stamps, table = inputs
    size, pixels, weights = table.shape[1], image.reshape(-1), table.reshape(-1)
    for turn in range(start, stop):
        k, total = order[turn] if len(order) else turn, 0j
        if _misplaced(rows[k], cols[k], stamps[k], image.shape, table):
            return False
        for j in range(size):
            at = uint64((rows[k] + j) * image.shape[1] + cols[k])
            first = uint64((stamps[k] * size + j) * size)
            re = im = np.float32(0)  # widens with the data
            for i in range(uint64(size)):
                term = pixels[at + i] * weights[first + i]
                re, im = re + term.real, im + term.imag
            total += complex(re, im)
        values[k] = total
    return True


@numba.njit(nogil=True)
def _look_over(counter: Any, indices: Any, most: int, found: Any) -> None:
    start = TASK_INDICES * claim(counter)
    while start < len(indices):
        some, beyond = indices[start : start + TASK_INDICES], False
        for k in range(len(some)):
            beyond |= some[k] > uint64(most)
        add(found, 0, beyond)
        start = TASK_INDICES * claim(counter)


def exceeds(indices: Any, most: int) -> bool:
    """Whether any of some unsigned indices does. A GPU would wait long for one thread to look."""
    threads = min(porters.MOST_THREADS, len(indices) // TASK_INDICES)
    if threads < 2 or type(indices) is not np.ndarray or not indices.flags.carray:
        return indices[indices.argmax()] > most
    share(
        _look_over,
        threads,
        indices,
        most,
        found := np.zeros(1, np.int64),
        patience=porters.PATIENCE,
    )
    return found.item() > 0


def _by_stamp(stamps: np.ndarray, table: np.ndarray) -> np.ndarray:
    """An order in which each stamp comes from memory only once."""
    if table.nbytes <= CACHED_TABLE_BYTES or len(stamps) < len(table):
        return AS_GIVEN
    narrow = stamps.astype(np.min_scalar_type(len(table)))  # for NumPy's radix sort
    return np.argsort(narrow, kind="stable").astype(np.int32)


def _threads(most: int) -> int:
    return min(most, numba.get_num_threads()) if most > 1 else 1


def _grid(shape: tuple[int, int], most_threads: int, inputs: Any) -> np.ndarray | None:
    (left, right, depth), (_, rows, _, stamps, table) = survey(inputs, shape), inputs
    if not depth:
        return None
    image, threads = np.zeros(shape, table.dtype), _threads(most_threads)
    # Adding to a large new image costs two page faults where copying to it costs one.
    filled = image.nbytes > FRESH_BYTES and len(rows) * table[0].size > 2 * image.size
    direct = (depth <= SHALLOW or table.dtype == np.complex128) and not filled
    if direct and most_threads <= 1 and table.nbytes <= CACHED_TABLE_BYTES:
        add_stamps(inputs, AS_GIVEN, 0, 0, image)
        return image
    size, width = table.shape[1], right - left
    tasks = TASKS_A_THREAD * threads if threads > 1 else 1
    tallest = max(min(size, FEWEST_ROWS), BAND_PIXELS // width)
    bands, members = divide(rows, size, shape[0], _by_stamp(stamps, table), tallest, tasks)
    busy = [(*one, *after) for one, after in pairwise(bands.tolist()) if one[1] < after[1]]

    def fill(task: int) -> None:
        sums = np.empty((0 if direct else min(tallest, shape[0]), width), np.complex128)
        for top, first, bottom, stop in busy[task::tasks]:
            if direct:
                add_stamps(inputs, members[first:stop], top, 0, image[top:bottom])
            else:
                (box := sums[: bottom - top]).fill(0)
                add_stamps(inputs, members[first:stop], top, left, box)
                image[top:bottom, left:right] = box

    list(in_threads(fill, range(tasks), threads))
    return image


def _degrid(count: int, most_threads: int, inputs: Any) -> np.ndarray | None:
    order, values = _by_stamp(inputs[3], inputs[4]), np.empty(count, inputs[4].dtype)
    if most_threads <= 1:
        return values if degrid_some(inputs, order, values, 0, count) else None
    threads = _threads(most_threads)
    step = blocks_for(count, TASKS_A_THREAD * threads)

    def fill(start: int) -> bool:
        return degrid_some(inputs, order, values, start, min(start + step, count))

    return values if all(list(in_threads(fill, range(0, count, step), threads))) else None


def solver(sizes: Sizes, is_grid: bool, variant: str | None) -> tuple[Solve, int]:
    """A function for contiguous inputs of the right types, and the bytes of its workspace."""
    most_threads = 1 if variant == "serial" else sizes.points // TASK_POINTS
    solve = partial(_grid, sizes.shape) if is_grid else partial(_degrid, sizes.samples)
    bands = 2 + sizes.size // FEWEST_ROWS if is_grid else 0  # a sample's
    return partial(solve, most_threads), (16 + 4 * bands) * sizes.samples


def with_copies(solve: Solve, dtypes: Sequence[Any]) -> Solve:
    """The same function, for inputs that must first be moved or converted."""
    return lambda inputs: solve(tuple(map(to_host, inputs, dtypes)))
