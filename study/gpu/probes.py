"""Kernels that do one thing as fast as the card can. The ceilings and SHOC's tests share them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numba.extending import register_jitable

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


@cuda.jit
def touch(flag: Any) -> None:
    """As little as a kernel can be seen to do."""
    flag[0] = 1


@cuda.jit
def triad(a: Any, b: Any, c: Any, s: Any) -> None:
    """c = a + s·b on float32 values, 16 bytes a thread. The length is a multiple of four."""
    i = 4 * cuda.grid(1)
    if i < c.size:
        (a0, a1, a2, a3), (b0, b1, b2, b3) = load4(a, i), load4(b, i)
        wide_store(c, i, (a0 + s * b0, a1 + s * b1, a2 + s * b2, a3 + s * b3))


@register_jitable
def add(x: Any, a: Any, b: Any) -> Any:
    return x + b


@register_jitable
def multiply(x: Any, a: Any, b: Any) -> Any:
    return a * x


@register_jitable
def multiply_add(x: Any, a: Any, b: Any) -> Any:
    return fma(a, x, b)


@cache
def chains_of(operation: Callable[..., Any], chains: int) -> Kernel:
    """Each thread sets x ← operation(x, a, b), ``rounds × UNROLL`` times, on independent values."""

    @cuda.jit
    def run(values: Any, a: Any, b: Any, rounds: Any) -> None:
        thread = cuda.grid(1)
        x = cuda.local.array(chains, values.dtype)
        for k in range(chains):
            x[k] = values[k, thread]
        left = np.uint32(rounds)  # range would count in 64 bits
        while left:
            left = np.uint32(left - 1)
            for _ in range(UNROLL):
                for k in range(chains):
                    x[k] = operation(x[k], a, b)
        for k in range(chains):
            values[k, thread] = x[k]

    return run


def fma_chains(chains: int) -> Kernel:
    """Chains of x ← a·x + b, the instruction that a card's peak rate is quoted for."""
    return chains_of(multiply_add, chains)
