"""∂ζ/∂t from a surface's frames, with an estimate of how wrong it is."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.polynomial import polynomial

WIDTH = 9  # frames in a difference, where there are that many
RUN = 256  # points taken at a time, so that their changes stay in cache


def _slope(offsets: np.ndarray) -> np.ndarray:
    """The weights that give the slope at 0 of the polynomial through frames at these offsets."""
    others = [np.delete(offsets, i) for i in range(len(offsets))]
    slopes = [polynomial.polyfromroots(rest)[1] for rest in others]
    return np.array(slopes) / [np.prod(at - rest) for at, rest in zip(offsets, others, strict=True)]


@cache
def weights(width: int) -> np.ndarray:
    """Row i gives the slope at frame i of so many."""
    return np.array([_slope(np.arange(width) - float(at)) for at in range(width)])


def window(at: Any, count: int) -> tuple[Any, int]:
    """The first of the frames that the rate at one of them comes from, and how many they are."""
    width = min(WIDTH, count)
    return np.minimum(np.maximum(at - width // 2, 0), count - width), width


@cache
def _recipes(width: int) -> np.ndarray:
    """For each frame, four sums of the changes between frames, as (frame, change, sum).

    They are the slope; the furthest frame's part in it; and the last two differences but one.
    """
    sums = np.zeros((width, width, 4))
    for at in range(width):
        fewer = slice(1, None) if 2 * at >= width else slice(-1)
        sums[at, :, 0] = sums[at, :, 1] = weights(width)[at]
        sums[at, fewer, 1] -= _slope(np.arange(width)[fewer] - float(at))
    sums[:, :, 2:] = np.diff(np.eye(width), width - 2)
    return -sums.cumsum(axis=1)[:, :-1]


@numba.njit(nogil=True, fastmath=True)
def _differentiate(
    frames: Any, firsts: Any, recipes: Any, dt: float, out: Any, errors: Any
) -> None:
    a, b, c, d = np.empty(RUN), np.empty(RUN), np.empty(RUN), np.empty(RUN)
    for j in range(len(firsts)):
        changes = last = before = highest = 0.0
        for start in range(0, frames.shape[1], RUN):
            rate = out[j, start : start + RUN]
            for i in range(len(rate)):
                a[i] = b[i] = c[i] = d[i] = 0.0
            for t in range(recipes.shape[1]):
                early, late = frames[firsts[j] + t, start:], frames[firsts[j] + t + 1, start:]
                p, q, r, s = recipes[j, t, 0], recipes[j, t, 1], recipes[j, t, 2], recipes[j, t, 3]
                for i in range(len(rate)):
                    change = late[i] - early[i]
                    changes += change * change
                    a[i], b[i] = a[i] + p * change, b[i] + q * change
                    c[i], d[i] = c[i] + r * change, d[i] + s * change
            for i in range(len(rate)):
                rate[i], last = a[i] / dt, last + b[i] * b[i]
                before, highest = before + c[i] * c[i] + d[i] * d[i], highest + (d[i] - c[i]) ** 2
        falling = min(1.0, 2 * highest / max(before, 1e-300))
        errors[j] = math.sqrt(last * falling * recipes.shape[1] / max(changes, 1e-300))


def differentiate(frames: np.ndarray, chosen: np.ndarray, dt: float, out: np.ndarray) -> np.ndarray:
    """Write the rates at the chosen frames, of three or more, and return their relative errors.

    The error is the furthest frame's contribution, scaled by how fast the differences are falling.
    """
    (firsts, width), errors = window(chosen, len(frames)), np.empty(len(chosen))
    flat, recipes = frames.reshape(len(frames), -1), _recipes(width)[chosen - firsts]
    _differentiate(flat, firsts, recipes, dt, out.reshape(len(out), -1), errors)
    return errors


def rms(values: np.ndarray) -> float:
    flat = values.ravel()
    return math.sqrt(np.einsum("i,i", flat, flat) / flat.size)
