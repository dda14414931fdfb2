"""The GPU back end: chooses a kernel and its launch shape from the system and the card."""

import math
import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.mapped import mapped
from study.gpu.transfer import finish
from study.gpu.warp import WARP
from study.nbody import model
from study.nbody.kernels import bands, direct, leapfrog, pairs, survey
from study.nbody.kernels.bands import Band, row_start
from study.nbody.kernels.bodies import Form
from study.nbody.model import Units
from study.nbody.problem import Problem, explain_fault

VARIANTS = ("pairs", "blocked", "split")
HELD = {"pairs": 4, "blocked": 4, "split": 1}  # targets that a warp of the direct kernel holds
MOST_ROWS, MOST_REACTIONS = 64, 1 << 24  # in a band; the second bounds a launch's duration too
SCHEDULERS = 4  # in a multiprocessor
PAIRS_SECONDS = 25e-6  # a shorter job does not repay the two further launches of "pairs"
SURVEY_FROM, SURVEY_WARPS = 1 << 15, 256  # bodies from which a survey is a small part of the job
LIMITS = {np.float32: 2.0**22, np.float64: 2.0**150}  # coordinates for which m/r³ cannot underflow
MOST_BODIES = 1 << 28  # so that indices fit in 32 bits
THREADS = 256


class Plan(NamedTuple):
    """How the pairs kernel covers a system."""

    launches: tuple[tuple[Band, int], ...]  # each band, with its number of warps
    size: int  # of the partial sums


@lru_cache(256)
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


class Mailbox(threading.local):
    """Host memory that this thread's kernels write to, so that reading it takes no copy."""

    def __init__(self) -> None:
        self.fault, self.found = mapped((1,), np.int32), mapped((4, SURVEY_WARPS), np.float64)


_mailbox = cache(Mailbox)


def in_given_units(p: Problem, variant: str | None) -> Array | None:
    """A small system's accelerations, or None if its values are bad or need rescaling.

    Most systems need none, and for a small one it is cheaper to try than to ask first.
    """
    if (
        len(p.positions) >= SURVEY_FROM
        or p.softening >= LIMITS[p.real]
        or p.positions.dtype != p.real
        or (p.masses is not None and p.masses.dtype != p.real)
    ):
        return None
    gravity = Gravity(p, variant, rescale=False)
    result = gravity.accelerations(gravity.x, p.real)
    return None if gravity.faulty() else result


