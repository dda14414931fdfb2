"""Loads and stores that Numba has no spelling for: wide ones, and signals between blocks.

All take a contiguous 1-D array and the index of the first element.
"""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from study.gpu.jit import SIMULATED
from study.gpu.lowering import assemble, compiled_as, element_address, element_pointer

WIDE = None if SIMULATED else 16  # the ``alignment`` of a shared array that takes wide accesses


def _vector_pointer(context: Any, builder: Any, kinds: Any, values: Any, width: int) -> Any:
    element = context.get_data_type(kinds[0].dtype)
    vector = ir.VectorType(element, width).as_pointer()
    pointer = builder.bitcast(element_pointer(context, builder, kinds, values), vector)
    return pointer, min(16, width * context.get_abi_sizeof(element))


@cache
def wide_load(width: int) -> Callable[..., Any]:
    """``load(array, i)``: a tuple of ``width`` reals or integers, aligned to its size."""

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        pointer, alignment = _vector_pointer(context, builder, kinds, values, width)
        vector = builder.load(pointer, align=alignment)
        parts = [builder.extract_element(vector, cgutils.int32_t(k)) for k in range(width)]
        return cgutils.pack_array(builder, parts)

    @compiled_as(lambda array, index: types.UniTuple(array.dtype, width), emit)
    def load(array: Any, index: Any) -> Any:
        assert index >= 0 and index % width == 0, "misaligned load"
        return tuple(array[index + k] for k in range(width))

    return load


def _emit_store(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    pointer, alignment = _vector_pointer(context, builder, kinds, values, len(kinds[2]))
    vector = pointer.type.pointee(ir.Undefined)
    for k, part in enumerate(cgutils.unpack_tuple(builder, values[2])):
        element = context.cast(builder, part, kinds[2][k], kinds[0].dtype)
        vector = builder.insert_element(vector, element, cgutils.int32_t(k))
    builder.store(vector, pointer, align=alignment)


@compiled_as(lambda array, index, values: types.void, _emit_store)
def wide_store(array: Any, index: Any, values: Any) -> None:
    """Store a tuple, aligned to its size, in one instruction."""
    assert index >= 0 and index % len(values) == 0, "misaligned store"
    for k, value in enumerate(values):
        array[index + k] = value


load2, load4 = wide_load(2), wide_load(4)


def _emit_signal(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    address = element_address(context, builder, kinds, values)
    value = context.cast(builder, values[2], kinds[2], types.int32)
    assemble(builder, "st.release.gpu.s32 [$0], $1;", ir.VoidType(), address, value, pinned=True)


@compiled_as(lambda flags, index, value: types.void, _emit_signal)
def signal(flags: Any, index: Any, value: Any) -> None:
    """Set an int32 flag, after all earlier writes of this thread and of those it synced with."""
    flags[index] = value


def _emit_observe(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    address = element_address(context, builder, kinds, values)
    return assemble(builder, "ld.acquire.gpu.s32 $0, [$1];", ir.IntType(32), address, pinned=True)


@compiled_as(lambda flags, index: types.int32, _emit_observe)
def observe(flags: Any, index: Any) -> Any:
    """Read a flag set by ``signal``. Later reads see what its writer wrote before it."""
    time.sleep(1e-3)  # a simulated thread that spins would starve the one it waits for
    return flags[index]


def _emit_prefetch(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    address = element_address(context, builder, kinds, values)
    assemble(builder, "prefetch.global.L2 [$0];", ir.VoidType(), address, pinned=True)


@compiled_as(lambda array, index: types.void, _emit_prefetch)
def prefetch(array: Any, index: Any) -> None:
    """Start an element on its way to the L2 cache. Unlike a load, this holds no register."""
