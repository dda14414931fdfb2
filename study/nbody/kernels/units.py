"""Rescales the caller's units on the card, so that the host need not wait to learn them.

``survey`` fills a small float64 array, ``units``. The other kernels read bodies through it.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.warp import ALL_LANES, WARP
from study.nbody.model import LENGTH_EXPONENT, rescaling

# The entries of ``units``. ORIGIN takes three.
FAULT, LENGTH, MASS, EPS2, COMMON_MASS, ORIGIN, ENTRIES = 0, 1, 2, 3, 4, 5, 8
BODY = 7  # x, y, z, mass, and what rounding x, y and z to float32 left over


class Form(NamedTuple):
    """What a kernel is compiled for."""

    real: Any  # the type of the arithmetic
    weighted: bool  # whether masses differ
    two_part: bool  # whether float64 coordinates are held as two float32 values each


@gpu.inlined
def block_max(value: Any, slots: Any) -> Any:
    for distance in (16, 8, 4, 2, 1):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, distance))
    slots[cuda.threadIdx.x // WARP] = value
    cuda.syncthreads()
    for warp in range(cuda.blockDim.x // WARP):
        value = max(value, slots[warp])
    return value


@gpu.kernel(launch_bounds=1024)
def survey(x: Any, masses: Any, softening: float, weights: Any, units: Any) -> None:
    """One block finds the largest coordinate and mass, and writes rescaled masses to weights."""
    slots = cuda.shared.array((3, WARP), np.float64)
    thread, threads = cuda.threadIdx.x, cuda.blockDim.x
    reach, doubt = abs(x[0]), x[0] - x[0]
    for i in range(thread, x.size, 8 * threads):
        for k in range(8):  # eight loads in flight
            value = x[min(i + k * threads, x.size - 1)]
            reach, doubt = max(reach, abs(value)), doubt + (value - value)  # NaN unless finite
    heaviest, lightest = 0.0, math.inf
    for i in range(thread, masses.size, threads):
        mass = np.float64(masses[i])
        heaviest, lightest = max(heaviest, mass if mass >= 0 else math.inf), min(lightest, mass)
    farthest = block_max(np.float64(reach) if doubt == 0 else math.inf, slots[0])
    heaviest, lightest = block_max(heaviest, slots[1]), -block_max(-lightest, slots[2])

    per_mass = rescaling(heaviest, 0, 8)
    for i in range(thread, masses.size, threads):
        weights[i] = per_mass * np.float64(masses[i])
    if thread == 0:
        per_length = rescaling(max(farthest, softening), LENGTH_EXPONENT, x.itemsize)
        units[FAULT] = 1.0 if max(farthest, heaviest) == math.inf else 0.0
        units[LENGTH], units[MASS] = per_length, per_mass
        units[EPS2] = (softening * per_length) * (softening * per_length)
        units[COMMON_MASS] = heaviest if heaviest == lightest else -1.0
        for axis in range(3):
            units[ORIGIN + axis] = x[axis]


@cache
def reading(form: Form) -> tuple[Kernel, Kernel, Kernel]:
    """Device functions that read the units, read a body, and subtract two bodies."""
    real, weighted, two_part = form
    zero, one = real(0), real(1)

    @gpu.inlined
    def frame_of(units: Any) -> Any:
        return real(units[EPS2]), real(units[LENGTH])

    @gpu.inlined
    def fetch(x: Any, weights: Any, frame: Any, i: Any) -> Any:
        at, scale = np.uint64(3 * i), frame[1]
        a, b, c = x[at] * scale, x[at + np.uint64(1)] * scale, x[at + np.uint64(2)] * scale
        return a, b, c, weights[np.uint64(i)] if weighted else one, zero, zero, zero

    @gpu.inlined
    def offset(target: Any, source: Any) -> Any:
        return source[0] - target[0], source[1] - target[1], source[2] - target[2]

    if not two_part:
        return frame_of, fetch, offset

    @gpu.inlined
    def wide_frame_of(units: Any) -> Any:
        return real(units[EPS2]), units[LENGTH], units[ORIGIN], units[ORIGIN + 1], units[ORIGIN + 2]

    @gpu.inlined
    def fetch_in_parts(x: Any, weights: Any, frame: Any, i: Any) -> Any:
        _, scale, x0, y0, z0 = frame
        a, b, c = (x[3 * i] - x0) * scale, (x[3 * i + 1] - y0) * scale, (x[3 * i + 2] - z0) * scale
        rests = real(a - real(a)), real(b - real(b)), real(c - real(c))
        return (real(a), real(b), real(c), weights[i] if weighted else one) + rests

    @gpu.inlined
    def offset_in_parts(target: Any, source: Any) -> Any:
        """Between close bodies the leading parts cancel exactly, and the rests give the digits."""
        dx, dy, dz = offset(target, source)
        rests = source[4] - target[4], source[5] - target[5], source[6] - target[6]
        return dx + rests[0], dy + rests[1], dz + rests[2]

    return wide_frame_of, fetch_in_parts, offset_in_parts


@gpu.inlined
def body_at(bodies: Any, k: Any) -> Any:
    b = bodies[k]
    return b[0], b[1], b[2], b[3], b[4], b[5], b[6]


@gpu.inlined
def restored(total: Any, G: float, units: Any) -> Any:
    """A sum of rescaled pulls, as an acceleration in the caller's units."""
    return np.float64(total) * (units[LENGTH] / units[MASS]) * (G * units[LENGTH])


@gpu.inlined
def store_checked(out: Any, i: Any, value: Any, units: Any) -> None:
    out[i] = value
    if not math.isfinite(out[i]):
        units[FAULT] = 1.0
