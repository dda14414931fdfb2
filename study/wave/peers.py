"""The same job in CuPy, JAX and SciPy.

Each peer prepares whatever does not depend on the surface beforehand, and checks nothing.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import scipy.fft

from study.wave.model import Basin

Pipeline = Callable[[Any], Any]


def _tables(basin: Basin) -> tuple[np.ndarray, np.ndarray]:
    """The half spectrum's wavenumbers and gains. The gain includes the inverse FFT's scale."""
    kx, ky = np.fft.fftfreq(basin.nx, basin.dx), np.fft.rfftfreq(basin.ny, basin.dy)
    k = 2 * np.pi * np.hypot(kx[:, None], ky)
    k[0, 0] = 1
    gain = -1 / (k * np.expm1(-2 * k * basin.depth) * basin.nx * basin.ny)
    gain[0, 0] = 0
    return k, gain


def _window(xp: Any, basin: Basin, k: Any, gain: Any, z: Any) -> Any:
    z = z[:, None, None]
    return gain * (xp.exp(k * z) + xp.exp(-k * (z + 2 * basin.depth)))


def cupy_pipeline(basin: Basin, z: np.ndarray) -> Pipeline:
    """One ``rfft2``, a window kernel, and a batched ``irfft2`` that neither copies nor scales."""
    import cupy
    from cupyx.scipy import fft

    k, gain, levels = (cupy.asarray(a, z.dtype) for a in (*_tables(basin), z[:, None, None]))
    window = cupy.ElementwiseKernel(
        "C spectrum, T k, T gain, T z, T depth",
        "C out",
        "out = spectrum * (gain * (exp(k * z) + exp(-k * (z + 2 * depth))))",
        "wave_window",
    )
    depth = z.dtype.type(basin.depth)

    def run(rate: Any) -> Any:
        spectra = window(fft.rfft2(rate), k, gain, levels, depth)
        return fft.irfft2(spectra, rate.shape, norm="forward", overwrite_x=True)

    return run


def jax_pipeline(basin: Basin, z: np.ndarray, device: Any) -> Pipeline:
    """One jitted function, with the window of every level stored."""
    import jax
    import jax.numpy as jnp

    k, gain, levels = (jax.device_put(a.astype(z.dtype), device) for a in (*_tables(basin), z))
    window = jax.jit(lambda *a: _window(jnp, basin, *a))(k, gain * (basin.nx * basin.ny), levels)
    solve = jax.jit(lambda rate, window: jnp.fft.irfft2(jnp.fft.rfft2(rate) * window, rate.shape))
    return lambda rate: solve(rate, window).block_until_ready()


def scipy_pipeline(basin: Basin, z: np.ndarray) -> Pipeline:
    """SciPy's FFT on as many threads as the solver has, with the window of every level stored."""
    window, workers = (
        _window(np, basin, *_tables(basin), z).astype(z.dtype),
        numba.get_num_threads(),
    )

    def run(rate: Any) -> Any:
        spectra = scipy.fft.rfft2(rate, workers=workers) * window
        return scipy.fft.irfft2(spectra, rate.shape, (1, 2), "forward", True, workers)

    return run
