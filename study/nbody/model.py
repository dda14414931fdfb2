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
def energy_per_mass(vx: float, vy: float, vz: float, potential: float) -> float:
    return (vx * vx + vy * vy + vz * vz) / 2 + potential


@register_jitable
def kick(v: Any, a: Any, half_dt: Any) -> Any:
    return fma(a, half_dt, v)


@register_jitable
def kick_and_drift(x: Any, v: Any, a: Any, half_dt: Any) -> Any:
    """The part of a leapfrog step before the new forces. A second ``kick`` follows them."""
    v = kick(v, a, half_dt)
    return fma(v, half_dt + half_dt, x), v


@register_jitable
def keep(frames: Any, row: int, size: int, i: int, x: Any, v: Any) -> None:
    """Flat frames hold rows of positions, and then as many rows of velocities."""
    frames[row * size + i], frames[frames.size // 2 + row * size + i] = x, v


@register_jitable
def row_at(step: int, due: int, every: int, row: int) -> int:
    """The frame for this step, or −1. ``row`` takes step ``due``, and the next ``every`` later."""
    return row + (step - due) // every if step >= due and (step - due) % every == 0 else -1


@register_jitable
def turn(
    body: Any,
    i: int,
    size: int,
    frames: Any,
    row: int,
    closes: int,
    opens: int,
    half_dt: Any,
    origin: Any,
) -> Any:
    """What coordinate i does between two sums of the forces, each part only if asked.

    It closes a step, is kept in a row of the frames unless that is negative, and opens the next.
    """
    x, v, a = body
    if closes:
        v = kick(v, a, half_dt)
    if row >= 0:
        keep(frames, row, size, i, x + along(origin, i), v)
    if opens:
        x, v = kick_and_drift(x, v, a, half_dt)
    return x, v


@register_jitable
def along(vector: Any, i: int) -> Any:
    """The component for element i of a flat array of vectors."""
    return vector[0] if i % 3 == 0 else vector[1] if i % 3 == 1 else vector[2]


@register_jitable
def length_factor(farthest: float, itemsize: int) -> float:
    """What lengths are rescaled by. It is a power of two, so it rounds nothing."""
    most = 126 if itemsize == 4 else 1022  # the factor is stored like a coordinate
    return math.ldexp(1.0, min(most, LENGTH_EXPONENT - math.frexp(farthest)[1]))


@register_jitable
def mass_unit(lightest: float, heaviest: float) -> float:
    """The mass of a body of weight 1: that of all if they are equal, or else a power of two."""
    if lightest == heaviest:
        return heaviest
    return math.ldexp(1.0, min(1022, max(-1022, math.frexp(heaviest)[1])))


@register_jitable
def gains(G: float, mass: float, length: float) -> tuple[float, float]:
    """What turns rescaled sums into the caller's accelerations, and into potentials."""
    potential = G * mass * length
    return potential * length, potential


def exact_origin(low: float, high: float, stored: Any) -> float:
    """A point among coordinates that lie far from zero, where a short drift would be rounded away.

    Subtracting numbers within a factor of two of each other rounds nothing.
    """
    return float(stored(low / 2 + high / 2)) if high - low < abs(low) / 4 else 0.0


def instructions(itemsize: int, weighted: bool, *, paired: bool) -> float:
    """The fewest that one of the N² interactions takes; in float64, on the FP64 pipe alone."""
    shared = 9 if itemsize == 4 else 12  # the offset, its square and the strength
    return shared / (1 + paired) + 3 + weighted
