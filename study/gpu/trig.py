"""Sines and cosines with no branch and no table, for CPU loops and GPU kernels alike.

The library's versions branch on the size of the angle. That stops a CPU loop from vectorising,
and a GPU thread from working on several angles at once.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from study.gpu.lowering import assemble, compiled_as, on_gpu
from study.gpu.maths import fused

# sin(πx) / x as a polynomial in x², interpolated at Chebyshev points of |x| ≤ ½. The last
# float32 coefficient is lowered a little, so that rounding never lifts a sine above 1.
SERIES = {
    "f32": (3.14159264, -5.16771008, 2.55007739, -0.598290411, 0.07761),
    "f64": (
        *(3.141592653589793, -5.167712780049969, 2.5501640398773007, -0.5992645293189447),
        *(0.0821458865731029, -0.007370430505916944, 0.0004662998161898394),
        *(-2.1903497074626018e-05, 7.697826768224191e-07),
    ),
}
ROUNDER = {"f32": 3 * 2.0**22, "f64": 3 * 2.0**51}  # adding it leaves no bits for a fraction
TURNS = 1 / (2 * math.pi)  # in a radian
TURNS_LOST = {"f32": 6.420638316725915e-09, "f64": -9.839338337591243e-18}  # by rounding TURNS


def _unary(builder: Any, name: str, x: Any) -> Any:
    prototype, name = ir.FunctionType(x.type, [x.type]), f"llvm.{name}.{x.type.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), [x])


def _nearest(builder: Any, x: Any) -> Any:
    if on_gpu(builder):
        real = x.type.intrinsic_name
        return assemble(builder, f"cvt.rni.{real}.{real} $0, $1;", x.type, x)
    return _unary(builder, "rint", x)


def _fraction(builder: Any, x: Any) -> Any:
    """x less the nearest integer, which is exact."""
    return fused(builder, _nearest(builder, x), x.type(-1), x)


def _sin_pi(builder: Any, x: Any) -> Any:
    """Even and odd powers of x² form two chains, which halves the latency."""
    first, *rest = map(x.type, SERIES[x.type.intrinsic_name])
    square = builder.fmul(x, x)
    fourth, chains = builder.fmul(square, square), []
    for *lower, total in (rest[1::2], rest[::2]):
        for coefficient in reversed(lower):
            total = fused(builder, total, fourth, coefficient)
        chains.append(total)
    tail = fused(builder, chains[0], square, chains[1])
    return builder.fmul(fused(builder, tail, square, first), x)


def _turns(builder: Any, angle: Any) -> Any:
    """The angle as a part of a turn, from -½ to ½, reduced in twice the working precision."""
    real = angle.type
    shift = real(ROUNDER[real.intrinsic_name])
    whole = builder.fsub(shift, fused(builder, angle, real(TURNS), shift))
    part = fused(builder, angle, real(TURNS), whole)
    return _fraction(builder, fused(builder, angle, real(TURNS_LOST[real.intrinsic_name]), part))


def _sin_pi_squared(builder: Any, x: Any) -> Any:
    sine = _sin_pi(builder, _fraction(builder, x))
    return builder.fmul(sine, sine)


def _cos(builder: Any, angle: Any) -> Any:
    half = _sin_pi(builder, _turns(builder, angle))
    return fused(builder, builder.fmul(half, half.type(-2)), half, half.type(1))


def _sin(builder: Any, angle: Any) -> Any:
    halves = builder.fmul(_turns(builder, angle), angle.type(2))
    whole = _nearest(builder, halves)  # -1, 0 or 1; a half turn changes the sign
    sign = fused(builder, builder.fmul(whole, whole), angle.type(-2), angle.type(1))
    return builder.fmul(sign, _sin_pi(builder, builder.fsub(halves, whole)))


def _of_a_real(build: Any) -> Any:
    """Compile a function of one number by ``build``. Integers become float64."""

    def result(kind: Any) -> Any:
        real = kind if isinstance(kind, types.Float) else types.float64
        return real if isinstance(kind, types.Float | types.Integer) else None

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        return build(builder, context.cast(builder, values[0], kinds[0], result(kinds[0])))

    return compiled_as(result, emit)


@_of_a_real(_sin_pi_squared)
def sin_pi_squared(x: Any) -> Any:
    """sin²(πx), to a few units in the last place."""
    return np.sin(np.pi * (x - np.rint(x))) ** 2


@_of_a_real(_cos)
def cos(angle: Any) -> Any:
    """The cosine, to a few units in the last place of 1, until angles are spaced a radian apart."""
    return np.cos(angle)


@_of_a_real(_sin)
def sin(angle: Any) -> Any:
    """The sine, as accurate as ``cos``, and to a few units in its own last place near zero."""
    return np.sin(angle)
