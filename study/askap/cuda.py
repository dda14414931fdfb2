"""The GPU back end: sort the samples if that pays, choose a launch shape, and run the kernels."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from study import gpu
from study.askap.kernels import binning, stamps, tiles
from study.askap.kernels.binning import Field, Tiling
from study.askap.kernels.tiles import Lists
from study.askap.model import Samples
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.warp import WARP

VARIANTS = ("sorted", "unsorted")
THREADS = 256
# By the bytes in a pixel: a warp's rows of a tile, and the blocks that share a multiprocessor.
SHAPES = {8: (8, 3), 16: (4, 2)}
MOST_PASSES = 16
SHORTEST_SEGMENT = 16
LONGEST_SEGMENT = 2048  # this also limits how far rounding errors build up
# Up to these, it is quicker for every tile to look at every sample than to sort them.
FEW_SAMPLES, FEW_LOOKS = 1024, 1 << 20
# Below either of these, sorting costs degridding more than it saves. A pass needs as many points.
SMALL_STAMP, FEW_POINTS = 200, 10**8


def _pairs(array: Array) -> Array:
    return array.reshape(-1).view(np.float32 if array.itemsize == 8 else np.float64)


def _for_each(count: int, kernel: Any, *args: Any) -> None:
    gpu.launch(kernel, blocks_for(count, THREADS), THREADS, *args)


def _tiles_touched(size: int, height: int) -> int:
    """The most tiles that one stamp can touch."""
    return (blocks_for(size - 1, height) + 1) * (blocks_for(size - 1, tiles.WIDTH) + 1)


def workspace(count: int, size: int, gridding: bool) -> int:
    """Bytes for the samples, their keys, the sort's copy of those, and partial tiles."""
    keys = count * _tiles_touched(size, tiles.WARPS * SHAPES[16][0]) if gridding else count
    return 12 * count + 16 * keys


def pack(samples: Samples, last: tuple[int, int, int]) -> Samples | None:
    """Device indices as contiguous int32, or None if one is negative or beyond the last allowed."""
    xp, count = gpu.xp(), len(samples.rows)
    packed, misplaced = Samples(*(xp.empty(count, np.int32) for _ in samples)), xp.zeros(1, bool)
    _for_each(count, binning.pack, tuple(samples), last, packed, misplaced)
    return None if misplaced.item() else packed


def _starts(keys: Array, field: Field, values: int) -> Array:
    starts = gpu.xp().empty(values + 1, np.int64)
    _for_each(len(starts), binning.find_starts, keys, field, starts)
    return starts


def count_passes(count: int, table: Array, pixels: int) -> int:
    """Enough for a slice of the table to stay in the L2 cache, if there is work enough for each."""
    slices = blocks_for(table.nbytes, gpu.current_device().l2 * 2 // 3)
    affordable = count * table.shape[1] ** 2 // max(FEW_POINTS, 16 * pixels)
    return max(1, min(slices, affordable, MOST_PASSES))


def _sorted_lists(
    samples: Samples, size: int, tiling: Tiling, tile_count: int, passes: int
) -> Iterator[Lists]:
    """For each pass that has any, the samples that touch each tile, in the order of the stamps."""
    xp, count = gpu.xp(), len(samples.rows)
    keys = xp.empty(count * _tiles_touched(size, tiling.height), np.int64)
    used = xp.zeros(1, np.int64)
    _for_each(count, binning.key_by_tile, samples, size, tiling, keys, used)
    keys = keys[: used.item()]
    keys.sort()
    bounds = _starts(keys, tiling.turn, passes).tolist() if passes > 1 else [0, len(keys)]
    for start, stop in pairwise(sorted(set(bounds))):
        share = (stop - start) // (12 * gpu.current_device().multiprocessors)
        own, segment = keys[start:stop], min(max(share, SHORTEST_SEGMENT), LONGEST_SEGMENT)
        yield Lists(own, _starts(own, tiling.tile, tile_count), segment)


def grid(
    values: Array, samples: Samples, table: Array, shape: tuple[int, int], variant: str | None
) -> Array:
    xp, count, size = gpu.xp(), len(values), table.shape[1]
    rows, resident = SHAPES[table.itemsize]
    if not count:
        return xp.zeros(shape, table.dtype)
    image, tile = xp.empty(shape, table.dtype), (tiles.WARPS * rows, tiles.WIDTH)
    passes = count_passes(count, table, image.size)
    tiling = Tiling.of(shape, tile, len(table), passes)
    tile_count, area = tiling.across * blocks_for(shape[0], tiling.height), math.prod(tile)
    few = count <= FEW_SAMPLES and count * tile_count <= FEW_LOOKS
    if variant == "unsorted" or (variant is None and few):
        nothing = xp.empty(0, np.int64)
        work = iter([Lists(nothing, nothing, count)])
    else:
        work = _sorted_lists(samples, size, tiling, tile_count, passes)
    inputs, pixels = (_pairs(values), samples, _pairs(table), np.int32(size)), _pairs(image)
    kernel = tiles.grid_tiles(rows, resident)
    for done, lists in enumerate(work):
        spares = blocks_for(len(lists.keys), lists.segment)
        partials = xp.empty(2 * spares * area, pixels.dtype)
        plan = (lists, tiling, tiles.Output(pixels, shape, partials, spares, done > 0))
        gpu.launch(kernel, spares + tile_count, WARP * tiles.WARPS, *inputs, *plan)
        if spares:
            gpu.launch(tiles.merge, (spares, area // THREADS), THREADS, *plan)
    return image


def points_a_lane(area: int, itemsize: int) -> int:
    """How much of a stamp a lane holds at a time."""
    return 2 if area <= 128 else 8 if area <= 4096 or itemsize == 16 else 16


def degrid(image: Array, samples: Samples, table: Array, variant: str | None) -> Array:
    xp, device, count, size = gpu.xp(), gpu.current_device(), len(samples.rows), table.shape[1]
    values, width, area = xp.empty(count, table.dtype), image.shape[1], size * size
    if not count:
        return values
    pays = area >= SMALL_STAMP and count * area >= FEW_POINTS
    keys = xp.empty(count if variant == "sorted" or (variant is None and pays) else 0, np.int64)
    if len(keys):
        band = max(size, device.l2 // 3 // (width * image.itemsize))  # rows that stay in the cache
        _for_each(count, binning.key_by_stamp, samples, band, len(table), keys)
        keys.sort()
    points = points_a_lane(area, image.itemsize)
    warps = min(stamps.MOST_WARPS, blocks_for(area, WARP * points))
    batch = min(WARP, blocks_for(count * warps, 32 * device.multiprocessors))
    args = (_pairs(image), np.uint32(width), samples, _pairs(table), np.uint32(size), (keys, batch))
    blocks = blocks_for(count, batch)
    gpu.launch(stamps.degrid_stamps(points), blocks, WARP * warps, *args, _pairs(values))
    return values
