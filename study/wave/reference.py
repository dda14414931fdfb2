"""Plain NumPy, obviously right: the potential, Airy's waves, and the log's own formula."""

from typing import Any

import numpy as np


def potential(
    rate: np.ndarray, spacing: tuple[float, float], depth: float, z: Any, cutoff: float = np.inf
) -> np.ndarray:
    """φ̂ = ζ̂ₜ cosh k(z + h) / (k sinh kh), written so that deep water cannot overflow."""
    kx, ky = (2 * np.pi * np.fft.fftfreq(n, d) for n, d in zip(rate.shape, spacing, strict=True))
    k = np.hypot(kx[:, None], ky)
    kept = (k > 0) & (k <= cutoff)
    k, z = k[kept], np.reshape(z, (-1, 1))
    window = np.zeros((len(z), *rate.shape))
    window[:, kept] = (np.exp(k * z) + np.exp(-k * (z + 2 * depth))) / -np.expm1(-2 * k * depth) / k
    return np.fft.ifft2(window * np.fft.fft2(rate.astype(float))).real


def airy(k: float, depth: float, z: Any) -> np.ndarray:
    """cosh k(z + h) / (k sinh kh) as a column: one wave's potential, over its ∂ζ/∂t."""
    z = np.reshape(z, (-1, 1, 1))
    if k * depth > 300:
        return np.exp(k * z) / k
    return np.cosh(k * (z + depth)) / (k * np.sinh(k * depth))


def as_published(nx: int, ny: int, z: Any) -> np.ndarray:
    """What the log's run computes, in closed form. It is not the potential of its wave.

    Only the window's first column meets the wave, and the wavenumber there is l, not the wave's.
    """
    ell = 2 * np.pi * 0.25 * (ny // 2) / (ny - 1)
    wave = np.sin(0.5) * np.sin(2 * np.pi * np.arange(nx) / nx - 5)[:, None] * np.ones(ny)
    return -16 * np.pi * wave * np.cosh(ell * (z[:, None, None] + 12)) / (ell * np.cosh(12 * ell))
