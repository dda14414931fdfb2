"""Consecutive reals held in a CPU's vector registers, for sums that the compiler keeps in memory.

All take a contiguous 1-D array and the index of the pack's first element, and check no bounds.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from study.gpu.lowering import compiled_as, element_pointer

_features = binding.get_host_cpu_features()
VECTOR_BYTES = 64 if _features.get("avx512f") else 32 if _features.get("avx") else 16
VECTORS = 8  # in a pack: enough independent sums to keep two multiply-add units busy
BYTES = VECTORS * VECTOR_BYTES
LINE = 64  # bytes in a cache line


@numba.njit(inline="always")
def aligned(room: Any) -> Any:
    """The array from its first whole cache line on."""
    return room[(-np.int64(room.ctypes.data) & (LINE - 1)) // room.itemsize :]


class Pack(types.Type):
    def __init__(self, dtype: Any):
        self.dtype = dtype
        super().__init__(f"pack of {dtype}")


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pack):
        real = manager.lookup(kind.dtype).get_value_type()
        vector = ir.VectorType(real, 8 * VECTOR_BYTES // kind.dtype.bitwidth)
        super().__init__(manager, kind, ir.ArrayType(vector, VECTORS))


def _pointers(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    vector = context.get_value_type(Pack(kinds[0].dtype)).element
    first = element_pointer(context, builder, kinds, values)
    starts = (builder.gep(first, [cgutils.intp_t(k * vector.count)]) for k in range(VECTORS))
    return [builder.bitcast(start, vector.as_pointer()) for start in starts]


def _emit_zeros(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    return context.get_value_type(Pack(kinds[0].dtype))(None)


@compiled_as(lambda array: Pack(array.dtype), _emit_zeros)
def zeros(array: Any) -> Any:
    """A pack of zeros, of the array's type."""
    return np.zeros(BYTES // array.itemsize, array.dtype)


def _emit_add(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    factor, sums = values[2:]
    vector = sums.type.element
    name = f"llvm.fmuladd.v{vector.count}{vector.element.intrinsic_name}"
    fma = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), name
    )
    lone = builder.insert_element(vector(ir.Undefined), factor, cgutils.int32_t(0))
    factors = builder.shuffle_vector(lone, lone, ir.VectorType(cgutils.int32_t, vector.count)(None))
    for k, pointer in enumerate(_pointers(context, builder, kinds, values)):
        terms = [factors, builder.load(pointer, align=1), builder.extract_value(sums, k)]
        sums = builder.insert_value(sums, builder.call(fma, terms), k)
    return sums


@compiled_as(lambda array, index, factor, sums: sums, _emit_add)
def add_scaled(array: Any, index: int, factor: Any, sums: Any) -> Any:
    """sums + factor · array[index:]. The factor is of the array's type."""
    return sums + factor * array[index : index + len(sums)]


def _emit_store(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    for k, pointer in enumerate(_pointers(context, builder, kinds, values)):
        builder.store(builder.extract_value(values[2], k), pointer, align=1)


@compiled_as(lambda array, index, pack: types.void, _emit_store)
def store(array: Any, index: int, pack: Any) -> None:
    """Write a pack."""
    array[index : index + len(pack)] = pack
