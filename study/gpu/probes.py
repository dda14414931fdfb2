"""Kernels that do one thing as fast as the card can. The ceilings are measured with them."""

from functools import cache
from typing import Any

from numba import cuda

from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.memory import load4, wide_store

UNROLL = 32  # operations on each chain between two tests of the loop counter


@cuda.jit
def copy(source: Any, target: Any) -> None:
    """Copy float32 values, 16 bytes a thread. The length is a multiple of four."""
    i = 4 * cuda.grid(1)
    if i < source.size:
        wide_store(target, i, load4(source, i))


@cache
def fma_chains(chains: int) -> Kernel:
    """Each thread applies x ← a·x + b, ``rounds × UNROLL`` times, to independent values."""

    @cuda.jit
    def run(values: Any, a: Any, b: Any, rounds: Any) -> None:
        thread = cuda.grid(1)
        x = cuda.local.array(chains, values.dtype)
        for k in range(chains):
            x[k] = values[k, thread]
        for _ in range(rounds):
            for _ in range(UNROLL):
                for k in range(chains):
                    x[k] = fma(a, x[k], b)
        for k in range(chains):
            values[k, thread] = x[k]

    return run
