"""Gridding on the GPU: by patches if the job is small, and otherwise by tiles."""

from collections.abc import Sequence

import numpy as np

from study import gpu
from study.askap.kernels import crowds, patches, tiles
from study.askap.kernels.binning import Key
from study.askap.kernels.samples import CROWDED
from study.askap.kernels.sifting import WARPS, Cells
from study.askap.kernels.tiles import Shape
from study.askap.model import Sizes
from study.askap.plans.sorting import FLAGS, WORD, Sort, digits, most_bins, pairs, source_of
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.mailbox import Mailbox, clear
from study.gpu.prepared import Prepared, Slot
from study.gpu.transfer import finish
from study.gpu.warp import WARP

# By the bytes in a pixel. Narrow stamps leave fewer lanes idle in a square part of a tile.
WIDE = {8: Shape(32, 8, 3), 16: Shape(32, 4, 2)}
SQUARE = {8: Shape(8, 4, 4), 16: Shape(8, 4, 2)}
WIDEST_IN_SQUARES = 48
MOST_PASSES, LEAST_POINTS = 16, 10**8  # in a pass
L2_SHARE = 2 / 3
PRESORT = True
# It is quicker not to sort while there are this few samples, and looks for each multiprocessor.
PATCH_SAMPLES, PATCH_PIXELS, PATCH_LOOKS = 4096, 1 << 19, 1 << 15
TILE_SAMPLES, TILE_LOOKS = 1 << 14, 1 << 17
SPAN = 4096  # of sorted candidates
LEAST_VISITS, PARTS_A_MULTIPROCESSOR = 32, 12
MERGE_THREADS = 256


def _slots(sizes: Sizes, words: Sequence[Slot]) -> tuple[Slot, ...]:
    """The values, the samples and the table."""
    return pairs(sizes.samples, sizes), *words, pairs(sizes.stamps * sizes.size**2, sizes)


def _boxes(shape: tuple[int, int], box: tuple[int, int]) -> int:
    """How many boxes cover the image."""
    return blocks_for(shape[0], box[0]) * blocks_for(shape[1], box[1])


class ByPatches:
    bytes = 0

    def __init__(self, sizes: Sizes):
        (source, words), blocks = source_of(sizes, False), _boxes(sizes.shape, 2 * (patches.SIDE,))
        threads = WARP * min(blocks_for(sizes.samples, WARP), patches.MOST_WARPS)
        slots = *_slots(sizes, words), pairs(sizes.pixels, sizes), FLAGS
        rest = source, np.int32(sizes.size), sizes.shape
        self.launch = Prepared(patches.grid_patches, blocks, threads, *slots, *rest)

    def __call__(self, inputs: Sequence[Array], image: Array, mailbox: Mailbox) -> None:
        self.launch(*inputs, image, mailbox.slot)


def count_passes(sizes: Sizes) -> int:
    """Enough for a slice of the table to stay in the L2 cache, if there is work enough for each."""
    table = sizes.stamps * sizes.size**2 * sizes.dtype.itemsize
    slices = blocks_for(table, int(gpu.current_device().l2 * L2_SHARE))
    affordable = sizes.points // max(LEAST_POINTS, 16 * sizes.pixels)
    return max(1, min(slices, affordable, MOST_PASSES))


