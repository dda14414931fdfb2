"""Draws up the lists of butterflies that the fused kernel follows.

The transform is in place, by decimation in time: bins start in digit-reversed order and end in
natural order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import fft
from study.wave.tiling import Blocks, Tiling, radices

BANK_BYTES = 128  # shared memory serves this much at once, if no two lanes ask the same bank


class Layout(NamedTuple):
    """What the kernel needs to find its tile and its lists. All but the last are int32."""

    tiles: Any  # in a level
    shares: Any  # blocks that divide a tile's levels between them
    levels: Any
    level_pitch: Any
    across: Any  # tiles side by side
    columns: Any
    band_step: Any  # from one band's first element to the next's
    bins: Any  # that a tile's level takes from the modes; none in the second sweep
    stages: Any
    headers: Any  # where the stages' headers start in the list of jobs
    per_step: Any  # 1 / (levels - 1)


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


def _stages(axis: int, n: int, twiddled: bool = False) -> list[Stage]:
    factors = radices(n, twiddled) or ()
    return [Stage(axis, radix, math.prod(factors[:i])) for i, radix in enumerate(factors)]


def _scrambled(stages: list[Stage]) -> np.ndarray:
    """The bin that starts at each position along an axis."""
    factors = [stage.radix for stage in stages]
    return np.arange(math.prod(factors), dtype=np.int32).reshape(factors).T.ravel()


def _spread_over_banks(places: np.ndarray, banks: int) -> np.ndarray:
    """An order of the butterflies in which neighbours take turns through the banks."""
    bank = places % banks
    by_bank = np.argsort(bank, kind="stable")
    turn = np.arange(len(bank)) - np.searchsorted(bank[by_bank], bank[by_bank])
    return by_bank[np.argsort(turn, kind="stable")]


def _sweep(
    shape: tuple[int, int, int],
    tile: tuple[int, int],
    stages: list[Stage],
    blocks: Blocks,
    dtype: np.dtype[Any],
    done: int = 1,
) -> Sweep:
    """``done`` is the length along x that an earlier sweep has transformed already."""
    (nz, nx, half), (rows, columns), (levels, threads, turns) = shape, tile, blocks
    banks = BANK_BYTES // dtype.itemsize
    pitch = columns | 1 if any(stage.axis == 2 for stage in stages) else columns
    near = np.array([rows * pitch + pitch % banks * (levels > 1), pitch, 1])
    far = np.array([nx * half, done * half, 1])
    cells = np.indices((levels, *tile)).reshape(3, -1)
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
    shares, across = gpu.blocks_for(nz, levels * turns), half // columns
    band_step = half if done > 1 else rows * half
    tiles = across * (nx // rows)
    facts = (
        tiles,
        shares,
        levels,
        near[0],
        across,
        columns,
        band_step,
        bins,
        len(stages),
        len(listed),
    )
    return Sweep(
        shares * tiles,
        threads,
        int(levels * near[0]) * dtype.itemsize,
        gpu.to_device(np.concatenate(roots).conj(), dtype),
        gpu.to_device(np.r_[listed, headers], np.int32),
        Layout._make([*map(np.int32, facts), np.finfo(dtype).dtype.type(1 / max(1, levels - 1))]),
    )


def draw_up(
    shape: tuple[int, int, int], tiling: Tiling, dtype: np.dtype[Any]
) -> tuple[list[Sweep], np.ndarray]:
    """The launches for nz × nx × ny/2 complex values; and the rows', then the columns', bins."""
    (_, nx, half), (rows, columns, blocks) = shape, tiling
    early, late, along_y = _stages(1, rows), _stages(1, nx // rows, True), _stages(2, half)
    order = np.r_[_scrambled(early + late), _scrambled(along_y)]
    if not late:
        return [_sweep(shape, (nx, half), along_y + early, blocks[0], dtype)], order
    # Stages along x come first and last, where lanes must move adjacent columns.
    rest = late[:1] + along_y + late[1:]
    second = _sweep(shape, (nx // rows, half), rest, blocks[1], dtype, done=rows)
    return [_sweep(shape, (rows, columns), early, blocks[0], dtype), second], order
