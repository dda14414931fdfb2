"""The job of ``kinematics`` in whole-array CuPy or NumPy, and of the surfaces in NumPy.

The flow's peer takes the solver's method, with all frames, fields and levels in one batch of FFTs.
It prepares what does not depend on the surface beforehand, checks nothing, and takes the mean
level to be zero.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import scipy.fft
import xarray as xr

from study.wave import nodes, rates, surfaces
from study.wave.labelled import CUTOFFS, DENSITY
from study.wave.model import GRAVITY, Basin
from study.wave.surfaces import Grid

BARYCENTRIC = """
    double total = 0, sum = 0;
    long points = flat.shape()[3], point = i % points, plane = i / points / levels;
    for (int r = 0; r < size; r++) {
        double pull = chebyshev[size + r] / (at == chebyshev[r] ? 1e-100 : at - chebyshev[r]);
        total += pull, sum += pull * flat[(plane * size + r) * points + point];
    }
    out = sum / total;
"""


@cache
def _barycentric() -> Any:
    import cupy

    inputs = "T at, raw T flat, raw T chebyshev, int32 size, int32 levels"
    return cupy.ElementwiseKernel(inputs, "T out", BARYCENTRIC, "wave_barycentric")


def _scipy_ffts() -> tuple[Any, Any]:
    options = {"norm": "forward", "workers": numba.get_num_threads()}
    return partial(scipy.fft.rfft2, **options), partial(
        scipy.fft.irfft2, **options, overwrite_x=True
    )


def _cupy_ffts() -> tuple[Any, Any]:
    """These keep their plans, which are more than CuPy's cache holds."""
    from cupyx.scipy import fft

    plans: dict[Any, Any] = {}

    def planned(transform: Any, kind: str, values: Any, plane: Any = None) -> Any:
        key = kind, values.shape, plane
        if key not in plans:
            plans[key] = fft.get_fft_plan(values, plane, (-2, -1), kind)
        return transform(values, plane, norm="forward", overwrite_x=True, plan=plans[key])

    return partial(planned, fft.rfft2, "R2C"), partial(planned, fft.irfft2, "C2R")


