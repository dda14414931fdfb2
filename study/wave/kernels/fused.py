"""The window and the inverse FFT in one kernel, on a tile in shared memory.

A real plane of nx × ny is computed as a complex one of nx × ny/2, whose real and imaginary parts
are its even and odd columns. Each complex bin then carries two modes, q and ny/2 - q.

The kernel knows no size. It follows a list of butterflies that ``schedule.py`` draws up, so it is
compiled once for each precision.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu import fft
from study.gpu.jit import Kernel
from study.gpu.memory import load2, load4
from study.wave.kernels.inspection import split
from study.wave.model import mix, profile, terms

RADICES = (2, 3, 4, 5, 6, 7, 8, 10, 16, 20)
MOST_TWIDDLED = 16  # a larger butterfly has no registers left for twiddles, so it must come first
MOST_THREADS = 512
EVEN = 2.0**-46  # levels this near to even steps, relative to their depth, are taken as even
one, four = fft.gather(1), fft.gather(4)


@gpu.inlined
def on_even_step(z: Any, first: int, level: int, sweep: Any) -> bool:
    start, end = z[uint32(first)], z[uint32(first + sweep.levels - 1)]
    here = z[uint32(first + level)]
    share, slack = sweep.per_step * type(here)(level), type(here)(EVEN) * abs(here)
    return abs(start + (end - start) * share - here) <= slack


@gpu.inlined
def window_each(tile: Any, place: int, bin: Any, z: Any, first: int, sweep: Any) -> None:
    a, b, shape_a, shape_b = bin
    for level in range(sweep.levels):
        height = z[uint32(first + level)]
        u = profile(shape_a.real, shape_a.imag, height)
        v = profile(shape_b.real, shape_b.imag, height)
        fft.scatter(tile, place, 0, (mix(a, u, b, v),))
        place = int32(place + sweep.level_pitch)


@gpu.inlined
def window_by_steps(tile: Any, place: int, bin: Any, z: Any, first: int, sweep: Any) -> None:
    """From one even level to the next, each exponential changes by a constant factor.

    The steps go downwards, so that what underflows is what no longer matters.
    """
    a, b, shape_a, shape_b = bin
    start, end, pitch = z[uint32(first)], z[uint32(first + sweep.levels - 1)], sweep.level_pitch
    if end > start:
        place, pitch = int32(place + (sweep.levels - 1) * pitch), int32(-pitch)
    top, step = max(start, end), -abs(end - start) * sweep.per_step
    wave_a, echo_a = terms(shape_a.real, shape_a.imag, top)
    wave_b, echo_b = terms(shape_b.real, shape_b.imag, top)
    fade_a, swell_a = terms(shape_a.real, type(step)(1), step)
    fade_b, swell_b = terms(shape_b.real, type(step)(1), step)
    for _ in range(sweep.levels):
        fft.scatter(tile, place, 0, (mix(a, wave_a + echo_a, b, wave_b + echo_b),))
        wave_a, echo_a = wave_a * fade_a, echo_a * swell_a
        wave_b, echo_b = wave_b * fade_b, echo_b * swell_b
        place = int32(place + pitch)


@gpu.inlined
def fill(tile: Any, jobs: Any, modes: Any, z: Any, first: int, which: int, sweep: Any) -> None:
    """Each thread reads a bin's two modes once, and windows them for all the tile's levels."""
    i, start, last = int32(cuda.threadIdx.x), which * sweep.bins, sweep.bins - 1
    coming = four(modes, start + min(i, last), modes.size >> 2)
    vote = sweep.levels > 2 and (i >= sweep.levels or on_even_step(z, first, i, sweep))
    even = cuda.syncthreads_and(int32(vote))  # it also waits until the last turn has read the tile
    while i <= last:
        bin, place = coming, load2(jobs, 2 * i)[0]
        i = int32(i + cuda.blockDim.x)
        if i <= last:  # the next bin is on its way while this one is worked on
            coming = four(modes, start + i, modes.size >> 2)
        if even:
            window_by_steps(tile, place, bin, z, first, sweep)
        else:
            window_each(tile, place, bin, z, first, sweep)


@cache
def butterflies(radices: tuple[int, ...]) -> Kernel:
    """A thread's share of a stage, in place, in whichever of these radices the stage has."""
    radix, load, stream_in = radices[0], fft.gather(radices[0]), fft.stream_in(radices[0])
    otherwise = butterflies(radices[1:]) if radices[1:] else gpu.inlined(lambda *_: None)

    @gpu.inlined
    def run(size: int, tile: Any, out: Any, roots: Any, jobs: Any, stage: Any) -> None:
        if size != radix:
            otherwise(size, tile, out, roots, jobs, stage)
            return
        i, stop, near_step, origin, far_step, first_root, reads, twiddles, writes = stage
        while i < stop:
            packed, far = load2(jobs, 2 * i)
            near, far = packed & 0xFFFF, origin + far
            (root,) = one(roots, int32(first_root + (packed >> 16)), 0)
            values = stream_in(out, far, far_step) if reads else load(tile, near, near_step)
            if radix <= MOST_TWIDDLED and twiddles:
                values = fft.twiddle(values, root)
            values = fft.inverse(values)
            if writes:
                fft.stream_out(out, far, far_step, values)
            else:
                fft.scatter(tile, near, near_step, values)
            i = int32(i + cuda.blockDim.x)

    return run


any_butterflies = butterflies(RADICES[::-1])


@gpu.inlined
def run_stage(number: int, tile: Any, out: Any, origin: int, band: int, lists: Any) -> None:
    roots, jobs, sweep = lists
    radix, first, stop, near_step = load4(jobs, sweep.headers + 8 * number)
    far_step, first_root, band_roots, twiddles = load4(jobs, sweep.headers + 8 * number + 4)
    first_root, i = int32(first_root + band * band_roots), int32(first + cuda.threadIdx.x)
    reads, writes = number == 0 and sweep.bins == 0, number == sweep.stages - 1
    stage = i, stop, near_step, origin, far_step, first_root, reads, twiddles, writes
    cuda.syncthreads()  # a butterfly reads what other threads wrote in the stage before
    any_butterflies(radix, tile, out, roots, jobs, stage)


@gpu.kernel(launch_bounds=MOST_THREADS)
def transform(out: Any, modes: Any, z: Any, roots: Any, jobs: Any, sweep: Any) -> None:
    """One sweep over the output. A block takes a tile, from the modes or from the last sweep."""
    tile = cuda.shared.array(0, out.dtype)
    if sweep.bins:  # blocks that run together share their modes
        which, share = split(cuda.blockIdx.x, sweep.shares)
    else:  # or lie side by side in memory
        share, which = split(cuda.blockIdx.x, sweep.tiles)
    band, across = split(which, sweep.across)
    level = int32(share * sweep.levels)
    while level < z.size:  # several turns on the same modes, which stay in the L1 cache
        first = int32(min(level, z.size - sweep.levels))  # the last turn overlaps, if need be
        origin = first * (modes.size >> 2) + band * sweep.band_step + across * sweep.columns
        if sweep.bins:
            fill(tile, jobs, modes, z, first, which, sweep)
        for stage in range(sweep.stages):
            run_stage(stage, tile, out, origin, band, (roots, jobs, sweep))
        level = int32(level + sweep.shares * sweep.levels)
