"""The CPU's compiled loops: each pair once, vectorised over sources.

Bodies have the shape (7, N): rescaled coordinates, masses, and room for the reactions in a system
of a few. The arithmetic has their type.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from study.gpu.cpu.threads import claim
from study.gpu.maths import prefer_wide_vectors
from study.nbody import model

TILE = 512  # bodies that stay in the L1 cache together, which also bounds a sum's rounding
FEW = 20  # bodies up to which vectors and tiles cost more than they save
ROWS = 64  # of the triangle, that a thread takes at a time for the energy
REORDER = {"reassoc", "contract", "nsz"}  # lets a sum be split among the lanes of a vector
U = np.uint64  # an unsigned index needs no test for wrapping round

inlined = numba.njit(fastmath=REORDER, forceinline=True, no_cpython_wrapper=True)
inner = numba.njit(fastmath=REORDER, no_cpython_wrapper=True)  # a wrapper takes time to compile


class Law(NamedTuple):
    """The constants of one system."""

    scale: float  # of lengths
    eps2: float
    weighted: bool  # whether masses differ
    mass: float  # of a body of weight 1
    gain: float  # NaN if the bodies have bad values
    potential_gain: float


@numba.njit
def take(x: Any, masses: Any, common: float, softening: float, G: float) -> Any:
    """The bodies and their law. No ``masses`` means that all are ``common``."""
    bodies = np.empty((7, len(x)), x.dtype)
    farthest, heaviest, lightest, sound = softening, 0.0, math.inf, True
    for i in range(len(x)):
        mass = masses[i] if len(masses) else common
        heaviest, lightest = max(heaviest, mass), min(lightest, mass)
        sound &= 0 <= mass < math.inf
        for axis in range(3):
            farthest = max(farthest, abs(x[i, axis]))
            sound &= math.isfinite(x[i, axis])
    length, unit = model.length_factor(farthest, x.itemsize), model.mass_unit(lightest, heaviest)
    eps2, weighted = (softening * length) ** 2, lightest < heaviest
    for i in range(len(x)):
        bodies[3, i] = masses[i] / unit if weighted else 1.0
    place(x, length, bodies)
    gain, potential_gain = model.gains(G if sound else math.nan, unit, length)
    return bodies, Law(length, eps2, weighted, unit, gain, potential_gain)


@numba.njit(forceinline=True)
def place(x: Any, scale: Any, bodies: Any) -> None:
    for i in range(len(x)):
        for axis in range(3):
            bodies[axis, i] = x[i, axis] * scale


@inlined
def body(bodies: Any, i: Any) -> Any:
    return bodies[0, i], bodies[1, i], bodies[2, i], bodies[3, i]


@inlined
def interact(target: Any, source: Any, rule: Any, pull: Any, reaction: Any) -> Any:
    """Add one pair to the pull on its target, and to minus the reaction on its source."""
    eps2, weighted = rule
    d = source[0] - target[0], source[1] - target[1], source[2] - target[2]
    s = model.strength(d[0], d[1], d[2], eps2)
    on_target, on_source = (s * source[3], s * target[3]) if weighted else (s, s)
    return model.add_pull(pull, d, on_target), model.add_pull(reaction, d, on_source)


@inner
def meet(bodies: Any, i: int, start: int, stop: int, rule: Any, reactions: Any) -> Any:
    """The pulls on bodies i and i + 1 from the later bodies of a tile, whose reactions are added.

    With two targets, a source and its reaction are loaded half as often.
    """
    prefer_wide_vectors()
    first, second, zero = body(bodies, i), body(bodies, i + 1), bodies.dtype.type(0)
    on_first = on_second = (zero, zero, zero)
    for j in range(U(max(start, i + 2)), U(stop)):
        source, k = body(bodies, j), j - U(start)
        reaction = reactions[0, k], reactions[1, k], reactions[2, k]
        on_first, reaction = interact(first, source, rule, on_first, reaction)
        on_second, reaction = interact(second, source, rule, on_second, reaction)
        reactions[0, k], reactions[1, k], reactions[2, k] = reaction
    if i >= start:  # the two are in this tile, so here they meet each other
        on_first, back = interact(first, second, rule, on_first, (zero, zero, zero))
        on_second = on_second[0] - back[0], on_second[1] - back[1], on_second[2] - back[2]
    return on_first, on_second


@numba.njit(nogil=True)
def add_blocks(counter: Any, bodies: Any, law: Any, parts: Any) -> None:
    """``parts[g]`` gets the pull of group g on everybody. A job is a pair of groups.

    Each entry has one writer, so the bits do not depend on the number of threads.
    """
    prefer_wide_vectors()
    rule = bodies.dtype.type(law.eps2), law.weighted
    groups, n, reactions = len(parts), bodies.shape[1], np.empty((3, TILE), bodies.dtype)
    size = -(-n // (64 * groups)) * 64
    while True:
        a, b = divmod(claim(counter), groups)
        if a >= groups:
            return
        if a > b:
            continue
        targets, sources = min(n, (a + 1) * size), min(n, (b + 1) * size)  # where they end
        for axis in range(3):
            for i in range(U(a * size), U(targets)):
                parts[b, axis, i] = 0
            for j in range(U(b * size), U(sources)):
                parts[a, axis, j] = 0
        for start in range(b * size, sources, TILE):
            stop = min(start + TILE, sources)
            for first in range(a * size, min(targets, stop), TILE):
                for axis in range(3):
                    for k in range(U(stop - start)):
                        reactions[axis, k] = 0
                # Only the very last body can be left over, and it has no later ones to meet.
                for i in range(first, min(first + TILE, targets) - 1, 2):
                    on_first, on_second = meet(bodies, i, start, stop, rule, reactions)
                    for axis in range(3):
                        parts[b, axis, i] += on_first[axis]
                        parts[b, axis, i + 1] += on_second[axis]
                for axis in range(3):
                    for k in range(U(stop - start)):
                        parts[a, axis, U(start) + k] -= reactions[axis, k]


@numba.njit
def store(parts: Any, law: Any, out: Any) -> bool:
    """Add the parts up, in the caller's units. Returns whether all the sums are finite."""
    finite = True
    for axis in range(3):
        for group in range(1, len(parts)):
            for i in range(len(out)):
                parts[0, axis, i] += parts[group, axis, i]
        for i in range(len(out)):
            out[i, axis] = parts[0, axis, i] * law.gain
            finite &= math.isfinite(out[i, axis])
    return finite


