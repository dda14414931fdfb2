"""A patch cut from a wider sea: tapered to make it periodic, and trusted only in the middle."""

import math
from typing import Any

import numpy as np

from study.wave import seams
from study.wave.flow import Method
from study.wave.layers import FIELDS

RAMP = 0.3  # of the patch's length, over which the taper rises
OTHER_RAMPS = (0.05, 0.15)  # the tapers that it is compared with
MARGIN = 0.35  # of the patch's length, masked at each tapered edge
WORST = 0.1  # a level whose velocity depends more than this on the taper is masked


def open_axes(frames: np.ndarray, mean: float, edges: str) -> str:
    """The axes to taper. Raises ValueError for a broken seam that is not to be tapered."""
    if edges == "periodic":
        return ""
    if edges == "taper":
        varies = (np.ptp(frames, axis=axis).max() > 0 for axis in (1, 2))
        return "".join(name for name, does in zip("xy", varies, strict=True) if does)
    energies = seams.measure(frames, mean)
    if axes := seams.broken_axes(energies, frames.shape[1:], doubt=1 / len(frames)):
        remedy = "edges='taper' estimates the middle of a patch; edges='periodic' skips this check."
        raise seams.complaint("surface", axes, remedy)
    return ""


def _insets(shape: tuple[int, ...], axes: str) -> list[np.ndarray]:
    """For x and y, each point's distance from a tapered edge, as a share of the length."""
    places = [(np.arange(n) + 0.5) / n for n in shape]
    x, y = (
        np.minimum(at, 1 - at) if name in axes else np.ones_like(at)
        for name, at in zip("xy", places, strict=True)
    )
    return [x[:, None], y]


def taper(shape: tuple[int, ...], axes: str, ramp: float = RAMP) -> Any:
    """Weights that are one in the middle, and fall as a cosine to zero at the edges."""
    rising = (np.minimum(inset / ramp, 1) for inset in _insets(shape, axes))
    return math.prod(np.sin(np.pi / 2 * each) ** 2 for each in rising)


def solve(
    method: Method, waves: np.ndarray, z: np.ndarray, out: np.ndarray, axes: str
) -> tuple[np.ndarray, np.ndarray]:
    """Fill in ``out``. Return the leaks, and how much each level's velocity depends on the taper.

    The potential is masked everywhere: its longest waves are set by the sea outside the patch.
    """
    plane, fields = waves.shape[2:], np.empty(out.shape)

    def energy(velocity: np.ndarray) -> np.ndarray:
        return np.nansum(velocity**2, axis=(0, 3, 4))

    leaks, change = method.start(taper(plane, axes) * waves, z, fields)(), 0.0
    out[...] = fields
    out[FIELDS.index("potential")] = out[..., np.minimum(*_insets(plane, axes)) < MARGIN] = np.nan
    for ramp in OTHER_RAMPS:
        method.start(taper(plane, axes, ramp) * waves, z, fields)()
        change += energy(out[:3] - fields[:3])
    errors = np.sqrt(change / np.maximum(energy(out[:3]), 1e-300))
    out[:, errors > WORST] = np.nan
    return leaks, errors
