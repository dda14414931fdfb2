"""What the lanes of a warp do together."""

from typing import Any

from numba import cuda

from study.gpu.jit import inlined

WARP = 32
ALL_LANES = 0xFFFFFFFF


@inlined
def warp_sum(value: Any) -> Any:
    """The sum of a real value over a full warp. Every lane gets it, with the same bits."""
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(ALL_LANES, value, distance)
    return value


@inlined
def warp_max(value: Any) -> Any:
    """The largest of a real value over a full warp. Every lane gets it."""
    for distance in (16, 8, 4, 2, 1):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, distance))
    return value
