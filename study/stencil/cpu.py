"""The CPU back end: each thread takes a tile through several steps while it is in cache.

In its scratch copy a tile's rows lie end to end, each padded to whole cache lines, so that a step
is one long aligned loop. The padding also holds the ghost cells on either side of a row.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import uint64
from numba.np.unsafe.ndarray import to_fixed_tuple

from study.gpu import blocks_for, to_host
from study.gpu.cpu.crew import share
from study.gpu.cpu.packs import LINE, aligned
from study.gpu.cpu.threads import add, claim, pause, read
from study.gpu.maths import FLUSH_DENORMALS, prefer_wide_vectors, swap_float_mode
from study.stencil.model import Coefficients, Tissue, span, start, update
from study.stencil.state import State

VARIANTS = ("threaded", "serial")
TILE_BYTES = 600_000  # a tile's three scratch fields, which should fit one core's L2 cache
MAX_DEPTH = 16
LEAST_TILE, LEAST_SHARE = 8192, 400_000  # cells, and cell updates: fewer do not repay a thread
COPY_STEPS = 4  # what copying a tile in and out costs
BRIEF_UPDATES = 1 << 25  # cell updates that surely take little time
NUMBERS = len(Coefficients._fields)
LANES = 32  # running totals, which the compiler keeps in vectors

helper = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


@helper
def copy_cells(source: Any, outer: Any, target: Any, inner: Any, tall: int, wide: int) -> None:
    """Copy a rectangle between flat arrays. Each has a start, and a stride for y and for x."""
    for y in range(tall):
        i, j = outer[0] + y * outer[1], inner[0] + y * inner[1]
        if outer[2] == inner[2] == 1:
            for x in range(wide):
                target[uint64(j + x)] = source[uint64(i + x)]
        else:
            for x in range(wide):
                target[uint64(j + x * inner[2])] = source[uint64(i + x * outer[2])]


@helper
def step_rows(
    e: Any, r: Any, out: Any, first: int, stop: int, wide: int, pitch: int, c: Any
) -> None:
    """Step the rows from ``first`` to ``stop``. The padding is stepped too, to no purpose."""
    prefer_wide_vectors()
    for row in range(first, stop, pitch):
        e[uint64(row - 1)], e[uint64(row + wide)] = e[uint64(row + 1)], e[uint64(row + wide - 2)]
    north, south, west, east = (
        e[first - pitch :],
        e[first + pitch :],
        e[first - 1 :],
        e[first + 1 :],
    )
    e, r, out = e[first:], r[first:], out[first:]
    for i in range(stop - first):  # a loop from zero, which the compiler vectorises
        out[i], r[i] = update(e[i], r[i], north[i], south[i], west[i], east[i], c)


@helper
def advance_tile(fields: Any, tile: int, steps: int, cut: Any, scratch: Any, c: Any) -> None:
    """Copy a tile and its halo into scratch, step it there, and copy the tile out."""
    (e_in, r_in, e_out, r_out), (e, r, spare) = fields, scratch
    height, width, y_stride, x_stride, own_tall, own_wide, across, lanes = cut[:8]
    top, tall, y0, y1 = span(tile // across, own_tall, height, steps)
    left, wide, x0, x1 = span(tile % across, own_wide, width, steps)
    pitch, corner = (wide + 1) // lanes * lanes + lanes, top * y_stride + left * x_stride
    copy_cells(e_in, (corner, y_stride, x_stride), e, (pitch, pitch, 1), tall, wide)
    copy_cells(r_in, (corner, y_stride, x_stride), r, (pitch, pitch, 1), tall, wide)
    for remaining in range(steps - 1, -1, -1):
        first, last = max(y0 - remaining, 0), min(y1 + remaining, tall)  # the rest are used up
        if first == 0:
            copy_cells(e, (2 * pitch, 0, 1), e, (0, 0, 1), 1, pitch - 1)
        if last == tall:
            copy_cells(e, ((tall - 1) * pitch, 0, 1), e, ((tall + 1) * pitch, 0, 1), 1, pitch)
        step_rows(e, r, spare, (first + 1) * pitch, (last + 1) * pitch, wide, pitch, c)
        e, spare = spare, e
    here = ((y0 + 1) * pitch + x0, pitch, 1)
    there = (corner + y0 * y_stride + x0 * x_stride, y_stride, x_stride)
    copy_cells(e, here, e_out, there, y1 - y0, x1 - x0)
    copy_cells(r, here, r_out, there, y1 - y0, x1 - x0)


@numba.njit(nogil=True)
def advance_tiles(
    counter: Any, finished: Any, relay: Any, steps: int, cut: Any, numbers: Any
) -> None:
    """Take tiles from the counter, turn after turn. ``relay`` is as ``State.relay`` gives it."""
    (tiles, depth, size), dtype = cut[8:], relay[0].dtype
    memory = aligned(np.empty(3 * size + LINE, dtype))
    scratch = memory[:size], memory[size : 2 * size], memory[2 * size :]
    c, turns = Coefficients(*to_fixed_tuple(numbers, NUMBERS)), (steps + depth - 1) // depth
    mode = swap_float_mode(FLUSH_DENORMALS)  # a wave's leading edge is full of them
    job = claim(counter)
    while job < turns * tiles:
        turn, tile = job // tiles, job % tiles
        while read(finished, 0) < turn * tiles:  # the turn before is still in other hands
            pause()
        to = 4 if (turns - turn) % 2 else 2
        of = 6 - to if turn else 0
        fields = relay[of].ravel(), relay[of + 1].ravel(), relay[to].ravel(), relay[to + 1].ravel()
        advance_tile(fields, tile, min(depth, steps - turn * depth), cut, scratch, c)
        add(finished, 0, 1)
        job = claim(counter)
    swap_float_mode(mode)


@numba.njit(nogil=True)
def summarise(excitation: Any, recovery: Any) -> tuple[float, float]:
    """The largest E, and the sum of E², which is not finite if any value is not."""
    e, r = excitation.reshape(-1), recovery.reshape(-1)
    peaks, squares = np.empty(LANES), np.empty(LANES)
    for k in range(LANES):
        peaks[k], squares[k] = e[0], 0
    for first in range(0, len(e), LANES):
        for k in range(min(LANES, len(e) - first)):
            value, spent = np.float64(e[uint64(first + k)]), r[uint64(first + k)]
            peaks[k] = value if value > peaks[k] else peaks[k]
            squares[k] += value * value + (spent - spent)
    peak, total = peaks[0], 0.0
    for k in range(LANES):
        peak, total = max(peak, peaks[k]), total + squares[k]
    return peak, total


class Plan(NamedTuple):
    """How a grid is cut into tiles, for how many threads."""

    cut: tuple[int, ...]  # eight numbers for `advance_tile`, then three for `advance_tiles`
    depth: int  # the most steps in a turn
    threads: int
    numbers: np.ndarray  # the coefficients, in the form that is quickest to pass


@lru_cache(64)
def plan(tissue: Tissue, threads: int) -> Plan:
    """Tiles that fit the cache, as many for each thread, with as little halo as can be."""
    (height, width), lanes = tissue.shape, LINE // tissue.dtype.itemsize
    strides = (width, 1)
    if width < min(height, 4 * lanes):  # short rows would be mostly padding, so turn the grid
        height, width, strides = width, height, (1, width)
    cells = height * width
    threads = max(1, min(threads, cells // LEAST_TILE))
    side = math.isqrt(TILE_BYTES // (3 * tissue.dtype.itemsize)) - 2 * MAX_DEPTH
    count = threads * blocks_for(cells, threads * side**2)
    across = min(
        (d for d in range(1, count + 1) if count % d == 0),
        key=lambda d: 2 * height * (d - 1) + width * (count // d - 1),  # a halo's rows shrink
    )
    tall, wide = blocks_for(height, count // across), blocks_for(width, across)
    sides = [own for own, size in ((tall, height), (wide, width)) if own < size]
    depth = max(2, min(MAX_DEPTH, min(sides) // 8)) if sides else BRIEF_UPDATES // cells
    across = blocks_for(width, wide)
    rows, pitch = min(tall + 2 * depth, height) + 2, min(wide + 2 * depth, width) + 1 + lanes
    size = blocks_for(rows * pitch, lanes) * lanes
    tiling = (height, width, *strides, tall, wide, across, lanes)
    shares = (across * blocks_for(height, tall), depth, size)
    return Plan((*tiling, *shares), depth, threads, np.array(tissue.c))


def _usable(field: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """The field itself if it has the one form that the loops are compiled for, or else a copy."""
    if type(field) is np.ndarray and field.dtype == dtype and field.flags.carray:
        return field
    with np.errstate(over="ignore"):  # a value too large for float32 is reported later
        return np.array(to_host(field), dtype, order="C")


class Stepper(State):
    """The state in host memory, and the means to advance it."""

    follows_cues = False

    def __init__(self, tissue: Tissue, variant: str, given: Any = ()):
        shared = variant == "threaded" and tissue.cells >= 2 * LEAST_TILE
        self.plan = plan(tissue, numba.get_num_threads() if shared else 1)
        self.tissue, self.make, self.variant = tissue, np.empty, variant
        self.quantum = self.plan.depth * max(1, BRIEF_UPDATES // (tissue.cells * self.plan.depth))
        if given:
            e, r = self.fields = _usable(given[0], tissue.dtype), _usable(given[1], tissue.dtype)
            self.borrowed = e is given[0] or r is given[1]
        else:
            self.fields, self.borrowed = self.vacant(), False
            start(*self.fields)

    def advance(self, steps: int, last: bool = False) -> None:
        cut, depth, threads, numbers = self.plan
        most = min(threads, self.tissue.cells * (steps + COPY_STEPS) // LEAST_SHARE)
        relay = self.relay(blocks_for(steps, depth))
        share(advance_tiles, most, np.zeros(1, np.int64), relay, steps, cut, numbers)

    def summary(self) -> tuple[float, float]:
        return summarise(*self.fields)


def steppers(tissue: Tissue, variant: str | None) -> Callable[[Any], Stepper]:
    """Makes a stepper from fields, or from none for the log's start."""
    return partial(Stepper, tissue, variant or "threaded")
