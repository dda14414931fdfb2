"""The CPU back end. Each output belongs to one task, so the thread count never changes a bit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np
from numba import uint64
from numba.extending import register_jitable

from study.askap.model import Sizes, multiply_add
from study.gpu import blocks_for
from study.gpu.maths import prefer_wide_vectors
from study.gpu.transfer import in_threads

VARIANTS = ("threaded", "serial")
BAND_PIXELS = 1 << 16  # their sums should stay in one core's L2 cache
FEWEST_ROWS = 16  # of a band, however wide, or each stamp would be fetched a sliver at a time
TASK_POINTS, TASKS_A_THREAD = 250_000, 4  # less work than this is not worth waking a thread for
CACHED_TABLE_BYTES = 1 << 20  # a smaller table stays in cache in any order
AS_GIVEN = np.zeros(0, np.intp)  # the order of samples that are not sorted
_spare_sums: list[np.ndarray] = []  # all zero. Fresh memory would cost more than a small job does


# The inner loops index flat arrays with unsigned integers. A slice for each row would cost more
# than a short row does, and a signed index carries a test that stops the vectoriser.


@register_jitable
def _misplaced(row: int, col: int, stamp: int, shape: Any, table: Any) -> bool:
    (stamps, size, _), (height, width) = table.shape, shape
    return not (0 <= row <= height - size and 0 <= col <= width - size and 0 <= stamp < stamps)


@numba.njit(nogil=True)
def divide(inputs: Any, shape: Any, order: Any, parts: int) -> Any:
    """Cut the image into bands, each small enough for the cache and for an even load.

    Returns each band's top, left, right and first member, then the members: the samples that
    touch it. There are no bands if a sample is misplaced.
    """
    _, rows, cols, stamps, table = inputs
    size, left, right, changes = table.shape[1], shape[1], 0, np.zeros(shape[0] + 1, np.int32)
    for k in range(len(rows)):
        if _misplaced(rows[k], cols[k], stamps[k], shape, table):
            return np.zeros((0, 4), np.int64), np.zeros(0, np.int32)
        left, right = min(left, cols[k]), max(right, cols[k] + size)
        changes[rows[k]] += 1
        changes[rows[k] + size] -= 1
    tallest, share = (
        max(min(size, FEWEST_ROWS), BAND_PIXELS // (right - left)),
        len(rows) * size // parts,
    )
    bands = np.zeros((shape[0] // tallest + 2 * parts + 3, 4), np.int64)
    band = depth = load = 0
    band_of = changes  # each is replaced once it has been read
    for y in range(shape[0]):
        if y - bands[band, 0] == tallest or load > share:
            band, load = band + 1, 0
            bands[band, 0] = y
        depth += changes[y]
        band_of[y], load = band, load + depth
    bands = bands[: band + 2]
    for row in rows:
        for b in range(band_of[row], band_of[row + size - 1] + 1):
            bands[b, 3] += 1
    total = 0
    for b in range(len(bands)):
        total += bands[b, 3]
        bands[b, 1], bands[b, 2], bands[b, 3] = left, right, total
    members, bands[-1, 0] = np.empty(total, np.int32), shape[0]
    for turn in range(len(rows) - 1, -1, -1):  # each band fills from its end
        k = order[turn] if len(order) else turn
        for b in range(band_of[rows[k]], band_of[rows[k] + size - 1] + 1):
            bands[b, 3] -= 1
            members[bands[b, 3]] = k
    return bands, members


@register_jitable
def _empty_row(sums: Any, at: int, pixels: Any, first: int, count: int) -> None:
    """Move some sums to the image. One that is zero may have been moved already."""
    for i in range(uint64(count)):
        re, im = sums[0, uint64(at) + i], sums[1, uint64(at) + i]
        if re != 0 or im != 0:
            pixels[uint64(first) + i] = complex(re, im)
        sums[0, uint64(at) + i] = sums[1, uint64(at) + i] = 0


@numba.njit(nogil=True)
def grid_bands(inputs: Any, bands: Any, members: Any, image: Any, sums: Any, turns: Any) -> None:
    """Fill some bands of the image. The sums are float64, so a crowded pixel keeps its accuracy."""
    prefer_wide_vectors()
    values, rows, cols, stamps, table = inputs
    size, weights, pixels = table.shape[1], table.reshape(-1), image.reshape(-1)
    re, im = sums[0], sums[1]
    for b in range(turns[0], len(bands) - 1, turns[1]):
        top, left, right, bottom = bands[b, 0], bands[b, 1], bands[b, 2], bands[b + 1, 0]
        own, width = members[bands[b, 3] : bands[b + 1, 3]], right - left
        for k in own:
            value = np.float64(values[k].real), np.float64(values[k].imag)
            for y in range(max(rows[k], top), min(rows[k] + size, bottom)):
                at = uint64((y - top) * width + cols[k] - left)
                start = uint64((stamps[k] * size + y - rows[k]) * size)
                for i in range(uint64(size)):
                    weight = weights[start + i]
                    wide, total = (
                        (np.float64(weight.real), np.float64(weight.imag)),
                        (re[at + i], im[at + i]),
                    )
                    re[at + i], im[at + i] = multiply_add(value, wide, total)
        if 2 * len(own) * size * min(size, bottom - top) > (bottom - top) * width:
            for y in range(top, bottom):
                _empty_row(sums, (y - top) * width, pixels, y * image.shape[1] + left, width)
            continue
        for k in own:  # most of the band is untouched
            for y in range(max(rows[k], top), min(rows[k] + size, bottom)):
                first = y * image.shape[1] + cols[k]
                _empty_row(sums, (y - top) * width + cols[k] - left, pixels, first, size)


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


def _by_stamp(stamps: np.ndarray, table: np.ndarray) -> np.ndarray:
    """An order in which each stamp comes from memory only once."""
    if table.nbytes <= CACHED_TABLE_BYTES or len(stamps) < len(table):
        return AS_GIVEN
    return np.argsort(stamps.astype(np.min_scalar_type(len(table))), kind="stable")  # a radix sort


def _threads(most: int) -> int:
    return min(most, numba.get_num_threads()) if most > 1 else 1


def _fill_bands(args: tuple[Any, ...], room: int, turns: tuple[int, int]) -> None:
    """``grid_bands``, with sums for so many pixels."""
    if room > BAND_PIXELS:
        grid_bands(*args, np.zeros((2, room)), turns)
        return
    try:
        sums = _spare_sums.pop()
    except IndexError:
        sums = np.zeros((2, BAND_PIXELS))
    grid_bands(*args, sums, turns)
    _spare_sums.append(sums)


def _grid(shape: tuple[int, int], most_threads: int, inputs: Any) -> np.ndarray | None:
    threads, table = _threads(most_threads), inputs[4]
    tasks = 1 if threads == 1 else TASKS_A_THREAD * threads
    bands, members = divide(inputs, shape, _by_stamp(inputs[3], table), tasks)
    if not len(bands):
        return None
    image, room = np.zeros(shape, table.dtype), min(table.shape[1], FEWEST_ROWS) * shape[1]
    fill = partial(_fill_bands, (inputs, bands, members, image), room)
    if tasks == 1:
        fill((0, 1))
    else:
        list(in_threads(fill, [(task, tasks) for task in range(tasks)], threads))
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


def solver(
    sizes: Sizes, is_grid: bool, variant: str | None
) -> tuple[Callable[[Sequence[np.ndarray]], np.ndarray | None], int]:
    """A function of the five inputs that gives None if a sample is misplaced, and its workspace."""
    most_threads = 1 if variant == "serial" else sizes.points // TASK_POINTS
    solve = partial(_grid, sizes.shape) if is_grid else partial(_degrid, sizes.samples)
    return partial(solve, most_threads), 48 * sizes.samples
