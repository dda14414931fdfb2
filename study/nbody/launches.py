"""The launches that give a system's forces: which kernels, in what shapes, laid out once."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.mapped import Mapped
from study.gpu.prepared import Prepared, Slot
from study.gpu.transfer import finish
from study.gpu.warp import WARP
from study.nbody import model
from study.nbody.kernels import bands, direct, pairs
from study.nbody.kernels.bands import Band, row_start
from study.nbody.kernels.bodies import Form

HELD = {"pairs": 4, "blocked": 4, "split": 1}  # targets that a warp of the direct kernel holds
MOST_ROWS, MOST_REACTIONS = 64, 1 << 24  # in a band; the second bounds a launch's duration too
MOST_BODIES = 1 << 28  # so that indices fit in 32 bits
SCHEDULERS = 4  # in a multiprocessor
PAIRS_SECONDS = 25e-6  # a shorter job does not repay the two further launches of "pairs"
WAIT_FROM = 50_000  # bodies from which asking the card a question is a small part of the job
LIMITS = {np.float32: 2.0**22, np.float64: 2.0**150}  # coordinates for which m/r³ cannot underflow


class Plan(NamedTuple):
    """How the pairs kernel covers a system."""

    launches: tuple[tuple[Band, int], ...]  # each band, with its number of warps
    size: int  # of the partial sums


def plan(n: int, held: int, multiprocessors: int) -> Plan:
    """Bands of rows, each shared equally among as many warps as the card runs at once."""
    tile, launches, size = held * WARP, [], 0
    rows, step = blocks_for(n, tile) - 1, max(2, min(MOST_ROWS, MOST_REACTIONS // n))
    for first in range(0, rows, step):
        longest = blocks_for(n, WARP) - (first + 1) * held
        band = Band(n, held, first, min(step, rows - first), longest, 0, 0)
        chunks = row_start(band.rows, band)
        share = blocks_for(chunks, multiprocessors * pairs.RESIDENT_WARPS)
        warps = blocks_for(chunks, share)
        band = band._replace(share=share, reactions=3 * tile * (warps + band.rows))
        launches.append((band, warps))
        size = max(size, band.reactions + 3 * WARP * longest * band.rows)
    return Plan(tuple(launches), size)


def default_variant(n: int, itemsize: int, device: Device) -> str:
    """Share what can be shared, once the system is large enough to keep the card busy."""
    seconds = n * n * model.instructions(itemsize, True, paired=False) / device.fma_rate(itemsize)
    if seconds > PAIRS_SECONDS and n >= 2048:
        return "pairs"
    return "blocked" if n >= 3 * SCHEDULERS * device.multiprocessors else "split"


def require_room(n: int, itemsize: int, device: Device) -> None:
    if n > MOST_BODIES:
        raise ValueError(f"positions holds {n:,} bodies; the GPU takes {MOST_BODIES:,} at most")
    needed = 3 * min(MOST_ROWS * n, MOST_REACTIONS) * itemsize + 128 * n
    if needed > device.memory // 256:  # asking can take as long as 10⁹ interactions
        gpu.require_memory(needed, "cuda")


def direct_shape(n: int, held: int) -> tuple[int, int]:
    return blocks_for(WARP * n, held * direct.THREADS), direct.THREADS


class Setting(NamedTuple):
    """All that the launches depend on, apart from the card."""

    n: int
    form: Form
    variant: str | None
    softening: float
    G: float
    units: model.Units | None = None  # None to try the caller's, with a fault if they will not do
    origin: tuple[float, ...] = ()  # of coordinates in two parts


class Launches:
    """The forces of any system in one setting. It holds no device memory."""

    def __init__(self, setting: Setting, device: Device):
        self.n, self.form, self.device = setting.n, setting.form, device
        real, units = self.form.real, setting.units or model.Units()
        self.stored = np.dtype(np.float64 if self.form.two_part else real)
        self.variant = setting.variant or default_variant(self.n, real(0).itemsize, device)
        self.limit = math.inf if setting.units else LIMITS[real]
        self.gain, self.potential_gain = units.gains(setting.G)
        eps2, scale = real((setting.softening * units.length) ** 2), self.stored.type(units.length)
        self.frame = (eps2, scale, *setting.origin)
        self.span, self.plan = self.n, Plan((), 0)
        if self.variant == "pairs":
            held = pairs.held_by(self.form)
            self.span, self.plan = WARP * held, plan(self.n, held, device.multiprocessors)

    @cached_property
    def _bound(self) -> tuple[Prepared, list[tuple[Prepared, Prepared]]]:
        real, held = np.dtype(self.form.real), HELD[self.variant]
        vectors, sums = Slot(3 * self.n, self.stored), Slot(self.plan.size, real)
        bodies = vectors, Slot(self.n * self.form.weighted, real)
        results = vectors, Slot(1, np.dtype(np.int32))
        # The pairs kernel leaves out the pairs within a tile, so the direct kernel takes those.
        args = (*bodies, *results, self.frame, np.uint32(self.span), self.limit, self.gain)
        within = Prepared(direct.direct(self.form, held), *direct_shape(self.n, held), *args)
        across = []
        for band, warps in self.plan.launches:
            blocks = blocks_for(3 * (self.n - band.first * self.span), bands.THREADS)
            meet = Prepared(pairs.pairs(self.form), warps, WARP, *bodies, sums, self.frame, band)
            gather = Prepared(bands.gather, blocks, bands.THREADS, sums, *results, band, self.gain)
            across.append((meet, gather))
        return within, across

    def pull(self, x: Array, weights: Array, out: Array, fault: Mapped) -> None:
        """Queue the accelerations, which have the positions' type."""
        within, across = self._bound
        within(x, weights, out, fault.device)
        if not across:
            return
        sums = gpu.xp().empty(self.plan.size, self.form.real)
        if self.n >= WAIT_FROM and self.limit < math.inf and is_set(fault):
            return
        for meet, gather in across:
            meet(x, weights, sums)
            gather(sums, out, fault.device)


@lru_cache(64)
def launches_for(setting: Setting, device: Device, index: int) -> Launches:
    """A call is often repeated with new positions. ``index`` tells two equal cards apart."""
    return Launches(setting, device)


def is_set(fault: Mapped) -> bool:
    """Whether any kernel so far has found a fault. This waits for the GPU."""
    finish()
    return bool(fault.host[0])
