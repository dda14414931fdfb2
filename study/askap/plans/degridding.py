"""Degridding on the GPU: by stamps if many samples share wide ones, and otherwise by teams."""

from collections.abc import Sequence

import numpy as np

from study import gpu
from study.askap.kernels import stamps, teams
from study.askap.model import Sizes
from study.askap.plans.sorting import FLAGS, Sort, digits, most_bins, pairs
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.mailbox import Mailbox
from study.gpu.prepared import Prepared
from study.gpu.warp import WARP

FEW_POINTS = 2 * 10**7  # sorting fewer costs more than it saves
NARROWEST_HELD, FEWEST_SHARERS = 24, 2  # for a stamp to be worth holding in registers
POINTS_A_THREAD, THREADS, THREADS_TO_FILL = 8, 256, 2048
FINE = 0


class ByTeams:
    def __init__(self, sizes: Sizes, sorting: bool):
        (row, col, _), size, width = sizes.last, sizes.size, sizes.shape[1]
        side = FINE or 8
        while not FINE and (row // side + 1) * (col // side + 1) > most_bins(sizes.samples):
            side += side // 4
        keys = digits(sizes, (1, 0), (side, col // side + 1), side) if sorting else []
        self.sort = Sort(sizes, keys)
        self.bytes = self.sort.bytes
        room = THREADS_TO_FILL * gpu.current_device().multiprocessors // sizes.samples
        team = min(max(size**2 // POINTS_A_THREAD, 1), max(room, THREADS), teams.MOST_THREADS)
        doublings = (team - 1).bit_length()
        team = 1 << doublings
        down, across = divmod(team, size)
        steps = doublings, size, width, across, (down * width + across) % 2**32
        threads = team if team > WARP else THREADS
        image, table, values = (
            pairs(n, sizes) for n in (sizes.pixels, sizes.stamps * size**2, sizes.samples)
        )
        args = image, *self.sort.words, table, values, FLAGS, self.sort.source
        blocks, walk = blocks_for(sizes.samples * team, threads), teams.Walk(*map(np.uint32, steps))
        self.launch = Prepared(teams.degrid_teams, blocks, threads, *args, walk)

    def __call__(self, inputs: Sequence[Array], values: Array, mailbox: Mailbox) -> None:
        image, *samples, table = inputs
        self.launch(image, *self.sort(samples, mailbox.slot)[0], table, values, mailbox.slot)


def points_a_lane(area: int, itemsize: int) -> int:
    """How much of a stamp a lane holds at a time."""
    return 8 if area <= 4096 or itemsize == 16 else 16


class ByStamps:
    def __init__(self, sizes: Sizes):
        device, area, width = gpu.current_device(), sizes.size**2, sizes.shape[1]
        band = max(
            sizes.size, device.l2 // 3 // (width * sizes.dtype.itemsize)
        )  # stays in the cache
        self.sort = Sort(sizes, digits(sizes, (1, 1), (band, sizes.stamps), width))
        self.bytes = self.sort.bytes
        points = points_a_lane(area, sizes.dtype.itemsize)
        warps = min(stamps.MOST_WARPS, blocks_for(area, WARP * points))
        batch = min(WARP, blocks_for(sizes.samples * warps, 32 * device.multiprocessors))
        image, table, values = (
            pairs(n, sizes) for n in (sizes.pixels, sizes.stamps * area, sizes.samples)
        )
        args = image, self.sort.words[0], table, values, np.uint32(width), np.uint32(sizes.size)
        shape = blocks_for(sizes.samples, batch), WARP * warps
        self.launch = Prepared(stamps.degrid_stamps(points), *shape, *args, batch)

    def __call__(self, inputs: Sequence[Array], values: Array, mailbox: Mailbox) -> None:
        image, *samples, table = inputs
        (records, *_), _ = self.sort(samples, mailbox.slot)
        self.launch(image, records, table, values)


def plan(sizes: Sizes, variant: str | None) -> ByTeams | ByStamps:
    sorting = variant == "sorted" or (variant is None and sizes.points >= FEW_POINTS)
    if sorting and sizes.size >= NARROWEST_HELD and sizes.samples >= FEWEST_SHARERS * sizes.stamps:
        return ByStamps(sizes)
    return ByTeams(sizes, sorting)