@inlined
def pull_few(bodies: Any, law: Law, out: Any) -> bool:
    """The accelerations by a plain loop. Returns whether they are all finite."""
    rule, finite = (bodies.dtype.type(law.eps2), True), True
    for i in range(U(len(out))):
        bodies[4, i] = bodies[5, i] = bodies[6, i] = 0
    for i in range(U(len(out))):
        target, pull = body(bodies, i), (-bodies[4, i], -bodies[5, i], -bodies[6, i])
        for j in range(i + U(1), U(len(out))):
            reaction = bodies[4, j], bodies[5, j], bodies[6, j]
            pull, reaction = interact(target, body(bodies, j), rule, pull, reaction)
            bodies[4, j], bodies[5, j], bodies[6, j] = reaction
        for axis in range(3):
            out[i, axis] = pull[axis] * law.gain
            finite &= math.isfinite(out[i, axis])
    return finite


@numba.njit
def pull_alone(x: Any, masses: Any, common: float, softening: float, G: float, out: Any) -> bool:
    """A small system's accelerations, on one thread and in one call."""
    bodies, law = take(x, masses, common, softening, G)
    if len(x) <= FEW:
        return pull_few(bodies, law, out)
    parts, counter = np.empty((1, 3, len(x)), x.dtype), np.empty(1, np.int64)
    counter[0] = 0
    add_blocks(counter, bodies, law, parts)
    return store(parts, law, out)


@numba.njit
def ranges(x: Any) -> Any:
    """The least and the greatest coordinate on each axis."""
    a = b = c = math.inf, -math.inf
    for i in range(len(x)):
        a = min(a[0], x[i, 0]), max(a[1], x[i, 0])
        b = min(b[0], x[i, 1]), max(b[1], x[i, 1])
        c = min(c[0], x[i, 2]), max(c[1], x[i, 2])
    return a, b, c


@numba.njit
def begin(x: Any, v: Any, origin: Any, state: Any) -> None:
    for i in range(len(x)):
        for axis in range(3):
            state[0, i, axis], state[1, i, axis] = x[i, axis] - origin[axis], v[i, axis]


@numba.njit
def is_finite(values: Any) -> bool:
    finite = True
    for value in values:
        finite &= math.isfinite(value)
    return finite


@numba.njit(forceinline=True)
def turn(
    state: Any, frames: Any, row: int, closes: int, opens: int, half_dt: Any, origin: Any
) -> None:
    size = state.size // 3  # positions, velocities and accelerations
    for i in range(size):
        body = state[i], state[size + i], state[2 * size + i]
        x, v = model.turn(body, i, size, frames, row, closes, opens, half_dt, origin)
        state[i], state[size + i] = x, v


@numba.njit
def advance_alone(system: Any, state: Any, frames: Any, schedule: Any, motion: Any) -> None:
    """A small system's steps, on one thread and with no return to Python."""
    (x, a, bodies, law, parts), (steps, due, every, row) = system, schedule
    counter = np.empty(1, np.int64)
    for step in range(steps + 1):
        if step:
            place(x, law.scale, bodies)
            if len(x) <= FEW:
                pull_few(bodies, law, a)
            else:
                counter[0] = 0
                add_blocks(counter, bodies, law, parts)
                store(parts, law, a)
        kept = model.row_at(step, due, every, row)
        turn(state, frames, kept, step, steps - step, motion[0], motion[1])


@inner
def depth_at(bodies: Any, i: int, eps2: Any) -> float:
    """Minus the potential at body i, from the later bodies."""
    prefer_wide_vectors()
    (x, y, z, _), depth = body(bodies, i), 0.0
    for j in range(U(i + 1), U(bodies.shape[1])):
        xj, yj, zj, mass = body(bodies, j)
        depth += mass * model.closeness(xj - x, yj - y, zj - z, eps2)
    return depth


@inner
def energy_of(bodies: Any, law: Any, v: Any, start: int, stop: int) -> float:
    """The motion of these bodies, and their pairs with later ones."""
    total = 0.0
    for i in range(start, stop):
        potential = -law.potential_gain * depth_at(bodies, i, bodies.dtype.type(law.eps2))
        vx, vy, vz = np.float64(v[i, 0]), np.float64(v[i, 1]), np.float64(v[i, 2])
        total += bodies[3, i] * model.energy_per_mass(vx, vy, vz, potential)
    return law.mass * total


@numba.njit(nogil=True)
def energies(counter: Any, bodies: Any, law: Any, v: Any, parts: Any) -> None:
    job = claim(counter)
    while job < len(parts):
        parts[job] = energy_of(bodies, law, v, job * ROWS, min(len(v), (job + 1) * ROWS))
        job = claim(counter)


@numba.njit
def energy_alone(x: Any, masses: Any, common: float, softening: float, G: float, v: Any) -> float:
    bodies, law = take(x, masses, common, softening, G)
    return energy_of(bodies, law, v, np.int64(0), len(v))
