"""Gives a Python function a compiled form written in LLVM or PTX.

The Python body stays as the definition: the simulator runs it, and so does a plain call.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

Function = TypeVar("Function", bound=Callable[..., Any])
Emitter = Callable[[Any, Any, Any, Any], Any]  # (context, builder, argument types, values)

REGISTERS = {"i32": "r", "i64": "l", "float": "f", "double": "d"}


def compiled_as(result: Callable[..., Any], emit: Emitter) -> Callable[[Function], Function]:
    """Compile calls by ``emit``. ``result`` maps argument types to the result's type, or None."""

    @intrinsic
    def call(typing_context: Any, args: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            value = emit(context, builder, tuple(args), cgutils.unpack_tuple(builder, packed[0]))
            return context.get_dummy_value() if signature.return_type == types.void else value

        returns = result(*args)
        return None if returns is None else (returns(args), generate)

    def decorate(function: Function) -> Function:
        options = {"forceinline": True}
        overload(function, jit_options=options, strict=False)(lambda *_: lambda *args: call(args))
        return function

    return decorate


def on_gpu(builder: Any) -> bool:
    """Whether this code is being compiled for the GPU."""
    return builder.module.triple.startswith("nvptx")


def assemble(builder: Any, template: str, returns: Any, *values: Any, pinned: bool = False) -> Any:
    """Emit inline PTX: ``$0`` is the result, if there is one, and the operands follow.

    A ``pinned`` instruction is never removed, merged or moved past a memory access.
    """
    constraints = [] if returns == ir.VoidType() else ["=" + REGISTERS[str(returns)]]
    constraints += [REGISTERS[str(value.type)] for value in values] + ["~{memory}"] * pinned
    prototype = ir.FunctionType(returns, [value.type for value in values])
    return builder.asm(prototype, template, ",".join(constraints), values, pinned)


def instruction(
    template: str, returns: Any, *operands: Any, pinned: bool = False
) -> Callable[[Function], Function]:
    """Compile calls as inline PTX, with the arguments cast to the Numba types ``operands``."""

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        cast = [context.cast(builder, *each) for each in zip(values, kinds, operands, strict=True)]
        result = ir.VoidType() if returns == types.void else context.get_value_type(returns)
        return assemble(builder, template, result, *cast, pinned=pinned)

    return compiled_as(lambda *_: returns, emit)


def element_pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """The address of ``array[index]``, the first two arguments, for a contiguous 1-D array."""
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], kinds[1], types.intp)])


def element_address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """``element_pointer`` as an integer, which is how inline PTX takes it."""
    return builder.ptrtoint(element_pointer(context, builder, kinds, values), ir.IntType(64))
