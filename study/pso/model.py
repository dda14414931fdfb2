"""Constriction PSO for one coordinate or one particle, shared by CPU loops and GPU kernels.

A particle has two rows of ``positions``. One holds its best point, and a move writes to the other.
An improvement only changes which is which, so nothing is copied, and no move overwrites a point
that another particle is reading.
"""

import math
from typing import Any, NamedTuple

from numba.extending import register_jitable

from study.gpu.arrays import Array
from study.gpu.maths import fma

CHI, C = 0.72984, 2.05  # Bratton and Kennedy (2007)
BOUNCE = -0.5  # what hitting a wall does to the velocity, as in SPSO 2011
WORD = 2.0**-32  # turns a random word into a number between 0 and 1
# The rows of a box: the bounds, where particles start, and where the first of them starts.
LOW, HIGH, START_LOW, START_HIGH, FIRST_LOW, FIRST_HIGH = range(6)

inlined = register_jitable(forceinline=True)


class State(NamedTuple):
    """Flat arrays that hold one or more swarms, end to end."""

    positions: Array  # [particle, 2, pitch]
    velocities: Array  # [particle, pitch]
    # These two are written to alternate halves, so neighbours read the last iteration's.
    values: Array  # [2, particle]: the objective at the best point
    marks: Array  # [2, particle]: bit 0 is the row of the best point, bit 1 of the present one
    leaders: Array  # [swarm]: the row of positions that holds the swarm's best point


def pitch_of(dimensions: int) -> int:
    """The length of a row, padded for wide loads. The padding's bounds pin it to zero."""
    return 2 if dimensions <= 2 else -(-dimensions // 4) * 4


@inlined
def start(box: Any, pitch: int, first: bool, j: int, r1: Any, r2: Any) -> Any:
    """A coordinate's first position, and a velocity of half the way to a random point."""
    real, j = type(box[0]), j + pitch * LOW
    at = j + pitch * (FIRST_LOW if first else START_LOW)
    x = min(fma(real(r1) * real(WORD), box[at + pitch] - box[at], box[at]), box[at + pitch])
    aim = fma(real(r2) * real(WORD), box[j + pitch * HIGH] - box[j], box[j])
    return x, real(0.5) * (aim - x)


@inlined
def gains(real: Any, iteration: int) -> Any:
    """The weights of the old velocity, the pulls and the step. Iteration 0 only evaluates."""
    if iteration == 0:
        return real(1), real(0), real(0)
    return real(CHI), real(CHI * C * WORD), real(1)


@inlined
def move(x: Any, v: Any, own: Any, guide: Any, r1: Any, r2: Any, walls: Any, gain: Any) -> Any:
    """One coordinate's next position and velocity. r1 and r2 are random 32-bit words."""
    real, (inertia, pull, step) = type(x), gain
    v = fma(pull, fma(real(r2), guide - x, real(r1) * (own - x)), inertia * v)
    free = fma(step, v, x)
    x = min(max(free, walls[0]), walls[1])
    return x, v if x == free else real(BOUNCE) * v


@inlined
def ring_guide(values: Any, marks: Any, half: int, first: int, i: int, particles: int) -> Any:
    """The row with the best point among particle i, of a swarm from ``first``, and its two
    neighbours. ``half`` is where the last iteration's values and marks begin."""
    best = i
    left = i - 1 if i > first else first + particles - 1
    right = i + 1 if i + 1 < first + particles else first
    if values[half + left] < values[half + best]:
        best = left
    if values[half + right] < values[half + best]:
        best = right
    return 2 * best + (marks[half + best] & 1)


@inlined
def judge(value: Any, best: Any, mark: Any) -> Any:
    """A particle's best value and its mark, after a move. NaN never counts as better."""
    moved_to = 1 - (mark & 1)
    if value < best:
        return value, 3 * moved_to
    return best, 2 * moved_to + (mark & 1)


WORST = math.inf
