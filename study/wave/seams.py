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


def _reach(n: int) -> int:
    return min(REACH, n // 4)


@lru_cache(64)
def stencils(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For each axis, the rows or columns that each difference reads, and their weights."""
    cells = np.zeros((2, CENTRES, 2 * REACH + 1), np.int32)
    weights = np.zeros((2, 2 * REACH + 1))
    for axis, n in enumerate(shape):
        reach, away = _reach(n), np.arange(CENTRES // 2)
        centres = np.c_[away, -1 - away].ravel()
        cells[axis] = (centres[:, None] + np.arange(-REACH, REACH + 1)) % n
        for j in range(2 * reach + 1):  # scaled so that a unit jump gives one
            weight = (-1) ** j * math.comb(2 * reach, j) / (math.comb(2 * reach, reach) / 2)
            weights[axis, REACH - reach + j] = weight
    return cells, weights


@register_jitable
def squares(values: Any, shape: Any, axis: int, stencil: Any, first: int, step: int) -> Any:
    """The three sums of squares at one centre of a flattened surface, over some samples."""
    length, (cells, weights) = shape[0] if axis else shape[1], stencil
    gap = (length + SAMPLES - 1) // SAMPLES
    along_step, across_step = (shape[1], 1) if axis else (1, shape[1])
    level = low = high = 0.0
    for along in range(first * gap, length, step * gap):
        middle = second = highest = 0.0
        for j in range(2 * REACH + 1):
            value = values[uint64(along * along_step + cells[j] * across_step)]
            highest += weights[j] * value
            if j == REACH:
                middle = value
            elif abs(j - REACH) == 1:
                second += value
        second -= 2 * middle
        level, low, high = level + middle * middle, low + second * second, high + highest * highest
    return level, low, high


@numba.njit(nogil=True)
def _fill(values: Any, shape: Any, cells: Any, weights: Any, out: Any) -> None:
    for axis in range(2):
        for c in range(CENTRES):
            sums = squares(values, shape, axis, (cells[axis, c], weights[axis]), 0, 1)
            out[axis, 0, c], out[axis, 1, c], out[axis, 2, c] = sums


def measure(surface: np.ndarray) -> np.ndarray:
    """The energies of a surface on the host. Those of several frames may be added up."""
    energies = np.empty(ENERGIES)
    _fill(surface.ravel(), surface.shape, *stencils(surface.shape), energies)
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
    broken, listed = "", energies.tolist()
    for name, n, (values, low, high) in ("x", shape[0], listed[0]), ("y", shape[1], listed[1]):
        for each, reach in ((low, 1), (high, _reach(n))) if n >= SHORTEST else ():
            seam, beside = max(each[0], each[1]), each[2 * reach : n]
            if seam > 2 * beside[0] and seam > 2 * max(beside):  # the first test is the quick one
                floor = max(HARMLESS**2 * max(values), CREST**2 * max(low[:2]))
                if seam > floor and _stands_out(seam, beside, doubt):
                    broken += name
                    break
    return broken


def complaint(name: str, axes: str, remedy: str) -> ValueError:
    """The error for a surface that does not join up."""
    return ValueError(
        f"{name} is not periodic along {' and '.join(axes)}: its opposite edges do not join up, "
        "so the FFT would give wrong values. If the last row or column repeats the first, drop "
        f"it. {remedy}"
    )
