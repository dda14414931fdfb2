"""Writes windowed spectra to memory, for cuFFT or the chirp kernel to transform.

Real transforms would take extra passes to pack and unpack, so these are complex ones: a plane's
odd columns, or the next level if ny is odd, ride along as the imaginary part.
"""

from typing import Any

from numba import cuda

from study.gpu import fft
from study.wave.model import Basin, folded, mix, mode, profile

THREADS = 128
one = fft.gather(1)


@cuda.jit
def paired_columns(spectrum: Any, out: Any, z: Any, basin: Basin, roots: Any, each: int) -> None:
    """Rows kx and -kx have the same window, so a thread takes a bin from each, for some levels."""
    half, real, pair = basin.ny // 2, type(z[0]), type(spectrum[0])
    group, i = divmod(cuda.grid(1), (basin.nx // 2 + 1) * half)  # bins are contiguous
    row, q = divmod(i, half)
    mirrored = basin.nx - row if row else 0
    gain, decay, echo = mode(basin, row, q)
    gain2, decay2, echo2 = mode(basin, row, half - q)
    a, b = folded(spectrum, basin, row, q, roots, (gain, gain2))
    c, d = folded(spectrum, basin, mirrored, q, roots, (gain, gain2))
    for level in range(group * each, min(z.size, (group + 1) * each)):
        u = profile(real(decay), real(echo), z[level])
        v = profile(real(decay2), real(echo2), z[level])
        values = mix(pair(a), u, pair(b), v), mix(pair(c), u, pair(d), v)
        fft.scatter(out, level * basin.nx * half + i, (mirrored - row) * half, values)


@cuda.jit
def paired_levels(spectrum: Any, out: Any, z: Any, basin: Basin, _roots: Any, each: int) -> None:
    """Bins (kx, ky) and (-kx, -ky) are conjugates, so a thread takes both. ``each`` is even."""
    real, pair = type(z[0]), type(spectrum[0])
    group, i = divmod(cuda.grid(1), spectrum.size)  # bins are contiguous
    row, q = divmod(i, basin.ny // 2 + 1)
    here, opposite = row * basin.ny + q, (basin.nx - row if row else 0) * basin.ny + basin.ny - q
    gain, decay, echo = mode(basin, row, q)
    value = one(spectrum, i, 0)[0] * gain
    a, b = pair(value), pair(1j * value)
    c, d = pair(value.conjugate()), pair(1j * value.conjugate())
    for level in range(group * each, min(z.size, (group + 1) * each), 2):
        u = profile(real(decay), real(echo), z[level])
        v = profile(real(decay), real(echo), z[min(level + 1, z.size - 1)])
        plane = level // 2 * basin.nx * basin.ny
        fft.scatter(out, plane + here, 0, (mix(a, u, b, v),))
        if q:  # column 0 holds its own conjugates
            fft.scatter(out, plane + opposite, 0, (mix(c, u, d, v),))


@cuda.jit
def split_levels(planes: Any, out: Any, points: int) -> None:
    """Each complex plane of so many points becomes two levels."""
    i = cuda.grid(1)
    if i < planes.size:
        (value,) = one(planes, i, 0)
        first = i + i // points * points
        out[first] = value.real
        if first + points < out.size:
            out[first + points] = value.imag
