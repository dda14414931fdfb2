"""Complex numbers in GPU registers, so that a plain Python FFT compiles to straight-line code.

A ``straight_line`` function is run once, at compile time, on ``Registers`` that emit an
instruction for each operation. Its loops, lists and recursion leave no trace in the kernel.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from study.gpu.lowering import REGISTERS, Function, compiled_as, element_pointer


@dataclass(frozen=True)
class Registers:
    """The two halves of a complex value in a kernel that is being compiled."""

    builder: Any
    real: Any
    imag: Any

    @classmethod
    def unpack(cls, builder: Any, value: Any) -> "Registers":
        return cls(builder, builder.extract_value(value, 0), builder.extract_value(value, 1))

    def pack(self) -> Any:
        return cgutils.make_anonymous_struct(self.builder, [self.real, self.imag])

    def conjugate(self) -> "Registers":
        return Registers(self.builder, self.real, self._times_i().real)

    def _each(self, operation: Callable[..., Any], real: Any, imag: Any) -> "Registers":
        return Registers(self.builder, operation(self.real, real), operation(self.imag, imag))

    def __add__(self, other: "Registers") -> "Registers":
        return self._each(self.builder.fadd, other.real, other.imag)

    def __sub__(self, other: "Registers") -> "Registers":
        return self._each(self.builder.fsub, other.real, other.imag)

    def _times_i(self) -> "Registers":
        return Registers(
            self.builder, self.builder.fsub(self.real.type(-0.0), self.imag), self.real
        )

    def _scaled(self, factor: Any) -> "Registers":
        factor = factor if isinstance(factor, ir.Value) else self.real.type(factor)
        return self._each(self.builder.fmul, factor, factor)

    def __mul__(self, other: "Registers | complex") -> "Registers":
        """Constants on an axis or a diagonal need fewer operations. Factors of ±1 cost none."""
        if not isinstance(other, Registers):
            if other.imag == 0:
                return self._scaled(other.real)
            if other.real == 0:
                return self._times_i()._scaled(other.imag)
            if math.isclose(abs(other.real), abs(other.imag), rel_tol=1e-15):
                turned = self * complex(0, round(other.imag / other.real))
                return (self + turned)._scaled(other.real)
        return self._scaled(other.real) + self._times_i()._scaled(other.imag)


def _same_as_first(values: Any, *others: Any) -> Any:
    """A tuple of complex values. Mixed precisions are refused, as they would slow a kernel."""
    fits = isinstance(values, types.UniTuple) and isinstance(values.dtype, types.Complex)
    return values if fits and all(getattr(o, "dtype", o) == values.dtype for o in others) else None


def straight_line(function: Function) -> Function:
    """Compile a function from a tuple of complex values, and more of them, to a like tuple."""

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        def unpack(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Complex):
                return Registers.unpack(builder, value)
            return [unpack(kind.dtype, item) for item in cgutils.unpack_tuple(builder, value)]

        results = function(*map(unpack, kinds, values))
        return cgutils.pack_array(builder, [result.pack() for result in results])

    return compiled_as(_same_as_first, emit)(function)


def _addresses(context: Any, builder: Any, kinds: Any, values: Any, count: int) -> Sequence[Any]:
    """Of ``array[start + j * stride]``, the first three arguments, as vectors of two reals."""
    pair = ir.VectorType(context.get_data_type(kinds[0].dtype.underlying_float), 2)
    first = builder.bitcast(element_pointer(context, builder, kinds, values), pair.as_pointer())
    stride = context.cast(builder, values[2], kinds[2], types.intp)
    return [builder.gep(first, [builder.mul(stride, stride.type(j))]) for j in range(count)]


def emit_gather(count: int, context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Numba would load the two halves of a complex element one after the other."""
    items = []
    for address in _addresses(context, builder, kinds, values, count):
        pair = builder.load(address, align=kinds[0].dtype.bitwidth // 8)
        real, imag = (builder.extract_element(pair, cgutils.int32_t(k)) for k in (0, 1))
        items.append(Registers(builder, real, imag).pack())
    return cgutils.pack_array(builder, items)


def emit_scatter(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    addresses = _addresses(context, builder, kinds, values, len(kinds[3]))
    for address, item in zip(addresses, cgutils.unpack_tuple(builder, values[3]), strict=True):
        pair = address.type.pointee(ir.Undefined)
        for k in (0, 1):
            pair = builder.insert_element(pair, builder.extract_value(item, k), cgutils.int32_t(k))
        builder.store(pair, address, align=kinds[0].dtype.bitwidth // 8)


def _uncached(builder: Any, verb: str, address: Any, *halves: Any) -> Any:
    """A load or a store of global memory that leaves the L1 cache as it is."""
    real, word = address.type.pointee.element, ir.IntType(64)
    kind, register = f"global.L1::no_allocate.v2.{real.intrinsic_name}", REGISTERS[str(real)]
    operands = [builder.ptrtoint(address, word), *halves]
    if halves:
        returns, text, where = ir.VoidType(), "[$0], {$1, $2}", f"l,{register},{register}"
    else:
        returns, text = ir.LiteralStructType([real, real]), "{$0, $1}, [$2]"
        where = f"={register},={register},l"
    prototype = ir.FunctionType(returns, [each.type for each in operands])
    return builder.asm(prototype, f"{verb}.{kind} {text};", where, operands, True)


def emit_stream_in(count: int, context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    addresses = _addresses(context, builder, kinds, values, count)
    return cgutils.pack_array(builder, [_uncached(builder, "ld", each) for each in addresses])


def emit_stream_out(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    addresses = _addresses(context, builder, kinds, values, len(kinds[3]))
    for address, item in zip(addresses, cgutils.unpack_tuple(builder, values[3]), strict=True):
        _uncached(builder, "st", address, *(builder.extract_value(item, k) for k in (0, 1)))
