"""Tells whether a surface joins up with itself across its edges, as the FFT assumes.

A jump or a kink makes differences across the seam far larger than those beside it. A high order
of difference shows it on a smooth surface, and a low order on a rough one.
"""

import math
import statistics
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

REACH = 6  # cells on either side of a difference's centre, at most
CENTRES = 26  # two on the seam, and the rest beside it
SAMPLES = 256  # points along an edge, at most
SHORTEST = 8  # on fewer points a seam cannot be told from a wave
HARMLESS = 1e-3  # a jump of this share of the surface's size is let through
ENERGIES = (2, 3, CENTRES)  # axis; the values, their second and their high difference; centre


def _reach(n: int) -> int:
    return min(REACH, n // 4)


@lru_cache(64)
def stencils(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For each axis, the rows or columns that each difference reads, and their weights."""
    cells = np.zeros((2, CENTRES, 2 * REACH + 1), np.int32)
    weights = np.zeros((2, 2 * REACH + 1))
    for axis, n in enumerate(shape):
        reach, beside = _reach(n), np.arange(CENTRES // 2 - 1)
        centres = np.r_[0, -1, np.c_[reach + beside, -1 - reach - beside].ravel()]
        cells[axis] = (centres[:, None] + np.arange(-REACH, REACH + 1)) % n
        for j in range(2 * reach + 1):  # scaled so that a unit jump gives one
            weight = (-1) ** j * math.comb(2 * reach, j) / (math.comb(2 * reach, reach) / 2)
            weights[axis, REACH - reach + j] = weight
    return cells, weights


@register_jitable
def squares(surface: Any, axis: int, cells: Any, weights: Any, first: int, step: int) -> Any:
    """The three sums of squares at one centre, over samples first, first + step and so on."""
    length = surface.shape[1 - axis]
    gap = (length + SAMPLES - 1) // SAMPLES
    level = low = high = 0.0
    for along in range(first * gap, length, step * gap):
        middle = second = highest = 0.0
        for j in range(2 * REACH + 1):
            value = surface[along, cells[j]] if axis else surface[cells[j], along]
            highest += weights[j] * value
            if j == REACH:
                middle = value
            elif abs(j - REACH) == 1:
                second += value
        second -= 2 * middle
        level, low, high = level + middle * middle, low + second * second, high + highest * highest
    return level, low, high


@numba.njit(nogil=True)
def _fill(surface: Any, cells: Any, weights: Any, out: Any) -> None:
    for axis in range(2):
        for c in range(CENTRES):
            sums = squares(surface, axis, cells[axis, c], weights[axis], 0, 1)
            out[axis, 0, c], out[axis, 1, c], out[axis, 2, c] = sums


def measure(surface: np.ndarray) -> np.ndarray:
    """The energies of a surface on the host. Those of several frames may be added up."""
    energies = np.empty(ENERGIES)
    _fill(surface, *stencils(surface.shape), energies)
    return energies


def _stands_out(seam: float, beside: list[float]) -> bool:
    """Whether chance cannot explain the seam, judging by how much its neighbours vary."""
    most, count = max(beside), len(beside)
    if seam > most * (5 + (40 / count) ** 2) ** 2:
        return True
    logarithms = [math.log(max(energy, 1e-30 * most)) for energy in beside]
    spread = statistics.stdev(logarithms) * (5 + 1200 / count**2)
    return math.log(seam) > statistics.fmean(logarithms) + spread


def broken_axes(energies: np.ndarray, shape: tuple[int, int]) -> str:
    """The axes along which the surface is not periodic: "", "x", "y" or "xy"."""
    broken = ""
    for name, n, (values, *differences) in zip("xy", shape, energies.tolist(), strict=True):
        stop = 2 + n - 2 * _reach(n)
        for each in differences if n >= SHORTEST else ():
            seam, beside = max(each[:2]), each[2:stop]
            suspect = seam > 2 * max(beside) and seam > HARMLESS**2 * max(values)
            if suspect and _stands_out(seam, beside):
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
