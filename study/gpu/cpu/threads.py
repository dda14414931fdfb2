"""CPU threads that take jobs from one counter, so that nobody waits for a thread with no core.

A ``prange`` spins until each of its threads has arrived, which can take a scheduler's whole tick.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
import numpy as np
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


@register_jitable
def claim(counter: Any) -> int:
    """The number of a job that no other thread has got. They count up from 0."""
    return add(counter, 0, 1)


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def pool(threads: int) -> ThreadPoolExecutor:
    """Starting threads takes as long as a small job, so they are kept. A fork loses them."""
    return _pool(threads, os.getpid())


def share(work: Callable[..., None], most: int, *args: Any) -> None:
    """Run ``work(counter, *args)`` on up to ``most`` threads. It must release the GIL."""
    counter, team = np.zeros(1, np.int64), pool(numba.config.NUMBA_NUM_THREADS)
    threads = min(most, numba.get_num_threads()) if most > 1 else 1
    helpers = [team.submit(work, counter, *args) for _ in range(threads - 1)]
    try:
        work(counter, *args)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
