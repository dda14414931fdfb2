"""The CPU back end: each pair once, vectorised over sources and threaded over blocks of pairs."""

from typing import Any

import numba
import numpy as np

from study import gpu
from study.gpu.maths import prefer_wide_vectors
from study.nbody import model
from study.nbody.problem import Problem, check_values

VARIANTS = ("pairs",)
TILE = 512  # bodies that stay in the L1 cache together, which also bounds a sum's rounding
MOST_GROUPS = 32
REORDER = {"reassoc", "contract", "nsz"}  # lets a sum be split among the lanes of a vector
U = np.uint64  # an unsigned index needs no test for wrapping round


@numba.njit(fastmath=REORDER, forceinline=True)
def body(bodies: Any, i: Any) -> Any:
    return bodies[0, i], bodies[1, i], bodies[2, i], bodies[3, i]


@numba.njit(fastmath=REORDER, forceinline=True)
def interact(target: Any, source: Any, eps2: Any, pull: Any, reaction: Any) -> Any:
    """Add one pair to the pull on its target and to the reaction on its source."""
    d = source[0] - target[0], source[1] - target[1], source[2] - target[2]
    s = model.strength(d[0], d[1], d[2], eps2)
    return model.add_pull(pull, d, s * source[3]), model.add_pull(reaction, d, -s * target[3])


@numba.njit(fastmath=REORDER)
def meet(bodies: Any, i: int, start: int, stop: int, eps2: Any, reactions: Any) -> Any:
    """The pulls on bodies i and i + 1 from the later bodies of a tile, whose reactions are added.

    With two targets, a source and its reaction are loaded half as often.
    """
    prefer_wide_vectors()
    first, second, zero = body(bodies, i), body(bodies, i + 1), bodies.dtype.type(0)
    on_first = on_second = (zero, zero, zero)
    for j in range(U(max(start, i + 2)), U(stop)):
        source, k = body(bodies, j), j - U(start)
        reaction = reactions[0, k], reactions[1, k], reactions[2, k]
        on_first, reaction = interact(first, source, eps2, on_first, reaction)
        on_second, reaction = interact(second, source, eps2, on_second, reaction)
        reactions[0, k], reactions[1, k], reactions[2, k] = reaction
    if i >= start:  # the two are in this tile, so here they meet each other
        return interact(first, second, eps2, on_first, on_second)
    return on_first, on_second


@numba.njit
def add_block(bodies: Any, targets: Any, sources: Any, eps2: Any, pulls: Any, back: Any) -> None:
    """Add the forces between two ranges of bodies: on targets to pulls, on sources to back."""
    prefer_wide_vectors()
    reactions = np.empty((3, TILE), bodies.dtype)
    for start in range(sources[0], sources[1], TILE):
        stop = min(start + TILE, sources[1])
        for first in range(targets[0], min(targets[1], stop), TILE):
            reactions[:, : stop - start] = 0
            # Only the very last body can be left over, and it has no later ones to meet.
            for i in range(first, min(first + TILE, targets[1]) - 1, 2):
                on_first, on_second = meet(bodies, i, start, stop, eps2, reactions)
                for axis in range(3):
                    pulls[axis, i] += on_first[axis]
                    pulls[axis, i + 1] += on_second[axis]
            for axis in range(3):
                for k in range(U(stop - start)):
                    back[axis, U(start) + k] += reactions[axis, k]


@numba.njit(parallel=True)
def add_blocks(bodies: Any, edges: Any, blocks: Any, eps2: Any, parts: Any) -> None:
    """``parts[g]`` gets the pull of group g on everybody.

    Each entry has one writer, so the bits do not depend on the number of threads.
    """
    for block in numba.prange(len(blocks)):
        a, b = blocks[block, 0], blocks[block, 1]
        targets, sources = (edges[a], edges[a + 1]), (edges[b], edges[b + 1])
        add_block(bodies, targets, sources, eps2, parts[b], parts[a])


@numba.njit
def load(x: Any, scale: Any, bodies: Any) -> None:
    for i in range(len(x)):
        for axis in range(3):
            bodies[axis, i] = x[i, axis] * scale


@numba.njit
def store(parts: Any, gain: float, out: Any) -> None:
    """Add the parts up, in the caller's units, and clear them for the next time."""
    for axis in range(3):
        for group in range(1, len(parts)):
            for i in range(len(out)):
                parts[0, axis, i] += parts[group, axis, i]
                parts[group, axis, i] = 0
        for i in range(len(out)):
            out[i, axis], parts[0, axis, i] = parts[0, axis, i] * gain, 0


