"""cuFFT's real 2-D transforms into arrays that exist already, with no copy and no scaling."""

from typing import Any

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED


def _plan(source: Array, shape: tuple[int, ...], kind: str) -> Any:
    """Plans hold device memory, so they live in CuPy's cache, which a user can size and clear."""
    cupy = xp()
    plans = cupy.fft.config.get_plan_cache()
    key = (__name__, shape, source.dtype.char, cupy.cuda.get_current_stream())
    if (plan := plans.get(key)) is None:
        from cupyx.scipy.fft import get_fft_plan

        # CuPy refuses shapes with an axis of one, which it takes for Fortran's order.
        like = cupy.ndarray((*source.shape[:-2], 2, 2), source.dtype, source.data)
        plan = plans[key] = get_fft_plan(like, shape[-2:], (-2, -1), kind)
    return plan


def forward(plane: Array, out: Array) -> None:
    """Write the half spectrum of a real plane to the start of a 1-D complex array."""
    if SIMULATED:
        spectrum = np.fft.rfft2(plane)
        out[: spectrum.size] = spectrum.ravel()
        return
    if plane.data.ptr % out.itemsize:  # cuFFT reads pairs
        plane = plane.copy()
    _plan(plane, plane.shape, "R2C").fft(plane, out, -1)


def inverse(spectra: Array, out: Array) -> None:
    """Turn half spectra, which are destroyed, into planes aligned as complex numbers are."""
    if SIMULATED:
        out[...] = np.fft.irfft2(spectra, out.shape[-2:], norm="forward")
    else:
        _plan(spectra, out.shape, "C2R").fft(spectra, out, 1)
