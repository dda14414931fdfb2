"""The CPU back end: each thread windows and transforms a few levels while they are in cache."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
import scipy.fft

from study.gpu import blocks_for, fft
from study.gpu.maths import FLUSH_DENORMALS, prefer_wide_vectors, swap_float_mode
from study.wave import seams
from study.wave.model import Basin, folded, mode, profile

VARIANTS = ("threaded", "serial")
BATCH_BYTES = 1_400_000  # of output: it fits an L2 cache, and is worth waking a thread for
FOLDED_BYTES = 1 << 18  # in larger planes, a complex FFT in place suffers from cache conflicts
Transform = Callable[[np.ndarray, np.ndarray, int], None]  # of levels, their output, and threads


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


@numba.njit(nogil=True)
def fold(spectrum: Any, basin: Basin, modes: Any, turns: Any, bins: Any) -> None:
    """Eight reals for each bin of the half-width plane: two modes' shares, decays and echoes."""
    half = basin.ny // 2
    for row in range(basin.nx):
        for q in range(half):
            i, j, k = row * half + q, row * (half + 1) + q, row * (half + 1) + half - q
            a, b = folded(spectrum, basin, row, q, turns, (modes[0, j], modes[0, k]))
            bins[0, i], bins[1, i], bins[2, i], bins[3, i] = a.real, a.imag, b.real, b.imag
            bins[4, i], bins[5, i] = modes[1, j], modes[2, j]
            bins[6, i], bins[7, i] = modes[1, k], modes[2, k]


@numba.njit(nogil=True, error_model="numpy")
def window_folded(bins: Any, z: Any, out: Any) -> None:
    prefer_wide_vectors()
    before = swap_float_mode(FLUSH_DENORMALS)
    for level in range(len(z)):
        plane, height = out[level], z[level]
        for i in range(bins.shape[1]):
            u, v = profile(bins[4, i], bins[5, i], height), profile(bins[6, i], bins[7, i], height)
            plane[2 * i] = bins[0, i] * u + bins[2, i] * v
            plane[2 * i + 1] = bins[1, i] * u + bins[3, i] * v
    swap_float_mode(before)


@lru_cache(8)
def _turns(ny: int) -> np.ndarray:
    return fft.roots(ny).conj()


def _in_place(spectrum: np.ndarray, basin: Basin, modes: np.ndarray) -> Transform:
    """For an even ny: one complex FFT of half the width, in the output itself."""
    bins = np.empty((8, basin.nx * basin.ny // 2), modes.dtype)
    fold(spectrum.ravel(), basin, modes, _turns(basin.ny), bins)

    def transform(z: np.ndarray, out: np.ndarray, threads: int) -> None:
        window_folded(bins, z, out.reshape(len(z), -1))
        planes = out.view(spectrum.dtype)
        result = scipy.fft.ifft2(planes, norm="forward", overwrite_x=True, workers=threads)
        if not np.may_share_memory(result, planes):  # a SciPy back end need not work in place
            planes[...] = result

    return transform


def _by_half_spectra(spectrum: np.ndarray, basin: Basin, modes: np.ndarray) -> Transform:
    with np.errstate(invalid="ignore"):  # the caller reports an infinite input
        reals = (spectrum.ravel() * modes[0]).view(modes.dtype)

    def transform(z: np.ndarray, out: np.ndarray, threads: int) -> None:
        spectra = np.empty((len(z), *spectrum.shape), spectrum.dtype)
        window(reals, modes[1], modes[2], z, spectra.reshape(len(z), -1).view(modes.dtype))
        spectra = scipy.fft.ifft(spectra, axis=1, norm="forward", overwrite_x=True, workers=threads)
        np.fft.irfft(spectra, basin.ny, norm="forward", out=out)

    return transform


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process gets its own."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)


def solve(
    rate: np.ndarray, basin: Basin, z: np.ndarray, variant: str | None = None
) -> tuple[np.ndarray, float, np.ndarray]:
    """The field at each level, the input's sum, and the energies of its seams."""
    threads = 1 if variant == "serial" else numba.get_num_threads()
    spectrum = scipy.fft.rfft2(rate, workers=threads if rate.nbytes > FOLDED_BYTES else 1)
    method = _by_half_spectra if basin.ny % 2 or rate.nbytes > FOLDED_BYTES else _in_place
    transform = method(spectrum, basin, _modes(basin, rate.dtype))
    z, out = np.ascontiguousarray(z, rate.dtype), np.empty((len(z), *rate.shape), rate.dtype)
    batches = min(len(z), blocks_for(out.nbytes, BATCH_BYTES))
    batch, lanes = blocks_for(len(z), batches), min(threads, batches)
    if method is _by_half_spectra:  # each lane has a batch of scratch
        lanes = min(lanes, max(1, batches // 2))
    helping = min(threads // lanes, blocks_for(4 * batch * rate.nbytes, BATCH_BYTES))
    waiting = iter(range(0, len(z), batch))

    def work() -> None:
        for top in waiting:
            transform(z[top : top + batch], out[top : top + batch], helping)

    helpers = [_pool(os.getpid()).submit(work) for _ in range(lanes - 1)]
    try:
        energies = seams.measure(rate)
        work()
    finally:
        for _ in waiting:  # after an interrupt, leave the helpers nothing more to take
            pass
    for helper in helpers:
        helper.result()
    return out, spectrum[0, 0].real, energies
