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

from study.gpu.lowering import compiled_as


def _emit_claim(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    counter = context.make_array(kinds[0])(context, builder, values[0]).data
    return builder.atomic_rmw("add", counter, counter.type.pointee(1), "monotonic")


@compiled_as(lambda counter: counter.dtype, _emit_claim)
def claim(counter: Any) -> int:
    """The number of a job that no other thread has got. They count up from 0."""
    counter[0] += 1
    return counter[0] - 1


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)


def share(work: Callable[..., None], most: int, *args: Any) -> None:
    """Run ``work(counter, *args)`` on up to ``most`` threads. It must release the GIL."""
    counter, pool = np.zeros(1, np.int64), _pool(os.getpid())
    threads = min(most, numba.get_num_threads()) if most > 1 else 1
    helpers = [pool.submit(work, counter, *args) for _ in range(threads - 1)]
    try:
        work(counter, *args)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
