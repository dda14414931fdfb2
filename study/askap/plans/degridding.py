"""Degridding on the GPU: by stamps if many samples share wide ones, and otherwise by teams."""

from collections.abc import Sequence

import numpy as np

from study import gpu
from study.askap.kernels import stamps, teams
from study.askap.model import Sizes
from study.askap.plans.sorting import FLAGS, Sort, digits, pairs, source_of
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.bus.mailbox import Mailbox
from study.gpu.division import divisor
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP

FEW_POINTS = 6 * 10**7  # sorting fewer costs more than it saves
NARROWEST_HELD, FEWEST_SHARERS = 11, 4  # for a stamp to be worth holding in registers
THREADS, THREADS_TO_FILL = 256, 2048
FEWEST_POINTS, SOME_POINTS, MOST_POINTS = 4, 8, 64  # for each thread of a team


def _slots(sizes: Sizes) -> list[Slot]:
    """The image, the table and the values."""
    return [pairs(n, sizes) for n in (sizes.pixels, sizes.stamps * sizes.size**2, sizes.samples)]


def _team(sizes: Sizes) -> int:
    """At most a warp, which needs no barrier, unless the stamps are large or the card idle."""
    area, room = sizes.size**2, THREADS_TO_FILL * gpu.current_device().multiprocessors
    busy = max(min(area // SOME_POINTS, WARP), min(area // MOST_POINTS, THREADS), 1)
    idle = min(area // FEWEST_POINTS, room // (2 * sizes.samples), teams.MOST_THREADS)
    return 1 << (max(busy, idle) - 1).bit_length()


class ByTeams:
    bytes = 0

    def __init__(self, sizes: Sizes):
        team, width, (image, table, values) = _team(sizes), sizes.shape[1], _slots(sizes)
        (down, across), (source, words) = divmod(team, sizes.size), source_of(sizes, False)
        steps = map(np.uint32, (width, across, (down * width + across) % 2**32))
        walk = teams.Walk(np.uint32(team.bit_length() - 1), divisor(sizes.size), *steps)
        threads = team if team > WARP else THREADS
        args = image, *words, table, values, FLAGS, source, walk
        blocks = blocks_for(sizes.samples * team, threads)
        kernel = teams.degrid_teams(2 if sizes.dtype == np.complex64 else 1)
        self.launch = Prepared(kernel, blocks, threads, *args)

    def __call__(self, inputs: Sequence[Array], values: Array, mailbox: Mailbox) -> None:
        self.launch(*inputs, values, mailbox.slot)


def points_a_lane(area: int, itemsize: int) -> int:
    """How much of a stamp a lane holds at a time."""
    return 8 if area <= 4096 or itemsize == 16 else 16


class ByStamps:
    def __init__(self, sizes: Sizes):
        device, area, (height, width) = gpu.current_device(), sizes.size**2, sizes.shape
        upright = width * sizes.size * sizes.dtype.itemsize > device.l2 // 3 and width > height
        axis, length, breadth = ("cols", width, height) if upright else ("rows", height, width)
        band = max(sizes.size, device.l2 // 3 // (breadth * sizes.dtype.itemsize))  # stays cached
        self.sort = Sort(sizes, digits(sizes, stamps=(1, 1), **{axis: (band, sizes.stamps)}))
        self.bytes = self.sort.bytes
        points = points_a_lane(area, sizes.dtype.itemsize)
        warps = min(stamps.MOST_WARPS, blocks_for(area, WARP * points))
        near = min(sizes.samples, 2 * sizes.samples * band // length + 1)  # at work together
        batch = min(WARP, blocks_for(near * warps, 32 * device.multiprocessors))
        image, table, values = _slots(sizes)
        args = image, self.sort.words[0], table, values, np.uint32(width), np.uint32(sizes.size)
        shape = blocks_for(sizes.samples, batch), WARP * warps
        self.launch = Prepared(stamps.degrid_stamps(points), *shape, *args, batch)

    def __call__(self, inputs: Sequence[Array], values: Array, mailbox: Mailbox) -> None:
        image, *samples, table = inputs
        (records, *_), _ = self.sort(samples, mailbox)
        self.launch(image, records, table, values)


def plan(sizes: Sizes, variant: str | None) -> ByTeams | ByStamps:
    shared = sizes.size >= NARROWEST_HELD and sizes.samples >= FEWEST_SHARERS * sizes.stamps
    if variant == "sorted" or (variant is None and shared and sizes.points >= FEW_POINTS):
        return ByStamps(sizes)
    return ByTeams(sizes)
