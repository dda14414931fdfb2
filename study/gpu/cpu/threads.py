"""Counters that CPU threads share in compiled code, and pools of threads for Python's own."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from study.gpu.lowering import compiled_as, element_pointer


def _emit_add(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    counter = element_pointer(context, builder, kinds, values)
    amount = context.cast(builder, values[2], kinds[2], kinds[0].dtype)
    return builder.atomic_rmw("add", counter, amount, "acq_rel")


@compiled_as(lambda counters, index, amount: counters.dtype, _emit_add)
def add(counters: Any, index: int, amount: int) -> int:
    """Add to a counter in one step, and return what it was. Earlier writes are seen before it."""
    counters[index] += amount
    return counters[index] - amount


def _emit_read(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    counter = element_pointer(context, builder, kinds, values)
    return builder.load_atomic(counter, "acquire", 8, typ=ir.IntType(64))


@compiled_as(lambda counters, index: counters.dtype, _emit_read)
def read(counters: Any, index: int) -> int:
    """An int64 counter as other threads have left it, with all that they wrote before it."""
    return counters[index]


def _emit_replace(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    counter = element_pointer(context, builder, kinds, values)
    return builder.extract_value(builder.cmpxchg(counter, *values[2:], "acq_rel", "acquire"), 1)


@compiled_as(lambda counters, index, old, new: types.boolean, _emit_replace)
def replace(counters: Any, index: int, old: int, new: int) -> bool:
    """Set a counter if it still has its old value, in one step. Returns whether it had."""
    if found := counters[index] == old:
        counters[index] = new
    return found


def _emit_pause(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    if builder.module.triple.startswith("x86_64"):
        prototype = ir.FunctionType(ir.VoidType(), [])
        builder.call(builder.module.declare_intrinsic("llvm.x86.sse2.pause", fnty=prototype), [])


@compiled_as(lambda: types.void, _emit_pause)
def pause() -> None:
    """In a loop that waits, leave the core to its other thread for a moment."""


@register_jitable
def claim(counter: Any) -> int:
    """The number of a job that no other thread has got. They count up from 0."""
    return add(counter, 0, 1)


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """Starting threads takes as long as a small job, so they are kept. A fork loses them."""
    return ThreadPoolExecutor(threads)


def in_threads(
    work: Callable[[Any], Any], items: Sequence[Any], threads: int
) -> Generator[Any, None, None]:
    """The results of ``work``, in order. An error or Ctrl-C drops the items not yet begun.

    The threads are shared, so ``work`` must not call this function.
    """
    if min(threads, len(items)) <= 1:
        yield from map(work, items)
        return
    team, futures = _pool(threads, os.getpid()), []
    own = int(len(items) <= threads)  # rather than wait, the caller then does the first
    try:
        for item in items[own:]:
            futures.append(team.submit(work, item))
        yield from map(work, items[:own])
        for future in futures:
            yield future.result()
    finally:
        wait([future for future in futures if not future.cancel()])
