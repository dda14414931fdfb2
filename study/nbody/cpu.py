"""The CPU back end. A small system is one compiled call, and threads share a large one.

The arithmetic has the positions' type: on a CPU, float64 is cheaper than two float32 parts.
"""

import math
import threading
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.cpu.crew import share
from study.gpu.routes import Route
from study.nbody import loops, model
from study.nbody.problem import Problem, explain_fault

VARIANTS = ("pairs",)
ALONE = 768  # bodies up to which waking a second thread takes longer than it saves
MOST_GROUPS = 32
THREAD_WORK = 500_000  # interactions that are worth a thread
KEPT_BYTES = 16 << 20
NO_MASSES = np.empty(0)
_kept = threading.local()


def namespace() -> ModuleType:
    return np


def _threads(n: int) -> int:
    """Each takes time to wake, so their number grows as the root of the work."""
    return 1 + math.isqrt(n * n // THREAD_WORK)


def _parts(n: int, dtype: np.dtype[Any]) -> np.ndarray:
    """Room for partial sums. A thread keeps it, since fresh pages can cost more than the sums."""
    groups = min(MOST_GROUPS, round((n / 32) ** 0.5)) if n > ALONE else 1
    size, memory = 3 * groups * n * dtype.itemsize, getattr(_kept, "memory", NO_MASSES)
    if memory.nbytes < size:
        gpu.require_memory(size + 20 * n * dtype.itemsize, "cpu")
        memory = np.empty(size, np.uint8)
        if size <= KEPT_BYTES:
            _kept.memory = memory
    return np.ndarray((groups, 3, n), dtype, memory)


class Gravity:
    """The forces and the energy of one system."""

    def __init__(self, p: Problem, x: np.ndarray):
        masses = NO_MASSES if p.masses is None else gpu.to_host(p.masses, np.float64)
        self.bodies, self.law = loops.take(x, masses, p.common, p.softening, p.G)
        if math.isnan(self.law.gain):
            explain_fault(p)

    def move_to(self, x: np.ndarray) -> None:
        loops.place(x, self.law.scale, self.bodies)

    def pull(self, out: np.ndarray) -> bool:
        """Returns whether all the accelerations are finite."""
        parts = _parts(len(out), self.bodies.dtype)
        share(loops.add_blocks, _threads(len(out)), self.bodies, self.law, parts)
        return loops.store(parts, self.law, out)

    def energy(self, v: np.ndarray) -> float:
        parts = np.empty(gpu.blocks_for(len(v), loops.ROWS))
        share(loops.energies, _threads(len(v)), self.bodies, self.law, v, parts)
        return sum(parts.tolist())


def _on_host(p: Problem, like: Sequence[Array], solve: Route) -> Route:
    """``solve`` takes contiguous host arrays, and the route any that are ``like`` these."""
    dtypes = [np.float64 if each is p.masses else each.dtype for each in like]
    plain = (type(each) is np.ndarray and each.flags.c_contiguous for each in like)
    if all(plain) and [each.dtype for each in like] == dtypes:
        return solve
    return lambda arrays: solve(tuple(map(gpu.to_host, arrays, dtypes)))


def accelerations(p: Problem, variant: str | None) -> Route:
    """Gives them for any arrays that are like the problem's."""
    problem_of, shape, real, weighted = p.pattern(), p.positions.shape, p.real, p.masses is not None
    common, softening, G = p.common, p.softening, p.G

    def solve(arrays: Sequence[np.ndarray]) -> np.ndarray:
        x, masses, out = arrays[0], arrays[1] if weighted else NO_MASSES, np.empty(shape, real)
        if shape[0] > ALONE:
            finite = Gravity(problem_of(arrays), x).pull(out)
        else:
            finite = loops.pull_alone(x, masses, common, softening, G, out)
        return out if finite else explain_fault(problem_of(arrays))

    route = _on_host(p, p.arrays, solve)
    return (
        (lambda arrays: gpu.to_device(route(arrays))) if gpu.is_device_array(p.positions) else route
    )


def energy(p: Problem, velocities: Array) -> Route:
    """Gives it for any arrays that are like the problem's, followed by velocities like these."""
    problem_of, weighted, is_large = p.pattern(), p.masses is not None, len(velocities) > ALONE
    common, softening, G = p.common, p.softening, p.G

    def solve(arrays: Sequence[np.ndarray]) -> float:
        x, masses, v = arrays[0], arrays[1] if weighted else NO_MASSES, arrays[-1]
        if is_large:
            total = Gravity(problem_of(arrays), x).energy(v)
        else:
            total = loops.energy_alone(x, masses, common, softening, G, v)
        return total if math.isfinite(total) else explain_fault(problem_of(arrays), v)

    return _on_host(p, (*p.arrays, velocities), solve)


class Leapfrog:
    """A run's state, and its steps."""

    def __init__(self, p: Problem, velocities: Array, dt: float, variant: str | None):
        given = gpu.to_host(p.positions)
        n, stored, state = len(given), given.dtype.type, np.empty((3, *given.shape), given.dtype)
        ranges = loops.ranges(given)
        origin = tuple([stored(model.exact_origin(low, high, stored)) for low, high in ranges])
        self.state, self.motion = state.reshape(-1), (stored(dt / 2), origin)
        self.x, self.v, self.a = state[0], state[1], state[2]
        loops.begin(given, gpu.to_host(velocities), origin, state)
        self.gravity = Gravity(p, self.x)
        self.gravity.pull(self.a)
        self.audits: list[float] = []
        self.quantum = 1 + 10**7 // (n * n + 100)  # steps that take a few milliseconds

    def advance(self, steps: int, due: int, every: int, frames: Array, row: int) -> None:
        """Take the steps. After ``due`` of them, and ``every`` so many more, fill the next row."""
        gravity, n = self.gravity, len(self.x)
        frames = frames.reshape(-1)
        if n <= ALONE:
            system = (self.x, self.a, gravity.bodies, gravity.law, _parts(n, self.x.dtype))
            loops.advance_alone(system, self.state, frames, (steps, due, every, row), self.motion)
            return
        for step in range(steps + 1):
            if step:
                gravity.move_to(self.x)
                gravity.pull(self.a)
            kept = model.row_at(step, due, every, row)
            loops.turn(self.state, frames, kept, step, steps - step, *self.motion)

    def show(self, frames: Array, row: int) -> None:
        loops.turn(self.state, frames.reshape(-1), row, 0, 0, *self.motion)

    def audit(self) -> None:
        self.audits.append(self.gravity.energy(self.v))

    def energies(self) -> list[float]:
        return self.audits

    def faulty(self) -> bool:
        return not loops.is_finite(self.state)
