"""The CPU's loops: a tile goes through all of a round's stages while it is in the cache.

A tile holds ``step`` values at each position: neighbouring columns, or one value from each of
several rows or stretches of a row. So along any axis, a tap is a shift of contiguous memory.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import int64, uint64
from numba.np.unsafe.ndarray import to_fixed_tuple

from study.filtering.model import extend
from study.gpu.cpu import packs
from study.gpu.cpu.threads import claim
from study.gpu.maths import prefer_wide_vectors

BLOCK_BYTES = 8192  # of a tile, taken through every stage before the next block is begun
GATHERED = 64  # positions moved for one lane before the next lane's turn

# These functions make no arrays, so they need not count references, and Python never calls them.
INNER = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled = numba.njit(error_model="numpy", **INNER)


class Sweep(NamedTuple):
    """One part of every row, and how it is cut into tiles."""

    n: int
    inner: int
    mode: int
    taps: int
    left: int
    passes: int
    stages: int  # or 0 to go pass by pass on a piece, extending it each time
    usual_taps: int  # of every stage but the last
    begin: int  # the positions that are written
    end: int
    length: int  # of a stretch, or of the piece
    stretches: int  # in a row
    width: int  # neighbouring columns in a lane
    bands: int  # of that width in a plane
    units: int  # stretches of bands in the whole array
    lanes: int  # units in a tile
    room: int  # values that a tile takes up, with its margins


FIELDS = len(Sweep._fields)


@compiled
def copy(source: Any, source_step: int, target: Any, step: int, count: int, width: int) -> None:
    """Copy ``width`` values at each of ``count`` positions."""
    prefer_wide_vectors()
    if source_step == step == width:
        count, width = 1, count * width
    if width == 1:
        for j in range(count):
            target[uint64(j * step)] = source[uint64(j * source_step)]
        return
    for j in range(count):
        for k in range(width):
            target[uint64(j * step + k)] = source[uint64(j * source_step + k)]


@compiled
def fill(row: Any, at: int, cval: Any, tile: Any, place: int, width: int) -> None:
    """Copy one position from a row, or the constant if ``at`` is negative."""
    prefer_wide_vectors()
    if at < 0:
        for k in range(width):
            tile[uint64(place + k)] = cval
    else:
        for k in range(width):
            tile[uint64(place + k)] = row[uint64(at + k)]


@compiled
def weigh(x: Any, sums: Any, start: int, stop: int, weights: Any, step: int) -> None:
    """sums[i] = Σ weights[k] · x[i + k · step], in whole packs. The arrays may be the same."""
    prefer_wide_vectors()
    while start < stop:
        total = packs.zeros(x)
        for k in range(len(weights)):
            total = packs.add_scaled(x, start + k * step, weights[k], total)
        packs.store(sums, start, total)
        start += packs.BYTES // x.itemsize


@compiled
def run_stages(tile: Any, size: int, s: Sweep, usual: Any, last: Any) -> None:
    """Write result i over value i. Each stage lags the one before by what it has to read."""
    step, vector = s.lanes * s.width, packs.VECTOR_BYTES // tile.itemsize
    margin, block = packs.BYTES // tile.itemsize, BLOCK_BYTES // tile.itemsize
    for ahead in range(0, size + s.stages * vector, block):
        start, valid = ahead, size
        for stage in range(s.stages):
            weights = usual if stage < s.stages - 1 else last
            reach = (len(weights) - 1) * step
            start, valid = start - reach & -vector, valid - reach
            first = start if start >= 0 else -(-start & margin - 1)  # whole packs, into the margin
            weigh(tile, tile, margin + first, margin + min(start + block, valid), weights, step)


@compiled
def run_passes(tile: Any, spare: Any, s: Sweep, weights: Any, cval: Any) -> None:
    """The piece lies ``left`` positions into the tile, and goes back and forth to the spare."""
    step = s.lanes * s.width
    for _ in range(s.passes):
        piece, results = tile[s.left * step :], spare[s.left * step :]
        for k in range(s.taps - 1):
            j = k if k < s.left else k + s.length
            fill(piece, extend(j - s.left, s.length, s.mode) * step, cval, tile, j * step, step)
        weigh(tile, results, int64(0), s.length * step, weights, step)
        tile, spare = spare, tile


@compiled
def locate(s: Sweep, unit: int) -> tuple[int, int, int]:
    """A unit's first column, how many columns it has, and the first position that it writes."""
    unit = min(unit, s.units - 1)
    rest = unit // s.bands if s.bands > 1 else unit
    plane = rest // s.stretches if s.stretches > 1 else rest
    column, start = (unit - rest * s.bands) * s.width, (rest - plane * s.stretches) * s.length
    return plane * s.n * s.inner + column, min(s.width, s.inner - column), s.begin + start


