"""The GPU back end: chooses a system's units, and gives its forces, energy and steps."""

import dataclasses
import math
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu import parcel
from study.gpu.arrays import Array
from study.gpu.device import LIMITS
from study.gpu.mapped import mapped
from study.gpu.routes import Route, in_two_steps
from study.gpu.transfer import current_queue, finish
from study.nbody import launches, model
from study.nbody.kernels.bodies import Form
from study.nbody.kernels.survey import COLUMNS
from study.nbody.launches import PARTS, Launches, Setting, launches_for
from study.nbody.problem import Problem, explain_fault

VARIANTS = launches.VARIANTS
LARGE = 50_000  # bodies from which asking the card a question is a small part of the job
KEPT_BYTES = 32 << 20
NO_SHIFT = (0.0, 0.0, 0.0)
namespace = gpu.xp


class Desk(threading.local):
    """What a thread keeps between calls on one GPU, since allocating takes as long as a small job.

    Kernels write ``fault`` and ``parts`` straight into host memory, so reading them takes no copy.
    """

    def __init__(self, index: int):
        self.fault, self.parts = mapped((1,), np.int32), mapped((PARTS.size,), PARTS.dtype)
        self.memory = gpu.xp().empty(0, np.uint8)

    def room(self, size: int) -> Array:
        memory = self.memory
        if size > memory.size:
            memory = gpu.xp().empty(size, np.uint8)
            if size <= KEPT_BYTES:
                self.memory = memory
        return memory

    def pull(self, plan: Launches, x: Array, weights: Array, out: Array) -> None:
        """Queue the accelerations."""
        if not plan.paired:
            plan.direct(x, weights, out, self.fault.device)
            return
        size, bands = plan.pairs
        sums = self.room(size)
        for meet, gather in bands:
            meet(x, weights, sums)
            gather(x, weights, sums, out, self.fault.device)

    def faulty(self) -> bool:
        """Whether any kernel has found a fault since it was cleared. This waits for the GPU."""
        finish()
        return bool(self.fault.host[0])


_desk = cache(Desk)


def _place() -> tuple[Any, Desk]:
    """What tells this GPU and its limits from others, and the desk for it."""
    index = current_queue()[0]
    return (index, *LIMITS.items()), _desk(index)


def _send(p: Problem, arrays: Sequence[Array]) -> list[Array]:
    if len(arrays[0]) >= LARGE:
        launches.require_room(len(arrays[0]), np.dtype(p.real).itemsize)
    return parcel.send(arrays, [each.dtype for each in arrays])


def _as_given(card: Any, p: Problem, variant: str | None) -> Launches | None:
    """Launches in the caller's units, which find a fault if those will not do.

    Most systems need no rescaling, and for a small one it is cheaper to try than to ask first.
    """
    n, stored = len(p.positions), p.positions.dtype
    if n >= LARGE or p.softening >= launches.LIMITS[p.real] or p.arrays[-1].dtype != stored:
        return None
    form = Form(p.real, p.masses is not None, stored.type is not p.real)
    return launches_for(Setting(card, n, form, variant, p.softening, p.G, p.common))


def _convert(given: Array, out: Array, factor: float = 1.0, shift: Any = NO_SHIFT) -> Array:
    card, desk = _place()
    launch = launches.converting(card, given.size, given.dtype, out.dtype, factor, shift)
    launch(given, out, desk.fault.device)
    return out


def _surveyed(
    p: Problem, x: Array, masses: Array, variant: str | None, *, running: bool = False
) -> tuple[Launches, Array, tuple[float, ...]]:
    """Launches in units that suit the values, the weights, and an origin for a run's state."""
    (card, desk), n, stored = _place(), len(x), x.dtype
    look, rows = launches.surveying(card, n, stored, None if p.masses is None else masses.dtype)
    look(x, masses, desk.parts.device)
    finish()
    most = desk.parts.host[: rows * COLUMNS].reshape(rows, COLUMNS).max(axis=0).tolist()
    if max(most) == math.inf or most[7] > 0:
        explain_fault(p)
    ranges = [(-most[4 + axis], most[axis]) for axis in range(3)]
    lightest, heaviest = (p.common, p.common) if p.masses is None else (-most[7], most[3])
    form = Form(p.real, lightest < heaviest, stored.type is not p.real)
    origin = (
        tuple(model.exact_origin(*each, stored.type) for each in ranges) if running else NO_SHIFT
    )
    starts = [low for low, _ in ranges] if form.two_part else origin
    reach = [max(high - o, o - low) for (low, high), o in zip(ranges, starts, strict=True)]
    length = model.length_factor(max(*reach, p.softening), stored.itemsize)
    unit = model.mass_unit(lightest, heaviest)
    plan = launches_for(Setting(card, n, form, variant, p.softening, p.G, unit, length, running))
    weights = _convert(masses, gpu.xp().empty(n, stored), 1 / unit) if form.weighted else x
    return plan, weights, origin


