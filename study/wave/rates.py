"""∂ζ/∂t from a surface's frames, with an estimate of how wrong it is."""

from functools import cache

import numpy as np
from numpy.polynomial import polynomial

WIDTH = 9  # frames in a difference, where there are that many
POINTS = 4096  # taken at a time, so that their changes stay in cache and BLAS starts no threads


def _slope(offsets: np.ndarray) -> np.ndarray:
    """The weights that give the slope at 0 of the polynomial through frames at these offsets."""
    others = [np.delete(offsets, i) for i in range(len(offsets))]
    slopes = [polynomial.polyfromroots(rest)[1] for rest in others]
    return np.array(slopes) / [np.prod(at - rest) for at, rest in zip(offsets, others, strict=True)]


@cache
def weights(width: int) -> np.ndarray:
    """Row i gives the slope at frame i of so many."""
    return np.array([_slope(np.arange(width) - float(at)) for at in range(width)])


def window(at: int, count: int) -> slice:
    """The frames that the rate at one of them comes from."""
    first = max(min(at - WIDTH // 2, count - WIDTH), 0)
    return slice(first, min(first + WIDTH, count))


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def differentiate(frames: np.ndarray, at: int, dt: float) -> tuple[np.ndarray, float]:
    """The rate at one of three or more frames, and its error relative to the rates nearby.

    The error is the last frame's contribution, scaled by how fast the differences are falling.
    """
    width = min(WIDTH, len(frames))
    first = min(max(at - width // 2, 0), len(frames) - width)
    near, offsets = frames[first : first + width], np.arange(first, first + width) - float(at)
    near = near - frames[at]
    step = np.einsum("t,txy", _slope(offsets), near)
    fewer = slice(1, None) if abs(offsets[0]) > offsets[-1] else slice(-1)
    last = rms(step - np.einsum("t,txy", _slope(offsets[fewer]), near[fewer]))
    if last == 0:
        return step / dt, 0.0
    before = np.diff(near, width - 2, axis=0)
    falling = min(1.0, rms(np.diff(before, axis=0)) / max(rms(before), 1e-300))
    return step / dt, last * falling / rms(np.diff(near, axis=0))
