"""Checks the samples, and makes the keys whose sorted order the other kernels walk in.

A key has a bin in its upper half and a sample's number in its lower. No two are equal, so the
sorted list, and with it the order of every sum, is the same on every run.
"""

from typing import Any

from numba import cuda, int64, uint32

from study import gpu
from study.askap.model import Samples
from study.gpu.voting import reserve

HALF = 32  # bits


@gpu.inlined
def sample_of(key: Any) -> Any:
    return key & ((1 << HALF) - 1)


@cuda.jit
def pack(given: Any, last: tuple[int, int, int], packed: Samples, misplaced: Any) -> None:
    """Copy the samples, and flag any index that is negative or beyond the last allowed."""
    i = cuda.grid(1)
    if i < packed.rows.size:
        row, col, stamp = int64(given[0][i]), int64(given[1][i]), int64(given[2][i])
        if 0 <= row <= last[0] and 0 <= col <= last[1] and 0 <= stamp <= last[2]:
            packed.rows[i], packed.cols[i], packed.stamps[i] = row, col, stamp
        else:
            misplaced[0] = True


@cuda.jit
def key_by_tile(samples: Samples, size: int, tiling: Any, keys: Any, count: Any) -> None:
    """Append a key for each tile that a sample's stamp touches: by tile, then by stamp."""
    i = min(cuda.grid(1), samples.rows.size - 1)
    row, col = samples.rows[i], samples.cols[i]
    top, bottom = row // tiling.height, (row + size - 1) // tiling.height + 1
    left, right = col // tiling.width, (col + size - 1) // tiling.width + 1
    if i < cuda.grid(1):
        bottom = top  # a lane past the end appends nothing, but has to help its warp to reserve
    rank = samples.stamps[i] % (1 << tiling.stamp_bits)
    at = reserve(count, (bottom - top) * (right - left))
    for y in range(top, bottom):
        for x in range(left, right):
            keys[at] = (int64(y * tiling.across + x) << tiling.stamp_bits | rank) << HALF | i
            at += 1


@gpu.inlined
def tile_of(key: Any, tiling: Any) -> Any:
    return key >> (HALF + tiling.stamp_bits)


@cuda.jit
def find_starts(keys: Any, tiling: Any, starts: Any) -> None:
    """Bisect the sorted keys for the start of each tile's list."""
    tile = cuda.grid(1)
    if tile < starts.size:
        low, high = 0, keys.size
        while low < high:
            middle = (low + high) // 2
            if tile_of(keys[middle], tiling) < tile:
                low = middle + 1
            else:
                high = middle
        starts[tile] = low


@cuda.jit
def key_by_stamp(samples: Samples, band: int, stamps: int, keys: Any) -> None:
    """A key for each sample: by band of the image, then by stamp."""
    i = cuda.grid(1)
    if i < keys.size:
        keys[i] = int64(uint32(samples.rows[i] // band * stamps + samples.stamps[i])) << HALF | i
