"""The 64-bit product of two 32-bit words, for CPU loops and GPU kernels alike."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from study.gpu.lowering import assemble, compiled_as, on_gpu

WIDE = ir.IntType(64)


def _emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    words = [context.cast(builder, *each, types.uint32) for each in zip(values, kinds, strict=True)]
    if on_gpu(builder):
        return assemble(builder, "mul.wide.u32 $0, $1, $2;", WIDE, *words)
    return builder.mul(*(builder.zext(word, WIDE) for word in words))


@compiled_as(lambda a, b: types.uint64, _emit)
def wide_product(a: Any, b: Any) -> Any:
    """a · b in one instruction. Left to itself, the GPU's compiler also adds up the zero halves."""
    return np.uint64(a) * np.uint64(b)
