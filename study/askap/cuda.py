"""The GPU back end: sort the samples if that pays, choose a launch shape, and run the kernels."""

from typing import Any

import numpy as np

from study import gpu
from study.askap.kernels import binning, stamps, tiles
from study.askap.kernels.tiles import Lists, Tiling
from study.askap.model import Samples
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.warp import WARP

VARIANTS = ("sorted", "unsorted")
THREADS = 256
ROWS = {8: 8, 16: 4}  # of a tile that one warp holds, by the bytes in a pixel
LONGEST_SEGMENT = 4096  # this also limits how far rounding errors build up
# Up to these, it is quicker for every tile to look at every sample than to sort them.
FEW_SAMPLES, FEW_LOOKS = 1024, 1 << 20
# Below either of these, sorting costs degridding more than it saves.
SMALL_STAMP, FEW_POINTS = 400, 10**8


def _pairs(array: Array) -> Array:
    return array.reshape(-1).view(np.float32 if array.itemsize == 8 else np.float64)


def _for_each(count: int, kernel: Any, *args: Any) -> None:
    gpu.launch(kernel, blocks_for(count, THREADS), THREADS, *args)


def _tiles_touched(size: int, height: int) -> int:
    """The most tiles that one stamp can touch."""
    return (blocks_for(size - 1, height) + 1) * (blocks_for(size - 1, tiles.WIDTH) + 1)


def workspace(count: int, size: int, gridding: bool) -> int:
    """Bytes for the samples, their keys, the sort's copy of those, and partial tiles."""
    keys = count * _tiles_touched(size, tiles.WARPS * min(ROWS.values())) if gridding else count
    return 12 * count + 16 * keys


def pack(samples: Samples, last: tuple[int, int, int]) -> Samples | None:
    """Device indices as contiguous int32, or None if one is negative or beyond the last allowed."""
    xp, count = gpu.xp(), len(samples.rows)
    packed, misplaced = Samples(*(xp.empty(count, np.int32) for _ in samples)), xp.zeros(1, bool)
    _for_each(count, binning.pack, tuple(samples), last, packed, misplaced)
    return None if misplaced.item() else packed


def make_lists(samples: Samples, size: int, tiling: Tiling) -> Lists:
    """For each tile, the samples that touch it, in the order of their stamps."""
    xp, count = gpu.xp(), len(samples.rows)
    keys = xp.empty(count * _tiles_touched(size, tiling.height), np.int64)
    used, starts = xp.zeros(1, np.int64), xp.empty(tiling.tiles + 1, np.int64)
    _for_each(count, binning.key_by_tile, samples, size, tiling, keys, used)
    keys = keys[: used.item()]
    keys.sort()
    _for_each(len(starts), binning.find_starts, keys, tiling, starts)
    share = len(keys) // (4 * gpu.current_device().multiprocessors)
    return Lists(keys, starts, min(max(share, WARP), LONGEST_SEGMENT))


def grid(
    values: Array, samples: Samples, table: Array, shape: tuple[int, int], variant: str | None
) -> Array:
    xp, count, size, rows = gpu.xp(), len(values), table.shape[1], ROWS[table.itemsize]
    if not count:
        return xp.zeros(shape, table.dtype)
    tiling = Tiling.of(shape, tiles.WARPS * rows)
    few = count <= FEW_SAMPLES and count * tiling.tiles <= FEW_LOOKS
    if variant == "unsorted" or (variant is None and few):
        nothing = xp.empty(0, np.int64)
        lists = Lists(nothing, nothing, count)
    else:
        lists = make_lists(samples, size, tiling)
    spares, area = blocks_for(len(lists.keys), lists.segment), tiling.height * tiles.WIDTH
    image = xp.empty(shape, table.dtype)
    pixels = _pairs(image)
    out = tiles.Output(pixels, shape, xp.empty(2 * spares * area, pixels.dtype), spares)
    args = (_pairs(values), samples, _pairs(table), np.int32(size), lists, tiling, out)
    gpu.launch(tiles.grid_tiles(rows), spares + tiling.tiles, WARP * tiles.WARPS, *args)
    if spares:
        gpu.launch(tiles.merge, (spares, area // THREADS), THREADS, lists, tiling, out)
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