class Flow:
    """Called with a surface on its grid, it returns the fields and the residual as a Dataset."""

    def __init__(self, xp: Any, grid: Grid, depth: float, z: Any, order: int, cutoff: Any):
        (nt, nx, ny), (dt, dx, dy) = grid
        self.xp, self.z, self.order, self.cutoff = xp, z, order, cutoff
        self.basin, self.plane = Basin(nx, ny, dx, dy, depth), (nx, ny)
        self.forward, self.inverse = _scipy_ffts() if xp is np else _cupy_ffts()
        self.to_host = np.asarray if xp is np else xp.asnumpy
        self.differences = np.zeros((nt, nt))
        for at in range(nt):
            first, width = rates.window(at, nt)
            self.differences[at, first : first + width] = rates.weights(width)[at - first] / dt

        rows, columns = np.meshgrid(np.fft.fftfreq(nx), np.fft.rfftfreq(ny), indexing="ij")
        kx, ky = 2 * np.pi * rows / dx, 2 * np.pi * columns / dy
        has_x, has_y, k = abs(rows) < 0.5 - 1e-9, columns < 0.5 - 1e-9, np.hypot(kx, ky)
        rise = k * np.tanh(k * min(depth, 1e100))
        upward = [k ** (m - 1) * rise if m % 2 else k**m for m in range(order)]
        self.k, self.resolved = xp.asarray(k), xp.asarray(has_x & has_y)
        self.inverse_rise = xp.asarray(np.divide(1, rise, where=k > 0, out=0 * k))
        self.slopes = xp.asarray([[1j * kx * has_x], [1j * ky * has_y]])
        self.upward = xp.asarray(np.array(upward))[:, None, None]
        self.upward_slopes = self.upward * self.slopes
        self.rows = xp.asarray(np.rint(rows[:, 0] * nx).astype(int))

    def refined(self, spectra: Any) -> Any:
        (nx, ny), xp = self.plane, self.xp
        padded = xp.zeros((*spectra.shape[:-2], 2 * nx, ny + 1), complex)
        padded[..., self.rows, : ny // 2 + 1] = spectra
        return self.inverse(padded, (2 * nx, 2 * ny))

    def expand(self, term: Any, powers: Any, factors: Any, closing: Any) -> Any:
        """Each term, as it is found, is added to the products of all the later ones."""
        total, pending = term, None
        for left in range(self.order - 1, 0, -1):
            products = powers[:left] * self.refined(factors[:left] * term)
            pending = products if pending is None else pending[1:] + products
            coarse = self.forward(pending[0])[..., self.rows, : self.k.shape[1]]
            term = (closing * coarse).sum(0)
            total = total + term
        return total

    def on_levels(self, spectra: tuple[Any, ...], z: np.ndarray, cutoff: float) -> Any:
        """u, v and w of the first spectrum, then the others themselves: (field, t, z, x, y)."""
        xp, depth, first = self.xp, min(self.basin.depth, 1e100), spectra[0]
        k, z = xp.minimum(self.k, cutoff), xp.asarray(z)[:, None, None]
        gain = (self.k <= cutoff) / (1 + xp.exp(-2 * depth * k))
        wave, echo = gain * xp.exp(k * z), gain * xp.exp(k * -(z + 2 * depth))
        stack = xp.concatenate([self.slopes * first, xp.stack([k * first, *spectra[1:]])])
        windowed = stack[:, :, None] * (wave + echo)
        windowed[2] = stack[2, :, None] * (wave - echo)
        return self.inverse(windowed, self.plane)

    def at_heights(self, spectra: tuple[Any, ...], heights: Any, cutoff: float) -> Any:
        """As ``on_levels``, by interpolation, at heights of shape (t, z, x, y)."""
        xp, basin = self.xp, self.basin._replace(cutoff=cutoff)
        n = nodes.between(basin, float(heights.min()), float(heights.max()), nodes.HALF)
        levels, chebyshev = nodes.heights(n), nodes.chebyshev(n.size)
        flat = self.on_levels(spectra, levels, cutoff)
        flat[2] /= xp.asarray(1 + levels / basin.depth)[:, None, None]  # so that w is even too
        drop = n.top - heights
        at = xp.log1p(n.scale * drop * (1 - n.bend * drop)) / n.span
        if xp is np:
            pulls = chebyshev[1, :, None, None] / (at[:, :, None] - chebyshev[0, :, None, None])
            fields = np.einsum("tzrxy,ftrxy->ftzxy", pulls, flat) / pulls.sum(2)
        else:
            fields, flat = xp.empty((len(flat), *at.shape)), flat.reshape(*flat.shape[:3], -1)
            _barycentric()(at, flat, xp.asarray(chebyshev), n.size, at.shape[1], fields)
        fields[2] *= 1 + heights / basin.depth
        return fields

    def on_surface(self, elevation: Any, rate: Any, cutoffs: Any) -> tuple[Any, ...]:
        """The spectra of φ and of -∂φ/∂t, and the mean square of the flow through the surface."""
        xp, cutoff = self.xp, float(np.max(cutoffs))
        spectrum, rising = self.forward(xp.stack([elevation, rate]))
        potential, falling = rising * self.inverse_rise, GRAVITY * spectrum
        if self.order == 1:
            velocity = self.on_levels((potential,), np.zeros(1), cutoff)[:, :, 0]
        else:
            limits = xp.asarray(cutoffs[:, None, None]) if np.ndim(cutoffs) else cutoff
            kept, fine = self.resolved & (self.k <= limits), self.refined(spectrum * self.resolved)
            powers = xp.cumprod(fine / xp.arange(1, self.order)[:, None, None, None, None], axis=0)
            closing = self.slopes * (self.inverse_rise * kept)
            potential = self.expand(potential * kept, powers, self.upward_slopes, closing)
            velocity = self.at_heights((potential,), elevation[:, None], cutoff)[:, :, 0]

        def head() -> Any:
            values = self.forward(GRAVITY * elevation + (velocity**2).sum(0) / 2)
            return self.expand(values * kept, powers, self.upward[1:], -1.0 * kept)

        across = (velocity[:2] * self.inverse(self.slopes * spectrum, self.plane)).sum(0)
        leak = ((rate + across - velocity[2]) ** 2).mean((1, 2))
        return potential, head if self.order > 1 else lambda: falling, leak

    def best_cutoff(self, elevation: Any, rate: Any) -> float:
        reaches = self.to_host(abs(elevation).max((1, 2)))
        tried = np.unique(np.minimum(self.basin.highest, np.array(CUTOFFS) / reaches.max()))
        at = self.xp.full(len(tried), reaches.argmax())
        return tried[int(self.on_surface(elevation[at], rate[at], tried)[2].argmin())]

    def __call__(self, surface: xr.DataArray) -> xr.Dataset:
        xp, values = self.xp, np.asarray(surface.values, float)
        rises = (self.differences @ values.reshape(len(values), -1)).reshape(values.shape)
        elevation, rate, z = (
            xp.asarray(values),
            xp.asarray(rises),
            xp.asarray(self.z)[:, None, None],
        )
        cutoff = self.cutoff or (self.best_cutoff(elevation, rate) if self.order > 1 else math.inf)
        potential, falling, leak = self.on_surface(elevation, rate, cutoff)
        spectra, above = (potential, potential, falling()), elevation[:, None]
        if self.order == 1:
            stretched = xp.minimum((z - above) / (1 + above / self.basin.depth), 0)
            fields = self.at_heights(spectra, stretched, cutoff)
        else:
            fields = self.on_levels(spectra, np.minimum(self.z, values.max()), cutoff)
            fields[4] -= (fields[:3] ** 2).sum(0) / 2
        fields[4] *= DENSITY
        xp.copyto(fields, np.nan, where=z > above)
        named = zip(("u", "v", "w", "potential", "pressure"), self.to_host(fields), strict=True)
        variables: dict[str, Any] = {name: (tuple("tzxy"), field) for name, field in named}
        residual = np.sqrt(self.to_host(leak) / np.mean(rises**2))
        variables |= {"elevation": surface.variable, "residual": ("t", residual)}
        return xr.Dataset(variables, {"z": self.z, **surface.coords.variables})


def plain_wave(grid: Grid, depth: float, amplitude: float, waves: Any) -> Callable[[], Any]:
    """One cosine of the whole array."""
    kx, ky = 2 * np.pi * np.array(waves) / grid.shape[1:] / grid.steps[1:]
    omega, (t, x, y) = (
        surfaces.frequency(np.hypot(kx, ky), depth),
        np.ix_(*map(grid.axis, range(3))),
    )
    return lambda: grid.label(amplitude * np.cos(kx * x - omega * t + ky * y))


def jonswap(grid: Grid, *state: Any) -> Callable[[], Any]:
    """The same waves, by one threaded FFT of all the frames."""

    def run() -> xr.DataArray:
        live, omega, amplitudes = surfaces.components(grid, *state)
        spectra = np.zeros(grid.shape, complex)
        spectra[:, live] = amplitudes * np.exp(-1j * omega * grid.axis(0)[:, None])
        options = {"norm": "forward", "overwrite_x": True, "workers": numba.get_num_threads()}
        return grid.label(scipy.fft.ifft2(spectra, **options).real)

    return run
