"""Constriction PSO for one coordinate or one particle, shared by CPU loops and GPU kernels.

No velocity is stored: it is the present point less the previous one. A particle has three rows of
``positions``, and its mark says which hold its best, its present and its previous point. A move
writes one row, which is never the best. An improvement only changes the mark, so nothing is
copied, and no move overwrites a point that another particle is reading.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study.gpu.arrays import Array
from study.gpu.maths import fma

CHI, C = 0.72984, 2.05  # Bratton and Kennedy (2007)
BOUNCE = -0.5  # what standing on a wall does to the velocity
WORD = 2.0**-32  # turns a random word into a number between 0 and 1
WORST = math.inf
# A box holds pairs of rows, low and high: the walls and then, if they differ, where the particles
# start and where the first of them starts.
WALLS, START, FIRST = range(3)
HIGH = 1  # the row of the upper wall
BEST, PRESENT, PREVIOUS = 0, 2, 4  # where a mark keeps each two-bit number of a row
FIRST_MARK = 1 << PRESENT  # the start is in row 0, and the point behind it in row 1

inlined = register_jitable(forceinline=True)


class State(NamedTuple):
    """Flat arrays that hold one or more swarms, end to end."""

    positions: Array  # [particle, 3, pitch]
    # These two are written to alternate halves, so neighbours read the last iteration's.
    values: Array  # [2, particle]: the objective at the best point
    marks: Array  # [2, particle]
    leaders: Array  # [swarm]: the row of positions that holds the swarm's best point


def pitch_of(dimensions: int) -> int:
    """The length of a row, padded for wide loads and, if long, to whole cache lines.

    The padding's bounds pin it to zero.
    """
    unit = 1 if dimensions <= 2 else 4 if dimensions < 512 else 32
    return -(-dimensions // unit) * unit


@inlined
def _nudged(x: Any, where: Any, direction: int) -> Any:
    """The next float32, as np.nextafter would give in ten times as long."""
    bits = np.float32(x).view(np.int32)
    return np.int32(bits + direction * where * (bits >> 31 | 1)).view(np.float32)


@inlined
def inward(low: Any, high: Any) -> Any:
    """The widest float32 bounds inside these, or if there are none the nearest. Arrays work too."""
    a, b = np.float32(low), np.float32(high)
    a = _nudged(a, (a < low) & (a < b), 1)
    return a, _nudged(b, (b > high) & (a < b), -1)


@inlined
def starting_pair(pairs: int, particle: int) -> int:
    """Which of a box's pairs of rows this particle of a swarm starts between."""
    return WALLS if pairs == 1 else START if particle else FIRST


@inlined
def start(box: Any, pitch: int, pair: int, j: int, r1: Any, r2: Any) -> Any:
    """A coordinate's first position, and the one behind it.

    The velocity between them is half the way to a random point of the box.
    """
    real, at = type(box[0]), j + 2 * pitch * pair
    x = min(fma(real(r1) * real(WORD), box[at + pitch] - box[at], box[at]), box[at + pitch])
    aim = fma(real(r2) * real(WORD), box[j + pitch * HIGH] - box[j], box[j])
    return x, fma(real(0.5), x - aim, x)


@inlined
def move(x: Any, before: Any, own: Any, guide: Any, r1: Any, r2: Any, walls: Any, at: int) -> Any:
    """One coordinate's next position, at iteration ``at``. r1 and r2 are random 32-bit words.

    Iteration 0 steps on to the start, which waits in the place of the previous point.
    """
    real, (low, high) = type(x), walls
    inertia = real(BOUNCE * CHI) if (x == low) | (x == high) else real(CHI)
    pull = fma(real(r2), guide - x, real(r1) * (own - x))
    free = x + fma(real(CHI * C * WORD), pull, inertia * (x - before))
    return min(max(free, low), high) if at else before


@inlined
def row_of(i: Any, mark: Any, which: int) -> Any:
    """The row of positions with particle i's BEST, PRESENT or PREVIOUS point."""
    return 3 * i + (mark >> which & 3)


@inlined
def moved_mark(mark: Any) -> Any:
    """The mark after a move, which replaces the previous point unless that is the best."""
    best, present, previous = mark & 3, mark >> PRESENT & 3, mark >> PREVIOUS
    target = 3 - present - previous if previous == best else previous
    return best | target << PRESENT | present << PREVIOUS


@inlined
def judge(value: Any, best: Any, mark: Any) -> Any:
    """A moved particle's best value and its mark. NaN never counts as better."""
    if value < best:
        return value, mark & ~3 | mark >> PRESENT & 3
    return best, mark


@inlined
def ring_guide(values: Any, marks: Any, half: int, first: int, i: int, particles: int) -> Any:
    """The row with the best point of particle i, in a swarm from ``first``, and its neighbours.

    ``half`` is where the last iteration's values and marks begin.
    """
    last = np.int32(first + particles - 1)
    left, right = np.int32(i - 1) if i > first else last, np.int32(i + 1 if i < last else first)
    at = np.uint32(half + i)  # unsigned indices need no test for wrapping round
    value, mark, best = values[at], marks[at], np.int32(i)
    for other in (left, right):
        at = np.uint32(half + other)
        its_value, its_mark = values[at], marks[at]
        if its_value < value:
            value, mark, best = its_value, its_mark, other
    return np.int32(row_of(best, mark, BEST))
