"""Checks the samples, and makes the keys whose sorted order the other kernels walk in.

A key has a bin in its upper half and a sample's number in its lower. No two are equal, so the
sorted list, and with it the order of every sum, is the same on every run.
"""

from typing import Any, NamedTuple, Self

from numba import cuda, int64, uint32

from study import gpu
from study.askap.model import Samples
from study.gpu.voting import reserve

HALF = 32  # bits


class Field(NamedTuple):
    """Some bits of a key."""

    shift: int
    mask: int


class Tiling(NamedTuple):
    """How gridding is divided. Its keys hold a pass, a tile, part of a stamp's number, a sample."""

    height: int  # of a tile, in pixels
    width: int
    across: int  # tiles in a row of the image
    stamps_a_pass: int
    turn: Field  # the pass
    tile: Field
    stamp: Field

    @classmethod
    def of(cls, shape: tuple[int, int], tile: tuple[int, int], stamps: int, passes: int) -> Self:
        down, across = map(gpu.blocks_for, shape, tile)
        fields, shift = [], 63
        for most in (passes - 1, down * across - 1):
            shift -= most.bit_length()
            fields.append(Field(shift, (1 << most.bit_length()) - 1))
        stamp = Field(HALF, (1 << (shift - HALF)) - 1)
        return cls(*tile, across, gpu.blocks_for(stamps, passes), fields[0], fields[1], stamp)


@gpu.inlined
def part_of(key: Any, field: Field) -> Any:
    return key >> field.shift & field.mask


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
def key_by_tile(samples: Samples, size: int, tiling: Tiling, keys: Any, count: Any) -> None:
    """Append a key for each tile that a sample's stamp touches."""
    i = min(cuda.grid(1), samples.rows.size - 1)
    row, col = samples.rows[i], samples.cols[i]
    top, bottom = row // tiling.height, (row + size - 1) // tiling.height + 1
    left, right = col // tiling.width, (col + size - 1) // tiling.width + 1
    if i < cuda.grid(1):
        bottom = top  # a lane past the end appends nothing, but has to help its warp to reserve
    stamp = int64(samples.stamps[i])
    key = stamp // tiling.stamps_a_pass << tiling.turn.shift
    key |= (stamp & tiling.stamp.mask) << tiling.stamp.shift | i
    at = reserve(count, (bottom - top) * (right - left))
    for y in range(top, bottom):
        for x in range(left, right):
            keys[at] = key | int64(y * tiling.across + x) << tiling.tile.shift
            at += 1


@cuda.jit
def find_starts(keys: Any, field: Field, starts: Any) -> None:
    """Bisect keys that are sorted by a field, for where each of its values starts."""
    value = cuda.grid(1)
    if value < starts.size:
        low, high = 0, keys.size
        while low < high:
            middle = (low + high) // 2
            if part_of(keys[middle], field) < value:
                low = middle + 1
            else:
                high = middle
        starts[value] = low


@cuda.jit
def key_by_stamp(samples: Samples, band: int, stamps: int, keys: Any) -> None:
    """A key for each sample: by band of the image, then by stamp."""
    i = cuda.grid(1)
    if i < keys.size:
        keys[i] = int64(uint32(samples.rows[i] // band * stamps + samples.stamps[i])) << HALF | i
