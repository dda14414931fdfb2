"""The CPU back end: a tile goes through all of a round's stages while it is in the L1 cache.

A tile is ``width`` neighbouring columns, flattened, so that along any axis a tap is one long loop
over contiguous memory. These loops use one thread; ``shards`` runs several of them at once.
"""

import dataclasses
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from study.filtering.model import Filter, alternate, extend
from study.gpu.maths import fma, prefer_wide_vectors

VARIANTS = ("folded", "tiled")
TILE_BYTES = 12_000
MOST_SINGLE_TAPS = 8192  # a longer float32 sum drifts visibly from the true one
WIDEST = 64  # columns in a tile
STRIDE = 64  # sums are taken in whole multiples of this, so the vector loops leave no remainder

threads = numba.get_num_threads
# These functions make no arrays, so they need not count references to their views.
compiled = numba.njit(nogil=True, _nrt=False, error_model="numpy")


@compiled
def copy(source: Any, target: Any, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@compiled
def weigh(x: Any, sums: Any, count: int, w: Any, step: int) -> None:
    """sums[i] = Σ w[k] · x[i + k · step], taking eight taps, then two, for each visit to a sum."""
    prefer_wide_vectors()
    first, count = w[0], (count + STRIDE - 1) & -STRIDE
    for i in range(count):
        sums[i] = first * x[i]
    k = 1
    while k + 8 <= len(w):
        w0, w1, w2, w3 = w[k], w[k + 1], w[k + 2], w[k + 3]
        w4, w5, w6, w7 = w[k + 4], w[k + 5], w[k + 6], w[k + 7]
        x0, x1, x2, x3 = (
            x[k * step :],
            x[(k + 1) * step :],
            x[(k + 2) * step :],
            x[(k + 3) * step :],
        )
        x4, x5, x6, x7 = x0[4 * step :], x1[4 * step :], x2[4 * step :], x3[4 * step :]
        for i in range(count):
            part = fma(w3, x3[i], fma(w2, x2[i], fma(w1, x1[i], w0 * x0[i])))
            sums[i] += fma(w7, x7[i], fma(w6, x6[i], fma(w5, x5[i], fma(w4, x4[i], part))))
        k += 8
    while k + 2 <= len(w):
        w0, w1, x0, x1 = w[k], w[k + 1], x[k * step :], x[(k + 1) * step :]
        for i in range(count):
            sums[i] = fma(w1, x1[i], fma(w0, x0[i], sums[i]))
        k += 2
    if k < len(w):
        w0, x0 = w[k], x[k * step :]
        for i in range(count):
            sums[i] = fma(w0, x0[i], sums[i])


@compiled
def load(columns: Any, edge: Any, first: int, count: int, width: int, tile: Any) -> None:
    """Fill a tile with ``count`` positions of ``width`` columns, extended beyond their ends."""
    n, inner, mode, cval = edge
    j = 0
    while j < count:
        i, into = extend(first + j, n, mode), tile[j * width :]
        run = min(count - j, n - i) if width == inner and i == first + j >= 0 else 1
        if i >= 0:
            copy(columns[i * inner :], into, run * width)
        else:
            for k in range(width):
                into[k] = cval
        j += run


@compiled
def store(tile: Any, columns: Any, count: int, width: int, inner: int) -> None:
    if width == inner:
        copy(tile, columns, count * width)
    else:
        for j in range(count):
            copy(tile[j * width :], columns[j * inner :], width)


@compiled
def run_round(
    source: Any, target: Any, edge: Any, r: Any, ends: Any, tile: Any, a: Any, b: Any
) -> None:
    """Filter every tile, and then redo the ends pass by pass. ``a`` and ``b`` are scratch."""
    n, inner, mode, cval = edge
    weights, left, passes, usual, last, stages = r
    (length, widest), reach = tile, (len(weights) - 1) * passes
    for plane in range(0, len(source), n * inner):
        for top in range(plane, plane + inner, widest):
            width = min(widest, plane + inner - top)
            for start in range(ends.head, n - ends.tail, length):
                count = min(length, n - ends.tail - start) + reach
                load(source[top:], edge, start - left * passes, count, width, a)
                for stage in range(stages):
                    w = last if stage == stages - 1 else usual
                    count -= len(w) - 1
                    weigh(a, b, count * width, w, width)
                    a, b = b, a
                store(a, target[top + start * inner :], count, width, inner)

            piece, extended = (ends.length, width, mode, cval), ends.length + len(weights) - 1
            tail = (n - ends.length, ends.length - ends.tail, ends.tail)
            zero: Any = np.int64(0)
            for start, kept, count in ((zero, zero, ends.head), tail):
                if count:
                    load(source[top:], edge, start, ends.length, width, a)
                    for _ in range(passes):
                        load(a, piece, -left, extended, width, b)
                        weigh(b, a, ends.length * width, weights, width)
                    into = target[top + (start + kept) * inner :]
                    store(a[kept * width :], into, count, width, inner)


@lru_cache(64)
def plan(f: Filter, variant: str | None) -> list[tuple[Any, int]]:
    """Each round, with its weights and stages as ``run_round`` takes them, and its repeats."""

    def described(r: Filter) -> tuple[Filter, tuple[Any, ...]]:
        stages = r.stages(folded=variant != "tiled")
        return r, (r.weights.astype(r.dtype), r.left, r.passes, stages[0], stages[-1], len(stages))

    return [(described(r), repeats) for r, repeats in f.rounds()]


def _scratch(size: int, dtype: np.dtype[Any]) -> np.ndarray:
    """Room for a tile and a stride more, starting on a cache line."""
    room = np.zeros(size + 2 * STRIDE, dtype)
    return room[-room.ctypes.data % 64 // dtype.itemsize :]


def apply(f: Filter, x: np.ndarray, shape: tuple[int, int, int], variant: str | None) -> np.ndarray:
    """Filter a contiguous array, taken to be of this shape, along its middle axis."""
    if len(f.weights) > MOST_SINGLE_TAPS and x.dtype == np.float32:
        double = dataclasses.replace(f, cval=np.float64(f.cval))
        return apply(double, x.astype(np.float64), shape, variant).astype(np.float32)
    (_, n, inner), result, flat = shape, np.empty(x.size, x.dtype), x.reshape(-1)
    if not (flat.flags.writeable and flat.flags.aligned):
        flat = flat.copy()  # cheaper than compiling for another type of array
    for (r, described), source, target in alternate(plan(f, variant), flat, result, np):
        width = min(inner, WIDEST)
        length = min(n, max(TILE_BYTES // (width * x.itemsize), 4 * r.reach))
        a, b = (_scratch((length + r.reach + len(r.weights)) * width, x.dtype) for _ in "ab")
        edge = (n, inner, r.mode, r.cval)
        run_round(source, target, edge, described, r.ends(n), (length, width), a, b)
    return result.reshape(x.shape)
