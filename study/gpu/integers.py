"""32-bit arithmetic that wraps round, for CPU loops and GPU kernels alike.

Numba's own operators widen every integer to 64 bits. These take the low 32 bits of their
arguments and return a uint32.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from study.gpu.lowering import assemble, compiled_as

MASK = 0xFFFFFFFF


def _on_words(emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """Compile calls as ``emit(builder, *words)``. Arguments that are None are left out."""

    def narrowed(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        given = [pair for pair in zip(values, kinds, strict=True) if pair[1] != types.none]
        return emit(builder, *(context.cast(builder, *pair, types.uint32) for pair in given))

    return compiled_as(lambda *_: types.uint32, narrowed)


@_on_words(lambda builder, a, b: builder.add(a, b))
def add(a: Any, b: Any) -> Any:
    return (int(a) + int(b)) & MASK


@_on_words(lambda builder, a, b: builder.sub(a, b))
def subtract(a: Any, b: Any) -> Any:
    return (int(a) - int(b)) & MASK


def _emit_rotate(builder: Any, x: Any, bits: Any) -> Any:
    return builder.or_(builder.shl(x, bits), builder.lshr(x, builder.sub(x.type(32), bits)))


@_on_words(_emit_rotate)
def rotate_left(x: Any, bits: Any) -> Any:
    """Rotate by 1 to 31 bits."""
    return (int(x) << int(bits) | int(x) >> 32 - int(bits)) & MASK


def _emit_add_via(builder: Any, a: Any, b: Any, one: Any = None) -> Any:
    if one is None:
        return builder.add(a, b)
    return assemble(builder, "mad.lo.u32 $0, $1, $2, $3;", a.type, a, one, b)


@_on_words(_emit_add_via)
def add_via(a: Any, b: Any, one: Any) -> Any:
    """a·one + b on the GPU's multiplier, which leaves its logic unit free. None makes it ``add``.

    ``one`` must be a kernel argument: the compiler turns a constant 1 back into an addition.
    """
    return add(a, b)
