"""Inverse FFTs of any length, by Bluestein's method, with each line kept in shared memory.

Between two products with a chirp, the transform is a convolution. That takes an FFT of 16 × 16 × r
points, at least twice the length; a product with the filter; and the inverse FFT. The spectrum is
left in scrambled order, so the two FFTs' innermost butterflies meet in registers.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, int64, uint64

from study import gpu
from study.gpu import fft
from study.gpu.jit import Kernel
from study.wave.kernels.inspection import split

RADICES = (1, 2, 3, 4, 6, 8, 12, 16)  # r
MOST_THREADS = 512  # a line takes 16·r
one, sixteen = fft.gather(1), fft.gather(16)


class Lines(NamedTuple):
    """All are int32."""

    count: Any
    length: Any
    across: Any  # lines that lie side by side, which is also a line's stride
    width: Any  # lines that a block takes
    pitch: Any  # of a line in shared memory
    radix: Any
    points: Any  # in a level, if each complex plane is to become two levels of the output; or 0


def tables(n: int, radix: int) -> np.ndarray:
    """The filter in the order that it is used, the first stage's roots, and the chirp."""
    size, j = 256 * radix, np.arange(n)
    chirp, wrapped = fft.roots(2 * n)[j * j % (2 * n)].conj(), np.zeros(size, complex)
    wrapped[j] = wrapped[-j] = chirp.conj()
    scrambled = np.fft.fft(wrapped, norm="forward").reshape(radix, 16, 16).swapaxes(0, 1)
    return np.r_[scrambled.ravel(), fft.roots(size), chirp]


@cache
def convolve(radices: tuple[int, ...]) -> Kernel:
    """The innermost stage, there and back, in whichever of these radices the line has."""
    radix, load = radices[0], fft.gather(radices[0])
    otherwise = convolve(radices[1:]) if radices[1:] else gpu.inlined(lambda *_: None)

    @gpu.inlined
    def run(size: int, tile: Any, start: int, table: Any, band: int, group: int) -> None:
        if size != radix:
            otherwise(size, tile, start, table, band, group)
            return
        while group < 16:
            here, factors = int32(start + group * radix), load(table, group * radix * 16 + band, 16)
            values = fft.multiply(fft.forward(load(tile, here, 1)), factors)
            fft.scatter(tile, here, 1, fft.inverse(values))
            group = int32(group + radix)

    return run


any_convolve = convolve(RADICES)


@gpu.inlined
def chirped(j: int, planes: Any, start: int, table: Any, lines: Lines) -> Any:
    """A line's value times the chirp, or zero beyond its end."""
    if j >= lines.length:
        return type(table[0])(0)
    (value,) = one(planes, start + int64(j) * lines.across, 0)
    return value * one(table, int32(512 * lines.radix + j), 0)[0]


@gpu.inlined
def load_padded(t: int, step: int, source: Any) -> Any:
    zero = type(source[2][0])(0)
    return (
        chirped(t, *source),
        chirped(int32(t + step), *source),
        chirped(int32(t + 2 * step), *source),
        chirped(int32(t + 3 * step), *source),
        chirped(int32(t + 4 * step), *source),
        chirped(int32(t + 5 * step), *source),
        chirped(int32(t + 6 * step), *source),
        chirped(int32(t + 7 * step), *source),
    ) + (zero, zero, zero, zero, zero, zero, zero, zero)


@gpu.inlined
def store(j: int, value: Any, out: Any, place: int, source: Any) -> None:
    planes, start, table, lines = source
    if j < lines.length:
        value *= one(table, int32(512 * lines.radix + j), 0)[0]
        if not lines.points:
            fft.scatter(planes, start + int64(j) * lines.across, 0, (value,))
            return
        out[uint64(place + j)] = value.real
        if place + lines.points < out.size:
            out[uint64(place + lines.points + j)] = value.imag


@gpu.kernel(launch_bounds=MOST_THREADS)
def transform(out: Any, planes: Any, table: Any, lines: Lines) -> None:
    """Transform some lines of the planes, in place or into the output."""
    tile, radix, step = cuda.shared.array(0, planes.dtype), lines.radix, int32(16 * lines.radix)
    # In the outer stages lanes move along memory, which runs across the lines or along them.
    line, t = split(cuda.threadIdx.x, step)
    (group, band), inner = split(t, 16), int32(line * lines.pitch)
    if lines.across > 1:
        t, line = split(cuda.threadIdx.x, lines.width)
    number = int32(cuda.blockIdx.x * lines.width + line)
    plane, column = split(min(number, lines.count - 1), lines.across)
    start = int64(plane) * lines.length * lines.across + column
    source, outer = (planes, start, table, lines), int32(line * lines.pitch + t)
    inner = int32(inner + band * (step + 1))  # an odd pitch puts the bands in different banks
    (root,), (inner_root,) = one(table, 256 * radix + t, 0), one(table, 256 * radix + 16 * group, 0)

    fft.scatter(tile, outer, step + 1, fft.twiddle(fft.forward(load_padded(t, step, source)), root))
    cuda.syncthreads()  # each stage reads what other threads wrote in the one before
    values = fft.forward(sixteen(tile, inner + group, radix))
    fft.scatter(tile, inner + group, radix, fft.twiddle(values, inner_root))
    cuda.syncthreads()
    any_convolve(radix, tile, inner, table, band, group)
    cuda.syncthreads()
    values = fft.twiddle(sixteen(tile, inner + group, radix), inner_root.conjugate())
    fft.scatter(tile, inner + group, radix, fft.inverse(values))
    cuda.syncthreads()
    values = fft.inverse(fft.twiddle(sixteen(tile, outer, step + 1), root.conjugate()))
    if number < lines.count:
        place = start + start // lines.points * lines.points if lines.points else 0
        for j in range(8):
            store(int32(t + j * step), values[j], out, place, source)
