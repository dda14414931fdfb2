"""Newton's gravity with Plummer softening, as the CPU loops and the GPU kernels compute it."""

import math
from typing import Any

from numba.extending import register_jitable

from study.gpu.maths import fma
from study.gpu.roots import rsqrt, rsqrt_cubed

# Lengths are rescaled so that the largest coordinate is near 2²⁰. In float32, 1/r³ then stays in
# range for any separation down to 1e-18 of that coordinate, whatever the caller's units.
LENGTH_EXPONENT = 20


@register_jitable
def distance_squared(dx: Any, dy: Any, dz: Any, eps2: Any) -> Any:
    return fma(dz, dz, fma(dy, dy, fma(dx, dx, eps2)))


@register_jitable
def strength(dx: Any, dy: Any, dz: Any, eps2: Any) -> Any:
    """A unit mass at the offset d pulls with the acceleration d × strength."""
    return rsqrt_cubed(distance_squared(dx, dy, dz, eps2))


@register_jitable
def closeness(dx: Any, dy: Any, dz: Any, eps2: Any) -> Any:
    """A unit mass at the offset d lowers the potential by this much."""
    return rsqrt(distance_squared(dx, dy, dz, eps2))


@register_jitable
def add_pull(total: Any, d: Any, s: Any) -> Any:
    """total + d × s, for vectors of three."""
    return fma(d[0], s, total[0]), fma(d[1], s, total[1]), fma(d[2], s, total[2])


@register_jitable
def kick(v: Any, a: Any, half_dt: Any) -> Any:
    return fma(a, half_dt, v)


@register_jitable
def kick_and_drift(x: Any, v: Any, a: Any, half_dt: Any) -> Any:
    """The part of a leapfrog step before the new forces. A second ``kick`` follows them."""
    v = kick(v, a, half_dt)
    return fma(v, half_dt + half_dt, x), v


@register_jitable
def rescaling(largest: float, exponent: int, itemsize: int) -> float:
    """The power of two that brings a number near 2^exponent. Multiplying by it rounds nothing."""
    most = 126 if itemsize == 4 else 1022
    return math.ldexp(1.0, min(most, exponent - math.frexp(largest)[1]))


def instructions(itemsize: int, weighted: bool, *, paired: bool) -> float:
    """The fewest that one of the N² interactions takes; in float64, on the FP64 pipe alone."""
    shared = 9 if itemsize == 4 else 12  # the offset, its square and the strength
    return shared / (1 + paired) + 3 + weighted
