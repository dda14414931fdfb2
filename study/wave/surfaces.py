"""Sea surfaces to try the solvers on. Each is periodic, with dimensions (t, x, y)."""

from typing import Any, NamedTuple

import numba
import numpy as np
import scipy.fft
import xarray as xr

from study import checks, gpu
from study.wave.model import GRAVITY
from study.wave.solver import check_depth, check_spacing

LONGEST_RUN, RUN_BYTES = 32, 1 << 20  # of frames that are transformed together


class Form(NamedTuple):
    """The shape of a JONSWAP spectrum."""

    gamma: float = 3.3
    direction: float = 0.0
    spreading: float = 8.0


def frequency(k: Any, depth: float) -> Any:
    """ω = √(g k tanh kh), in radians a second, for k > 0."""
    return np.sqrt(GRAVITY * k * np.tanh(k * depth))


class Grid(NamedTuple):
    """The counts and the steps along t, x and y."""

    shape: tuple[int, int, int]
    steps: tuple[float, float, float]

    def axis(self, which: int) -> np.ndarray:
        return self.steps[which] * np.arange(self.shape[which])

    def label(self, values: np.ndarray) -> xr.DataArray:
        coords = {k: (k, self.axis(i), {"units": "smm"[i]}) for i, k in enumerate("txy")}
        attrs = {"units": "m", "long_name": "surface elevation"}
        return xr.DataArray(values, coords, tuple("txy"), "elevation", attrs)


def _grid(shape: Any, spacing: Any, dt: float) -> Grid:
    if np.shape(shape) != (3,):
        raise ValueError(f"shape must be (nt, nx, ny), not {shape!r}")
    nt, nx, ny = (checks.integer("shape", n, 1) for n in shape)
    steps = checks.real("dt", dt, above=0), *check_spacing(spacing)
    gpu.require_memory(8 * (nt + 16) * nx * ny, "cpu")
    return Grid((nt, nx, ny), steps)


def plain_wave(
    shape: tuple[int, int, int],
    *,
    spacing: Any,
    dt: float,
    depth: float,
    amplitude: float,
    waves: tuple[int, int] = (1, 0),
    standing: bool = False,
    omega: float | None = None,
) -> xr.DataArray:
    """a·cos(k·x - ωt), or a·cos(k·x)·cos(ωt) if it is ``standing``.

    ``waves`` counts the wavelengths across the box along x and y. ``omega`` replaces the frequency
    that the dispersion relation gives.
    """
    grid, amplitude = _grid(shape, spacing, dt), checks.real("amplitude", amplitude)
    depth, ((_, nx, ny), (_, dx, dy)) = check_depth(depth), grid
    counts = checks.array("waves", waves, ndim=1, kinds="iu")
    if counts.shape != (2,) or not counts.any() or (2 * abs(counts) >= (nx, ny)).any():
        raise ValueError(f"waves must be two counts, not both 0, each under half the grid: {waves}")
    kx, ky = 2 * np.pi * counts / (nx * dx, ny * dy)
    omega = frequency(np.hypot(kx, ky), depth) if omega is None else checks.real("omega", omega)
    # The real part of a product of three factors, so that no point needs a cosine of its own.
    in_time = amplitude * np.exp(-1j * omega * grid.axis(0))
    lines = np.outer(in_time.real if standing else in_time, np.exp(1j * kx * grid.axis(1)))
    across = np.array([np.cos(ky * grid.axis(2)), -np.sin(ky * grid.axis(2))])
    return grid.label(lines.view(float).reshape(-1, nx, 2) @ across)


def components(
    grid: Grid, depth: float, height: float, period: float, form: Form, seed: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which bins of the full spectrum hold a wave; their frequencies; their complex amplitudes."""
    (_, nx, ny), (_, dx, dy) = grid
    peak, heading = 2 * np.pi / period, np.radians(form.direction)
    kx, ky = 2 * np.pi * np.fft.fftfreq(nx)[:, None], 2 * np.pi * np.fft.fftfreq(ny)
    below_nyquist = np.hypot(kx, ky) < np.pi * (1 - 1e-9)
    ahead, k = kx / dx * np.cos(heading) + ky / dy * np.sin(heading), np.hypot(kx / dx, ky / dy)
    live = below_nyquist & (ahead > 1e-9 * k)
    k, omega = k[live], frequency(k[live], depth)
    if not (live.any() and omega.min() < peak < omega.max()):
        raise ValueError(f"peak_period = {period:g} is not among the waves that the grid holds")

    width = np.where(omega < peak, 0.07, 0.09) * peak
    boost = form.gamma ** np.exp(-0.5 * ((omega - peak) / width) ** 2)
    energy = omega**-5 * np.exp(-1.25 * (peak / omega) ** 4) * boost
    energy *= (ahead[live] / k) ** form.spreading
    group_speed = (frequency(k * (1 + 1e-6), depth) - omega) / (1e-6 * k)
    energy *= group_speed / (k if min(nx, ny) > 1 else 1)  # from dω dθ to dkx dky
    phases = np.exp(2j * np.pi * np.random.default_rng(seed).random(len(k)))
    return live, omega, height / 4 * np.sqrt(2 * energy / energy.sum()) * phases


def _frames(grid: Grid, live: np.ndarray, omega: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """Each wave, or its conjugate, has a bin of the half spectrum; so the FFTs are real ones."""
    (nt, nx, ny), dt = grid.shape, grid.steps[0]
    start, speed = np.zeros((nx, ny), complex), np.zeros((nx, ny))
    start[live], speed[live] = amplitudes / 2, -omega
    opposite = np.ix_(-np.arange(nx), -np.arange(ny // 2 + 1))
    start = start[:, : ny // 2 + 1] + start[opposite].conj()
    speed = speed[:, : ny // 2 + 1] - speed[opposite]
    values, step = np.empty(grid.shape), np.exp(1j * dt * speed)
    run = min(nt, LONGEST_RUN, max(2, RUN_BYTES // start.nbytes))
    turns = np.ones((run, *start.shape), complex)
    for i in range(1, run):
        np.multiply(turns[i - 1], step, out=turns[i])
    leap, workers = turns[-1] * step, numba.get_num_threads() if values.nbytes > RUN_BYTES else 1
    for first in range(0, nt, run):
        spectra = turns[: nt - first] * start
        spectra = scipy.fft.ifft(spectra, axis=1, norm="forward", overwrite_x=True, workers=workers)
        np.fft.irfft(spectra, ny, norm="forward", out=values[first : first + run])
        start *= leap
    return values


def jonswap(
    shape: tuple[int, int, int],
    *,
    spacing: Any,
    dt: float,
    depth: float,
    significant_height: float,
    peak_period: float,
    gamma: float = 3.3,
    direction: float = 0.0,
    spreading: float = 8.0,
    seed: int | None = None,
) -> xr.DataArray:
    """A linear random sea with the JONSWAP spectrum (Hasselmann and others, 1973).

    Waves travel within 90° of ``direction``, in degrees from x towards y, with energy in
    proportion to the cosine to the power ``spreading``. Only the phases are random, and no two
    waves oppose each other, so four standard deviations of every frame are the height asked for.
    """
    grid, depth = _grid(shape, spacing, dt), check_depth(depth)
    height = checks.real("significant_height", significant_height, above=0)
    period = checks.real("peak_period", peak_period, above=0)
    form = Form(
        checks.real("gamma", gamma, least=1),
        checks.real("direction", direction),
        checks.real("spreading", spreading, least=0),
    )
    seed = None if seed is None else checks.integer("seed", seed, 0)
    return grid.label(_frames(grid, *components(grid, depth, height, period, form, seed)))
