"""The CPU back end: long, vectorised loops over a tile of particles that stays in the L1 cache."""

import math
import time
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numpy import uint64

from study import gpu
from study.gpu.cpu.crew import share
from study.gpu.cpu.threads import claim
from study.gpu.guests.compiling import UNWRAPPED
from study.gpu.guests.vectorised import total
from study.gpu.maths import prefer_wide_vectors
from study.pso import model
from study.pso.functions import Separable
from study.pso.model import BEST, HIGH, PRESENT, PREVIOUS, WORST, State, moved_mark, row_of
from study.pso.objective import BuiltIn
from study.pso.philox import draw
from study.pso.swarm import Swarm

VARIANTS = ("threaded", "serial")
TILE = 1024  # coordinates
WORTH_A_THREAD = 3e-5  # seconds of work; handing over less takes longer than doing it
OVERHEAD = 3e-5  # seconds of a call that are Python's, at most

SETTINGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
compiled = numba.njit(**SETTINGS)
# For loops that allocate nothing: counting references would cost more than a short row does.
bare = numba.njit(**SETTINGS, _nrt=False)
inner = numba.njit(**SETTINGS | UNWRAPPED, _nrt=False)  # the same, if Python never calls them


@inner
def fill(r1: Any, r2: Any, pairs: Any, rows: Any, seed: int, iteration: int, first: int) -> None:
    """The random words of a tile whose first particle is ``first``."""
    prefer_wide_vectors()
    if not len(pairs):  # a row has one coordinate, and uses half a draw
        for k in range(len(r1)):
            r1[k], r2[k] = draw(seed, iteration, first + k, 0)[:2]
        return
    for k in range(len(r1) // 2):
        words = draw(seed, iteration, first + rows[k], pairs[k])
        r1[2 * k], r2[2 * k], r1[2 * k + 1], r2[2 * k + 1] = words


@inner
def move_tile(state: State, box: Any, r: Any, moved: Any, tile: Any, clock: Any) -> None:
    """Move particles ``first`` to ``last`` of a swarm, and leave a copy of them in ``moved``."""
    prefer_wide_vectors()
    (swarm, particles, first, last), (iteration, ring) = tile, clock
    positions, values, marks, leaders = state
    pitch, old = uint64(len(box) // 2), iteration % 2 * (len(marks) // 2)
    origin, guiding = swarm * particles, leaders[swarm]
    for i in range(origin + first, origin + last):
        if ring:
            guiding = model.ring_guide(values, marks, old, origin, i, particles)
        mark, guide, at = (
            marks[old + i],
            uint64(guiding) * pitch,
            uint64(i - origin - first) * pitch,
        )
        x, own = uint64(row_of(i, mark, PRESENT)) * pitch, uint64(row_of(i, mark, BEST)) * pitch
        before = uint64(row_of(i, mark, PREVIOUS)) * pitch
        for j in range(pitch):  # unsigned indices need no test for wrapping round
            points = (
                positions[x + j],
                positions[before + j],
                positions[own + j],
                positions[guide + j],
            )
            walls = box[j], box[uint64(HIGH) * pitch + j]
            moved[at + j] = model.move(*points, r[0][at + j], r[1][at + j], walls, iteration)
        target = uint64(row_of(i, moved_mark(mark), PRESENT)) * pitch
        for j in range(pitch):
            positions[target + j] = moved[at + j]


def scorer(objective: Any) -> Any:
    """``score(moved, spare, columns, scores, dimensions, args)``, which may spoil ``moved``."""

    def by_point(moved: Any, spare: Any, columns: Any, scores: Any, size: int, args: Any) -> None:
        pitch = len(moved) // len(scores)
        for i in range(len(scores)):
            scores[i] = objective(moved[i * pitch : i * pitch + size], args)

    if not isinstance(objective, Separable):
        return numba.njit(**SETTINGS | UNWRAPPED)(by_point)
    terms, totals, join, finish = objective

    @inner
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


@inner
def record(state: State, scores: Any, first: int, iteration: int) -> None:
    everyone = len(state.marks) // 2
    old, new = iteration % 2 * everyone + first, (1 - iteration % 2) * everyone + first
    for i in range(len(scores)):
        verdict = model.judge(scores[i], state.values[old + i], moved_mark(state.marks[old + i]))
        state.values[new + i], state.marks[new + i] = verdict


@bare
def elect(state: State, swarm: int, particles: int, iteration: int) -> Any:
    """Note the swarm's best particle, and return its value."""
    new = (1 - iteration % 2) * (len(state.marks) // 2)
    best, lowest = swarm * particles, WORST
    for i in range(swarm * particles, (swarm + 1) * particles):
        if state.values[new + i] < lowest:
            best, lowest = i, state.values[new + i]
    state.leaders[swarm] = row_of(best, state.marks[new + best], BEST)
    return lowest


@bare
def scatter(arrays: Any, box: Any, seeds: Any, particles: int, pitch: int) -> None:
    state = State(*arrays)
    for i in range(len(seeds) * particles):
        swarm, own = divmod(i, particles)
        pair = model.starting_pair(len(box) // (2 * pitch), own)
        for j in range(0, pitch, 2):
            r, at = draw(seeds[swarm], 0, own, j // 2), 3 * i * pitch + j
            for k in range(min(2, pitch)):
                begun = model.start(box, pitch, pair, j + k, r[2 * k], r[2 * k + 1])
                state.positions[at + k], state.positions[at + pitch + k] = begun
        state.values[i], state.marks[i] = WORST, model.FIRST_MARK
        state.leaders[swarm] = 3 * (i - own)


@lru_cache(64)
def loop_for(objective: Any) -> Any:
    """A compiled loop over ``parts``, each a swarm and a range of its particles.

    Only whole swarms may be advanced by more than one iteration at a time.
    """
    score = scorer(objective)

    @compiled
    def loop(counter: Any, arrays: Any, job: Any, parts: Any, args: Any) -> None:
        box, seeds, columns, pairs, rows, history, particles, size, begin, ring = job
        state, pitch = State(*arrays), len(box) // 2
        words, reals = (
            np.empty((2, len(columns)), np.uint32),
            np.empty((3, len(columns)), box.dtype),
        )
        step, k = len(columns) // pitch, claim(counter)
        while k < len(parts):
            swarm, low, high = parts[k, 0], parts[k, 1], parts[k, 2]
            for iteration in range(begin, begin + len(history)):
                for first in range(low, high, step):
                    count = min(step, high - first)
                    r, moved = (words[0, : count * pitch], words[1]), reals[0, : count * pitch]
                    fill(r[0], r[1], pairs, rows, seeds[swarm], iteration, first)
                    tile = (swarm, particles, first, first + count)
                    move_tile(state, box, r, moved, tile, (iteration, ring))
                    score(moved, reals[1], columns, reals[2, :count], size, args)
                    record(state, reals[2, :count], swarm * particles + first, iteration)
                if high - low == particles:
                    history[iteration - begin, swarm] = elect(state, swarm, particles, iteration)
            k = claim(counter)

    return loop


@lru_cache(8)
def tile_of(pitch: int) -> tuple[np.ndarray, ...]:
    """Each coordinate's column; and for each pair of them, its number in its row, and that row."""
    rows, columns = np.divmod(np.arange(max(1, TILE // pitch) * pitch, dtype=np.int32), pitch)
    firsts = slice(0, len(columns) if pitch > 1 else 0, 2)
    return columns, columns[firsts] // 2, rows[firsts].copy()


@lru_cache(8)
def parts_of(swarms: int, particles: int, cuts: int) -> np.ndarray:
    """Rows of a swarm, and the first and last of a range of its particles."""
    edges = [particles * k // cuts for k in range(cuts + 1)]
    return np.array([(swarm, *edges[k : k + 2]) for swarm in range(swarms) for k in range(cuts)])


class Engine:
    """Advances swarms that live in host memory. The number of threads does not change a bit."""

    def __init__(self, swarm: Swarm, objective: Any, variant: str | None):
        function, self.args = objective.on("cpu", swarm.box.dtype)
        self.swarm, self.variant = swarm, variant or "threaded"
        self.loop, work = loop_for(function), math.prod(swarm.shape)
        self.quantum = max(1, 10**7 // (work + 1000)) if isinstance(objective, BuiltIn) else 1
        self.cost = 1e-9 * work  # one thread's seconds an iteration, until timed
        self.arrays = tuple(swarm.state)  # Numba is slower to recognise a named one
        self.tables = (swarm.box[0].ravel(), swarm.seeds, *tile_of(swarm.box.shape[2]))

    def scatter(self) -> None:
        swarm = self.swarm
        scatter(self.arrays, swarm.box.ravel(), swarm.seeds, swarm.shape[1], swarm.box.shape[2])

    def points(self) -> np.ndarray:
        """Each swarm's best point, in a new array."""
        return self.swarm.points(self.swarm.state.leaders)

    def points_on_device(self) -> Any:
        return gpu.to_device(self.points())

    def advance(self, begin: int, count: int) -> np.ndarray:
        """Run iterations from ``begin``, and return each swarm's best value after each."""
        swarms, particles, _ = self.swarm.shape
        history = np.empty((count, swarms), self.swarm.box.dtype)
        is_long = self.variant == "threaded" and count * self.cost >= 2 * WORTH_A_THREAD
        threads = numba.get_num_threads() if is_long else 1
        cuts = min(threads // swarms, particles, int(self.cost / swarms / WORTH_A_THREAD))
        workers = min(threads, swarms, int(count * self.cost / WORTH_A_THREAD))
        if cuts > 1:  # threads share a swarm, and meet after each iteration
            parts = parts_of(swarms, particles, cuts)
            for turn in range(count):
                self._run(begin + turn, history[turn : turn + 1], parts, len(parts))
                for k in range(swarms):
                    history[turn, k] = elect(self.swarm.state, k, particles, begin + turn)
        elif workers > 1:  # each thread takes whole swarms through all the iterations
            self._run(begin, history, parts_of(swarms, particles, 1), workers)
        else:
            known, started = len(self.loop.overloads), time.perf_counter()
            self._run(begin, history, parts_of(swarms, particles, 1))
            if begin and count and known == len(self.loop.overloads):  # no page faults or compiling
                self.cost = max(0, time.perf_counter() - started - OVERHEAD) / count
        return history.T

    def _run(self, begin: int, history: np.ndarray, parts: np.ndarray, threads: int = 1) -> None:
        job = (*self.tables, history, *self.swarm.shape[1:], begin, self.swarm.topology == "ring")
        share(self.loop, threads, self.arrays, job, parts, self.args)
