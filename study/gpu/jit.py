"""Decorators for kernels and device functions that also work on the simulator."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import config, cuda

SIMULATED = bool(config.ENABLE_CUDASIM)
# Numba's own `cuda` module, left when numba-cuda is absent, only serves to define kernels.
HAS_COMPILER = not SIMULATED and getattr(cuda, "implementation", None) == "NVIDIA"

Kernel = Any  # Numba's dispatcher, or the simulator's stand-in for it


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """``cuda.jit`` with compiler options, such as ``launch_bounds``, that the simulator lacks."""
    return cuda.jit(**options) if HAS_COMPILER else cuda.jit


def inlined(function: Callable[..., Any]) -> Kernel:
    """A device function that always merges with its caller, so local arrays stay in registers."""
    return kernel(device=True, forceinline=True)(function)


@cache
def unrolled(count: int, body: Kernel) -> Kernel:
    """A device function ``run(args)`` that calls ``body(0, args)`` … ``body(count - 1, args)``.

    A local array lives in registers only if every index is a constant, and the compiler declines
    to unroll long loops by itself.
    """
    if count == 1:
        return inlined(lambda args: body(0, args))
    earlier = unrolled(count - 1, body)

    @inlined
    def run(args: Any) -> None:
        earlier(args)
        body(count - 1, args)

    return run
