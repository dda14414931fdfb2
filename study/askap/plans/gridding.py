"""Gridding on the GPU: by patches if the job is small, by cells if it is thin, or else by tiles."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from study import gpu
from study.askap.kernels import cells, patches
from study.askap.model import Sizes
from study.askap.plans.sorting import FLAGS, WORD, bytes_of, input_slots, pairs, source_of
from study.askap.plans.tiling import ByTiles, is_too_long
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.bus.mailbox import MOST_KEPT_BYTES, Mailbox, clear
from study.gpu.division import divisor
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP

PATCH_SAMPLES, PATCH_WARPS = 2048, 128  # the most: in all, and for each multiprocessor
SMALL, LARGE = 8, 16  # sides of a cell
FEW_HITS, MOST_HITS = 20, 100  # expected in a cell: for a large one, and for any
FEW_CELLS = 200  # for each multiprocessor. With no more, they may as well be small
SPARE_ROOM = 1024  # over the side: for a list, if that takes little memory
MOST_POINTS = 5 * 10**6  # with more, tiles are quicker, unless they need a sort or are mostly empty
MOST_TRIES = 1 << 21
HELPED_SAMPLES, HELPED_PATCHES = 1 << 13, 8  # the most: in all, and for each multiprocessor
RESIDENT = {8: 2, 16: 1}  # blocks of 16 warps on a multiprocessor, by the bytes in a pixel
LISTERS = 4  # blocks for each multiprocessor
WARPS, HELPED_WARPS = 4, patches.MOST_WARPS  # in a block that grids
SPARSE_HITS = 0.3  # with fewer, it is quicker to clear the image than to visit every cell


class ByPatches:
    bytes = 0

    def __init__(self, sizes: Sizes):
        source, words = source_of(sizes, False)
        grid = sizes.boxes(patches.SIDE, patches.SIDE)[::-1]
        threads = WARP * min(blocks_for(sizes.samples, WARP), patches.MOST_WARPS)
        slots = *input_slots(sizes, words), pairs(sizes.pixels, sizes), FLAGS
        rest = source, np.int32(sizes.size), sizes.shape
        self.launch = Prepared(patches.grid_patches, grid, threads, *slots, *rest)

    def __call__(self, inputs: Sequence[Array], image: Array, mailbox: Mailbox) -> None:
        self.launch(*inputs, image, mailbox.slot)


def _hits(sizes: Sizes, side: int) -> float:
    """How many samples touch a cell, if they are spread evenly."""
    shares = (min(1, (side + sizes.size - 1) / (last + 1)) for last in sizes.last[:2])
    return sizes.samples * math.prod(shares)


def _near(sizes: Sizes, side: int) -> tuple[int, int]:
    """The most cells that a stamp can touch, down and across."""
    (down, across), reach = sizes.boxes(side, side), blocks_for(sizes.size - 1, side) + 1
    return min(down, reach), min(across, reach)


def cell_side(sizes: Sizes) -> int | None:
    """None if tiles suit the job better. Only a small one has helpers, should it be crowded."""
    small = sizes.samples <= HELPED_SAMPLES and sizes.points <= MOST_POINTS
    if not (small or _hits(sizes, LARGE) < SPARSE_HITS or is_too_long(sizes)):
        return None
    few = math.prod(sizes.boxes(SMALL, SMALL)) <= FEW_CELLS * gpu.current_device().multiprocessors
    side = SMALL if few or _hits(sizes, LARGE) > FEW_HITS else LARGE
    tries = sizes.samples * math.prod(_near(sizes, side))
    return side if _hits(sizes, side) <= MOST_HITS and tries <= MOST_TRIES else None


def _room(sizes: Sizes, side: int) -> int:
    """In a cell's list. Evenly spread samples overflow about one list in a billion."""
    hits, count = _hits(sizes, side), math.prod(sizes.boxes(side, side))
    spare = min(SPARE_ROOM // side, MOST_KEPT_BYTES // (2 * WORD.itemsize * count))
    return 4 * math.ceil(max(hits + 6 * hits**0.5 + 8, spare) / 4)


class ByCells:
    def __init__(self, sizes: Sizes, side: int):
        (down, across), (tall, wide) = sizes.boxes(side, side), _near(sizes, side)
        count, tries, room = down * across, sizes.samples * tall * wide, _room(sizes, side)
        multiprocessors = gpu.current_device().multiprocessors
        helpers = multiprocessors * (sizes.samples <= HELPED_SAMPLES)
        most_crowded = HELPED_PATCHES * helpers // (side // patches.SIDE) ** 2
        sparse = _hits(sizes, side) < SPARSE_HITS
        listers = min(blocks_for(tries, cells.THREADS), LISTERS * multiprocessors)
        (source, words), turns = source_of(sizes, False), tries if sparse else count
        layout = *map(divisor, (side, across, tall * wide, wide)), np.int32(room), count * room
        work = most_crowded, listers, helpers, sparse, turns
        job = cells.Job._make((source, np.int32(sizes.size), sizes.shape, *layout, *work))

        counts, lists = Slot(count, WORD), Slot(count * room + most_crowded + sparse * tries, WORD)
        common = pairs(sizes.pixels, sizes), counts, lists, FLAGS
        blocks = listers + sparse * blocks_for(sizes.pixels, cells.CLEARED * cells.THREADS)
        self.list = Prepared(cells.list_samples, blocks, cells.THREADS, *words, *common, FLAGS, job)
        warps = HELPED_WARPS if helpers else WARPS
        shape, shared = (helpers + blocks_for(turns, warps), WARP * warps), warps * room
        args: tuple[Any, ...] = *input_slots(sizes, words), *common, job
        kernel = cells.grid_cells(side, RESIDENT[sizes.dtype.itemsize])
        self.grid = Prepared(kernel, *shape, *args, shared=WORD.itemsize * shared)
        self.counts, self.lists = bytes_of(counts), bytes_of(lists)
        self.tiles = ByTiles(sizes, None, cleared=sparse)
        self.bytes = self.counts + self.lists + self.tiles.bytes

    def __call__(
        self, inputs: Sequence[Array], image: Array, mailbox: Mailbox
    ) -> Callable[..., None]:
        counts = mailbox.scratch("cells", self.counts, zeros=True)
        common = image, counts, mailbox.scratch("lists", self.lists), mailbox.note
        self.list(*inputs[1:4], *common, mailbox.slot)
        self.grid(*inputs, *common)
        return self.start_again

    def start_again(self, inputs: Sequence[Array], image: Array, mailbox: Mailbox) -> None:
        """By tiles, once the samples have turned out to be too crowded."""
        clear(mailbox.scratch("cells", self.counts), self.counts)
        clear(mailbox.note)
        self.tiles(inputs, image, mailbox)


def plan(sizes: Sizes, variant: str | None) -> ByPatches | ByCells | ByTiles:
    warps = math.prod(sizes.boxes(patches.SIDE, patches.SIDE)) * blocks_for(sizes.samples, WARP)
    small = warps <= min(PATCH_WARPS * gpu.current_device().multiprocessors, 2**16 - 1)
    if variant != "sorted" and small and sizes.samples <= PATCH_SAMPLES:
        return ByPatches(sizes)
    if variant is None and (side := cell_side(sizes)):
        return ByCells(sizes, side)
    return ByTiles(sizes, variant)
