"""Reciprocal square roots with no branch, for CPU loops and GPU kernels alike."""

from typing import Any

import numpy as np
from numba import types

from study.gpu.lowering import assemble, compiled_as, instruction, on_gpu
from study.gpu.maths import common_float, fused


def _seed(builder: Any, x: Any) -> Any:
    """The hardware's estimate: 22 good bits in float32, and 20 in float64."""
    return assemble(builder, f"rsqrt.approx.ftz.{x.type.intrinsic_name} $0, $1;", x.type, x)


def _power_on_cpu(builder: Any, x: Any, power: int) -> Any:
    """x^(−power/2). The flags let the compiler use a vector estimate and a Newton step."""
    flags = ("afn", "arcp", "contract", "ninf", "reassoc")
    root = builder.call(
        builder.module.declare_intrinsic("llvm.sqrt", [x.type]), [x], fastmath=flags
    )
    y = builder.fdiv(x.type(1), root, flags=flags)
    return y if power == 1 else builder.fmul(builder.fmul(y, y), y)


def _emitter(power: int) -> Any:
    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        (x,) = values
        if not on_gpu(builder):
            return _power_on_cpu(builder, x, power)
        y, real = _seed(builder, x), x.type
        square = builder.fmul(y, y)
        rough = y if power == 1 else builder.fmul(square, y)
        if kinds[0] == types.float32:
            return rough
        # With e = 1 − x·y², the answer is rough · (1 − e)^(−power/2). Three terms give 56 bits.
        e = fused(builder, builder.fsub(real(-0.0), x), square, real(1))
        series = fused(builder, e, real(power * (power + 2) / 8), real(power / 2))
        return fused(builder, builder.fmul(rough, e), series, rough)

    return emit


@compiled_as(common_float, _emitter(1))
def rsqrt(x: Any) -> Any:
    """1 / √x to a few units in the last place. Zero, or a denormal, gives infinity or NaN."""
    with np.errstate(divide="ignore"):
        return 1 / np.sqrt(x)


@compiled_as(common_float, _emitter(3))
def rsqrt_cubed(x: Any) -> Any:
    """``rsqrt(x) ** 3``. In float64 the cube is refined, not the root, which saves a step."""
    with np.errstate(all="ignore"):
        return rsqrt(x) ** 3


@instruction("rsqrt.approx.f32 $0, $1;", types.float32, types.float32)
def rsqrt_with_denormals(x: Any) -> Any:
    """CUDA C's default ``rsqrtf``, for kernels only: three more instructions rescue a denormal."""
    return rsqrt(x)


@instruction("cvt.rn.f32.f64 $0, $1;", types.float32, types.float64, pinned=True)
def narrowed(x: Any) -> Any:
    """``float32(x)``, made once. The compiler would repeat a plain cast inside a loop."""
    return np.float32(x)
