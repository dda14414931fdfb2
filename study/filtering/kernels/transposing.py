"""Swaps the last two axes of an array, so that its columns can be filtered as rows."""

from typing import Any

from numba import cuda, int64, uint32, uint64

from study import gpu

TILE_BITS = 10
THREADS = 256
TURNS = (1 << TILE_BITS) // THREADS
PADDED = 33 << TILE_BITS - 5  # a spare word after every 32 puts a column in different banks


@gpu.kernel(launch_bounds=THREADS)
def transpose(source: Any, target: Any, sides: Any, tiles: Any, bits: int) -> None:
    """A block reads a tile 2 ** bits wide along its rows, and writes it along its columns."""
    (height, width), (down, across), tall_bits = sides, tiles, TILE_BITS - bits
    tile, held = cuda.shared.array(PADDED, source.dtype), cuda.local.array(TURNS, source.dtype)
    band = int64(uint32(cuda.blockIdx.x) // uint32(across))
    plane = int64(uint32(band) // uint32(down))
    top, left = band - plane * down << tall_bits, cuda.blockIdx.x - band * across << bits
    for turn in range(TURNS):
        k = turn * THREADS + cuda.threadIdx.x
        row = min(top + (k >> bits), height - 1)
        column = min(left + (k & (1 << bits) - 1), width - 1)
        held[turn] = source[uint64((plane * height + row) * width + column)]
    for turn in range(TURNS):
        k = turn * THREADS + cuda.threadIdx.x
        tile[uint64(k + (k >> 5))] = held[turn]
    cuda.syncthreads()
    for turn in range(TURNS):
        k = turn * THREADS + cuda.threadIdx.x
        row, column = k & (1 << tall_bits) - 1, k >> tall_bits
        k, row, column = (row << bits) + column, top + row, left + column
        if row < height and column < width:
            target[uint64((plane * width + column) * height + row)] = tile[uint64(k + (k >> 5))]