class Gravity:
    """The forces of one system, for any positions of its bodies."""

    frame: tuple[Any, ...]
    launches: tuple[tuple[Band, int], ...]

    def __init__(self, p: Problem, variant: str | None = None, *, rescale: bool = True):
        n, itemsize = len(p.positions), np.dtype(p.real).itemsize
        if n > MOST_BODIES:
            raise ValueError(f"positions holds {n:,} bodies; the GPU takes {MOST_BODIES:,} at most")
        self.device, self.fault = gpu.current_device(), _mailbox().fault
        needed = 3 * MOST_ROWS * min(n, MOST_REACTIONS // MOST_ROWS) * itemsize + 128 * n
        if needed > self.device.memory // 256:  # asking takes as long as 10⁹ interactions
            gpu.require_memory(needed, "cuda")
        self.variant = variant or default_variant(n, itemsize, self.device)
        self.quantum = 1 + int(1e-3 * self.device.fma_rate(itemsize) / (n * n + 10**6))
        self.x, self.fault.host[0] = gpu.to_device(p.positions), 0
        masses = None if p.masses is None else gpu.to_device(p.masses)

        units, common, self.limit = Units(), p.common, LIMITS[p.real]
        if rescale:
            farthest, heaviest, lightest = self._survey(p, masses)
            units = Units.suiting(max(farthest, p.softening), heaviest, self.x.itemsize)
            self.limit = math.inf
            if heaviest == lightest:
                masses, common = None, heaviest * units.mass
            elif masses is not None:
                masses = (masses.astype(np.float64, copy=False) * units.mass).astype(
                    p.real, copy=False
                )
        self.form = Form(p.real, masses is not None, self.x.itemsize > itemsize)
        self.weights = self.x.ravel() if masses is None else masses
        self.gain, self.potential_gain = units.gains(p.G * common)
        self.frame = p.real((p.softening * units.length) ** 2), self.x.dtype.type(units.length)
        if self.form.two_part:
            self.frame += tuple(self.x[0].tolist())
        self.span, self.launches = n, ()
        if self.variant == "pairs":
            held = pairs.held_by(self.form)
            self.span, (self.launches, size) = (
                WARP * held,
                plan(n, held, self.device.multiprocessors),
            )
            self.sums = gpu.xp().empty(size, p.real)

    def _survey(self, p: Problem, masses: Array | None) -> tuple[float, float, float]:
        """The largest coordinate, and the largest and smallest mass. Refuses bad values."""
        x, found = self.x.ravel(), _mailbox().found
        warps = min(SURVEY_WARPS, blocks_for(x.size, survey.LOADS * WARP))
        gpu.launch(survey.survey, warps, WARP, x, x[:0] if masses is None else masses, found.device)
        finish()
        up, down, heaviest, negated = found.host[:, :warps].max(axis=1).tolist()
        if max(up, down, heaviest) == math.inf or negated > 0:
            explain_fault(p)
        return max(up, down), *((p.common, p.common) if masses is None else (heaviest, -negated))

    def accelerations(self, x: Array, dtype: Any) -> Array:
        return self._pull(x.ravel(), None, dtype).reshape(-1, 3)

    def _pull(self, x: Array, out: Array | None, dtype: Any = None) -> Array:
        n, given = x.size // 3, (x, self.weights, self.frame)
        if self.launches:  # the longest kernel goes first, and hides the host's remaining work
            self._meet(given, *self.launches[0])
        out = gpu.xp().empty(x.size, dtype) if out is None else out
        results, held = (self.gain, out, self.fault.device), HELD[self.variant]
        # The pairs kernel leaves out the pairs within a tile, so the direct kernel takes those.
        args = (*given, np.uint32(self.span), self.limit, *results)
        gpu.launch(direct.direct(self.form, held), *_warps_for(n, held), *args)
        for band, warps in self.launches:
            if band.first:
                self._meet(given, band, warps)
            blocks = blocks_for(3 * (n - band.first * self.span), bands.THREADS)
            gpu.launch(bands.gather, blocks, bands.THREADS, self.sums, band, *results)
        return out

    def _meet(self, given: tuple[Any, ...], band: Band, warps: int) -> None:
        gpu.launch(pairs.pairs(self.form), warps, WARP, *given, band, self.sums)

    def potentials(self, x: Array) -> Array:
        """Values whose sum, weighted by mass, is the potential energy."""
        out, held = gpu.xp().empty(len(x), np.float64), HELD["blocked"]
        args = (
            x.ravel(),
            self.weights,
            self.frame,
            self.potential_gain / 2,
            out,
            self.fault.device,
        )
        gpu.launch(direct.potentials(self.form, held), *_warps_for(len(x), held), *args)
        return out

    def advance(self, x: Array, v: Array, a: Array, dt: float, steps: int) -> None:
        if not steps:
            return
        x, v, a, half_dt = x.ravel(), v.ravel(), a.ravel(), x.dtype.type(dt / 2)
        if self.variant != "pairs" and self.device.cooperative:
            kernel = leapfrog.resident(self.form, HELD[self.variant])
            blocks, block = _warps_for(x.size // 3, HELD[self.variant])
            state, forces = (
                ((x, v, a), gpu.xp().empty_like(x)),
                (self.weights, self.frame, self.gain),
            )
            args = (*state, *forces, half_dt, steps, self.fault.device)
            if blocks <= gpu.resident_blocks(kernel, block, *args):
                gpu.launch(kernel, blocks, block, *args)
                return
        blocks = blocks_for(x.size, THREADS)
        for _ in range(steps):
            gpu.launch(leapfrog.before_forces, blocks, THREADS, x, v, a, half_dt)
            self._pull(x, a)
            gpu.launch(leapfrog.after_forces, blocks, THREADS, v, a, half_dt)

    def faulty(self) -> bool:
        """Whether any result so far is unsound. This waits for the GPU."""
        finish()
        return bool(self.fault.host[0])


def _warps_for(n: int, held: int) -> tuple[int, tuple[int, int]]:
    return blocks_for(n, held * direct.WARPS), (WARP, direct.WARPS)
