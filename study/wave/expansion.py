"""Steep waves: the boundary conditions hold at z = ζ, and are expanded in powers of ζ about 0."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.fft

from study.wave.model import CUTOFF_SLACK, Basin


class Spectra:
    """Half spectra on a basin's grid, and products of them on a grid twice as fine."""

    def __init__(self, basin: Basin):
        self.basin, self.shape = basin, (basin.nx, basin.ny)
        self.fine = tuple(2 * n if n > 1 else 1 for n in self.shape)
        self.rows = np.rint(np.fft.fftfreq(basin.nx) * basin.nx).astype(int)
        rows, columns = self.rows[:, None], np.arange(basin.ny // 2 + 1)
        kx, ky = (2 * np.pi * rows / basin.nx / basin.dx, 2 * np.pi * columns / basin.ny / basin.dy)
        self.k = np.hypot(kx, ky)
        # The grid cannot tell which way a Nyquist wave slopes.
        has_x, has_y = 2 * abs(rows) != basin.nx, 2 * columns != basin.ny
        self.gradient = (1j * kx * has_x, 1j * ky * has_y)
        self.resolved = has_x & has_y
        self.kept = self.resolved & (self.k <= basin.cutoff * CUTOFF_SLACK)
        self.rise = self.k * np.tanh(self.k * min(basin.depth, 1e100))  # G: ∂φ/∂z over φ, at z = 0

    @cached_property
    def inverse_rise(self) -> np.ndarray:
        return np.divide(1, self.rise, out=np.zeros_like(self.rise), where=self.k > 0)

    def of(self, values: np.ndarray) -> np.ndarray:
        return scipy.fft.rfft2(values, norm="forward")

    def values(self, spectrum: np.ndarray) -> np.ndarray:
        return scipy.fft.irfft2(spectrum, self.shape, norm="forward")

    def refined(self, spectrum: np.ndarray) -> np.ndarray:
        """The values on the fine grid, where products do not alias onto the modes kept."""
        padded = np.zeros((self.fine[0], spectrum.shape[1]), complex)
        padded[self.rows] = spectrum * self.resolved
        return scipy.fft.irfft2(padded, self.fine, norm="forward")

    def coarsened(self, fine: Any) -> np.ndarray:
        """The spectrum of values on the fine grid, up to the cut-off."""
        return self.of(fine)[self.rows, : self.k.shape[1]] * self.kept

    def upward(self, times: int) -> Any:
        """The factor that differentiates a potential so many times in z, at z = 0."""
        return self.k ** (times - 1) * self.rise if times % 2 else self.k**times

    def powers(self, elevation: np.ndarray, order: int) -> dict[int, np.ndarray]:
        """ζᵐ / m! on the fine grid, for m from 1 to order - 1."""
        fine = self.refined(self.of(elevation))
        return {m: fine**m / math.factorial(m) for m in range(1, order)}


def from_rate(s: Spectra, elevation: np.ndarray, rate: np.ndarray, order: int) -> Any:
    """The spectrum at z = 0 of the potential that moves the surface at this rate.

    φ₁ = G⁻¹ ζₜ, and φₙ = G⁻¹ ∇·Σ (ζᵐ/m!) ∇ ∂ᵐ⁻¹φₙ₋ₘ/∂zᵐ⁻¹: the flux between z = 0 and the surface.
    """
    if order == 1:
        return s.of(rate) * s.inverse_rise
    powers, terms = s.powers(elevation, order), {1: s.of(rate) * s.inverse_rise * s.kept}
    for n in range(2, order + 1):
        divergence = 0
        for slope in s.gradient:
            parts = (powers[m] * s.refined(slope * s.upward(m - 1) * terms[n - m]) for m in terms)
            divergence += slope * s.coarsened(sum(parts))
        terms[n] = divergence * s.inverse_rise
    return sum(terms.values())


def from_surface(s: Spectra, elevation: np.ndarray, values: np.ndarray, order: int) -> Any:
    """The spectrum at z = 0 of the harmonic function that has these values on the surface."""
    if order == 1:
        return s.of(values)
    powers, terms = s.powers(elevation, order), {1: s.of(values) * s.kept}
    for n in range(2, order + 1):
        parts = (powers[m] * s.refined(s.upward(m) * terms[n - m]) for m in terms)
        terms[n] = -s.coarsened(sum(parts))
    return sum(terms.values())
