"""A read-only vector over which ``for value in x`` compiles to a loop that the GPU can unroll.

Numba's own iterator branches twice for each element, and the compiler then leaves the loop alone.
"""

from typing import Any

from numba import types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.cudaimpl import lower
from numba.cuda.datamodel import models
from numba.cuda.extending import register_model


class PointIterator(types.ArrayIterator):
    """Always loads an element, so it needs no branch of its own."""


class Point(types.Array):
    """It is never empty. Slices of it are ordinary arrays."""

    def __init__(self, dtype: Any):
        super().__init__(dtype, 1, "C", readonly=True, name=f"readonly point({dtype})")

    @property
    def iterator_type(self) -> PointIterator:
        return PointIterator(self)


register_model(Point)(models.ArrayModel)
register_model(PointIterator)(models.ArrayIterator)


@lower("iternext", PointIterator)
@iternext_impl(RefType.BORROWED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    iterator = context.make_helper(builder, signature.args[0], value=values[0])
    array = context.make_array(signature.args[0].array_type)(context, builder, iterator.array)
    index = builder.load(iterator.index)
    valid = builder.icmp_signed("<", index, array.nitems)
    result.set_valid(valid)
    result.yield_(builder.load(builder.gep(array.data, [builder.select(valid, index, index.type(0))])))
    builder.store(builder.add(index, index.type(1)), iterator.index)