@numba.njit
def before_forces(x: Any, v: Any, a: Any, half_dt: Any) -> None:
    for i in np.ndindex(x.shape):
        x[i], v[i] = model.kick_and_drift(x[i], v[i], a[i], half_dt)


@numba.njit
def after_forces(v: Any, a: Any, half_dt: Any) -> None:
    for i in np.ndindex(v.shape):
        v[i] = model.kick(v[i], a[i], half_dt)


@numba.njit
def advance_alone(
    state: Any, bodies: Any, parts: Any, units: Any, half_dt: Any, steps: int
) -> None:
    """A small system's steps, on one thread and with no return to Python."""
    (x, v, a), (scale, eps2, gain), everybody = state, units, (0, bodies.shape[1])
    for _ in range(steps):
        before_forces(x, v, a, half_dt)
        load(x, scale, bodies)
        add_block(bodies, everybody, everybody, eps2, parts[0], parts[0])
        store(parts, gain, a)
        after_forces(v, a, half_dt)


@numba.njit(fastmath=REORDER)
def depth_at(bodies: Any, i: int, eps2: Any) -> float:
    """Minus the potential at body i, from the later bodies."""
    prefer_wide_vectors()
    (x, y, z, _), depth = body(bodies, i), 0.0
    for j in range(U(i + 1), U(bodies.shape[1])):
        xj, yj, zj, mass = body(bodies, j)
        depth += mass * model.closeness(xj - x, yj - y, zj - z, eps2)
    return depth


@numba.njit(parallel=True)
def depths(bodies: Any, eps2: Any, out: Any) -> None:
    for k in numba.prange((len(out) + 1) // 2):
        near, far = np.int64(k), len(out) - 1 - np.int64(k)  # a long row and a short one
        out[near], out[far] = depth_at(bodies, near, eps2), depth_at(bodies, far, eps2)


class Gravity:
    """The forces of one system, for any positions of its bodies.

    The arithmetic has the positions' type: on a CPU, float64 is cheaper than two float32 parts.
    """

    def __init__(self, p: Problem, variant: str | None = None):
        n, real = len(p.positions), p.positions.dtype.type
        groups = min(MOST_GROUPS, round((n / 32) ** 0.5)) if n > TILE else 1
        gpu.require_memory((3 * groups + 20) * n * p.positions.itemsize, "cpu")
        check_values(p)
        self.x = gpu.to_host(p.positions)
        masses = gpu.to_host(p.common if p.masses is None else p.masses, np.float64)
        largest = max(float(abs(self.x).max()), p.softening)
        units = model.Units.suiting(largest, masses.max(), self.x.itemsize)
        self.scale, self.eps2 = real(units.length), real((p.softening * units.length) ** 2)
        self.gain, self.potential_gain = units.gains(p.G)
        self.bodies, self.parts = np.empty((4, n), real), np.zeros((groups, 3, n), real)
        self.bodies[3] = masses * units.mass
        self.edges = np.minimum(n, np.arange(groups + 1) * 64 * gpu.blocks_for(n, 64 * groups))
        self.blocks = np.argwhere(np.tri(groups).T).copy()
        self.quantum = 1 + 10**7 // (n * n + 100)  # steps that take a few milliseconds

    def accelerations(self, x: Any) -> np.ndarray:
        self.latest = np.empty_like(x)
        self._pull(x, self.latest)
        return self.latest

    def _pull(self, x: Any, out: Any) -> None:
        load(x, self.scale, self.bodies)
        if len(self.parts) == 1:
            add_block(self.bodies, (0, len(x)), (0, len(x)), self.eps2, *self.parts, *self.parts)
        else:
            add_blocks(self.bodies, self.edges, self.blocks, self.eps2, self.parts)
        store(self.parts, self.gain, out)

    def potentials(self, x: Any) -> np.ndarray:
        """Values whose sum, weighted by mass, is the potential energy."""
        out = np.empty(len(x))
        load(x, self.scale, self.bodies)
        depths(self.bodies, self.eps2, out)
        self.latest = -self.potential_gain * out
        return self.latest

    def advance(self, x: Any, v: Any, a: Any, dt: float, steps: int) -> None:
        half_dt, self.latest = x.dtype.type(dt / 2), a
        if len(self.parts) == 1:
            units = (self.scale, self.eps2, self.gain)
            advance_alone((x, v, a), self.bodies, self.parts, units, half_dt, steps)
            return
        for _ in range(steps):
            before_forces(x, v, a, half_dt)
            self._pull(x, a)
            after_forces(v, a, half_dt)

    def faulty(self) -> bool:
        """Whether the latest result is not finite."""
        return not np.isfinite(self.latest).all()
