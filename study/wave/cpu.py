"""The CPU back end: each thread windows and transforms a few levels while they are in cache."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
import scipy.fft

from study.gpu import blocks_for
from study.gpu.maths import FLUSH_DENORMALS, prefer_wide_vectors, swap_float_mode
from study.wave import seams
from study.wave.model import Basin, mode, profile

VARIANTS = ("threaded", "serial")
BATCH_BYTES = 400_000  # of spectra, which should fit one core's L2 cache


@numba.njit(nogil=True, error_model="numpy")
def fill_modes(basin: Basin, modes: Any) -> None:
    columns = basin.ny // 2 + 1
    for row in range(basin.nx):
        for column in range(columns):
            i = row * columns + column
            modes[0, i], modes[1, i], modes[2, i] = mode(basin, row, column)


@lru_cache(2)
def _modes(basin: Basin, dtype: Any) -> np.ndarray:
    modes = np.empty((3, basin.nx * (basin.ny // 2 + 1)), dtype)
    fill_modes(basin, modes)
    return modes


@numba.njit(nogil=True, error_model="numpy")
def window(spectrum: Any, decay: Any, echo: Any, z: Any, out: Any) -> None:
    """Complex values come as pairs of reals, which the compiler vectorises."""
    prefer_wide_vectors()
    before = swap_float_mode(FLUSH_DENORMALS)
    for level in range(len(z)):
        plane, height = out[level], z[level]
        for i in range(len(decay)):
            w = profile(decay[i], echo[i], height)
            plane[2 * i], plane[2 * i + 1] = w * spectrum[2 * i], w * spectrum[2 * i + 1]
    swap_float_mode(before)


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process gets its own."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)


def solve(
    rate: np.ndarray, basin: Basin, z: np.ndarray, variant: str | None = None
) -> tuple[np.ndarray, float, np.ndarray]:
    """The field at each level, the input's sum, and the energies of its seams."""
    threads = 1 if variant == "serial" else numba.get_num_threads()
    gain, decay, echo = _modes(basin, rate.dtype)
    spectrum = scipy.fft.rfft2(rate, workers=threads if rate.nbytes > BATCH_BYTES else 1)
    total, z = spectrum[0, 0].real, z.astype(rate.dtype, copy=False)
    with np.errstate(invalid="ignore"):  # the caller reports an infinite input
        spectrum *= gain.reshape(spectrum.shape)
    reals, out = spectrum.ravel().view(rate.dtype), np.empty((len(z), *rate.shape), rate.dtype)
    batch = max(1, BATCH_BYTES // spectrum.nbytes)
    tops = range(0, len(z), batch)
    lanes = min(threads, len(tops), max(1, len(z) // 2))  # each has a batch of scratch
    waiting = iter(tops)

    def work() -> None:
        scratch = np.empty((min(batch, len(z)), *spectrum.shape), spectrum.dtype)
        for top in waiting:
            levels = z[top : top + batch]
            spectra = scratch[: len(levels)]
            window(reals, decay, echo, levels, spectra.reshape(len(levels), -1).view(rate.dtype))
            spectra = scipy.fft.ifft(
                spectra, axis=1, norm="forward", overwrite_x=True, workers=threads // lanes
            )
            np.fft.irfft(spectra, basin.ny, norm="forward", out=out[top : top + batch])

    helpers = [_pool(os.getpid()).submit(work) for _ in range(lanes - 1)]
    try:
        energies = seams.measure(rate)
        work()
    finally:
        for _ in waiting:  # after an interrupt, leave the helpers nothing more to take
            pass
    for helper in helpers:
        helper.result()
    return out, total, energies
