"""The CPU back end: each thread takes a tile through several steps while it is in cache."""

import math
from typing import Any

import numba
import numpy as np

from study.gpu import blocks_for, to_host
from study.gpu.maths import FLUSH_DENORMALS, prefer_wide_vectors, swap_float_mode
from study.stencil.model import Coefficients, mirror, update
from study.stencil.results import Report

VARIANTS = ("threaded", "serial")
TILE_BYTES = 600_000  # a tile's three scratch fields, which should fit one core's L2 cache
MAX_DEPTH = 16


@numba.njit
def load_row(row: Any, left: int, out: Any) -> None:
    """Fill ``out`` with the row from column ``left`` on, mirrored beyond its ends."""
    start, stop = max(-left, 0), min(len(row) - left, len(out))
    inside, source = out[start:stop], row[left + start :]
    for j in range(len(inside)):
        inside[j] = source[j]
    for j in range(start):
        out[j] = row[mirror(left + j, len(row))]
    for j in range(stop, len(out)):
        out[j] = row[mirror(left + j, len(row))]


@numba.njit
def step_span(e: Any, r: Any, out: Any, start: int, stop: int, pitch: int, c: Coefficients) -> None:
    """Step a run of a flattened tile. Row ends see the wrong neighbour, but lie in the halo."""
    prefer_wide_vectors()
    north, south, west, east = (
        e[start - pitch :],
        e[start + pitch :],
        e[start - 1 :],
        e[start + 1 :],
    )
    e, r, out = e[start:], r[start:], out[start:]
    for i in range(stop - start):  # one long loop from zero, which the compiler vectorises
        out[i], r[i] = update(e[i], r[i], north[i], south[i], west[i], east[i], c)


@numba.njit
def advance_tile(source: Any, target: Any, box: Any, steps: int, scratch: Any, c: Any) -> None:
    """Copy a tile and its halo into scratch, step it there, and copy the tile out."""
    top, bottom, left, right = box
    rows, pitch = bottom - top + 2 * steps, right - left + 2 * steps
    e, r, spare = scratch[0], scratch[1], scratch[2]
    for i in range(rows):
        y = mirror(top - steps + i, source.shape[1])
        load_row(source[0, y], left - steps, e[i * pitch : (i + 1) * pitch])
        load_row(source[1, y], left - steps, r[i * pitch : (i + 1) * pitch])
    for step in range(1, steps + 1):
        step_span(e, r, spare, step * pitch, (rows - step) * pitch, pitch, c)
        e, spare = spare, e
    for y in range(top, bottom):
        start = (y - top + steps) * pitch
        load_row(e[start : start + pitch], steps, target[0, y, left:right])
        load_row(r[start : start + pitch], steps, target[1, y, left:right])


@numba.njit(nogil=True)
def advance_share(source: Any, target: Any, boxes: Any, steps: int, scratch: Any, c: Any) -> None:
    """One thread's tiles."""
    mode = swap_float_mode(FLUSH_DENORMALS)  # a wave's leading edge is full of them
    for box in boxes:
        advance_tile(source, target, box, steps, scratch, c)
    swap_float_mode(mode)


@numba.njit(nogil=True, parallel=True)
def advance_shares(source: Any, target: Any, shares: Any, steps: int, scratch: Any, c: Any) -> None:
    for thread in numba.prange(len(shares)):  # type: ignore[attr-defined]
        advance_share(source, target, shares[thread], steps, scratch[thread], Coefficients(*c))


def cut(height: int, width: int, itemsize: int, threads: int) -> np.ndarray:
    """Near-square tiles that fit the cache, as [thread, tile, (top, bottom, left, right)]."""
    threads = max(1, min(threads, height * width // 4096))
    side = math.isqrt(TILE_BYTES // (3 * itemsize)) - 2 * MAX_DEPTH
    count = threads * blocks_for(height * width, threads * side**2)
    across = min(
        (d for d in range(1, count + 1) if count % d == 0),
        key=lambda d: 2 * height * d + width * count // d,  # the halo's size: rows of it shrink
    )
    ys = np.arange(count // across + 1) * height // (count // across)
    xs = np.arange(across + 1) * width // across
    boxes = [(*ys[i : i + 2], *xs[j : j + 2]) for i in range(len(ys) - 1) for j in range(across)]
    return np.array(boxes).reshape(threads, -1, 4)


class Stepper:
    """The state in host memory, and the means to advance it."""

    def __init__(self, shape: tuple[int, int], c: Coefficients, variant: str | None = None):
        self.c, self.variant, dtype = c, variant or "threaded", c.alpha.dtype
        threads = numba.get_num_threads() if self.variant == "threaded" else 1
        self.shares = cut(*shape, dtype.itemsize, threads)
        tall, wide = (int(np.diff(self.shares[..., k : k + 2]).max()) for k in (0, 2))
        self.depth = max(2, min(MAX_DEPTH, min(tall, wide) // 8))
        self.quantum = self.depth
        cells = (tall + 2 * self.depth) * (wide + 2 * self.depth)
        self.scratch = np.zeros((len(self.shares), 3, cells), dtype)
        self.state, self.spare = np.empty((2, *shape), dtype), np.empty((2, *shape), dtype)

    @property
    def fields(self) -> np.ndarray:
        """A view of the excitation and the recovery."""
        return self.state

    def load(self, e: Any, r: Any) -> None:
        """Set the state from two fields, on the host or the device."""
        self.state[0], self.state[1] = to_host(e), to_host(r)

    def report(self) -> Report:
        e, r = self.state
        with np.errstate(all="ignore"):
            squares = np.square(e, out=self.spare[0]).sum(dtype=np.float64) + 0 * r.sum()
        return Report(self.state, float(e.max()), float(squares))

    def advance(self, steps: int) -> None:
        for done in range(0, steps, self.depth):
            count, ends = min(self.depth, steps - done), (self.state, self.spare)
            if len(self.shares) > 1:
                advance_shares(*ends, self.shares, count, self.scratch, tuple(self.c))
            else:
                advance_share(*ends, self.shares[0], count, self.scratch[0], self.c)
            self.spare, self.state = ends
