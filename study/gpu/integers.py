"""Plain Python on 32-bit words, compiled to straight-line code for the CPU or the GPU.

Numba widens every integer to 64 bits, and is slow to unroll long loops. An ``on_words`` function
is instead run once, at compile time, on ``Word``s that emit an instruction for each operation.
It must mask what could overflow, as ``add`` does, so that it also works on Python's integers.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba import types
from numba.core import cgutils

from study.gpu.lowering import assemble, compiled_as

MASK = 0xFFFFFFFF


def _operator(name: str, reflected: bool = False) -> Callable[..., "Word"]:
    def apply(self: "Word", other: "Word | int") -> "Word":
        operands = self.value, self.operand(other)
        emit = getattr(self.builder, name)
        return Word(self.builder, emit(*(operands[::-1] if reflected else operands)))

    return apply


class Word:
    """An unsigned 32-bit value in a function that is being compiled."""

    def __init__(self, builder: Any, value: Any):
        self.builder, self.value = builder, value

    def operand(self, other: "Word | int") -> Any:
        return other.value if isinstance(other, Word) else self.value.type(other & MASK)

    def __eq__(self, other: Any) -> Any:
        return self.builder.icmp_unsigned("==", self.value, self.operand(other))

    def __invert__(self) -> "Word":
        return self ^ MASK

    __add__ = __radd__ = _operator("add")
    __and__ = __rand__ = _operator("and_")
    __or__ = __ror__ = _operator("or_")
    __xor__ = __rxor__ = _operator("xor")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")


def add(a: Any, b: Any, one: Any = None) -> Any:
    """a + b. Given ``one``, the GPU does it as a·one + b, which leaves its logic unit free.

    ``one`` must be a kernel argument: the compiler turns a constant 1 back into an addition. It is
    not used for adding a constant, which has a cheaper instruction.
    """
    if not all(isinstance(each, Word) for each in (a, b, one)):
        return (a + b) & MASK
    product = "mad.lo.u32 $0, $1, $2, $3;"
    return Word(a.builder, assemble(a.builder, product, a.value.type, a.value, one.value, b.value))


def subtract(a: Any, b: Any) -> Any:
    return (a - b) & MASK


def rotate_left(x: Any, bits: int) -> Any:
    """Rotate by 1 to 31 bits."""
    return (x << bits | x >> 32 - bits) & MASK


def _as_integers(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_integers, value))
    return None if value is None else int(value)


def on_words(returns: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function whose arguments are words, tuples of words, or None.

    It ``returns`` a ``bool``, which is one comparison, or a ``tuple`` like its first argument.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
            def unpack(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.BaseTuple):
                    return tuple(map(unpack, kind, cgutils.unpack_tuple(builder, value)))
                if kind == types.none:
                    return None
                return Word(builder, context.cast(builder, value, kind, types.uint32))

            result = function(*map(unpack, kinds, values))
            if returns is bool:
                return result
            return cgutils.pack_array(builder, [word.value for word in result])

        @compiled_as(lambda first, *_: types.boolean if returns is bool else first, emit)
        @wraps(function)
        def call(*args: Any) -> Any:
            return function(*_as_integers(args))

        return call

    return decorate
