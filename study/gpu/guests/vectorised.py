"""NumPy functions for a user's function on the CPU, in forms that its vector units can run.

Numba's own call the C library for one element at a time, and add in a single chain. ``SWAPS``
pairs each library function with the one that takes its place.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from study.gpu import trig
from study.gpu.lowering import compiled_as
from study.gpu.maths import common_float, fused, prefer_wide_vectors

# By bits: ln 2 in two parts, the degree of Taylor's series, and where e^x is surely 0 or infinite.
EXPONENTIAL = {
    32: (0.693359375, -2.1219444005469057e-4, 7, 110.0),
    64: (0.6931471805599453, 2.3190468138462996e-17, 13, 750.0),
}


def _emit_exp(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    (x,), limits = values, np.finfo(str(kinds[0]))
    (high, low, degree, far), real, whole = (
        EXPONENTIAL[limits.bits],
        x.type,
        ir.IntType(limits.bits),
    )
    x = builder.select(builder.fcmp_ordered(">", x, real(far)), real(far), x)
    x = builder.select(builder.fcmp_ordered("<", x, real(-far)), real(-far), x)
    shift = real(1.5 * 2.0**limits.nmant)  # adding it leaves a whole number in the low bits
    rounded = fused(builder, x, real(math.log2(math.e)), shift)
    n, result = builder.fsub(rounded, shift), real(1 / math.factorial(degree))
    rest = fused(builder, n, real(-low), fused(builder, n, real(-high), x))
    for k in reversed(range(degree)):
        result = fused(builder, result, rest, real(1 / math.factorial(k)))
    power = builder.sub(builder.bitcast(rounded, whole), builder.bitcast(shift, whole))
    half = builder.ashr(power, whole(1))
    for part in (half, builder.sub(power, half)):  # 2ⁿ itself may overflow, or be denormal
        factor = builder.shl(builder.add(part, whole(limits.maxexp - 1)), whole(limits.nmant))
        result = builder.fmul(result, builder.bitcast(factor, real))
    return result


@compiled_as(common_float, _emit_exp)
def exp(x: Any) -> Any:
    """e^x to about a unit in the last place, with no branch."""
    return np.exp(x)


def _ufunc(theirs: Any, ours: Any) -> Any:
    """Numba fuses it into array expressions, as it does NumPy's."""

    def rule(x: Any) -> Any:
        raise NotImplementedError("this only stands for compiled code")

    @overload(rule, jit_options={"forceinline": True}, strict=False)
    def choose(x: Any) -> Any:
        function = ours if isinstance(x, types.Float) else theirs
        return lambda x: function(x)

    return numba.vectorize(lambda x: rule(x))


@numba.njit(nogil=True, fastmath={"reassoc"}, _nrt=False, no_cpython_wrapper=True)
def total(values: Any) -> Any:
    prefer_wide_vectors()
    result = type(values[0])(0)
    for j in range(len(values)):
        result += values[j]
    return result


def _reduction(theirs: Any, of_a_row: Any) -> Any:
    def reduce(*args: Any, **options: Any) -> Any:
        raise NotImplementedError("this only stands for compiled code")

    def whole(a: Any) -> Any:
        is_row = isinstance(a, types.Array) and a.ndim == 1 and isinstance(a.dtype, types.Float)
        return of_a_row if is_row else lambda a: theirs(a)

    for form in (
        whole,
        lambda a, axis: lambda a, axis: theirs(a, axis=axis),
        lambda a, dtype: lambda a, dtype: theirs(a, dtype=dtype),
        lambda a, axis, dtype: lambda a, axis, dtype: theirs(a, axis=axis, dtype=dtype),
    ):
        overload(reduce, strict=False)(form)
    return reduce


ELEMENTWISE = {np.exp: exp, np.cos: trig.cos, np.sin: trig.sin}
SWAPS = [
    *((theirs, _ufunc(theirs, ours)) for theirs, ours in ELEMENTWISE.items()),
    (np.sum, _reduction(np.sum, lambda a: total(a))),
    (np.mean, _reduction(np.mean, lambda a: total(a) / np.float64(len(a)))),
]
