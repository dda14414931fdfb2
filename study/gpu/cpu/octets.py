"""Eight complex values at a time in a CPU's vector registers, for the FFTs of ``fft.py``.

LLVM's vectoriser gives up on an FFT's strides. An ``on_octets`` function is instead run once, at
compile time, on a ``Square`` for each of its arrays, and emits vector instructions itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types

from study.gpu.fft_lowering import Registers
from study.gpu.lowering import compiled_as

SIDE = 8
EVEN, ODD = range(0, 2 * SIDE, 2), range(1, 2 * SIDE, 2)
FRONT, BACK = range(SIDE), range(SIDE, 2 * SIDE)
ZIPPED = [lane for pair in zip(FRONT, BACK, strict=True) for lane in pair]


def _pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.VectorType(ir.IntType(32), len(lanes))([*lanes])
    )


@dataclass(frozen=True)
class Square:
    """A contiguous array, seen as 8 × 8 octets.

    In an array of reals, each octet has its real parts and then its imaginary parts.
    """

    builder: Any
    octets: Any  # a pointer
    is_complex: bool

    def _indices(self, index: Any, along_row: bool, stride: Any) -> list[Any]:
        add, times = self.builder.add, self.builder.mul
        first = times(index, index.type(SIDE)) if along_row else index
        stride = stride or index.type(1 if along_row else SIDE)
        return [add(first, times(stride, index.type(k))) for k in range(SIDE)]

    def octet(self, index: Any) -> Registers:
        both = self.builder.load(self.builder.gep(self.octets, [index]), align=1)
        halves = (EVEN, ODD) if self.is_complex else (FRONT, BACK)
        return Registers(self.builder, *(_pick(self.builder, both, both, half) for half in halves))

    def load(self, index: Any, *, row: bool = False, stride: Any = None) -> list[Registers]:
        """The octets of a column, or of a row. A ``stride`` is the length of longer rows."""
        return [self.octet(at) for at in self._indices(index, row, stride)]

    def store(
        self, index: Any, values: Sequence[Registers], *, row: bool = False, stride: Any = None
    ) -> None:
        builder, lanes = self.builder, ZIPPED if self.is_complex else range(2 * SIDE)
        for at, value in zip(self._indices(index, row, stride), values, strict=True):
            both = _pick(builder, value.real, value.imag, lanes)
            builder.store(both, builder.gep(self.octets, [at]), align=1)


def transposed(values: Sequence[Registers]) -> list[Registers]:
    """Lane j of octet k becomes lane k of octet j, in three perfect shuffles."""
    builder = values[0].builder
    for _ in range(3):
        values = [
            Registers(
                builder, _pick(builder, a.real, b.real, half), _pick(builder, a.imag, b.imag, half)
            )
            for a, b in zip(values[: SIDE // 2], values[SIDE // 2 :], strict=True)
            for half in (ZIPPED[:SIDE], ZIPPED[SIDE:])
        ]
    return list(values)


def on_octets(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function of some int64 values, and of arrays that are all of one precision."""

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> None:
        def square(kind: Any, value: Any) -> Any:
            if not isinstance(kind, types.Array):
                return value
            real = getattr(kind.dtype, "underlying_float", kind.dtype)
            octet = ir.VectorType(context.get_data_type(real), 2 * SIDE)
            data = context.make_array(kind)(context, builder, value).data
            return Square(builder, builder.bitcast(data, octet.as_pointer()), real != kind.dtype)

        function(*map(square, kinds, values))

    return compiled_as(lambda *_: types.void, emit)(function)
