"""Gridding by tiles, which suits any job: how to sort its samples, mark them and cut crowds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from study import gpu
from study.askap.kernels import crowds, sifting, tiles, visits
from study.askap.kernels.sifting import HEIGHT, MOST_PASSES, THREADS, WIDTH
from study.askap.model import Sizes
from study.askap.plans.sorting import (
    FLAGS,
    WORD,
    Sort,
    bytes_of,
    digits,
    input_slots,
    most_bins,
    pairs,
)
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.bus.mailbox import Mailbox
from study.gpu.division import divisor
from study.gpu.prepared import Count, Prepared, Slot
from study.gpu.warp import WARP

RESIDENT = {8: 4, 16: 2}  # blocks of tiles on a multiprocessor, by the bytes in a pixel
LEAST_POINTS = 6 * 10**7  # in a pass
L2_SHARE = 0.35  # for a slice of the table
MOST_LOOKS = 1 << 20  # of a tile at a sample, for each multiprocessor. More are worth a sort
MOST_BANDS, MOST_ECHOES = 512, 8  # with marks of their own along an axis, and that may share each
PART_VISITS = 32  # by a warp: fewer do not repay a block
NARROW = 8  # the widest stamp that is quicker to add in shared memory than in registers
CENSUS_WARPS = 48  # for each multiprocessor. Once it has as many, a tile needs only one
PARTS_A_MULTIPROCESSOR = 24


def count_passes(sizes: Sizes) -> int:
    """Enough for a slice of the table to stay in the L2 cache, if there is work enough for each."""
    table = sizes.stamps * sizes.size**2 * sizes.dtype.itemsize
    slices = blocks_for(table, int(gpu.current_device().l2 * L2_SHARE))
    affordable = sizes.points // max(LEAST_POINTS, 16 * sizes.pixels)
    return max(1, min(slices, affordable, MOST_PASSES))


def _takes_many_looks(sizes: Sizes) -> bool:
    looks = sizes.samples * math.prod(sizes.boxes(HEIGHT, WIDTH))
    return looks > MOST_LOOKS * gpu.current_device().multiprocessors


def is_too_long(sizes: Sizes) -> bool:
    """Whether the image has too many bands of tiles to tell apart without a sort."""
    echoes = 1 if _takes_many_looks(sizes) else MOST_ECHOES
    return max(sizes.boxes(HEIGHT, WIDTH)) > MOST_BANDS * echoes


def _order(sizes: Sizes, variant: str | None) -> tuple[Sort, sifting.Strips, int]:
    """How to sort the samples, if at all: into strips, or by stamp for so many passes."""
    down, across = sizes.boxes(HEIGHT, WIDTH)
    no_strips, most = sifting.Strips(np.int32(-1), False, divisor(1)), most_bins(sizes.samples)
    many = _takes_many_looks(sizes)
    costly = many and down * across > sizes.size**2  # beside adding a sample's stamp
    by_stamp = not many or down * across <= 4 * sizes.size**2  # a cached table repays more looking
    if variant != "unsorted" and by_stamp and (passes := count_passes(sizes)) > 1:
        keys = digits(sizes, stamps=(blocks_for(sizes.stamps, most), 1))
        return Sort(sizes, keys), no_strips, passes
    if variant == "unsorted" or not (variant or costly or is_too_long(sizes)):
        return Sort(sizes, []), no_strips, 1
    upright = across > down
    side = max(WIDTH if upright else HEIGHT, blocks_for(sizes.last[upright] + 1, most))
    keys = digits(sizes, **{"cols" if upright else "rows": (side, 1)})
    strips = sifting.Strips(np.int32(sizes.last[upright] // side), upright, divisor(side))
    return Sort(sizes, keys), strips, 1


def _bands(sizes: Sizes, strips: sifting.Strips) -> tuple[sifting.Bands, int]:
    """The layout of the marks, and the most tiles for which one sample can be a hit."""
    masks, counts, reach = [], [], 1
    for upright, side in enumerate((HEIGHT, WIDTH)):
        bands = near = blocks_for(sizes.shape[upright], side)  # that a tile must tell apart
        if strips.last >= 0 and strips.upright == upright:
            near = min(bands, (sizes.size + int(strips.side.value)) // side + 3)
        period = min(1 << (near - 1).bit_length(), MOST_BANDS)
        echoes = 1 if near <= period else 2 * near // period + 1
        reach *= min(bands, echoes * (blocks_for(sizes.size - 1, side) + 1))
        masks.append(period - 1)
        counts.append(min(bands, period))
    words = sifting.WARPS * blocks_for(sizes.samples, THREADS)
    return sifting.Bands(*map(np.uint32, (*masks, counts[0], sum(counts), words))), reach


def _points(sizes: Sizes) -> int:
    """How many of a narrow stamp's points each lane takes, or 0 if it is not narrow."""
    return blocks_for(sizes.size**2, WARP) * (sizes.size <= NARROW)


