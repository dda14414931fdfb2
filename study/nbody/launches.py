"""The launches that give a system's forces: which kernels, in what shapes, laid out once."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.prepared import Count, Prepared, Slot
from study.gpu.warp import WARP
from study.nbody import model
from study.nbody.kernels import bands, direct, energy, leapfrog, pairs, survey
from study.nbody.kernels.bands import Band, row_start
from study.nbody.kernels.bodies import Form

VARIANTS = ("pairs", "blocked", "split")
HELD = {"blocked": 4, "split": 1}  # targets that a warp of the direct kernel holds
MOST_ROWS = 128  # in a band
MOST_BODIES = 1 << 28  # so that indices fit in 32 bits
MOST_BLOCKS = 4096  # of an energy, since the host adds up a part from each
SURVEY_BLOCKS = 64
SPLIT_BODIES = 12  # for each multiprocessor. With no more, waiting outlasts the arithmetic
SLICE = 128  # sources, the fewest that repay a warp of the direct kernel
THREADS = 256  # in a block, where a thread takes one value
PAIRS_SECONDS = 4e-6  # a shorter job does not repay the further launch of "pairs"
FEW_HELD, FEW_BODIES = 8, 64  # targets for a lane, up to so many bodies for each multiprocessor
CHUNK_PAIRS = 350  # a warp could take as many while it starts and ends a chunk
LIMITS = {np.float32: 2.0**22, np.float64: 2.0**150}  # coordinates for which m/r³ cannot underflow
FAULT, PARTS = Slot(1, np.dtype(np.int32)), Slot(8 * MOST_BLOCKS, np.dtype(np.float64))


class Plan(NamedTuple):
    """How the pairs kernel covers a system."""

    launches: tuple[tuple[Band, int], ...]  # each band, with its number of warps
    size: int  # of the partial sums


def _band(n: int, first: int, rows: int, tile: int, width: int, resident: int) -> tuple[Band, int]:
    """The band that is shared equally among the resident warps, and how many of them it takes."""
    longest = blocks_for(n - first, width)
    band = Band(
        n, first, rows, width, longest, tile // width, 0, 0, WARP * blocks_for(n - first, WARP)
    )
    chunks = row_start(rows, band)
    share = blocks_for(chunks, resident)
    warps = blocks_for(chunks, share)
    return band._replace(share=share, reactions=3 * tile * (warps + rows)), warps


def rows_in_band(n: int, device: Device) -> int:
    """More rows mean fewer launches, but longer ones, and more memory for their reactions."""
    reactions = min(1 << 25, max(1 << 24, device.memory >> 10))
    return max(2, min(MOST_ROWS, reactions // n))


def plan(n: int, tile: int, device: Device) -> Plan:
    """Bands of rows, each with the width of chunk that lets its busiest warp finish soonest."""
    launches, step = [], rows_in_band(n, device)
    resident = pairs.RESIDENT_WARPS * device.multiprocessors
    for first in range(0, n, step * tile):
        rows = min(step, blocks_for(n - first, tile))
        options = [_band(n, first, rows, tile, width, resident) for width in (32, 16, 8, 4)]
        launches.append(
            min(options, key=lambda each: each[0].share * (each[0].width * tile + CHUNK_PAIRS))
        )
    return Plan(tuple(launches), max(b.reactions + 3 * b.pitch * b.rows for b, _ in launches))


def default_variant(n: int, itemsize: int, device: Device) -> str:
    """Share what can be shared, once the system is large enough to keep the card busy."""
    seconds = n * n * model.instructions(itemsize, True, paired=False) / device.fma_rate(itemsize)
    if seconds > PAIRS_SECONDS and n >= 2048:
        return "pairs"
    return "blocked" if n > SPLIT_BODIES * device.multiprocessors else "split"


def require_room(n: int, itemsize: int) -> None:
    if n > MOST_BODIES:
        raise ValueError(f"positions holds {n:,} bodies; the GPU takes {MOST_BODIES:,} at most")
    device = gpu.current_device()
    needed = n * (3 * rows_in_band(n, device) * itemsize + 128)
    if needed > device.memory // 128:  # asking can take as long as 10⁹ interactions
        gpu.require_memory(needed, "cuda")


def direct_shape(n: int, held: int, device: Device) -> tuple[int, int, direct.Team]:
    """Blocks, threads and their team. One block needs no barrier across the card in a run."""
    groups, most = blocks_for(n, held), direct.MOST_WARPS
    waves = blocks_for(groups, most * device.multiprocessors)
    each = groups if groups <= most else blocks_for(groups, waves * device.multiprocessors)
    slices = min(most // each, blocks_for(n, SLICE))
    team = direct.Team(np.uint32(each), np.uint32(slices))
    return blocks_for(groups, each), WARP * each * slices, team


class Setting(NamedTuple):
    """All that the launches depend on."""

    card: Any  # tells GPUs apart, and the limits that are put on them
    n: int
    form: Form
    variant: str | None
    softening: float
    G: float
    mass: float  # of a body whose weight is 1
    length: float | None = None  # None tries the caller's units, with a fault if they will not do
    running: bool = False  # whether results are part of a state, and so have the positions' type


class Launches:
    """The forces of any system in one setting. It holds no device memory."""

    def __init__(self, setting: Setting):
        self.n, self.form, self.device = setting.n, setting.form, gpu.current_device()
        n, real, length = self.n, np.dtype(self.form.real), setting.length or 1.0
        stored = np.dtype(np.float64) if self.form.two_part else real
        self.variant = setting.variant or default_variant(n, real.itemsize, self.device)
        self.limit, self.mass = math.inf if setting.length else LIMITS[real.type], setting.mass
        self.gain, self.potential_gain = model.gains(setting.G, setting.mass, length)
        self.frame = real.type((setting.softening * length) ** 2), stored.type(length)
        self.vectors, self.weights = Slot(3 * n, stored), Slot(n * self.form.weighted, stored)
        self.results = Slot(3 * n, stored if setting.running else real), FAULT
        self.paired = self.variant == "pairs"
        if self.paired:
            self.held = pairs.held_by(self.form)
            if n <= FEW_BODIES * self.device.multiprocessors:  # fewer sums to write and gather
                self.held = min(self.held, FEW_HELD)
            self.plan = plan(n, self.held * WARP, self.device)
            self.sums = Slot(self.plan.size, real)
        self.one_band = self.paired and len(self.plan.launches) == 1

    @cached_property
    def direct(self) -> Prepared:
        """``(x, weights, out, fault)``."""
        blocks, threads, team = direct_shape(self.n, held := HELD[self.variant], self.device)
        args = (self.vectors, self.weights, *self.results, team, self.frame, self.limit, self.gain)
        return Prepared(direct.direct(self.form, held), blocks, threads, *args)

    @cached_property
    def pairs(self) -> tuple[int, list[tuple[Prepared, Prepared]]]:
        """The bytes of partial sums and, for each band, its two launches.

        They are ``meet(x, weights, sums)`` and ``gather(x, weights, sums, out, fault)``.
        """
        form, held, found = self.form, self.held, []
        slots = self.vectors, self.weights, self.sums
        for band, warps in self.plan.launches:
            meet = Prepared(pairs.pairs(form, held), warps, WARP, *slots, self.frame, band)
            shape = band.pitch // WARP, (WARP, bands.WARPS)
            args = (*slots, *self.results, self.frame, band, self.limit, self.gain)
            found.append((meet, Prepared(bands.gather(form, held), *shape, *args)))
        return self.sums.size * self.sums.dtype.itemsize, found


launches_for = lru_cache(64)(Launches)  # a call is often repeated with new positions


@lru_cache(64)
def auditing(launches: Launches, velocities: Any) -> tuple[Prepared, int]:
    """``(x, weights, v, parts, fault, first part)``, and how many parts of the energy it fills."""
    n, resident = launches.n, energy.RESIDENT_BLOCKS * launches.device.multiprocessors
    rows = blocks_for(n, WARP)
    slices = min(blocks_for(2 * resident, rows), blocks_for(n, energy.STRIDE))
    blocks = min(MOST_BLOCKS, rows * slices)
    slots = (launches.vectors, launches.weights, Slot(3 * n, velocities), PARTS, FAULT, Count)
    args = (*slots, slices, launches.frame, launches.limit, launches.potential_gain)
    return Prepared(energy.energy(launches.form), blocks, energy.THREADS, *args), blocks


@lru_cache(64)
def surveying(card: Any, n: int, stored: Any, masses: Any) -> tuple[Prepared, int]:
    """``(x, masses, parts)``, and how many rows it fills. ``masses`` is their type, or None."""
    blocks = min(SURVEY_BLOCKS, blocks_for(n, 2 * survey.THREADS))
    slots = Slot(3 * n, stored), Slot(0, stored) if masses is None else Slot(n, masses), PARTS
    threads = min(survey.THREADS, WARP * blocks_for(n, WARP))
    return Prepared(survey.survey, blocks, threads, *slots), blocks


@lru_cache(64)
def weighing(launches: Launches, masses: Any) -> Prepared:
    """``(masses, weights)``, for masses of this type."""
    args = Slot(launches.n, masses), launches.weights, launches.mass
    return Prepared(survey.weigh, blocks_for(launches.n, THREADS), THREADS, *args)


@lru_cache(64)
def starting(launches: Launches, velocities: Any, origin: Any) -> Prepared:
    """``(x, v, state, fault)``, for velocities of this type."""
    size, stored = launches.vectors
    args = launches.vectors, Slot(size, velocities), Slot(3 * size, stored), FAULT, origin
    return Prepared(leapfrog.start, blocks_for(size, THREADS), THREADS, *args)


@lru_cache(64)
def turning(launches: Launches, rows: int, half_dt: Any, origin: Any) -> Prepared:
    """``(state, frames, row, closes, opens, to)``, for frames with this many rows."""
    size, stored = launches.vectors
    args = Slot(3 * size, stored), Slot(2 * rows * size, stored), *[Count] * 4
    return Prepared(leapfrog.turn, blocks_for(size, THREADS), THREADS, *args, half_dt, origin)


@lru_cache(64)
def stepping(launches: Launches, rows: int, half_dt: Any, origin: Any) -> Prepared | None:
    """``(state, frames, weights, sums, fault, row, closes, left)``, if the pairs are one band."""
    if not launches.one_band:
        return None
    form, (size, stored), ((band, _),) = launches.form, launches.vectors, launches.plan.launches
    slots = Slot(3 * size, stored), Slot(2 * rows * size, stored), launches.weights, launches.sums
    args = (*slots, FAULT, *[Count] * 3, launches.frame, band, launches.gain, half_dt, origin)
    kernel = leapfrog.stepping(form, launches.held)
    return Prepared(kernel, band.pitch // WARP, (WARP, bands.WARPS), *args)


@lru_cache(64)
def staying(launches: Launches, rows: int, half_dt: Any, origin: Any) -> Prepared | None:
    """``(state, frames, weights, fault, begun, steps, due, every, row)``, if it fits at once."""
    device, (size, stored) = launches.device, launches.vectors
    if launches.paired or not device.cooperative:
        return None
    held = HELD[launches.variant]
    blocks, threads, team = direct_shape(launches.n, held, device)
    if blocks > device.multiprocessors:
        return None
    slots = Slot(3 * size, stored), Slot(2 * rows * size, stored), launches.weights, FAULT
    args = (*slots, *[Count] * 5, team, launches.frame, launches.gain, half_dt, origin)
    return Prepared(leapfrog.resident(launches.form, held), blocks, threads, *args)
