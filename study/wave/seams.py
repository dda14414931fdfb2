"""Tells whether a surface joins up with itself across its edges, as the FFT assumes.

A jump or a kink makes differences across the seam far larger than those beside it. A high order
of difference shows it on a smooth surface, and a low order on a rough one.
"""

import math
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import uint64
from numba.extending import register_jitable

REACH = 6  # cells on either side of a difference's centre, at most
CENTRES = 36  # in pairs, one on either side, moving away from the seam
SAMPLES = 256  # points along an edge, at most
SHORTEST = 8  # on fewer points a seam cannot be told from a wave
HARMLESS = 1e-3  # a jump of this share of the surface's size is let through
CREST = 0.07  # and so is one of this share of its curvature: a sharp crest looks like that
ENERGIES = (2, 3, CENTRES)  # axis; the values, their second and their high difference; centre
DEPTH = CENTRES // 2 + REACH  # lines on either side of a seam that are read
_away = np.arange(CENTRES // 2)
OFFSETS = np.c_[_away, -1 - _away].reshape(-1, 1) + np.arange(-REACH, REACH + 1)  # from the seam
IN_STRIP = OFFSETS + DEPTH


def _reach(n: int) -> int:
    return min(REACH, n // 4)


@lru_cache(64)
def stencils(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For each axis, the rows or columns that each difference reads, and their weights."""
    cells = np.zeros((2, CENTRES, 2 * REACH + 1), np.int32)
    weights = np.zeros((2, 2 * REACH + 1))
    for axis, n in enumerate(shape):
        reach, cells[axis] = _reach(n), OFFSETS % n
        for j in range(2 * reach + 1):  # scaled so that a unit jump gives one
            weight = (-1) ** j * math.comb(2 * reach, j) / (math.comb(2 * reach, reach) / 2)
            weights[axis, REACH - reach + j] = weight
    return cells, weights


@register_jitable
def samples(shape: Any, axis: int) -> tuple[int, int, int]:
    """For one seam of a flat array: its samples' count and step, and the step across it."""
    length, along, across = (shape[0], shape[1], 1) if axis else (shape[1], 1, shape[1])
    gap = (length + SAMPLES - 1) // SAMPLES
    return (length + gap - 1) // gap, gap * along, across


@register_jitable(fastmath=True, forceinline=True)
def squares(values: Any, at: int, across: int, cells: Any, weights: Any) -> Any:
    """The squares of one sample, of its second difference, and of its high one."""
    middle = second = highest = 0.0
    for j in range(2 * REACH + 1):
        value = values[uint64(at + cells[j] * across)]
        highest += weights[j] * value
        if j == REACH:
            middle = value
        elif abs(j - REACH) == 1:
            second += value
    second -= 2 * middle
    return middle * middle, second * second, highest * highest


@numba.njit(nogil=True, fastmath=True)
def _fill(frames: Any, shape: Any, mean: float, cells: Any, weights: Any, out: Any) -> None:
    """The lines about a seam are copied into a strip, along which the sums can be vectorised."""
    strip = np.empty(2 * DEPTH * SAMPLES)
    for frame in range(len(frames)):
        for axis in range(2):
            count, along, across = samples(shape, axis)
            for line in range(2 * DEPTH):
                start = (line - DEPTH) % shape[axis] * across
                for i in range(count):
                    strip[uint64(line * count + i)] = (
                        frames[frame, uint64(start + i * along)] - mean
                    )
            for c in range(min(CENTRES, shape[axis])):  # any more would repeat these
                level, low, high, lines, factors = 0.0, 0.0, 0.0, cells[c], weights[axis]
                for i in range(count):
                    a, b, d = squares(strip, i, count, lines, factors)
                    level, low, high = level + a, low + b, high + d
                out[axis, 0, c] += level
                out[axis, 1, c] += low
                out[axis, 2, c] += high


def measure(surface: np.ndarray, mean: float = 0.0) -> np.ndarray:
    """The energies of a surface on the host, about a mean. Those of several frames are added up."""
    energies, shape = np.zeros(ENERGIES), surface.shape[-2:]
    if max(shape) >= SHORTEST:
        _fill(
            surface.reshape(-1, shape[0] * shape[1]),
            shape,
            mean,
            IN_STRIP,
            stencils(shape)[1],
            energies,
        )
    return energies


def _stands_out(seam: float, beside: list[float], doubt: float) -> bool:
    """Whether chance cannot explain the seam, judging by how much its neighbours vary.

    The margins are set so that white noise fails less than once in a thousand, at any size.
    """
    most, few = max(beside), doubt * (40 / len(beside)) ** 2
    if seam > most * (5 + few) ** 2:
        return True
    logarithms = np.log(np.maximum(beside, 1e-30 * most))
    return math.log(seam) > logarithms.mean() + logarithms.std(ddof=1) * (5 + 0.75 * few)


def broken_axes(energies: np.ndarray, shape: tuple[int, int], doubt: float = 1.0) -> str:
    """The axes along which the surface is not periodic: "", "x", "y" or "xy".

    ``doubt`` scales the benefit of the doubt that a short axis gets.
    """
    broken, item = "", energies.item
    for axis, n in enumerate(shape):
        for order, reach in ((1, 1), (2, _reach(n))) if n >= SHORTEST else ():
            first = (3 * axis + order) * CENTRES
            seam = max(item(first), item(first + 1))
            if seam <= 2 * item(first + 2 * reach) or seam <= 2 * item(first + 2 * reach + 1):
                continue  # the quick test, which most surfaces pass
            beside = energies[axis, order, 2 * reach : n].tolist()
            if seam > 2 * max(beside):
                values, low, _ = energies[axis].tolist()
                floor = max(HARMLESS**2 * max(values), CREST**2 * max(low[:2]))
                if seam > floor and _stands_out(seam, beside, doubt):
                    broken += "xy"[axis]
                    break
    return broken


def complaint(name: str, axes: str, remedy: str) -> ValueError:
    """The error for a surface that does not join up."""
    return ValueError(
        f"{name} is not periodic along {' and '.join(axes)}: its opposite edges do not join up, "
        "so the FFT would give wrong values. If the last row or column repeats the first, drop "
        f"it. {remedy}"
    )
