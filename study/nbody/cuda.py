"""The GPU back end: chooses a system's units, and gives its forces, potentials and steps."""

import math
import threading
from functools import cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.mapped import mapped
from study.gpu.transfer import current_queue, finish
from study.gpu.warp import WARP
from study.nbody import launches
from study.nbody.kernels import direct, leapfrog, survey
from study.nbody.kernels.bodies import Form
from study.nbody.launches import HELD, Setting, direct_shape, is_set, launches_for
from study.nbody.model import Units
from study.nbody.problem import Problem, explain_fault

VARIANTS = tuple(HELD)
SURVEY_WARPS = 256
THREADS = 256


class Mailbox(threading.local):
    """Host memory that this thread's kernels write to, so that reading it takes no copy."""

    def __init__(self) -> None:
        self.fault, self.found = mapped((1,), np.int32), mapped((4, SURVEY_WARPS), np.float64)


_mailbox = cache(Mailbox)


def _launches(setting: Setting, device: gpu.Device) -> launches.Launches:
    return launches_for(setting, device, current_queue()[0])


def in_given_units(p: Problem, variant: str | None) -> Array | None:
    """The accelerations with no survey, or None if the values are bad or need rescaling.

    Most systems need none, and it is cheaper to try than to ask first. But the masses of a large
    system are worth a look, in case they are all equal.
    """
    n, real, device = len(p.positions), p.real, gpu.current_device()
    if p.softening >= launches.LIMITS[real] or p.positions.dtype != real:
        return None
    if p.masses is not None and (p.masses.dtype != real or n >= launches.WAIT_FROM):
        return None
    launches.require_room(n, p.positions.itemsize, device)
    setting = Setting(
        n, Form(real, p.masses is not None, False), variant, p.softening, p.G * p.common
    )
    x, out, fault = gpu.to_device(p.positions), gpu.xp().empty((n, 3), real), _mailbox().fault
    weights, fault.host[0] = x if p.masses is None else gpu.to_device(p.masses), 0
    _launches(setting, device).pull(x, weights, out, fault)
    return None if is_set(fault) else out


def _survey(p: Problem, x: Array, masses: Array | None) -> tuple[float, float, float]:
    """The largest coordinate, and the largest and smallest mass. Refuses bad values."""
    found, warps = _mailbox().found, min(SURVEY_WARPS, blocks_for(x.size, survey.LOADS * WARP))
    gpu.launch(survey.survey, warps, WARP, x, x[:0] if masses is None else masses, found.device)
    finish()
    up, down, heaviest, negated = found.host[:, :warps].max(axis=1).tolist()
    if max(up, down, heaviest) == math.inf or negated > 0:
        explain_fault(p)
    return max(up, down), *((p.common, p.common) if masses is None else (heaviest, -negated))


class Gravity:
    """The forces of one system, in units that suit it, for any positions of its bodies."""

    def __init__(self, p: Problem, variant: str | None = None):
        n, itemsize, device = len(p.positions), np.dtype(p.real).itemsize, gpu.current_device()
        launches.require_room(n, itemsize, device)
        self.x, self.fault = gpu.to_device(p.positions), _mailbox().fault
        masses = None if p.masses is None else gpu.to_device(p.masses)
        farthest, heaviest, lightest = _survey(p, self.x.ravel(), masses)
        units = Units.suiting(max(farthest, p.softening), heaviest, self.x.itemsize)
        if masses is None or heaviest == lightest:
            self.weights, G = gpu.xp().empty(0, p.real), p.G * (heaviest * units.mass)
        else:
            rescaled = masses.astype(np.float64, copy=False) * units.mass
            self.weights, G = rescaled.astype(p.real, copy=False), p.G
        form = Form(p.real, self.weights.size > 0, self.x.itemsize > itemsize)
        origin = tuple(self.x[0].tolist()) if form.two_part else ()
        setting = Setting(n, form, variant, p.softening, G, units, origin)
        self.launches, self.fault.host[0] = _launches(setting, device), 0
        self.quantum = 1 + int(1e-3 * device.fma_rate(itemsize) / (n * n + 10**6))

    def accelerations(self, x: Array) -> Array:
        out = gpu.xp().empty_like(x)
        self.launches.pull(x, self.weights, out, self.fault)
        return out

    def potentials(self, x: Array) -> Array:
        """Values whose sum, weighted by mass, is the potential energy."""
        out, held, plan = gpu.xp().empty(len(x), np.float64), HELD["blocked"], self.launches
        args = (
            x.ravel(),
            self.weights,
            plan.frame,
            plan.potential_gain / 2,
            out,
            self.fault.device,
        )
        gpu.launch(direct.potentials(plan.form, held), *direct_shape(len(x), held), *args)
        return out

    def advance(self, x: Array, v: Array, a: Array, dt: float, steps: int) -> None:
        x, v, a, half_dt = x.ravel(), v.ravel(), a.ravel(), x.dtype.type(dt / 2)
        if not steps or self._stay_resident((x, v, a), half_dt, steps):
            return
        blocks = blocks_for(x.size, THREADS)
        for _ in range(steps):
            gpu.launch(leapfrog.before_forces, blocks, THREADS, x, v, a, half_dt)
            self.launches.pull(x, self.weights, a, self.fault)
            gpu.launch(leapfrog.after_forces, blocks, THREADS, v, a, half_dt)

    def _stay_resident(self, state: tuple[Array, ...], half_dt: Any, steps: int) -> bool:
        """Take all the steps in one launch, if the card can run all its warps at once."""
        plan, held = self.launches, HELD[self.launches.variant]
        if plan.variant == "pairs" or not plan.device.cooperative:
            return False
        kernel, (blocks, threads) = leapfrog.resident(plan.form, held), direct_shape(plan.n, held)
        spare = gpu.xp().empty_like(state[0])
        args = (
            state,
            spare,
            self.weights,
            plan.frame,
            plan.gain,
            half_dt,
            steps,
            self.fault.device,
        )
        if blocks > gpu.resident_blocks(kernel, threads, *args):
            return False
        gpu.launch(kernel, blocks, threads, *args)
        return True

    def faulty(self) -> bool:
        """Whether any result so far is not finite. This waits for the GPU."""
        return is_set(self.fault)
