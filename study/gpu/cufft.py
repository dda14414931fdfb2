"""cuFFT's 2-D transforms into arrays that exist already, with no copy and no scaling."""

import math
import threading
from typing import Any

import numpy as np

from study.gpu.arrays import Array, xp
from study.gpu.jit import SIMULATED

LIGHT_BYTES, MOST_LIGHT = 4 << 20, 96  # a plan with no more scratch than this is kept here
_mine = threading.local()


def _new_plan(source: Array, shape: tuple[int, ...], dtype: np.dtype[Any], kind: str) -> Any:
    from cupyx.scipy.fft import get_fft_plan

    # Not the true shape: CuPy would take one with an axis of 1 for Fortran's order, and refuse.
    like = xp().ndarray((shape[0], 2, 2), dtype, source.data)
    return get_fft_plan(like, shape[1:], (-2, -1), kind)


def _scratch(plan: Any) -> int:
    return 0 if plan.work_area is None else plan.work_area.mem.size


def scratch_bytes(plane: tuple[int, int], pair: np.dtype[Any]) -> int:
    """What cuFFT takes for each complex plane of this shape that it transforms."""
    return 0 if SIMULATED else _scratch(_new_plan(xp().empty(4, pair), (1, *plane), pair, "C2C"))


def _plan(source: Array, shape: tuple[int, ...], dtype: np.dtype[Any], kind: str) -> Any:
    """Heavy plans live in CuPy's cache, which a user can size and clear.

    That holds only sixteen, fewer than some calls need; so each thread keeps its light ones.
    """
    cupy, light = xp(), vars(_mine).setdefault("plans", {})
    shape = (math.prod(shape[:-2]), *shape[-2:])
    key = (__name__, shape, dtype.char, kind, source.data.device_id, cupy.cuda.get_current_stream())
    if (plan := light.get(key)) is not None:
        return plan
    heavy = cupy.fft.config.get_plan_cache()
    if (plan := heavy.get(key)) is None:
        plan = _new_plan(source, shape, dtype, kind)
        (light if _scratch(plan) <= LIGHT_BYTES else heavy)[key] = plan
        if len(light) > MOST_LIGHT:
            del light[next(iter(light))]
    return plan


def forward(planes: Array, out: Array) -> None:
    """Write the half spectra of real planes to the start of a contiguous array of any type."""
    if SIMULATED:
        spectra = np.fft.rfft2(planes)
        np.ndarray(spectra.shape, spectra.dtype, out)[...] = spectra
        return
    if planes.data.ptr % (2 * planes.itemsize):  # cuFFT reads pairs
        planes = planes.copy()
    _plan(planes, planes.shape, planes.dtype, "R2C").fft(planes, out, -1)


def backward(spectra: Array, out: Array) -> None:
    """Write the real planes that have these half spectra, which may be spoilt."""
    if SIMULATED:
        out[...] = np.fft.irfft2(spectra, out.shape[-2:], norm="forward")
    else:
        _plan(spectra, out.shape, spectra.dtype, "C2R").fft(spectra, out, 1)


def inverse(planes: Array, shape: tuple[int, int, int], pair: np.dtype[Any]) -> None:
    """Transform in place the complex planes at the start of a contiguous array of any type."""
    if SIMULATED:
        values = np.ndarray(shape, pair, planes)
        values[...] = np.fft.ifft2(values, norm="forward")
    else:
        _plan(planes, shape, pair, "C2C").fft(planes, planes, 1)
