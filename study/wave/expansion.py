"""Steep waves: the boundary conditions hold at z = ζ, and are expanded in powers of ζ about 0.

Spectra are unscaled half spectra, of shape (frame, kx, ky). The powers of ζ are formed on a grid
twice as fine as the surface's. Every term is cut off, so only the powers' longer waves reach it,
and the products need no finer a grid than twice the cut-off's.
"""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.fft

from study.gpu.arrays import Array
from study.wave.engines import Engine
from study.wave.model import CUTOFF_SLACK, Basin

KEPT_POINTS = 1 << 18  # times the order: some tens of megabytes of tables


class Grid:
    """The bins of a half spectrum over the basin's box, on the host."""

    def __init__(self, basin: Basin, shape: tuple[int, int]):
        nx, ny = self.shape = shape
        self.rows = ((np.arange(nx) + nx // 2) % nx - nx // 2)[:, None]
        self.columns, self.points = np.arange(ny // 2 + 1), nx * ny
        kx = 2 * np.pi * self.rows / basin.nx / basin.dx
        ky = 2 * np.pi * self.columns / basin.ny / basin.dy
        self.k = np.hypot(kx, ky)
        # The grid cannot tell which way a Nyquist wave slopes.
        has_x, has_y = 2 * abs(self.rows) < basin.nx, 2 * self.columns < basin.ny
        self.resolved = has_x & has_y
        self.gradient = np.array(np.broadcast_arrays(1j * kx * has_x, 1j * ky * has_y))[:, None]
        self.rise = self.k * np.tanh(self.k * min(basin.depth, 1e100))  # G: ∂φ/∂z over φ, at z = 0
        self.inverse_rise = np.divide(1, self.rise, out=np.zeros_like(self.k), where=self.k > 0)

    def upward(self, times: int) -> Any:
        """The factor that differentiates a potential so many times in z, at z = 0."""
        return self.k ** (times - 1) * self.rise if times % 2 else self.k**times


class Move:
    """Carries spectra to another grid, with a factor for each bin there. Both must hold the bin."""

    def __init__(self, xp: Any, source: Grid, target: Grid, factor: Any):
        nx, ny = map(min, source.shape, target.shape)
        shared = (2 * abs(target.rows) < nx) & (2 * target.columns < ny)
        bins = target.rows % source.shape[0] * len(source.columns) + target.columns
        self.bins, self.factor = xp.asarray(bins * shared), xp.asarray(factor * shared + 0j)

    def __call__(self, spectra: Array) -> Array:
        moved = spectra.reshape(*spectra.shape[:-2], -1).take(self.bins, axis=-1)
        moved *= self.factor
        return moved


class Expansion:
    """The tables for one basin and order. Each frame may have a lower cut-off than the basin."""

    def __init__(self, basin: Basin, order: int, engine: Engine, cutoffs: tuple[float, ...]):
        self.basin, self.order, self.engine = basin, order, engine
        self.limits = np.array(cutoffs or [basin.cutoff])[:, None, None] * CUTOFF_SLACK
        grid = self.grid = Grid(basin, (basin.nx, basin.ny))
        self.slopes = engine.xp.asarray(grid.gradient / grid.points)
        self.inverse_rise = engine.xp.asarray(grid.inverse_rise * (grid.k <= self.limits) + 0j)

    @cached_property
    def series(self) -> "Series":
        return Series(self)

    def from_rate(self, rate: Array, powers: Array) -> Array:
        """The spectrum at z = 0 of the potential that moves the surface at a rate of this spectrum.

        φ₁ = G⁻¹ ζₜ, and φₙ = G⁻¹ ∇·Σ (ζᵐ/m!) ∇ ∂ᵐ⁻¹φₙ₋ₘ/∂zᵐ⁻¹: the flux between 0 and the surface.
        """
        first = rate * self.inverse_rise
        return first if self.order == 1 else self.series.add_up(first, powers, *self.series.fluxes)

    def from_surface(self, values: Array, powers: Array) -> Array:
        """The spectrum at z = 0 of the harmonic function that has these values on the surface."""
        return self.series.add_up(self.engine.forward(values), powers, *self.series.taylor)


class Series:
    """The part of an expansion that forms products."""

    def __init__(self, e: Expansion):
        basin, grid, xp, order = e.basin, e.grid, e.engine.xp, e.order
        fine = Grid(basin, (2 * basin.nx - (basin.nx == 1), 2 * basin.ny - (basin.ny == 1)))

        def side(n: int, step: float) -> int:
            waves = int(min((n - 1) // 2, basin.cutoff * CUTOFF_SLACK * n * step / (2 * np.pi)))
            return scipy.fft.next_fast_len(4 * waves + 1, real=True)

        band = Grid(basin, (side(basin.nx, basin.dx), side(basin.ny, basin.dy)))
        kept = band.resolved & (band.k <= e.limits)
        self.engine, self.order, self.fine, self.band = e.engine, order, fine.shape, band.shape
        self.refine = Move(xp, grid, fine, 1 / grid.points)
        factorials = np.array([math.factorial(m) for m in range(1, order)], float)
        self.narrow = Move(xp, fine, band, 1 / fine.points / factorials.reshape(-1, 1, 1, 1))
        self.enter = Move(xp, grid, band, kept / grid.points)
        self.leave = Move(xp, band, grid, grid.points)
        upward = np.array([band.upward(m) for m in range(order)])[:, None, None] + 0j
        closing = kept[None] / band.points + 0j
        fluxes = upward[:-1] * band.gradient, band.gradient * band.inverse_rise * closing
        self.fluxes, self.taylor = (
            [*map(xp.asarray, fluxes)],
            [*map(xp.asarray, (upward[1:], -closing))],
        )

    def powers(self, elevation: Array) -> Array:
        """ζᵐ / m! for m from 1 to order - 1, from ζ's spectrum."""
        engine, xp = self.engine, self.engine.xp
        fine = engine.backward(self.refine(elevation), self.fine)
        powers = xp.empty((self.order - 1, *fine.shape))
        last = powers[0] = fine
        for m in range(1, self.order - 1):
            last = xp.multiply(last, fine, out=powers[m])
        return engine.backward(self.narrow(engine.forward(powers)), self.band)[:, None]

    def add_up(self, first: Array, powers: Array, factors: Array, closing: Array) -> Array:
        """Each term, once it is found, adds its part to the products of all the later ones."""
        total = term = self.enter(first)
        pending = None
        for left in range(self.order - 1, 0, -1):
            products = self.engine.backward(factors[:left] * term, self.band)
            products *= powers[:left]
            if pending is not None:
                products += pending[1:]
            pending, parts = products, self.engine.forward(products[0])
            parts *= closing
            term = parts[0] + parts[1] if len(parts) > 1 else parts[0]
            total += term
        return self.leave(total)


_remembered = lru_cache(4)(Expansion)


def expansion_for(basin: Basin, order: int, *rest: Any) -> Expansion:
    """Small tables are kept, since making them takes longer than using them."""
    make = _remembered if basin.nx * basin.ny * order <= KEPT_POINTS else Expansion
    return make(basin, order, *rest)