def route(p: Problem, variant: str | None) -> Route:
    """Gives the accelerations for any ``arrays`` that are like this problem's."""
    (card, desk), shape, real = _place(), p.positions.shape, p.real
    as_given, on_host = _as_given(card, p, variant), not gpu.is_device_array(p.positions)
    ready = as_given and all(gpu.is_device_array(a) and a.flags.c_contiguous for a in p.arrays)
    small = on_host and p.positions.size <= PARTS.size  # so the result can go straight to the host
    (reserve, wrap), blank = (
        in_two_steps(shape, real),
        dataclasses.replace(p, positions=None, masses=None),
    )

    def attempt(plan: Launches, x: Array, weights: Array) -> Array | None:
        desk.fault.host[0] = 0
        if small:
            desk.pull(plan, x, weights, desk.parts.device)
            return None if desk.faulty() else np.ndarray(shape, real, desk.parts.host).copy()
        desk.pull(plan, x, weights, memory := reserve())
        out = parcel.receive(wrap(memory)) if on_host else wrap(memory)
        return None if desk.faulty() else out

    def run(arrays: Sequence[Array]) -> Array:
        if not (ready and arrays[0].data.device_id == arrays[-1].data.device_id == card[0]):
            arrays = _send(blank, arrays)
        x, masses = arrays[0], arrays[-1]
        if as_given and (out := attempt(as_given, x, masses)) is not None:
            return out
        p = dataclasses.replace(blank, positions=x, masses=masses if len(arrays) > 1 else None)
        plan, weights, _ = _surveyed(p, x, masses, variant)
        if (out := attempt(plan, x, weights)) is None:
            explain_fault(p)
        return out

    return run


def energy(p: Problem, velocities: Array) -> float:
    (card, desk), (v, *sent) = _place(), _send(p, (velocities, *p.arrays))
    x, masses = sent[0], sent[-1]
    v = v if v.dtype == x.dtype else v.astype(x.dtype)

    def attempt(plan: Launches, weights: Array) -> float | None:
        (launch, count), desk.fault.host[0] = plan.energy, 0
        launch(x, weights, v, desk.parts.device, desk.fault.device, 0)
        return None if desk.faulty() else plan.mass * float(np.add.reduce(desk.parts.host[:count]))

    if (plan := _as_given(card, p, None)) and (total := attempt(plan, masses)) is not None:
        return total
    if (total := attempt(*_surveyed(p, x, masses, None)[:2])) is None:
        explain_fault(p, velocities)
    return total


class Leapfrog:
    """A run's state, and its steps."""

    def __init__(self, p: Problem, velocities: Array, dt: float, variant: str | None):
        (_, desk), (v, *sent) = _place(), _send(p, (velocities, *p.arrays))
        x, n, stored, desk.fault.host[0] = sent[0], len(v), sent[0].dtype.type, 0
        self.plan, self.weights, origin = _surveyed(p, x, sent[-1], variant, running=True)
        self.desk, self.faulty, self.state = desk, desk.faulty, gpu.xp().empty((3, n, 3), stored)
        self.x = _convert(x, self.state[0], shift=(-origin[0], -origin[1], -origin[2]))
        self.v, self.a = _convert(v, self.state[1]), self.state[2]
        desk.pull(self.plan, self.x, self.weights, self.a)
        self.motion = stored(dt / 2), tuple(map(stored, origin))
        rate = self.plan.device.fma_rate(p.real().itemsize)
        self.quantum = 1 + int(1e-3 * rate / (n * n + 10**7))  # steps that take a few milliseconds
        self.audits: list[float] = []
        self.pending = 0  # audits whose parts have not been read

    def advance(self, steps: int, due: int, every: int, frames: Array, row: int) -> None:
        """Take the steps. After ``due`` of them, and ``every`` so many more, fill the next row."""
        state, kind = self.state, (self.plan, frames.shape[1], *self.motion)
        if resident := launches.staying(*kind):
            resident(state, frames, self.weights, self.desk.fault.device, steps, due, every, row)
            return
        turn = launches.turning(*kind)
        for step in range(steps + 1):
            if step:
                self.desk.pull(self.plan, self.x, self.weights, self.a)
            turn(state, frames, model.row_at(step, due, every, row), step, steps - step)

    def show(self, frames: Array, row: int) -> None:
        launches.turning(self.plan, frames.shape[1], *self.motion)(self.state, frames, row, 0, 0)

    def audit(self) -> None:
        """Queue the energy. The run waits only when there is no room for its parts."""
        (launch, count), desk = self.plan.energy, self.desk
        if (self.pending + 1) * count > PARTS.size:
            self.energies()
        parts = desk.parts.device, desk.fault.device, self.pending * count
        launch(self.x, self.weights, self.v, *parts)
        self.pending += 1

    def energies(self) -> list[float]:
        if self.pending:
            finish()
            parts = self.desk.parts.host[: self.pending * self.plan.energy[1]]
            self.audits += (self.plan.mass * parts.reshape(self.pending, -1).sum(axis=1)).tolist()
            self.pending = 0
        return self.audits
