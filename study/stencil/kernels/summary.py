"""What a run's last kernel says of the fields, so that they need not be read again."""

from typing import Any

from numba import cuda

from study import gpu
from study.gpu.maths import fma
from study.gpu.warp import WARP, warp_max, warp_sum


@gpu.inlined
def include(peak: Any, squares: Any, e: Any, r: Any) -> Any:
    """Add a cell to the largest E and the sum of E², which turns NaN if R is not finite."""
    return max(peak, e), fma(e, e, squares) + (r - r)


@gpu.inlined
def publish(partials: Any, peak: Any, squares: Any) -> None:
    """Combine a block's threads, in a fixed order, into its column of ``partials``."""
    warps = cuda.shared.array((2, WARP), partials.dtype)
    warp, lane = cuda.threadIdx.x // WARP, cuda.threadIdx.x % WARP
    peak, squares = warp_max(peak), warp_sum(squares)
    if lane == 0:
        warps[0, warp], warps[1, warp] = peak, squares
    cuda.syncthreads()
    if warp == 0:
        used = lane < cuda.blockDim.x // WARP
        peak = warp_max(warps[0, lane] if used else peak)
        squares = warp_sum(warps[1, lane] if used else partials.dtype.type(0))
        if lane == 0:
            block = cuda.blockIdx.y * cuda.gridDim.x + cuda.blockIdx.x
            partials[0, block], partials[1, block] = peak, squares