@compiled
def is_block_of_rows(s: Sweep, unit: int) -> bool:
    """Whether the lanes are whole rows, too short to repay a loop for each."""
    return s.lanes > 1 and s.length == s.n < GATHERED and unit + s.lanes <= s.units


@compiled
def same_column(s: Sweep, unit: int, lane: int) -> tuple[int, int]:
    """Where a lane's row starts, and how many lanes from it on have that column of a plane."""
    return locate(s, unit + lane)[0], (s.lanes - lane - 1) // s.inner + 1


@compiled
def load(source: Any, s: Sweep, unit: int, lead: int, count: int, cval: Any, tile: Any) -> None:
    """Fill a tile with ``count`` positions of each unit, from ``lead`` before those it writes."""
    step, turn = s.lanes * s.width, GATHERED if s.lanes > 1 else count
    if is_block_of_rows(s, unit):
        for lane in range(min(s.inner, s.lanes)):
            top, rows = same_column(s, unit, lane)
            for j in range(count):
                i, into = extend(j - lead, s.n, s.mode), tile[j * step + lane :]
                if i < 0:
                    into[: step - lane : s.inner] = cval
                else:
                    copy(source[top + i * s.inner :], s.n * s.inner, into, s.inner, rows, s.width)
        return
    for done in range(0, count, turn):
        for lane in range(s.lanes):
            top, width, start = locate(s, unit + lane)
            j, stop = done, min(count, done + turn)
            while j < stop:
                i, place, run = start - lead + j, j * step + lane, 1
                if 0 <= i < s.n:
                    run = min(stop - j, s.n - i)
                    copy(source[top + i * s.inner :], s.inner, tile[place:], step, run, width)
                else:
                    fill(source[top:], extend(i, s.n, s.mode) * s.inner, cval, tile, place, width)
                j += run


@compiled
def store(tile: Any, s: Sweep, unit: int, target: Any) -> None:
    step, turn = s.lanes * s.width, GATHERED if s.lanes > 1 else s.length
    if is_block_of_rows(s, unit):
        for lane in range(min(s.inner, s.lanes)):
            top, rows = same_column(s, unit, lane)
            for j in range(s.n):
                into = target[top + j * s.inner :]
                copy(tile[j * step + lane :], s.inner, into, s.n * s.inner, rows, s.width)
        return
    for done in range(0, s.length, turn):
        for lane in range(s.lanes):
            top, width, start = locate(s, unit + lane)
            count = min(turn, min(s.length, s.end - start) - done)
            if count > 0:
                into = target[top + (start + done) * s.inner :]
                copy(tile[done * step + lane :], step, into, s.inner, count, width)


@compiled
def run_sweep(source: Any, target: Any, s: Sweep, reals: Any, tile: Any, part: Any) -> None:
    """Do share k of m of the tiles. ``reals`` is cval, the weights, and two stages' weights."""
    cval, weights, folded = reals[0], reals[1 : 1 + s.taps], reals[1 + s.taps :]
    (k, m), step, tiles = part, s.lanes * s.width, -(-s.units // s.lanes)
    for t in range(tiles * k // m, tiles * (k + 1) // m):
        if s.stages:
            count, result = s.length + (s.taps - 1) * s.passes, tile[packs.BYTES // tile.itemsize :]
            load(source, s, t * s.lanes, s.left * s.passes, count, cval, result)
            run_stages(tile, count * step, s, folded[: s.usual_taps], folded[s.usual_taps :])
        else:
            lead = s.begin - (s.n - s.length) if s.begin else 0
            load(source, s, t * s.lanes, lead, s.length, cval, tile[s.left * step :])
            run_passes(tile, tile[s.room :], s, weights, cval)
            result = tile[s.passes % 2 * s.room + (s.left + lead) * step :]
        store(result, s, t * s.lanes, target)


@numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
def run_round(counter: Any, sweeps: Any, reals: Any, m: int, source: Any, target: Any) -> None:
    """Take shares of every sweep, of which there are m. They write different parts of the target.

    The counter is not touched if there is only one.
    """
    k = claim(counter) if m > 1 else 0
    while k < m:
        for row in sweeps:
            s = Sweep(*to_fixed_tuple(row, FIELDS))
            scratch = np.zeros(s.room * (1 if s.stages else 2) + packs.VECTOR_BYTES, source.dtype)
            run_sweep(source, target, s, reals, packs.aligned(scratch), (k, m))
        k = claim(counter) if m > 1 else m


@cache
def entry(dtype: np.dtype[Any]) -> Callable[..., None]:
    """``run_round`` with no look at its arguments' types, which takes longer than a brief call.

    So the arrays must be contiguous, and the source and target flat. The source may be read-only.
    """
    flat, whole = numba.from_dtype(dtype)[::1], numba.int64
    return run_round.compile(
        (whole[::1], whole[:, ::1], flat, whole, flat.copy(readonly=True), flat)
    )
