"""The GPU back end: chooses a kernel and its launch shape from the system and the card."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.warp import WARP
from study.nbody import model
from study.nbody.kernels import bands, direct, leapfrog, pairs, units
from study.nbody.kernels.bands import Band, row_start
from study.nbody.kernels.units import Form
from study.nbody.problem import Problem, explain_fault

VARIANTS = ("pairs", "blocked", "split")
HELD = {"blocked": 4, "split": 1}  # targets that a warp of the direct kernel holds
MOST_ROWS, MOST_REACTIONS = 64, 1 << 24  # in a band; the second bounds a launch's duration too
SCHEDULERS = 4  # in a multiprocessor
PAIRS_SECONDS = 25e-6  # a shorter job does not repay the two further launches of "pairs"
ASK_FROM = 1 << 16  # bodies from which it pays to wait for the survey's findings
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


class Gravity:
    """The forces of one system, for any positions of its bodies. Only ``faulty`` waits."""

    def __init__(self, p: Problem, variant: str | None = None):
        xp, n, itemsize = gpu.xp(), len(p.positions), np.dtype(p.real).itemsize
        self.device, self.G = gpu.current_device(), p.G * p.common
        self.variant = variant or default_variant(n, itemsize, self.device)
        self.form = Form(p.real, p.masses is not None, p.positions.itemsize > itemsize)
        partial_sums = 3 * min(MOST_ROWS * n, max(MOST_REACTIONS, 2 * n)) * itemsize
        gpu.require_memory(partial_sums + 16 * n * p.positions.itemsize, "cuda")

        self.x, self.units = gpu.to_device(p.positions), xp.empty(units.ENTRIES, np.float64)
        self.weights = xp.empty(n * self.form.weighted, p.real)
        masses = self.weights if p.masses is None else gpu.to_device(p.masses)
        threads = WARP * min(WARP, blocks_for(n, 4 * WARP))
        args = (self.x.ravel(), masses, p.softening, self.weights, self.units)
        gpu.launch(units.survey, 1, threads, *args)
        if n >= (ASK_FROM if self.form.weighted else 4 * ASK_FROM):
            self._consider_survey(p)
        self.plan, self.sums = Plan((), 0), None
        if self.variant == "pairs":
            self.plan = plan(n, pairs.held_by(self.form), self.device.multiprocessors)
            self.sums = xp.empty(self.plan.size, p.real)
        self.quantum = 1 + int(1e-3 * self.device.fma_rate(itemsize) / (n * n + 10**6))

    def _consider_survey(self, p: Problem) -> None:
        """Refuse bad values before a long job, and notice masses that are all equal."""
        found = gpu.to_host(self.units)
        if found[units.FAULT]:
            explain_fault(p)
        if found[units.COMMON_MASS] >= 0:
            self.G *= float(found[units.COMMON_MASS] * found[units.MASS])
            self.form = self.form._replace(weighted=False)

    def accelerations(self, x: Array, dtype: Any) -> Array:
        out = gpu.xp().empty(x.shape, dtype)
        self._pull(x.ravel(), out.ravel())
        return out

    def _pull(self, x: Array, out: Array) -> None:
        n, given = x.size // 3, (x, self.weights, self.units)
        held = HELD.get(self.variant, HELD["blocked"])
        # The pairs kernel leaves out the pairs within a tile, so the direct kernel takes those.
        span = WARP * pairs.held_by(self.form) if self.variant == "pairs" else n
        kernel, shape = direct.direct(self.form, held), _warps_for(n, held)
        gpu.launch(kernel, *shape, *given, self.G, np.uint32(span), out)
        for band, warps in self.plan.launches:
            gpu.launch(pairs.pairs(self.form), warps, WARP, *given, band, self.sums)
            blocks = blocks_for(3 * (n - band.first * span), bands.THREADS)
            gpu.launch(
                bands.gather, blocks, bands.THREADS, self.sums, band, self.units, self.G, out
            )

    def potentials(self, x: Array) -> Array:
        """Values whose sum, weighted by mass, is the potential energy."""
        out, held = gpu.xp().empty(len(x), np.float64), HELD["blocked"]
        args = (x.ravel(), self.weights, self.units, self.G / 2, out)
        gpu.launch(direct.potentials(self.form, held), *_warps_for(len(x), held), *args)
        return out

    def advance(self, x: Array, v: Array, a: Array, dt: float, steps: int) -> None:
        if not steps:
            return
        x, v, a, half_dt = x.ravel(), v.ravel(), a.ravel(), x.dtype.type(dt / 2)
        if self.variant in HELD and self.device.cooperative:
            kernel = leapfrog.resident(self.form, HELD[self.variant])
            blocks, block = _warps_for(x.size // 3, HELD[self.variant])
            args = ((x, v, a), gpu.xp().empty_like(x), self.weights, self.units, self.G, half_dt)
            if blocks <= gpu.resident_blocks(kernel, block, *args, steps):
                gpu.launch(kernel, blocks, block, *args, steps)
                return
        blocks = blocks_for(x.size, THREADS)
        for _ in range(steps):
            gpu.launch(leapfrog.before_forces, blocks, THREADS, x, v, a, half_dt)
            self._pull(x, a)
            gpu.launch(leapfrog.after_forces, blocks, THREADS, v, a, half_dt)

    def faulty(self) -> bool:
        """Whether an input was bad, or any result so far is not finite."""
        return bool(gpu.to_host(self.units)[units.FAULT])


def _warps_for(n: int, held: int) -> tuple[int, tuple[int, int]]:
    return blocks_for(n, held * direct.WARPS), (WARP, direct.WARPS)
