"""Sea surfaces to try the solvers on. Each is periodic, with dimensions (t, x, y)."""

from typing import Any

import numpy as np
import scipy.fft
import xarray as xr

from study import checks, gpu
from study.wave.model import GRAVITY
from study.wave.solver import check_depth, check_spacing


def frequency(k: Any, depth: float) -> Any:
    """ω = √(g k tanh kh), in radians a second, for k > 0."""
    return np.sqrt(GRAVITY * k * np.tanh(k * depth))


def _blank(shape: Any, spacing: Any, dt: float) -> xr.DataArray:
    if np.shape(shape) != (3,):
        raise ValueError(f"shape must be (nt, nx, ny), not {shape!r}")
    nt, nx, ny = (checks.integer("shape", n, 1) for n in shape)
    steps = checks.real("dt", dt, above=0), *check_spacing(spacing)
    gpu.require_memory(8 * (nt + 16) * nx * ny, "cpu")
    axes = zip("txy", (nt, nx, ny), steps, "smm", strict=True)
    coords = {name: (name, step * np.arange(n), {"units": unit}) for name, n, step, unit in axes}
    attrs = {"units": "m", "long_name": "surface elevation"}
    return xr.DataArray(np.empty((nt, nx, ny)), coords, tuple("txy"), "elevation", attrs)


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
    surface, (dx, dy) = _blank(shape, spacing, dt), check_spacing(spacing)
    amplitude, depth, (_, nx, ny) = checks.real("amplitude", amplitude), check_depth(depth), shape
    counts = checks.array("waves", waves, ndim=1, kinds="iu")
    if counts.shape != (2,) or not counts.any() or (2 * abs(counts) >= (nx, ny)).any():
        raise ValueError(f"waves must be two counts, not both 0, each under half the grid: {waves}")
    kx, ky = 2 * np.pi * counts / (nx * dx, ny * dy)
    omega = frequency(np.hypot(kx, ky), depth) if omega is None else checks.real("omega", omega)
    phase = kx * surface.x.values[:, None] + ky * surface.y.values
    for frame, turned in zip(surface.values, omega * surface.t.values, strict=True):
        frame[:] = np.cos(phase) * np.cos(turned) if standing else np.cos(phase - turned)
        frame *= amplitude
    return surface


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
    surface, (dx, dy) = _blank(shape, spacing, dt), check_spacing(spacing)
    depth, (_, nx, ny) = check_depth(depth), shape
    height = checks.real("significant_height", significant_height, above=0)
    peak = 2 * np.pi / checks.real("peak_period", peak_period, above=0)
    kx, ky = 2 * np.pi * np.array(np.meshgrid(*map(np.fft.fftfreq, (nx, ny)), indexing="ij"))
    below_nyquist = np.hypot(kx, ky) < np.pi * (1 - 1e-9)
    heading = np.radians(checks.real("direction", direction))
    ahead, k = kx / dx * np.cos(heading) + ky / dy * np.sin(heading), np.hypot(kx / dx, ky / dy)
    live = below_nyquist & (ahead > 1e-9 * k)
    k, omega = k[live], frequency(k[live], depth)
    if not (live.any() and omega.min() < peak < omega.max()):
        raise ValueError(
            f"peak_period = {peak_period:g} is not among the waves that the grid holds"
        )

    width = np.where(omega < peak, 0.07, 0.09) * peak
    boost = checks.real("gamma", gamma, least=1) ** np.exp(-0.5 * ((omega - peak) / width) ** 2)
    energy = omega**-5 * np.exp(-1.25 * (peak / omega) ** 4) * boost
    energy *= (ahead[live] / k) ** checks.real("spreading", spreading, least=0)
    group_speed = (frequency(k * (1 + 1e-6), depth) - omega) / (1e-6 * k)
    energy *= group_speed / (k if min(nx, ny) > 1 else 1)  # from dω dθ to dkx dky
    random = np.random.default_rng(None if seed is None else checks.integer("seed", seed, 0))
    phases = np.exp(2j * np.pi * random.random(len(k)))
    amplitudes = height / 4 * np.sqrt(2 * energy / energy.sum()) * phases
    spectrum = np.zeros((nx, ny), complex)
    for frame, t in zip(surface.values, surface.t.values, strict=True):
        spectrum[live] = amplitudes * np.exp(-1j * omega * t)
        frame[:] = scipy.fft.ifft2(spectrum, norm="forward").real
    return surface