def _crowds(sizes: Sizes, samples: int, reach: int) -> tuple[int, int, int]:
    """The hits from which a tile is cut, those that make a part, and the most parts there can be.

    Tiles are cut only to fill the card, so not where there are enough of them, evenly loaded.
    """
    size, multiprocessors = sizes.size, gpu.current_device().multiprocessors
    count = math.prod(sizes.boxes(HEIGHT, WIDTH))
    touched = (size + HEIGHT - 1) * (size + WIDTH - 1) / crowds.AREA  # by an average sample
    squares = ((size + visits.SIDE - 1) / visits.SIDE) ** 2 / touched / sifting.WARPS  # a hit
    least = PART_VISITS / squares**0.5
    part = max(least, samples * reach / (PARTS_A_MULTIPROCESSOR * multiprocessors), 1)
    crowd = 2 * part
    if 2 * count >= RESIDENT[sizes.dtype.itemsize] * multiprocessors:
        crowd = max(crowd, 1.5 * samples * min(touched, count) / count)
    return int(crowd), min(int(part), 2**31), samples * reach // int(part) + 1


class ByTiles:
    def __init__(self, sizes: Sizes, variant: str | None, *, cleared: bool = False):
        self.sort, strips, self.passes = _order(sizes, variant)
        (bands, reach), (down, across) = _bands(sizes, strips), sizes.boxes(HEIGHT, WIDTH)
        count, share = down * across, blocks_for(sizes.samples, self.passes)
        crowd, part, parts = _crowds(sizes, share, reach)
        size, amounts = np.int32(sizes.size), np.array([share, sizes.samples], np.int32)
        search = sifting.Search(size, divisor(across), bands, strips, *amounts)
        page = crowds.Page(4 * parts, 4 * (parts + blocks_for(count, 4)))

        image, spares = pairs(sizes.pixels, sizes), pairs(parts * crowds.AREA, sizes)
        marks = Slot(int(bands.total) * int(bands.words), np.dtype(np.uint32))
        starts = Slot(int(strips.last) + 2, WORD)
        book = Slot(MOST_PASSES + self.passes * page.length, WORD)
        self.marks, self.book, self.spares = map(bytes_of, (marks, book, spares))
        self.bytes = self.sort.bytes + self.marks + self.book + self.spares

        args: tuple[Any, ...] = *self.sort.words, marks, book, FLAGS, self.sort.source, search
        markers = blocks_for(sizes.samples, THREADS)
        shared = int(bands.total) * sifting.WARPS * WORD.itemsize
        self.mark = Prepared(sifting.mark, markers, THREADS, *args, shared=shared)
        looks = share if strips.last < 0 else share // (int(strips.last) + 1)
        idle = CENSUS_WARPS * gpu.current_device().multiprocessors // (count * self.passes)
        warps = max(1, min(sifting.WARPS, idle, blocks_for(looks, 2 * WARP * sifting.GROUP)))
        args = marks, starts, book, search, page, crowd, divisor(part)
        self.census = Prepared(crowds.census, (count, self.passes), WARP * warps, *args)
        job = tiles.Job(self.sort.source, sizes.shape, count, search, page, cleared)
        args = *input_slots(sizes, self.sort.words), image, spares, marks, starts, book, Count, job
        kernel = tiles.grid_tiles(RESIDENT[sizes.dtype.itemsize], _points(sizes))
        self.grid = Prepared(kernel, parts + count, THREADS, *args)
        args = image, spares, book, Count, page, sizes.shape, divisor(across)
        self.merge = Prepared(crowds.merge, parts, THREADS, *args)

    def __call__(self, inputs: Sequence[Array], image: Array, mailbox: Mailbox) -> None:
        values, *samples, table = inputs
        words, starts = self.sort(samples, mailbox)
        marks, book = mailbox.scratch("marks", self.marks), mailbox.scratch("book", self.book)
        self.mark(*words, marks, book, mailbox.slot)
        self.census(marks, starts, book)
        spares = mailbox.scratch("spares", self.spares)
        for turn in range(self.passes):
            self.grid(values, *words, table, image, spares, marks, starts, book, turn)
            self.merge(image, spares, book, turn)
