"""Lays the modes out for the fused kernel, in the launch that inspects the input."""

from typing import Any

from numba import cuda

from study import gpu
from study.gpu import fft
from study.wave.kernels import inspection
from study.wave.kernels.inspection import split
from study.wave.model import Basin, folded, mode

THREADS = 256


@gpu.inlined
def pack(i: int, spectrum: Any, basin: Basin, tiles: Any, modes: Any) -> None:
    """Lay the bins out tile by tile, in the scrambled order that the butterflies undo."""
    half, (order, roots, rows, columns), pair = basin.ny // 2, tiles, type(modes[0])
    band, inside = split(i, rows * half)
    across, inside = split(inside, rows * columns)
    down, along = split(inside, columns)
    row, q = order[band * rows + down], order[basin.nx + across * columns + along]
    gain, decay, echo = mode(basin, row, q)
    gain2, decay2, echo2 = mode(basin, row, half - q)
    a, b = folded(spectrum, basin, row, q, roots, (gain, gain2))
    shape_a, shape_b = pair(complex(decay, echo)), pair(complex(decay2, echo2))
    fft.scatter(modes, i, modes.size >> 2, (pair(a), pair(b), shape_a, shape_b))


@gpu.kernel(launch_bounds=(THREADS, 4))
def prepare(surface: Any, spectrum: Any, modes: Any, basin: Basin, tiles: Any, seams: Any) -> None:
    """Transforms that need no packed modes launch only the inspection's blocks."""
    i = cuda.grid(1) - inspection.BLOCKS * THREADS
    if cuda.grid(1) == THREADS - 1:
        inspection.report_sum(spectrum[0].real, seams)
    if i < 0:
        inspection.inspect(cuda.blockIdx.x, surface, basin, seams)
    elif i < modes.size >> 2:
        pack(i, spectrum, basin, tiles, modes)
