"""Inspects the input where it lies, so that checking it costs no copy to the host."""

from typing import Any

from numba import cuda

from study.gpu.warp import WARP, warp_sum
from study.wave.seams import CENTRES, squares


@cuda.jit
def inspect(surface: Any, cells: Any, weights: Any, result: Any, report: Any) -> None:
    """A warp for each centre and axis. The report ends with one value of the result.

    A NaN or an infinity anywhere in the surface reaches every value of the result.
    """
    centre, axis, lane = cuda.blockIdx.x, cuda.blockIdx.y, cuda.threadIdx.x
    sums = squares(surface, axis, cells[axis, centre], weights[axis], lane, WARP)
    level, low, high = warp_sum(sums[0]), warp_sum(sums[1]), warp_sum(sums[2])
    if lane == 0:
        at = 3 * CENTRES * axis + centre
        report[at], report[at + CENTRES], report[at + 2 * CENTRES] = level, low, high
        if at == 0:
            report[report.size - 1] = result[0, 0, 0]
