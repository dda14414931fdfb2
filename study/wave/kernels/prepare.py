"""Three small jobs in one launch: inspect the input, fetch the levels, and pack the modes."""

from functools import cache
from typing import Any

from numba import cuda, float64, int32, uint32

from study import gpu
from study.gpu import fft
from study.gpu.jit import Kernel
from study.gpu.warp import WARP, warp_sum
from study.wave.model import Basin, folded, mode
from study.wave.seams import CENTRES, squares

THREADS = 128
WARPS = THREADS // WARP
INSPECTORS = 2 * CENTRES * THREADS  # threads: a block for each axis and centre


@gpu.inlined
def inspect(surface: Any, spectrum: Any, basin: Basin, seams: Any) -> None:
    """Report the seams' energies, then the surface's sum, which any NaN or infinity spoils."""
    (cells, weights, report), thread = seams, cuda.threadIdx.x
    axis, centre = divmod(cuda.blockIdx.x, CENTRES)
    stencil, parts = (cells[axis, centre], weights[axis]), cuda.shared.array((3, WARPS), float64)
    sums = squares(surface, (basin.nx, basin.ny), axis, stencil, thread, THREADS)
    totals = warp_sum(sums[0]), warp_sum(sums[1]), warp_sum(sums[2])
    if thread % WARP == 0:
        parts[0, thread // WARP], parts[1, thread // WARP], parts[2, thread // WARP] = totals
    cuda.syncthreads()
    if thread < 3:
        total = 0.0
        for warp in range(WARPS):
            total += parts[thread, warp]
        report[(3 * axis + thread) * CENTRES + centre] = total
    if cuda.grid(1) == THREADS - 1:
        report[report.size - 1] = spectrum[0].real


@gpu.inlined
def split(index: int, length: int) -> tuple[int, int]:
    """``divmod`` in 32 bits."""
    quotient = int32(uint32(index) // uint32(length))
    return quotient, int32(index - quotient * length)


@gpu.inlined
def mix(a: Any, u: Any, b: Any, v: Any) -> Any:
    """a·u + b·v for real u and v, which Numba would first make complex."""
    return complex(a.real * u + b.real * v, a.imag * u + b.imag * v)


@cache
def prepare(pair: type) -> Kernel:
    @gpu.inlined
    def pack(i: int, spectrum: Any, basin: Basin, tiles: Any, modes: Any) -> None:
        """Lay the bins out tile by tile, in the scrambled order that the butterflies undo."""
        half, (order, roots, rows, columns) = basin.ny // 2, tiles
        band, inside = split(i, rows * half)
        across, inside = split(inside, rows * columns)
        down, along = split(inside, columns)
        row, q = order[band * rows + down], order[basin.nx + across * columns + along]
        gain, decay, echo = mode(basin, row, q)
        gain2, decay2, echo2 = mode(basin, row, half - q)
        a, b = folded(spectrum, basin, row, q, roots, (gain, gain2))
        shape_a, shape_b = pair(complex(decay, echo)), pair(complex(decay2, echo2))
        fft.scatter(modes, i, modes.size >> 2, (pair(a), pair(b), shape_a, shape_b))

    @gpu.kernel(launch_bounds=(THREADS, 8))
    def run(
        surface: Any, spectrum: Any, modes: Any, basin: Basin, seams: Any, z: Any, tiles: Any
    ) -> None:
        i, (on_host, on_device) = cuda.grid(1), z
        if cuda.blockIdx.x < 2 * CENTRES:
            inspect(surface, spectrum, basin, seams)
        elif i < INSPECTORS + on_host.size:
            on_device[i - INSPECTORS] = on_host[i - INSPECTORS]
        elif i < INSPECTORS + on_host.size + (modes.size >> 2):
            pack(i - INSPECTORS - on_host.size, spectrum, basin, tiles, modes)

    return run
