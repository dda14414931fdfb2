"""Steep waves of permanent form, by Rienecker and Fenton's (1981) method, to test against.

Lengths are in units of 1/k, so the wave is 2π long. It shares no arithmetic with the solver.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import fft

from study.wave.model import GRAVITY

HARMONICS = 24
J = np.arange(1, HARMONICS + 1)


class SteadyWave(NamedTuple):
    depth: float
    speed: float
    stream: np.ndarray  # the stream function's coefficients
    heights: np.ndarray  # of the surface, evenly from crest to trough

    def elevation(self, x: Any) -> np.ndarray:
        """At t = 0, when a crest is at x = 0."""
        series = fft.dct(self.heights, 1) / HARMONICS
        series[[0, -1]] /= 2
        return np.cos(np.multiply.outer(x, np.arange(HARMONICS + 1))) @ series

    def flow(self, x: np.ndarray, z: np.ndarray) -> tuple[Any, Any, Any]:
        """The stream function, u and w at t = 0."""
        along, up = np.multiply.outer(x, J), np.multiply.outer(z + self.depth, J)
        sinh, cosh = (f(up) / np.cosh(J * self.depth) * self.stream for f in (np.sinh, np.cosh))
        return (sinh * np.cos(along)).sum(-1), cosh * np.cos(along) @ J, sinh * np.sin(along) @ J

    def surface(self, points: int = 64) -> xr.DataArray:
        """Nine close frames of one wavelength. The middle one is at t = 0."""
        t, x = 0.005 * np.arange(-4, 5), 2 * np.pi * np.arange(points) / points
        return xr.DataArray(self.elevation(x - self.speed * t[:, None]), {"t": t, "x": x})


def steady_wave(steepness: float, depth: float = np.pi) -> SteadyWave:
    """The wave with this kH/2. Seen from its crest, its surface is a streamline of one pressure."""
    x = np.pi * np.arange(HARMONICS + 1) / HARMONICS

    def unpack(guess: np.ndarray) -> SteadyWave:
        return SteadyWave(depth, guess[0], guess[3 : 3 + HARMONICS], guess[3 + HARMONICS :])

    def misfit(guess: np.ndarray, amplitude: float) -> np.ndarray:
        wave, (speed, flux, head) = unpack(guess), guess[:3]
        z = wave.heights
        stream, u, w = wave.flow(x, z)
        pressure = ((u - speed) ** 2 + w**2) / 2 + GRAVITY * z - head
        return np.r_[stream - speed * z - flux, pressure, np.trapezoid(z), z[0] - z[-1] - amplitude]

    speed, steps = np.sqrt(GRAVITY * np.tanh(depth)), np.linspace(0, steepness, 5)[1:]
    first = speed * steps[0] / np.tanh(depth) * (J == 1)
    guess = np.r_[speed, 0, speed**2 / 2, first, steps[0] * np.cos(x)]
    for each in steps:  # from Airy's wave, a little steeper each time
        for _ in range(6):  # Newton's method, with derivatives by complex steps
            probes = np.array([misfit(guess + 1e-30j * e, 2 * each) for e in np.eye(len(guess))])
            guess = guess - np.linalg.solve(1e30 * probes.imag.T, probes[0].real)
    if not abs(misfit(guess, 2 * steepness)).max() < 1e-9:
        raise ValueError(f"no steady wave of steepness {steepness:g} was found at this depth")
    return unpack(guess)
