"""Arithmetic that a model can call from CPU loops and GPU kernels alike."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from study.gpu.lowering import assemble, compiled_as, on_gpu


def common_float(*kinds: Any) -> Any:
    """Mixed precisions are refused, so a stray float64 literal cannot slow a float32 kernel."""
    return kinds[0] if isinstance(kinds[0], types.Float) and len(set(kinds)) == 1 else None


def fused(builder: Any, *values: Any) -> Any:
    """Emit a·b + c."""
    real = values[0].type
    # fmuladd falls back to two instructions on a CPU that has no FMA; fma would call a library.
    name = f"llvm.{'fma' if on_gpu(builder) else 'fmuladd'}.{real.intrinsic_name}"
    prototype = ir.FunctionType(real, [real] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)


@compiled_as(common_float, lambda context, builder, kinds, values: fused(builder, *values))
def fma(a: Any, b: Any, c: Any) -> Any:
    """a·b + c in one instruction. Spelling it out fixes the rounding wherever it is inlined."""
    return a * b + c


def _emit_reciprocal(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    (x,) = values
    if not on_gpu(builder):
        return builder.fdiv(x.type(1), x)
    seed = assemble(builder, f"rcp.approx.ftz.{x.type.intrinsic_name} $0, $1;", x.type, x)
    if kinds[0] == types.float32:
        return seed
    error = fused(builder, builder.fsub(x.type(-0.0), x), seed, x.type(1))
    return fused(builder, fused(builder, error, error, error), seed, seed)  # 20 bits become 60


@compiled_as(common_float, _emit_reciprocal)
def reciprocal(x: Any) -> Any:
    """1 / x to about one unit in the last place, for finite, normal x, with no branch."""
    return 1 / x


def _emit_swap_float_mode(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    mode = context.cast(builder, values[0], kinds[0], types.int32)
    if not builder.module.triple.startswith("x86_64"):
        return mode
    slot = cgutils.alloca_once(builder, mode.type)
    address = builder.bitcast(slot, cgutils.voidptr_t)
    prototype = ir.FunctionType(ir.VoidType(), [address.type])
    read, write = (
        cgutils.get_or_insert_function(builder.module, prototype, f"llvm.x86.sse.{verb}mxcsr")
        for verb in ("st", "ld")
    )
    builder.call(read, [address])
    before = builder.load(slot)
    builder.store(mode, slot)
    builder.call(write, [address])
    return before


FLUSH_DENORMALS = 0x9FC0  # x86's default mode, with denormal inputs and results taken as zero


@compiled_as(lambda mode: types.int32, _emit_swap_float_mode)
def swap_float_mode(mode: int) -> int:
    """Set this CPU thread's floating-point mode, and return the old one for putting back.

    Many x86 processors take a hundred cycles over each denormal. Elsewhere this does nothing.
    """
    return mode


@intrinsic
def prefer_wide_vectors(typing_context: Any) -> Any:
    """Let the calling CPU function use AVX-512, which LLVM avoids on Intel's processors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # llvmlite's own `add` accepts only the attributes that it knows.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.void(), generate
