"""How the kernels read bodies, in rescaled units, and write results, in the caller's."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu.jit import Kernel

BODY = 7  # x, y, z, mass, and what rounding x, y and z to float32 left over


class Form(NamedTuple):
    """What a kernel is compiled for."""

    real: Any  # the type of the arithmetic
    weighted: bool  # whether masses differ
    two_part: bool  # whether float64 coordinates are held as two float32 values each


@cache
def reading(form: Form) -> tuple[Kernel, Kernel]:
    """``fetch(x, weights, frame, i)`` reads a body, and ``offset(target, source)`` subtracts two.

    The frame is (softening², scale) and, for coordinates in two parts, their origin.
    """
    real, weighted, two_part = form
    zero, one = real(0), real(1)

    @gpu.inlined
    def fetch(x: Any, weights: Any, frame: Any, i: Any) -> Any:
        at, scale = np.uint64(3 * i), frame[1]
        a, b, c = x[at] * scale, x[at + np.uint64(1)] * scale, x[at + np.uint64(2)] * scale
        return a, b, c, weights[np.uint64(i)] if weighted else one, zero, zero, zero

    @gpu.inlined
    def offset(target: Any, source: Any) -> Any:
        return source[0] - target[0], source[1] - target[1], source[2] - target[2]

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

    return (fetch_in_parts, offset_in_parts) if two_part else (fetch, offset)


@gpu.inlined
def body_at(bodies: Any, k: Any) -> Any:
    b = bodies[k]
    return b[0], b[1], b[2], b[3], b[4], b[5], b[6]


@gpu.inlined
def keep_body(bodies: Any, k: Any, body: Any) -> None:
    b = bodies[k]
    b[0], b[1], b[2], b[3], b[4], b[5], b[6] = body


@gpu.inlined
def store_checked(out: Any, i: Any, value: Any, fault: Any) -> None:
    out[i] = value
    if not math.isfinite(out[i]):
        fault[0] = 1
