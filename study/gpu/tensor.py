"""A warp's product of small float64 matrices, in one instruction of the tensor cores."""

from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils

from study.gpu.jit import inlined
from study.gpu.lowering import compiled_as
from study.gpu.warp import ALL_LANES, WARP

CAPABILITY = (9, 0)  # the first that has it
FOUR = types.UniTuple(types.float64, 4)


def _emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    real, operands = ir.DoubleType(), [*values[:3], *cgutils.unpack_tuple(builder, values[3])]
    code = (
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
        " {$0, $1, $2, $3}, {$4, $5}, {$6}, {$7, $8, $9, $10};"
    )
    prototype = ir.FunctionType(ir.LiteralStructType([real] * 4), [real] * 7)
    sums = builder.asm(prototype, code, ",".join(["=d"] * 4 + ["d"] * 7), operands, True)
    return cgutils.pack_array(builder, [builder.extract_value(sums, k) for k in range(4)])


@inlined
def _by_shuffles(upper: float, lower: float, b: float, sums: Any) -> Any:
    (g, q), (c0, c1, c2, c3) = divmod(cuda.threadIdx.x % WARP, 4), sums
    for k in range(4):
        a0, a1 = (cuda.shfl_sync(ALL_LANES, each, 4 * g + k) for each in (upper, lower))
        b0, b1 = (cuda.shfl_sync(ALL_LANES, b, 4 * column + k) for column in (2 * q, 2 * q + 1))
        c0, c1, c2, c3 = c0 + a0 * b0, c1 + a0 * b1, c2 + a1 * b0, c3 + a1 * b1
    return c0, c1, c2, c3


@compiled_as(lambda upper, lower, b, sums: FOUR if sums == FOUR else None, _emit)
def multiply_add(upper: float, lower: float, b: float, sums: Any) -> Any:
    """C + A·B, where A is 16 × 4 and B is 4 × 8. All the lanes of a warp must call it together.

    Lane 4·g + q gives A[g, q], A[g + 8, q] and B[q, g]. Its sums are columns 2·q and 2·q + 1 of
    row g, and then those of row g + 8.
    """
    return _by_shuffles(upper, lower, b, sums)
