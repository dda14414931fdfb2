"""The CPU back end. Each output belongs to one task, so the thread count never changes a bit."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba import uint64

from study.askap.model import Samples, multiply_add
from study.gpu import blocks_for
from study.gpu.maths import prefer_wide_vectors

VARIANTS = ("threaded", "serial")
BAND_BYTES = 1 << 20  # a band's sums, which should stay in one core's L2 cache
TASK_POINTS = 500_000  # less work than this is not worth waking a thread for
CACHED_TABLE_BYTES = 1 << 20  # a smaller table stays in cache in any order


# The inner loops index flat arrays with unsigned integers. A slice for each row would cost more
# than a short row does, and a signed index carries a test that stops the vectoriser.


@numba.njit(nogil=True)
def grid_band(values: Any, samples: Samples, table: Any, image: Any, box: Any) -> None:
    """Fill one band of the image. Its sums are float64, so a crowded pixel keeps its accuracy."""
    prefer_wide_vectors()
    (top, bottom, left, right), size, weights = box, table.shape[1], table.reshape(-1)
    width = right - left
    re, im = np.zeros((bottom - top) * width), np.zeros((bottom - top) * width)
    for k, row in enumerate(samples.rows):
        if not top - size < row < bottom:
            continue
        value = np.float64(values[k].real), np.float64(values[k].imag)
        for y in range(max(row, top), min(row + size, bottom)):
            at = uint64((y - top) * width + samples.cols[k] - left)
            start = uint64((samples.stamps[k] * size + y - row) * size)
            for i in range(uint64(size)):
                weight = np.float64(weights[start + i].real), np.float64(weights[start + i].imag)
                re[at + i], im[at + i] = multiply_add(value, weight, (re[at + i], im[at + i]))
    for y in range(bottom - top):
        for x in range(width):
            image[top + y, left + x] = complex(re[y * width + x], im[y * width + x])


@numba.njit(nogil=True, fastmath={"reassoc"})  # the order of a row's sum is the vectoriser's
def degrid_some(image: Any, samples: Samples, table: Any, chosen: Any, values: Any) -> None:
    prefer_wide_vectors()
    size, pixels, weights = table.shape[1], image.reshape(-1), table.reshape(-1)
    for k in chosen:
        total = 0j
        for j in range(size):
            at = uint64((samples.rows[k] + j) * image.shape[1] + samples.cols[k])
            start = uint64((samples.stamps[k] * size + j) * size)
            re = im = np.float32(0)  # widens with the data
            for i in range(uint64(size)):
                term = pixels[at + i] * weights[start + i]
                re, im = re + term.real, im + term.imag
            total += complex(re, im)
        values[k] = total


def workspace(count: int, size: int, gridding: bool) -> int:
    """Bytes for the samples, their order and their sorted copies."""
    return 48 * count


def _threads(count: int, table: np.ndarray, variant: str | None) -> int:
    most = 1 if variant == "serial" else numba.get_num_threads()
    return max(1, min(most, count * table[0].size // TASK_POINTS))


def _run(task: Callable[[Any], None], parts: list[Any], threads: int) -> None:
    if threads == 1:
        for part in parts:
            task(part)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(task, parts))


def _by_stamp(samples: Samples, table: np.ndarray) -> np.ndarray:
    """An order in which each stamp comes from memory only once."""
    if table.nbytes <= CACHED_TABLE_BYTES:
        return np.arange(len(samples.stamps))
    narrow = samples.stamps.astype(np.min_scalar_type(len(table)))  # for NumPy's radix sort
    return np.argsort(narrow, kind="stable")


def _bands(samples: Samples, size: int, threads: int) -> list[tuple[int, int, int, int]]:
    """Boxes that cover the samples, each small enough for the cache and for an even load."""
    left, right = int(samples.cols.min()), int(samples.cols.max()) + size
    load = np.cumsum(np.convolve(np.bincount(samples.rows), np.ones(size, int)))
    even = np.searchsorted(load, np.linspace(1, load[-1], 2 * threads, endpoint=False))
    tallest = max(min(size, 32), BAND_BYTES // (16 * (right - left)))
    cuts = np.union1d(even, [*range(even[0], len(load), tallest), len(load)]).tolist()
    return [(top, bottom, left, right) for top, bottom in zip(cuts, cuts[1:], strict=False)]


def grid(
    values: Any, samples: Samples, table: Any, shape: tuple[int, int], variant: str | None
) -> np.ndarray:
    image, threads = np.zeros(shape, table.dtype), _threads(len(values), table, variant)
    if len(values):
        order = _by_stamp(samples, table)
        args = (values[order], Samples(*(each[order] for each in samples)), table, image)
        _run(lambda box: grid_band(*args, box), _bands(samples, table.shape[1], threads), threads)
    return image


def degrid(image: Any, samples: Samples, table: Any, variant: str | None) -> np.ndarray:
    count = len(samples.rows)
    values, threads = np.empty(count, table.dtype), _threads(count, table, variant)
    order, step = _by_stamp(samples, table), max(1, blocks_for(count, 4 * threads))
    parts = [order[start : start + step] for start in range(0, count, step)]
    _run(lambda chosen: degrid_some(image, samples, table, chosen, values), parts, threads)
    return values
