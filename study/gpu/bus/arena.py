"""Several flat arrays in one allocation, for calls so short that each CuPy array would count."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from study.gpu.arrays import Array
from study.gpu.lowering import compiled_as
from study.gpu.streams import transfer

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


def place(memory: Array, start: int, values: Array) -> None:
    """Queue a copy of a contiguous array into bytes. One on the host may then change at once."""
    transfer(memory[start : start + values.nbytes], values.ravel().view(np.uint8))
