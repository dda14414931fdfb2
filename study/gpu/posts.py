"""Posts: a real, an int32 and a stamp that pass between blocks in one indivisible 16-byte access.

A reader that sees the stamp it waits for has the message too, so there is no flag to order.
A board is an int64 array with two elements to a post.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from study.gpu.lowering import assemble, compiled_as, element_address, instruction

HALF, WORD = ir.IntType(64), ir.IntType(32)
_indivisible = threading.Lock()  # for the simulator


@instruction("fence.acq_rel.gpu;", types.void, pinned=True)
def release() -> None:
    """Order this thread's writes, and those of threads it has synced with, before its posts."""


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    index = context.cast(builder, values[1], kinds[1], types.intp)
    at = (kinds[0], types.intp), (values[0], builder.add(index, index))
    return element_address(context, builder, *at)


def _emit_post(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    bits = builder.zext(builder.bitcast(values[2], ir.IntType(kinds[2].bitwidth)), HALF)
    words = [context.cast(builder, values[k], kinds[k], types.int32) for k in (3, 4)]
    code = (
        "{ .reg .b128 t; .reg .b64 h; mov.b64 h, {$2, $3}; mov.b128 t, {$1, h};"
        " st.relaxed.gpu.global.b128 [$0], t; }"
    )
    address = _address(context, builder, kinds, values)
    assemble(builder, code, ir.VoidType(), address, bits, *words, pinned=True)


@compiled_as(lambda board, index, value, number, stamp: types.void, _emit_post)
def post(board: Any, index: Any, value: Any, number: Any, stamp: Any) -> None:
    with _indivisible:
        board[2 * index] = np.float64(value).view(np.int64)
        board[2 * index + 1] = int(stamp) << 32 | int(number)


def _reader(order: str) -> Callable[..., Any]:
    code = (
        f"{{ .reg .b128 t; .reg .b64 h; ld.{order}.gpu.global.b128 t, [$3];"
        " mov.b128 {$0, h}, t; mov.b64 {$1, $2}, h; }"
    )

    def result(board: Any, index: Any, like: Any) -> Any:
        return types.Tuple((like, types.int32, types.int32))

    def emit(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.LiteralStructType([HALF, WORD, WORD]), [HALF])
        address = _address(context, builder, kinds, values)
        loaded = builder.asm(prototype, code, "=l,=r,=r,l,~{memory}", [address], True)
        bits, *words = (builder.extract_value(loaded, k) for k in range(3))
        if kinds[2].bitwidth == 32:  # the high word is zero, but using it keeps the load whole
            bits = builder.or_(bits, builder.lshr(bits, HALF(32)))
        value = builder.bitcast(builder.trunc(bits, ir.IntType(kinds[2].bitwidth)), values[2].type)
        return context.make_tuple(builder, result(*kinds), [value, *words])

    @compiled_as(result, emit)
    def read(board: Any, index: Any, like: Any) -> Any:
        """The post's value, as a real of the type of ``like``, its number and its stamp.

        Use all three. The assembler may split a load with unused words, and mix two posts.
        """
        time.sleep(3e-4)  # a simulated thread that spins would starve the one it waits for
        with _indivisible:
            value, words = board[2 * index], int(board[2 * index + 1])
        return type(like)(value.view(np.float64)), words & 0xFFFFFFFF, words >> 32

    return read


# Several glances can be in flight at once. After `acquire`, plain loads see no stale L1 line.
glance, acquire = _reader("relaxed"), _reader("acquire")


@instruction("barrier.sync 0;", types.void, pinned=True)
def meet() -> None:
    """A block's barrier that its warps may reach from different places in the code."""
    threading.current_thread().syncthreads()  # type: ignore[attr-defined]
