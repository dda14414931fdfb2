"""Chooses the fused kernel's tiles and blocks, by a rough count of the time that each would take.

If a plane fits in shared memory, one sweep does it all. Otherwise the first sweep does the early
stages along x, on bands of adjacent rows, and the second does the rest, on one row from each band.
"""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from study import gpu
from study.wave.kernels import chirp
from study.wave.kernels.fused import MOST_THREADS, MOST_TWIDDLED, RADICES

THREADS = np.array([64, 96, 128, 160, 192, 256, 320, 384, 512])
LEVELS = np.array([1, 2, 3, 4, 6, 8, 12, 16])[:, None]
RUN_BYTES = 64  # the first sweep writes slowly in shorter runs than this
WAVES = 8  # of blocks that a launch keeps, so that the last wave's idle time is small
# Times, in units of what one value takes to pass through one butterfly.
START, STAGE, ROUND, BIN, BIN_LEVEL = 12, 2, 2, 6, 0.8


class Blocks(NamedTuple):
    """How one sweep is launched."""

    levels: int  # in a tile
    threads: int
    turns: int = 1  # tiles that a block takes, one after another


class Tiling(NamedTuple):
    """The first sweep's tile, from which the second's follows, and the blocks of each."""

    rows: int
    columns: int  # complex ones
    sweeps: tuple[Blocks, ...]


@cache
def radices(n: int, twiddled: bool = False) -> tuple[int, ...] | None:
    """The fewest and most even radices that make n, largest first. None if there are none."""
    if n == 1:
        return ()
    usable = [r for r in RADICES if n % r == 0 and (r <= MOST_TWIDDLED or not twiddled)]
    rests = {radix: radices(n // radix, True) for radix in usable}
    options = [sorted((r, *rest), reverse=True) for r, rest in rests.items() if rest is not None]
    return tuple(min(options, key=lambda each: (len(each), each))) if options else None


@lru_cache(256)
def largest_factor(n: int) -> int:
    """The greatest prime that divides n; or 1."""
    least = next((d for d in range(2, math.isqrt(n) + 1) if n % d == 0), n)
    return n if least == n else largest_factor(n // least)


def chirp_block(n: int, strided: bool, itemsize: int, device: gpu.Device) -> tuple[int, int, int]:
    """The chirp kernel's radix, a block's lines, and their pitch. No lines fit if n is large."""
    radix = next((r for r in chirp.RADICES if 128 * r >= n), 0)
    if not radix:
        return 0, 0, 0
    width = max(256 // (16 * radix), strided * 32 // itemsize)  # whole sectors of memory
    width = 1 << min(width, chirp.MOST_THREADS // (16 * radix)).bit_length() - 1
    pitch = 16 * (16 * radix + 1) + max(
        1, 128 // itemsize // width
    )  # lines start in different banks
    return radix, min(width, device.shared_per_block // (pitch * itemsize)), pitch


def _divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})


@lru_cache(256)
def choose(shape: tuple[int, int, int], itemsize: int, device: gpu.Device) -> Tiling | None:
    """A tiling of nz × nx × ny/2 complex values of this size, if the kernel can take them."""
    (nz, nx, half), room = shape, device.shared_per_block // itemsize
    along_y = radices(half)
    if nx < 2 or half < 2 or along_y is None or radices(nx) is None or nx * half >= 1 << 26:
        return None

    def best(rows: int, columns: int, stages: tuple[int, ...], fills: bool) -> tuple[float, Blocks]:
        levels, cells = LEVELS[nz >= LEVELS[:, 0]] if fills else LEVELS[:1], rows * columns
        time = START + fills * np.ceil(cells / THREADS) * (BIN + BIN_LEVEL * levels)
        for radix in stages:
            time = time + STAGE + np.ceil(levels * cells / radix / THREADS) * (radix + ROUND)
        padded = levels * (rows * (columns | 1 if columns == half else columns) + 16)
        tiles = np.ceil(np.ceil(nz / levels) * nx * half / cells / device.multiprocessors)
        resident = np.minimum(np.minimum(room // padded, MOST_THREADS // THREADS), tiles)
        # A block that is alone on its multiprocessor has nobody to cover its waits.
        speed = np.where((resident == 1) & (tiles > 1), 0.7, resident)
        total = np.where(resident > 0, time * tiles / np.maximum(speed, 0.1), np.inf)
        i, j = np.unravel_index(total.argmin(), total.shape)
        turns = max(1, tiles[i, 0] // (WAVES * max(1, resident[i, j]))) if fills else 1
        return total[i, j], Blocks(int(levels[i, 0]), int(THREADS[j]), int(turns))

    time, whole = best(nx, half, along_y + (radices(nx) or ()), True)
    if time < np.inf:
        return Tiling(nx, half, (whole,))
    options = []
    for rows in _divisors(nx)[1:-1]:
        if nx // rows * half <= room:
            late, second = best(
                nx // rows, half, along_y + (radices(nx // rows, True) or ()), False
            )
            for columns in (c for c in _divisors(half) if rows * c <= room):
                early, first = best(rows, columns, radices(rows) or (), True)
                early *= max(1, RUN_BYTES / (columns * itemsize)) ** 0.5
                options.append((early + late, Tiling(rows, columns, (first, second))))
    time, chosen = min(options, default=(np.inf, None))
    return chosen if time < np.inf else None
