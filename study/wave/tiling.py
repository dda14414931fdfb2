"""Draws up the tiles and butterflies that the fused kernel follows.

The transform is in place, by decimation in time: bins start in digit-reversed order and end in
natural order. If a plane fits in shared memory, one sweep does it all. Otherwise the first sweep
does the early stages along x, on bands of adjacent rows, and the second does the rest, on one
row from each band.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import fft
from study.wave.kernels.fused import RADICES

BANK_BYTES = 128  # shared memory serves this much at once, if no two lanes ask the same bank


class Tiling(NamedTuple):
    """The first sweep's tile, from which the second's follows, and the size of each's blocks."""

    rows: int
    columns: int  # complex ones
    levels: int
    threads: tuple[int, ...]


class Layout(NamedTuple):
    """What the kernel needs to find its tile and its lists. All are int32."""

    groups: Any  # of levels
    levels: Any
    level_pitch: Any
    across: Any  # tiles side by side
    columns: Any
    band_step: Any  # from one band's first element to the next's
    bins: Any  # that a tile's level takes from the modes; none in the second sweep
    stages: Any
    headers: Any  # where the stages' headers start in the list of jobs


class Sweep(NamedTuple):
    """One launch."""

    blocks: int
    threads: int
    shared: int
    roots: Any
    jobs: Any
    layout: Layout


class Stage(NamedTuple):
    axis: int  # of the tile: 1 for x, 2 for y
    radix: int
    span: int  # the length of the transforms that it joins, counted inside the tile


@cache
def radices(n: int) -> tuple[int, ...] | None:
    """The fewest and most even radices that make n, largest first. None if there are none."""
    if n == 1:
        return ()
    rests = {radix: radices(n // radix) for radix in RADICES if n % radix == 0}
    options = [sorted((r, *rest), reverse=True) for r, rest in rests.items() if rest is not None]
    return tuple(min(options, key=lambda each: (len(each), each))) if options else None


def _stages(axis: int, n: int) -> list[Stage]:
    factors = radices(n) or ()
    return [Stage(axis, radix, math.prod(factors[:i])) for i, radix in enumerate(factors)]


def scrambled(*lengths: int) -> np.ndarray:
    """The bin that starts at each position, for the stages of these lengths in turn."""
    factors = [radix for n in lengths for radix in radices(n) or ()]
    return np.arange(math.prod(lengths), dtype=np.int32).reshape(factors).T.ravel()


def _spread_over_banks(places: np.ndarray, banks: int) -> np.ndarray:
    """An order of the butterflies in which neighbours take turns through the banks."""
    bank = places % banks
    by_bank = np.argsort(bank, kind="stable")
    turn = np.arange(len(bank)) - np.searchsorted(bank[by_bank], bank[by_bank])
    return by_bank[np.argsort(turn, kind="stable")]


def _sweep(
    shape: tuple[int, int, int],
    tile: tuple[int, int, int],
    stages: list[Stage],
    threads: int,
    dtype: np.dtype[Any],
    done: int = 1,
) -> Sweep:
    """``done`` is the length along x that an earlier sweep has transformed already."""
    (nz, nx, half), (levels, rows, columns) = shape, tile
    banks = BANK_BYTES // dtype.itemsize
    pitch = columns | 1 if any(stage.axis == 2 for stage in stages) else columns
    near = np.array([rows * pitch + pitch % banks * (levels > 1), pitch, 1])
    far = np.array([nx * half, done * half, 1])
    cells = np.indices(tile).reshape(3, -1)
    bins = rows * columns if done == 1 else 0
    jobs, headers = [np.c_[near @ cells[:, :bins], np.zeros(bins, int)]], []
    roots = [fft.roots(2 * half)[:half]]  # for `pack`
    for number, (axis, radix, span) in enumerate(stages):
        starts = cells[:, cells[axis] // span % radix == 0]
        if not (number == len(stages) - 1 or (number == 0 and done > 1)):  # not in global memory
            starts = starts[:, np.argsort(starts[axis] % span, kind="stable")]
            starts = starts[:, _spread_over_banks(near @ starts, banks)]
        earlier = done if axis == 1 else 1
        first, first_root = sum(map(len, jobs)), sum(map(len, roots))
        jobs.append(np.c_[near @ starts + (starts[axis] % span << 16), far @ starts])
        roots.append(
            fft.roots(earlier * span * radix)[: earlier * span].reshape(span, -1).T.ravel()
        )
        headers += [radix, first, first + starts.shape[1], span * near[axis], span * far[axis]]
        headers += [first_root, span * (earlier > 1), earlier * span > 1]
    listed = np.concatenate(jobs).ravel()
    listed = np.r_[listed, np.zeros(len(listed) % 4, int)]  # headers are read four at a time
    groups, across = gpu.blocks_for(nz, levels), half // columns
    band_step = half if done > 1 else rows * half
    facts = (groups, levels, near[0], across, columns, band_step, bins, len(stages), len(listed))
    return Sweep(
        groups * across * (nx // rows),
        threads,
        int(levels * near[0]) * dtype.itemsize,
        gpu.to_device(np.concatenate(roots).conj(), dtype),
        gpu.to_device(np.r_[listed, headers], np.int32),
        Layout(*map(np.int32, facts)),
    )


def sweeps(shape: tuple[int, int, int], tiling: Tiling, dtype: np.dtype[Any]) -> list[Sweep]:
    """The launches for nz × nx × ny/2 complex values."""
    (_, nx, half), (rows, columns, levels, threads) = shape, tiling
    early, late, along_y = _stages(1, rows), _stages(1, nx // rows), _stages(2, half)
    if not late:
        return [_sweep(shape, (levels, nx, half), along_y + early, threads[0], dtype)]
    # Stages along x come first and last, where lanes must move adjacent columns.
    rest = late[:1] + along_y + late[1:]
    return [
        _sweep(shape, (levels, rows, columns), early, threads[0], dtype),
        _sweep(shape, (1, nx // rows, half), rest, threads[1], dtype, done=rows),
    ]


def choose(shape: tuple[int, int, int], itemsize: int, device: gpu.Device) -> Tiling | None:
    """A tiling of nz × nx × ny/2 complex values of this size, if the kernel can take them."""
    nz, nx, half = shape
    if nx < 2 or half < 2 or radices(nx) is None or radices(half) is None:
        return None
    most = (device.shared_per_block - 1024) // itemsize
    easy = min(most, (68 << 10) // itemsize)

    def levels_for(cells: int, tiles: int) -> int:
        return max(1, min(easy // cells, nz, nz * tiles // device.multiprocessors))

    if nx * (half | 1) <= most:
        return Tiling(nx, half, levels_for(nx * (half | 1), 1), (256,))
    splits = [n for n in range(2, nx // 2 + 1) if nx % n == 0 and n * (half | 1) <= easy]
    if not splits:
        return None
    rows = nx // max(splits)
    columns = min(c for c in range(1, half + 1) if half % c == 0 and c >= min(half, 64 // itemsize))
    if rows * columns > easy:
        return None
    return Tiling(rows, columns, levels_for(rows * columns, nx), (256, 256))
