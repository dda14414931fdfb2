"""The window and the inverse FFT in one kernel, on a tile in shared memory.

A real plane of nx × ny is computed as a complex one of nx × ny/2, whose real and imaginary parts
are its even and odd columns. Each complex bin then carries two modes, q and ny/2 - q.

The kernel knows no size. It follows a list of butterflies that ``tiling.py`` draws up, so it is
compiled once for each precision.
"""

from functools import cache
from typing import Any

from numba import cuda, int32

from study import gpu
from study.gpu import fft
from study.gpu.jit import Kernel
from study.gpu.memory import load2, load4
from study.wave.model import Basin, mode, profile

RADICES = (2, 3, 4, 5, 6, 7, 8, 10, 16, 20)
MOST_THREADS = 512
one, four = fft.gather(1), fft.gather(4)


@cache
def pack(pair: type) -> Kernel:
    """Lays the spectrum out tile by tile, in the scrambled order that the butterflies undo."""

    @cuda.jit
    def run(spectrum: Any, basin: Basin, order: Any, roots: Any, tile: Any, modes: Any) -> None:
        i, half, (rows, columns) = int32(cuda.grid(1)), basin.ny // 2, tile
        if i >= basin.nx * half:
            return
        band, inside = divmod(i, rows * half)
        across, inside = divmod(inside, rows * columns)
        row = order[band * rows + inside // columns]
        q = order[basin.nx + across * columns + inside % columns]
        mirrored = basin.nx - row if row else 0
        gain, decay, echo = mode(basin, row, q)
        gain2, decay2, echo2 = mode(basin, row, half - q)
        turn = 1j * roots[q]  # shifts the odd columns onto the even ones, as imaginary parts
        first = spectrum[row * (half + 1) + q] * gain * (1 + turn)
        second = spectrum[mirrored * (half + 1) + half - q].conjugate() * gain2 * (1 - turn)
        shapes = pair(complex(decay, echo)), pair(complex(decay2, echo2))
        fft.scatter(modes, i, basin.nx * half, (pair(first), pair(second), shapes[0], shapes[1]))

    return run


@gpu.inlined
def fill(tile: Any, jobs: Any, modes: Any, z: Any, top: int, which: int, sweep: Any) -> None:
    """Each thread reads a bin's two modes once, and windows them for all the tile's levels."""
    for i in range(int32(cuda.threadIdx.x), sweep.bins, int32(cuda.blockDim.x)):
        a, b, shape_a, shape_b = four(modes, which * sweep.bins + i, modes.size >> 2)
        place = load2(jobs, 2 * i)[0]
        for level in range(sweep.levels):
            height = z[top + level]
            u = profile(shape_a.real, shape_a.imag, height)
            v = profile(shape_b.real, shape_b.imag, height)
            value = complex(a.real * u + b.real * v, a.imag * u + b.imag * v)
            fft.scatter(tile, place + level * sweep.level_pitch, 0, (value,))


@cache
def butterfly(radices: tuple[int, ...]) -> Kernel:
    """One butterfly, in place, of whichever of these radices the stage has."""
    radix, load = radices[0], fft.gather(radices[0])
    otherwise = butterfly(radices[1:]) if radices[1:] else gpu.inlined(lambda *_: None)

    @gpu.inlined
    def run(size: int, tile: Any, out: Any, job: Any) -> None:
        if size != radix:
            otherwise(size, tile, out, job)
            return
        near, near_step, far, far_step, root, reads, twiddles, writes = job
        values = load(out, far, far_step) if reads else load(tile, near, near_step)
        if twiddles:
            values = fft.twiddle(values, root)
        values = fft.inverse(values)
        if writes:
            fft.scatter(out, far, far_step, values)
        else:
            fft.scatter(tile, near, near_step, values)

    return run


any_butterfly = butterfly(RADICES)


@gpu.kernel(launch_bounds=MOST_THREADS)
def transform(out: Any, modes: Any, z: Any, roots: Any, jobs: Any, sweep: Any) -> None:
    """One sweep over the output. A block takes a tile, from the modes or from the last sweep."""
    tile = cuda.shared.array(0, out.dtype)
    # Blocks that run together share their modes, so these come from the L2 cache.
    which, group = divmod(int32(cuda.blockIdx.x), sweep.groups)
    band, across = divmod(int32(which), sweep.across)
    top = min(group * sweep.levels, z.size - sweep.levels)  # the last group overlaps, if need be
    origin = top * (modes.size >> 2) + band * sweep.band_step + across * sweep.columns
    if sweep.bins:
        fill(tile, jobs, modes, z, top, which, sweep)
    for stage in range(sweep.stages):
        header = sweep.headers + 8 * stage
        radix, first, stop, near_step = load4(jobs, header)
        far_step, first_root, band_roots, twiddles = load4(jobs, header + 4)
        first_root += band * band_roots
        reads, writes = stage == 0 and sweep.bins == 0, stage == sweep.stages - 1
        cuda.syncthreads()  # a butterfly reads what other threads wrote in the stage before
        for i in range(int32(first + cuda.threadIdx.x), stop, int32(cuda.blockDim.x)):
            packed, far = load2(jobs, 2 * i)
            (root,) = one(roots, first_root + (packed >> 16), 0)
            job = (
                packed & 0xFFFF,
                near_step,
                origin + far,
                far_step,
                root,
                reads,
                twiddles,
                writes,
            )
            any_butterfly(radix, tile, out, job)
