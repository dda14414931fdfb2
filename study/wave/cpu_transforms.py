"""The CPU's ways from a surface to some levels: by SciPy's FFT, or by products of matrices."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
import scipy.fft
from numba import uint64

from study.gpu import fft
from study.gpu.cpu.crew import share
from study.gpu.cpu.threads import claim
from study.gpu.maths import FLUSH_DENORMALS, prefer_wide_vectors, swap_float_mode
from study.wave import tiling
from study.wave.model import Basin, folded, mode, profile

SERIAL_PRODUCT = 1 << 18  # multiplications, for which BLAS starts no threads of its own
FOLDED_BYTES = 1 << 18  # in larger planes, a complex FFT in place suffers from cache conflicts,
CONFLICT_BYTES = 256  # if a row is a multiple of this
# Both take levels, their output, and threads. A transform returns the surface's sum.
Inverse = Callable[[np.ndarray, np.ndarray, int], None]
Transform = Callable[[np.ndarray, np.ndarray, int], float]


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


@numba.njit(nogil=True)
def pair_up(spectra: Any, planes: Any) -> None:
    """Two levels' half spectra become one full one, with the second as its imaginary part."""
    count, nx, ny = planes.shape
    for plane in range(count):
        for row in range(nx):
            first, second = spectra[2 * plane, row], spectra[2 * plane + 1, row]
            here, opposite = planes[plane, row], planes[plane, -row, ::-1]
            for q in range(ny // 2 + 1):
                here[q] = complex(first[q].real - second[q].imag, first[q].imag + second[q].real)
            for q in range(ny // 2):
                a, b = first[q + 1], second[q + 1]
                opposite[q] = complex(a.real + b.imag, b.real - a.imag)


@lru_cache(8)
def _turns(ny: int) -> np.ndarray:
    return fft.roots(ny).conj()


def _in_place(spectrum: np.ndarray, basin: Basin, modes: np.ndarray) -> Inverse:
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


def _by_half_spectra(spectrum: np.ndarray, basin: Basin, modes: np.ndarray) -> Inverse:
    """Where ny has a large prime factor a real FFT costs as much as a complex one of two levels."""
    pairs = basin.ny % 2 == 1 and tiling.radices(basin.ny) is None
    reals = (spectrum.ravel() * modes[0]).view(modes.dtype)

    def transform(z: np.ndarray, out: np.ndarray, threads: int) -> None:
        options = {"norm": "forward", "overwrite_x": True, "workers": threads}
        spectra = np.empty((len(z), *spectrum.shape), spectrum.dtype)
        window(reals, modes[1], modes[2], z, spectra.reshape(len(z), -1).view(modes.dtype))
        paired = 2 * (len(z) // 2) * pairs
        if paired:
            planes = out[:paired].reshape(-1).view(spectrum.dtype).reshape(-1, *out.shape[1:])
            pair_up(spectra, planes)
            spare = spectra.ravel()[: planes.size].reshape(planes.shape)
            spare[...] = scipy.fft.ifft2(planes, **options)
            out[0:paired:2], out[1:paired:2] = spare.real, spare.imag
        if paired < len(z):
            spectra = scipy.fft.ifft(spectra[paired:], axis=1, **options)
            if threads == 1:
                np.fft.irfft(spectra, basin.ny, norm="forward", out=out[paired:])
            else:
                out[paired:] = scipy.fft.irfft(spectra, basin.ny, **options)

    return transform


def _hartley(n: int, dtype: Any) -> np.ndarray:
    roots = fft.roots(n)[np.outer(np.arange(n), np.arange(n)) % n]
    return (roots.real - roots.imag).astype(dtype)


@lru_cache(4)
def _product_tables(basin: Basin, dtype: Any) -> tuple[np.ndarray, ...]:
    """The two matrices; and the modes of the rows kx ≥ 0, for every ky."""
    nx, ny = basin[:2]
    columns = np.minimum(np.arange(ny), ny - np.arange(ny))
    modes = _modes(basin, dtype).reshape(3, nx, -1)[:, : nx // 2 + 1].take(columns, 2)
    return _hartley(nx, dtype), _hartley(ny, dtype), modes.reshape(3, -1)


@numba.njit(nogil=True)
def both_sides(plane: Any, left: Any, right: Any, spare: Any, out: Any) -> None:
    """Hartley's transform along x and y, a few rows at a time."""
    step = max(1, SERIAL_PRODUCT // (len(right) * max(len(left), len(right))))
    for top in range(0, len(left), step):
        np.dot(left[top : top + step], plane, spare[top : top + step])
        np.dot(spare[top : top + step], right, out[top : top + step])


@numba.njit(nogil=True, error_model="numpy")
def multiply_out(counter: Any, rate: Any, tables: Any, z: Any, out: Any, total: Any) -> None:
    """Write the levels, and the surface's sum. Rows kx and -kx have the same window."""
    prefer_wide_vectors()
    (left, right, modes), (nx, ny) = tables, rate.shape
    work, weights = np.empty((3, nx, ny), rate.dtype), np.empty(modes.shape[1], rate.dtype)
    spectrum, windowed, spare = work[0], work[1], work[2]
    both_sides(rate, left, right, spare, spectrum)
    before, level = swap_float_mode(FLUSH_DENORMALS), claim(counter)
    while level < len(z):
        height = z[level]
        for i in range(len(weights)):
            weights[i] = modes[0, i] * profile(modes[1, i], modes[2, i], height)
        for row in range(nx):
            first = min(row, nx - row) * ny
            for q in range(ny):
                windowed[row, q] = spectrum[row, q] * weights[uint64(first + q)]
        both_sides(windowed, left, right, spare, out[level])
        level = claim(counter)
    swap_float_mode(before)
    total[0] = spectrum[0, 0]


def by_products(rate: np.ndarray, basin: Basin, _threads: int) -> Transform:
    """For short sides. The window is even in kx and in ky, so a real transform serves."""
    tables, total = _product_tables(basin, rate.dtype), np.empty(1)

    def transform(z: np.ndarray, out: np.ndarray, threads: int) -> float:
        share(multiply_out, threads, rate, tables, z, out, total)
        return total.item()

    return transform


def by_fft(rate: np.ndarray, basin: Basin, threads: int) -> Transform:
    """For any sides."""
    spectrum = scipy.fft.rfft2(rate, workers=threads)
    total = spectrum[0, 0].real
    if not math.isfinite(total):
        return lambda *_: total
    conflicts = rate.nbytes > FOLDED_BYTES and basin.ny * rate.itemsize % CONFLICT_BYTES == 0
    method = _by_half_spectra if basin.ny % 2 or conflicts else _in_place
    inverse = method(spectrum, basin, _modes(basin, rate.dtype))

    def transform(z: np.ndarray, out: np.ndarray, threads: int) -> float:
        inverse(z, out, threads)
        return total

    return transform
