"""cuFFT's 2-D transforms into arrays that exist already, with no copy and no scaling."""

from typing import Any

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED


def _plan(source: Array, shape: tuple[int, ...], dtype: np.dtype[Any], kind: str) -> Any:
    """Plans hold device memory, so they live in CuPy's cache, which a user can size and clear."""
    cupy = xp()
    plans = cupy.fft.config.get_plan_cache()
    key = (__name__, shape, dtype.char, cupy.cuda.get_current_stream())
    if (plan := plans.get(key)) is None:
        from cupyx.scipy.fft import get_fft_plan

        # Not the true shape: CuPy would take one with an axis of 1 for Fortran's order, and refuse.
        like = cupy.ndarray((*shape[:-2], 2, 2), dtype, source.data)
        plan = plans[key] = get_fft_plan(like, shape[-2:], (-2, -1), kind)
    return plan


def forward(plane: Array, out: Array) -> None:
    """Write the half spectrum of a real plane to the start of a contiguous array of any type."""
    if SIMULATED:
        spectrum = np.fft.rfft2(plane)
        np.ndarray(spectrum.shape, spectrum.dtype, out)[...] = spectrum
        return
    if plane.data.ptr % (2 * plane.itemsize):  # cuFFT reads pairs
        plane = plane.copy()
    _plan(plane, plane.shape, plane.dtype, "R2C").fft(plane, out, -1)


def inverse(planes: Array, shape: tuple[int, int, int], pair: np.dtype[Any]) -> None:
    """Transform in place the complex planes at the start of a contiguous array of any type."""
    if SIMULATED:
        values = np.ndarray(shape, pair, planes)
        values[...] = np.fft.ifft2(values, norm="forward")
    else:
        _plan(planes, shape, pair, "C2C").fft(planes, planes, 1)
