"""Writes each level's half spectrum to memory, for cuFFT to transform."""

from functools import cache
from typing import Any

from numba import cuda

from study.gpu import fft
from study.gpu.jit import Kernel
from study.wave.model import Basin, mode, profile

LEVELS = 16  # for each thread, which works out its mode once for all of them
one = fft.gather(1)


@cache
def window(real: type, pair: type) -> Kernel:
    @cuda.jit
    def run(spectrum: Any, z: Any, basin: Basin, out: Any) -> None:
        columns = basin.ny // 2 + 1
        group, i = divmod(cuda.grid(1), spectrum.size)  # bins are contiguous
        gain, decay, echo = mode(basin, i // columns, i % columns)
        (value,) = one(spectrum, i, 0)
        x, y = real(value.real * gain), real(value.imag * gain)
        for level in range(group * LEVELS, min(z.size, (group + 1) * LEVELS)):
            w = profile(real(decay), real(echo), z[level])
            fft.scatter(out, level * spectrum.size + i, 0, (pair(complex(x * w, y * w)),))

    return run