def _cells(sizes: Sizes, tile: tuple[int, int], most: int) -> Cells:
    """The smallest cells of which no more than so many cover the corners of the stamps."""
    height, width = tile[0] * blocks_for(sizes.size + tile[0] - 2, tile[0]), tile[1]
    while True:
        down, across = sizes.last[0] // height + 1, sizes.last[1] // width + 1
        if down * across <= most:
            return Cells(height, width, down, across, 0)
        if across == 1 or (down > 1 and height <= width):
            height += tile[0] * (1 + height // (4 * tile[0]))
        else:
            width += tile[1] * (1 + width // (4 * tile[1]))


def _keys(sizes: Sizes, cells: Cells, passes: int) -> list[Key]:
    """By pass and cell. Within those a large table is walked in order, which the caches reward."""
    each, bins = blocks_for(sizes.stamps, passes), cells.down * cells.across
    keys = digits(sizes, (each, bins), (cells.height, cells.across), cells.width, passes * bins)
    if passes > 1 and PRESORT:
        alike = blocks_for(sizes.stamps, most_bins(sizes.samples))
        return digits(sizes, (alike, 1), (1, 0), sizes.shape[1]) + keys
    return keys


def _loads(sizes: Sizes, shape: Shape, cell: tuple[int, int]) -> list[crowds.Load]:
    """What makes a part of a crowded tile: in hits, and in candidates."""
    (tile, part), size = (shape.tile, shape.part), sizes.size
    visited = np.prod([(size + p - 1) / (size + t - 1) for p, t in zip(part, tile, strict=True)])
    least, loads = int(LEAST_VISITS / visited**0.5), []
    for box in ((1, 1), cell):
        reach = 1
        for side, step, whole in zip(box, tile, sizes.shape, strict=True):
            reach *= min(blocks_for(side + size - 2, step) + 1, blocks_for(whole, step))
        parts = PARTS_A_MULTIPROCESSOR * gpu.current_device().multiprocessors
        loads.append(crowds.Load(least, reach, min(parts, sizes.samples * reach // least + 1)))
    return loads


class ByTiles:
    def __init__(self, sizes: Sizes, shape: Shape, sorting: bool):
        passes, blocks = count_passes(sizes) if sorting else 1, _boxes(sizes.shape, shape.tile)
        cells = _cells(sizes, shape.tile, most_bins(sizes.samples) // passes if sorting else 1)
        self.sort = Sort(sizes, _keys(sizes, cells, passes) if sorting else [])
        span = SPAN if sorting else min(WARPS * blocks_for(sizes.samples, WARPS), TILE_SAMPLES)
        hits, candidates = _loads(sizes, shape, (cells.height, cells.width))
        parts = hits.parts + (candidates.parts if sizes.samples > span else 0)
        image = pairs(sizes.pixels, sizes)
        self.spares = pairs(parts * shape.tile[0] * shape.tile[1], sizes)
        self.queue, bins = Slot(4 * parts, WORD), cells.down * cells.across
        self.bytes = self.sort.bytes + self.spares.size * self.spares.dtype.itemsize

        def prepared(done: int, helping: bool) -> Prepared:
            grid, target = (parts, self.spares) if helping else (blocks, image)
            slots = *_slots(sizes, self.sort.words), target, FLAGS, Slot(passes * bins + 1, WORD)
            where = self.sort.source, np.int32(sizes.size), sizes.shape
            division = cells._replace(first=done * bins), span, hits, candidates
            job = tiles.Job(*where, *division, done > 0 and not helping, helping)
            args = *slots, self.queue, FLAGS, job
            return Prepared(tiles.grid_tiles(shape), grid, WARP * WARPS, *args, shared=2 * span)

        self.passes = [(prepared(done, False), prepared(done, True)) for done in range(passes)]
        args = image, self.spares, self.queue, FLAGS, sizes.shape, shape.tile
        self.merge = Prepared(crowds.merge, parts, MERGE_THREADS, *args)

    def __call__(self, inputs: Sequence[Array], image: Array, mailbox: Mailbox) -> None:
        (values, *samples, table), flags, empty = inputs, mailbox.slot, gpu.xp().empty
        words, starts = self.sort(samples, flags)
        queue, queued = empty(*self.queue), mailbox.note
        for grid, help_out in self.passes:
            grid(values, *words, table, image, flags, starts, queue, queued)
            finish()
            if mailbox.told[CROWDED]:
                spares, mailbox.told[CROWDED] = empty(*self.spares), 0
                help_out(values, *words, table, spares, flags, starts, queue, queued)
                self.merge(image, spares, queue, queued)
                clear(queued)


def plan(sizes: Sizes, variant: str | None) -> ByPatches | ByTiles:
    share = sizes.samples / gpu.current_device().multiprocessors
    looks = share * _boxes(sizes.shape, 2 * (patches.SIDE,))
    small = sizes.samples <= PATCH_SAMPLES and sizes.pixels <= PATCH_PIXELS and looks <= PATCH_LOOKS
    if small and variant != "sorted":
        return ByPatches(sizes)
    narrow = sizes.size <= WIDEST_IN_SQUARES and 4 * sizes.points > sizes.pixels
    shape = (SQUARE if narrow else WIDE)[sizes.dtype.itemsize]
    few = sizes.samples <= TILE_SAMPLES and share * _boxes(sizes.shape, shape.tile) <= TILE_LOOKS
    return ByTiles(sizes, shape, variant == "sorted" or (variant is None and not few))
