"""The benchmark's own samples and table, rebuilt from its formulas."""

import math
from typing import Any

import numpy as np

from study.askap.model import Samples

SAMPLES, SIDE, SUPPORT, PLANES, OVERSAMPLING = 160_000, 4096, 64, 33, 8
WAVENUMBER = 1.4e9 / 2.998e8  # wavelengths a metre
BASELINE = 2000.0  # metres
CELL = 5.0  # wavelengths a pixel, on an image of the published side
W_CELL = 2 * BASELINE * WAVENUMBER / PLANES
SCALE = 2112 / 2**24  # the original divides by a float32 sum, which stops growing at 2²⁴
MODULUS = 2**31 - 1


def draws(count: int) -> np.ndarray:
    """The original's random integers. State k of its generator is aᵏ + c (1 + a + … + aᵏ⁻¹)."""
    powers = np.cumprod(np.full(count, 1103515245, np.uint64))  # wraps round at 2⁶⁴, as it should
    states: np.ndarray = powers + np.uint64(12345) * (np.cumsum(powers) - powers + np.uint64(1))
    return ((states >> 16) % 2**32 % MODULUS).astype(np.int64)


def baselines(count: int) -> np.ndarray:
    """u, v and w of each sample, in metres."""
    return (BASELINE * draws(3 * count) / MODULUS - BASELINE / 2).reshape(count, 3).T


def place(uvw: Any, side: int = SIDE, support: int = SUPPORT) -> Samples:
    """Each baseline's corner and stamp. As in the original, stamps are centred in u but not v."""
    pixels = WAVENUMBER * uvw[:2] / (CELL * SIDE / side)
    whole = np.floor(pixels)
    (iu, iv), (fu, fv) = whole + side // 2, np.trunc(OVERSAMPLING * (pixels - whole))
    plane = PLANES // 2 + np.trunc(WAVENUMBER * uvw[2] / W_CELL)
    stamps = fu + OVERSAMPLING * (fv + OVERSAMPLING * plane)
    return Samples(*(each.astype(np.int32) for each in (iv, iu - support, stamps)))


def table(support: int = SUPPORT) -> np.ndarray:
    """A stamp for each w-plane and each offset within a pixel."""
    size = 2 * support + 1
    squares = (np.arange(size) - support + np.arange(OVERSAMPLING)[:, None] / OVERSAMPLING) ** 2
    r2 = squares[:, None, :, None] + squares[None, :, None, :]
    stamps = np.empty((PLANES, *r2.shape), np.complex64)
    stamps[PLANES // 2] = SCALE * np.exp(-r2)
    for q in range(1, PLANES // 2 + 1):
        spread = q * math.sqrt(q * W_CELL * WAVENUMBER) / CELL
        stamps[PLANES // 2 + q] = stamps[PLANES // 2 - q] = SCALE * np.cos(r2 / spread)
    return stamps.reshape(-1, size, size)
