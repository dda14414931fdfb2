"""Newton's gravity with Plummer softening, as the CPU loops and the GPU kernels compute it."""

import math
from typing import Any, NamedTuple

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


class Units(NamedTuple):
    """Factors for lengths and masses. They are powers of two, so they round nothing."""

    length: float = 1.0
    mass: float = 1.0

    @classmethod
    def suiting(cls, farthest: float, heaviest: float, itemsize: int) -> "Units":
        most = 126 if itemsize == 4 else 1022  # the factor is stored like a coordinate
        length = min(most, LENGTH_EXPONENT - math.frexp(farthest)[1])
        return cls(2.0**length, 2.0 ** min(1022, -math.frexp(heaviest)[1]))

    def gains(self, G: float) -> tuple[float, float]:
        """What turns rescaled sums into the caller's accelerations, and into potentials."""
        potential = G / self.mass * self.length
        return potential * self.length, potential


def instructions(itemsize: int, weighted: bool, *, paired: bool) -> float:
    """The fewest that one of the N² interactions takes; in float64, on the FP64 pipe alone."""
    shared = 9 if itemsize == 4 else 12  # the offset, its square and the strength
    return shared / (1 + paired) + 3 + weighted
