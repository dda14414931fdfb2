"""A power of two with no branch, which a CPU can vectorise and a GPU need not guard."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from study.gpu.lowering import assemble, compiled_as, on_gpu
from study.gpu.maths import fused

FLOOR = {4: -120, 8: -1000}  # by item size: the result and its reciprocal are normal numbers
# 2^r for |r| ≤ 1/2, to 1e-17: Taylor's series, economised by Chebyshev's method.
_series = np.polynomial.Polynomial([math.log(2) ** n / math.factorial(n) for n in range(18)])
_chebyshev = _series.convert(domain=[-0.5, 0.5], kind=np.polynomial.Chebyshev)


def _emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    real, limits = values[0].type, np.finfo(str(kinds[0]))
    floor, whole = real(FLOOR[limits.bits // 8]), ir.IntType(limits.bits)
    # As unsigned integers, negative numbers order by their size and follow all positive ones.
    bits, least = builder.bitcast(values[0], whole), floor.bitcast(whole)
    x = builder.select(builder.icmp_unsigned(">", bits, least), floor, values[0])
    if on_gpu(builder) and kinds[0] == types.float32:
        return assemble(builder, "ex2.approx.ftz.f32 $0, $1;", real, x)
    shift = real(1.5 * 2.0**limits.nmant)  # adding it rounds x to a whole number, in the low bits
    rounded = builder.fadd(x, shift)
    rest = builder.fsub(x, builder.fsub(rounded, shift))
    polynomial = _chebyshev.cutdeg(11 if limits.bits == 64 else 6)
    *lower, result = (
        real(float(c)) for c in polynomial.convert(kind=np.polynomial.Polynomial).coef
    )
    for coefficient in reversed(lower):
        result = fused(builder, result, rest, coefficient)
    exponent = builder.shl(builder.bitcast(rounded, whole), whole(limits.nmant))
    return builder.bitcast(builder.add(builder.bitcast(result, whole), exponent), real)


@compiled_as(lambda x: x if isinstance(x, types.Float) else None, _emit)
def exp2(x: Any) -> Any:
    """2^x, for x that does not overflow. It stops falling at ``FLOOR``, so it is never zero."""
    return np.exp2(np.maximum(x, FLOOR[np.asarray(x).itemsize]))
