"""The job of ``potential`` in CuPy, JAX and SciPy.

Each peer prepares whatever does not depend on the surface beforehand, and checks nothing.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import scipy.fft

from study.wave.model import Basin

Pipeline = Callable[[Any], Any]
THREADED_BINS = 1 << 14  # for fewer, waking SciPy's threads takes longer than they save


def _tables(basin: Basin) -> tuple[np.ndarray, np.ndarray]:
    """The half spectrum's wavenumbers and gains. The gain includes the inverse FFT's scale."""
    kx, ky = np.fft.fftfreq(basin.nx, basin.dx), np.fft.rfftfreq(basin.ny, basin.dy)
    k = 2 * np.pi * np.hypot(kx[:, None], ky)
    k[0, 0] = 1
    gain = -1 / (k * np.expm1(-2 * k * basin.depth) * basin.nx * basin.ny)
    gain[0, 0] = 0
    return np.minimum(k, basin.cutoff), gain * (k <= basin.cutoff)


def _window(xp: Any, basin: Basin, k: Any, gain: Any, z: Any) -> Any:
    z = z[:, None, None]
    return gain * (xp.exp(k * z) + xp.exp(-k * (z + 2 * basin.depth)))


def cupy_pipeline(basin: Basin, z: np.ndarray, tuned: bool = True) -> Pipeline:
    """One ``rfft2``, a window kernel, and a batched ``irfft2``.

    By default ``irfft2`` copies its input and scales its output. ``tuned`` spares it both.
    """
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
    options = {"norm": "forward", "overwrite_x": True} if tuned else {}
    gain *= 1 if tuned else basin.nx * basin.ny

    def run(rate: Any) -> Any:
        spectra = window(fft.rfft2(rate), k, gain, levels, depth)
        return fft.irfft2(spectra, rate.shape, **options)

    return run


def as_graph(pipeline: Pipeline, rate: Any) -> Callable[[], Any]:
    """Replay a CuPy pipeline from one fixed array into another, with no Python in between."""
    import cupy

    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream() as stream:
        pipeline(rate)  # plans and buffers must exist before the capture
        stream.synchronize()
        stream.begin_capture()
        try:
            out = pipeline(rate)
        finally:
            graph = stream.end_capture()

    def replay(_alive: object = (pipeline, rate)) -> Any:
        graph.launch(stream)
        return out

    return replay


def jax_pipeline(basin: Basin, z: np.ndarray) -> Pipeline:
    """One jitted function on the GPU, with the window of every level stored."""
    import cupy
    import jax
    import jax.numpy as jnp

    k, gain = _tables(basin)  # CuPy makes the window, as JAX would compile for each new shape
    tables = (cupy.asarray(each, z.dtype) for each in (k, gain * (basin.nx * basin.ny), z))
    window = jnp.from_dlpack(_window(cupy, basin, *tables))
    solve = jax.jit(lambda rate, window: jnp.fft.irfft2(jnp.fft.rfft2(rate) * window, rate.shape))
    return lambda rate: solve(rate, window).block_until_ready()


def scipy_pipeline(basin: Basin, z: np.ndarray) -> Pipeline:
    """SciPy's FFT on as many threads as the solver has, with the window of every level stored."""
    window = _window(np, basin, *_tables(basin), z).astype(z.dtype)
    workers = numba.get_num_threads() if window.size > THREADED_BINS else 1

    def run(rate: Any) -> Any:
        spectra = scipy.fft.rfft2(rate, workers=workers) * window
        return scipy.fft.irfft2(spectra, rate.shape, (1, 2), "forward", True, workers)

    return run
