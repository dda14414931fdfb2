"""The built-in objectives, in the form that the CPU loop and the kernel compile in."""

import math
from typing import Any, NamedTuple

from numpy import uint32

from study.gpu.maths import fma
from study.gpu.trig import sin_pi_squared
from study.pso.model import inlined


@inlined
def add(a: Any, b: Any) -> Any:
    return a + b


@inlined
def first(a: Any, b: Any, dimensions: int) -> Any:
    return a


class Separable(NamedTuple):
    """An objective made of totals over the coordinates, so that many threads can share a point.

    A coordinate of zero must give terms of zero, because rows are padded with zeros.
    """

    terms: Any  # (coordinate, its index) → two terms
    totals: int = 1  # how many of the two are used
    join: Any = add  # how second terms combine; first terms are summed
    finish: Any = first  # (the two totals, dimensions) → the value


@inlined
def sphere_terms(x: Any, j: int) -> Any:
    return x * x, type(x)(0)


@inlined
def rastrigin_terms(x: Any, j: int) -> Any:
    """10 − 10 cos 2πx is 20 sin² πx, which keeps its digits near the minimum."""
    return fma(type(x)(20), sin_pi_squared(x), x * x), type(x)(0)


@inlined
def ackley_terms(x: Any, j: int) -> Any:
    return x * x, sin_pi_squared(x)


@inlined
def ackley_finish(squares: Any, ripples: Any, dimensions: int) -> Any:
    real = type(squares)
    cone = math.expm1(real(-0.2) * real(math.sqrt(squares / real(dimensions))))
    rings = math.expm1(real(-2) * ripples / real(dimensions))
    return real(0) - fma(real(20), real(cone), real(math.e) * real(rings))


@inlined
def griewank_terms(x: Any, j: int) -> Any:
    """The second term is one less the cosine."""
    real = type(x)
    return x * x, real(2) * sin_pi_squared(x * real(0.5 / math.pi) / real(math.sqrt(real(j + 1))))


@inlined
def griewank_join(a: Any, b: Any) -> Any:
    """1 − (1 − a)(1 − b): one less the product of the cosines."""
    return fma(-a, b, a + b)


@inlined
def griewank_finish(squares: Any, ripples: Any, dimensions: int) -> Any:
    return fma(squares, type(squares)(1 / 4000), ripples)


@inlined
def valleys(x: Any, first: int, step: int) -> Any:
    """The sum of every ``step``-th term of Rosenbrock's function."""
    real, j = type(x[0]), uint32(first)
    total = real(0)
    while j < uint32(len(x) - 1):
        valley, slope = fma(-x[j], x[j], x[j + uint32(1)]), x[j] - real(1)
        total, j = total + fma(real(100) * valley, valley, slope * slope), uint32(j + step)
    return total


@inlined
def rosenbrock(x: Any, args: Any) -> Any:
    return valleys(x, 0, 1)


@inlined
def running_squares(x: Any, so_far: Any) -> Any:
    total = type(so_far)(0)
    for j in range(len(x)):
        so_far += x[uint32(j)]
        total = fma(so_far, so_far, total)
    return total


@inlined
def schwefel12(x: Any, args: Any) -> Any:
    return running_squares(x, type(x[0])(0))


# Each is Separable or, like a user's function, takes a whole point and a tuple of arguments.
BUILT_IN = {
    "sphere": Separable(sphere_terms),
    "rastrigin": Separable(rastrigin_terms),
    "rosenbrock": rosenbrock,
    "ackley": Separable(ackley_terms, 2, add, ackley_finish),
    "griewank": Separable(griewank_terms, 2, griewank_join, griewank_finish),
    "schwefel12": schwefel12,
}
