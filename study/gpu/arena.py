"""Several flat arrays in one allocation, for calls so short that each CuPy array would count."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from study.gpu.arrays import Array, is_device_array, namespace, xp
from study.gpu.jit import SIMULATED
from study.gpu.lowering import compiled_as

ALIGNMENT = 128  # bytes: a line of the GPU's cache


def edges_of(sizes: Sequence[int]) -> tuple[int, ...]:
    """The byte at which each part of these sizes ends, and the next begins."""
    return tuple(itertools.accumulate(-(-size // ALIGNMENT) * ALIGNMENT for size in sizes))


def _carved(memory: Any, edges: Any, dtypes: Any) -> Any:
    return types.Tuple([types.Array(each.dtype, 1, "C") for each in dtypes])


def _emit_carve(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    memory, word, parts = (
        context.make_array(kinds[0])(context, builder, values[0]),
        cgutils.intp_t,
        [],
    )
    given = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    edges = [context.cast(builder, *each, types.intp) for each in given]
    for kind, (start, stop) in zip(_carved(*kinds), itertools.pairwise(edges), strict=True):
        item, part = context.get_data_type(kind.dtype), context.make_array(kind)(context, builder)
        data = builder.bitcast(builder.gep(memory.data, [start]), item.as_pointer())
        span = builder.mul(builder.sub(stop, start), word(kinds[0].dtype.bitwidth // 8))
        size = word(context.get_abi_sizeof(item))
        facts = {"data": data, "shape": [builder.udiv(span, size)], "strides": [size]}
        context.populate_array(part, **facts, itemsize=size, meminfo=None)
        parts.append(part._getvalue())
    return context.make_tuple(builder, _carved(*kinds), parts)


@compiled_as(_carved, _emit_carve)
def carve(memory: Array, edges: tuple[int, ...], dtypes: tuple[Any, ...]) -> tuple[Array, ...]:
    """In a kernel, the slices of a flat array between these edges, each seen as its own type."""
    return tuple(memory[edges[k] : edges[k + 1]].view(each) for k, each in enumerate(dtypes))


def upload(memory: Array, start: int, values: Array) -> None:
    """Queue a copy of a contiguous array. One on the host may change as soon as this returns."""
    if SIMULATED:
        memory[start : start + values.nbytes] = values.view(np.uint8).ravel()
    elif type(values) is np.ndarray:
        (memory.data + start).copy_from_host_async(values.ctypes.data, values.nbytes)
    else:
        (memory.data + start).copy_from_device_async(values.data, values.nbytes)


def download(memory: Array, start: int, stop: int) -> np.ndarray:
    """Wait for the current stream, and copy a slice to the host."""
    if SIMULATED:
        return memory[start:stop].copy()
    values, stream = np.empty(stop - start, memory.dtype), xp().cuda.get_current_stream()
    source = memory.data + start * values.itemsize
    source.copy_to_host_async(values.ctypes.data, values.nbytes, stream)
    stream.synchronize()
    return values


def clear(memory: Array, start: int) -> None:
    """Queue the zeroing of the values from ``start`` on."""
    if SIMULATED:
        memory[start:] = 0
    else:
        skipped = start * memory.itemsize
        (memory.data + skipped).memset_async(0, memory.nbytes - skipped)


def copy(target: Array, source: Array) -> None:
    """Copy between like arrays, wherever each is, with no third in between."""
    if is_device_array(target) == is_device_array(source):
        namespace(target).copyto(target, source)
    elif is_device_array(target):
        target.set(source)
    else:
        source.get(out=target)
