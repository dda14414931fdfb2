"""The CPU back end: long, vectorised loops over a tile of particles that stays in the L1 cache."""

import math
import time
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numpy import uint64

from study.gpu.maths import FLUSH_DENORMALS, prefer_wide_vectors, swap_float_mode
from study.pso.functions import Separable
from study.pso.model import HIGH, WORST, State, gains, judge, move, ring_guide, start
from study.pso.philox import draw
from study.pso.swarm import Swarm

VARIANTS = ("threaded", "serial")
TILE = 1024  # coordinates
WORTH_THREADS = 3e-4  # seconds; threads that meet more often lose to any other busy process
OVERHEAD = 1e-4  # seconds of a call that are Python's, at most

compiled = numba.njit(nogil=True, error_model="numpy")
# For loops that allocate nothing: counting references would cost more than a short row does.
bare = numba.njit(nogil=True, error_model="numpy", _nrt=False)


@bare
def fill(r1: Any, r2: Any, pairs: Any, rows: Any, seed: int, iteration: int, first: int) -> None:
    """The random words of a tile whose first particle is ``first``."""
    prefer_wide_vectors()
    for k in range(len(r1) // 2):
        words = draw(seed, iteration, first + rows[k], pairs[k])
        r1[2 * k], r2[2 * k], r1[2 * k + 1], r2[2 * k + 1] = words


@bare
def move_tile(state: State, box: Any, r: Any, moved: Any, tile: Any, clock: Any) -> None:
    """Move particles ``first`` to ``last`` of a swarm, and leave a copy of them in ``moved``."""
    prefer_wide_vectors()
    (swarm, particles, first, last), (iteration, ring) = tile, clock
    positions, velocities, values, marks, leaders = state
    pitch, old = uint64(len(box) // 6), iteration % 2 * (len(marks) // 2)
    gain, origin = gains(type(box[0]), iteration), swarm * particles
    for i in range(origin + first, origin + last):
        row = ring_guide(values, marks, old, origin, i, particles) if ring else leaders[swarm]
        best, here = 2 * i + (marks[old + i] & 1), 2 * i + (marks[old + i] >> 1)
        own, x, guide = uint64(best) * pitch, uint64(here) * pitch, uint64(row) * pitch
        v, at, target = uint64(i) * pitch, uint64(i - origin - first) * pitch, uint64(best ^ 1) * pitch
        for j in range(pitch):  # unsigned indices need no test for wrapping round
            pulls = positions[own + j], positions[guide + j], r[0][at + j], r[1][at + j]
            walls = box[j], box[uint64(HIGH) * pitch + j]
            moved[at + j], velocities[v + j] = move(
                positions[x + j], velocities[v + j], *pulls, walls, gain
            )
        for j in range(pitch):
            positions[target + j] = moved[at + j]


@numba.njit(nogil=True, fastmath={"reassoc"}, _nrt=False)
def total(values: Any) -> Any:
    result = type(values[0])(0)
    for j in range(len(values)):
        result += values[j]
    return result


def scorer(objective: Any) -> Any:
    """``score(moved, spare, columns, scores, dimensions, args)``, which may spoil ``moved``."""

    def by_point(moved: Any, spare: Any, columns: Any, scores: Any, size: int, args: Any) -> None:
        pitch = len(moved) // len(scores)
        for i in range(len(scores)):
            scores[i] = objective(moved[i * pitch : i * pitch + size], args)

    if not isinstance(objective, Separable):
        return compiled(by_point)
    terms, totals, join, finish = objective

    @bare
    def by_terms(moved: Any, spare: Any, columns: Any, scores: Any, size: int, args: Any) -> None:
        prefer_wide_vectors()
        pitch = len(moved) // len(scores)
        for k in range(len(moved)):
            moved[k], spare[k] = terms(moved[k], columns[k])
        for i in range(len(scores)):
            second = type(moved[0])(0)
            for j in range(size if totals == 2 else 0):
                second = join(second, spare[i * pitch + j])
            scores[i] = finish(total(moved[i * pitch : (i + 1) * pitch]), second, size)

    return by_terms


@bare
def record(state: State, scores: Any, first: int, iteration: int) -> None:
    everyone = len(state.marks) // 2
    old, new = iteration % 2 * everyone + first, (1 - iteration % 2) * everyone + first
    for i in range(len(scores)):
        verdict = judge(scores[i], state.values[old + i], state.marks[old + i])
        state.values[new + i], state.marks[new + i] = verdict


@bare
def elect(state: State, swarm: int, particles: int, iteration: int) -> Any:
    """Note the swarm's best particle, and return its value."""
    new = (1 - iteration % 2) * (len(state.marks) // 2)
    best, lowest = swarm * particles, WORST
    for i in range(swarm * particles, (swarm + 1) * particles):
        if state.values[new + i] < lowest:
            best, lowest = i, state.values[new + i]
    state.leaders[swarm] = 2 * best + (state.marks[new + best] & 1)
    return lowest


@bare
def scatter(state: State, box: Any, seeds: Any, particles: int) -> None:
    pitch = len(box) // 6
    for i in range(len(seeds) * particles):
        swarm, own = divmod(i, particles)
        for j in range(0, pitch, 2):
            r, x, v = draw(seeds[swarm], 0, own, j // 2), 2 * i * pitch + j, i * pitch + j
            for k in range(2):
                begun = start(box, pitch, own == 0, j + k, r[2 * k], r[2 * k + 1])
                state.positions[x + k], state.velocities[v + k] = begun
        state.values[i], state.marks[i], state.leaders[swarm] = WORST, 0, 2 * (i - own)


@lru_cache(64)
def loops(objective: Any) -> tuple[Any, Any]:
    """A serial and a threaded loop over ``parts``, each a swarm and a range of its particles.

    Only whole swarms may be advanced by more than one iteration at a time.
    """
    score = scorer(objective)

    @compiled
    def serial(arrays: Any, job: Any, parts: Any, args: Any) -> None:
        box, seeds, columns, pairs, rows, history, particles, size, begin, ring = job
        state, pitch = State(*arrays), len(box) // 6
        words, reals = np.empty((2, len(columns)), np.uint32), np.empty((3, len(columns)), box.dtype)
        step = len(columns) // pitch
        for k in range(len(parts)):
            swarm, low, high = parts[k, 0], parts[k, 1], parts[k, 2]
            for iteration in range(begin, begin + len(history)):
                for first in range(low, high, step):
                    count = min(step, high - first)
                    r, moved = (words[0, : count * pitch], words[1]), reals[0, : count * pitch]
                    fill(r[0], r[1], pairs, rows, seeds[swarm], iteration, first)
                    tile = (swarm, particles, first, first + count)
                    mode = swap_float_mode(FLUSH_DENORMALS)  # a settled particle's speed dies away
                    move_tile(state, box, r, moved, tile, (iteration, ring))
                    swap_float_mode(mode)
                    score(moved, reals[1], columns, reals[2, :count], size, args)
                    record(state, reals[2, :count], swarm * particles + first, iteration)
                if high - low == particles:
                    history[iteration - begin, swarm] = elect(state, swarm, particles, iteration)

    @numba.njit(nogil=True, parallel=True)
    def threaded(arrays: Any, job: Any, parts: Any, args: Any) -> None:
        for k in numba.prange(len(parts)):  # type: ignore[attr-defined]
            serial(arrays, job, parts[k : k + 1], args)

    return serial, threaded


class Engine:
    """Advances swarms that live in host memory. The number of threads does not change a bit."""

    def __init__(self, swarm: Swarm, objective: Any, args: tuple[Any, ...], variant: str | None):
        self.swarm, self.args, self.variant = swarm, args, variant or "threaded"
        self.serial, self.threaded = loops(objective)
        self.threads = numba.get_num_threads() if self.variant == "threaded" else 1
        self.cost = 1e-9 * math.prod(swarm.shape)  # one thread's seconds an iteration, until timed
        self.quantum = 1
        pitch = swarm.box.shape[1]
        rows, columns = np.divmod(np.arange(max(1, TILE // pitch) * pitch, dtype=np.int32), pitch)
        self.tables = (swarm.box.ravel(), swarm.seeds, columns, columns[::2] // 2, rows[::2].copy())

    def scatter(self) -> None:
        scatter(self.swarm.state, *self.tables[:2], self.swarm.shape[1])

    def compile(self) -> None:
        self.advance(0, 0)

    def advance(self, begin: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Run iterations from ``begin``. Returns each swarm's best values, and its best point."""
        swarms, particles, _ = self.swarm.shape
        history = np.empty((count, swarms), self.swarm.box.dtype)
        cuts = min(self.threads // swarms, particles) if self.cost > WORTH_THREADS else 1
        if cuts > 1 and count:
            for turn in range(count):
                self._run(self.threaded, cuts, begin + turn, history[turn : turn + 1])
                for k in range(swarms):
                    history[turn, k] = elect(self.swarm.state, k, particles, begin + turn)
        elif min(swarms, self.threads) > 1 and count * self.cost > WORTH_THREADS:
            self._run(self.threaded, 1, begin, history)
        else:
            known, started = len(self.serial.overloads), time.perf_counter()
            self._run(self.serial, 1, begin, history)
            if begin and count and known == len(self.serial.overloads):  # no page faults, no compiling
                self.cost = max(0, time.perf_counter() - started - OVERHEAD) / count
        return history.T, self.swarm.points(self.swarm.state.leaders)

    def _run(self, loop: Any, cuts: int, begin: int, history: np.ndarray) -> None:
        swarms, particles, size = self.swarm.shape
        edges = [particles * k // cuts for k in range(cuts + 1)]
        parts = np.array([(swarm, *edges[k : k + 2]) for swarm in range(swarms) for k in range(cuts)])
        job = (*self.tables, history, particles, size, begin, self.swarm.topology == "ring")
        loop(tuple(self.swarm.state), job, parts, self.args)
