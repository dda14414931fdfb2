"""Inspects the input, in some blocks that ride on a call's first launch."""

from typing import Any

from numba import cuda, float64, int32, uint32

from study import gpu
from study.gpu.warp import WARP, warp_sum
from study.wave.model import Basin
from study.wave.seams import CENTRES, SAMPLES, samples, squares

BLOCKS = 2 * CENTRES  # one for each axis and centre, with a thread or more for each sample
WARPS = SAMPLES // WARP


@gpu.inlined
def split(index: int, length: int) -> tuple[int, int]:
    """``divmod`` in 32 bits."""
    quotient = int32(uint32(index) // uint32(length))
    return quotient, int32(index - quotient * length)


@gpu.inlined
def inspect(block: int, surface: Any, basin: Basin, seams: Any) -> None:
    """Report the energies of one centre of one seam."""
    (cells, weights, report), thread = seams, uint32(cuda.threadIdx.x)
    axis, centre = split(block, CENTRES)
    count, along, across = samples((basin.nx, basin.ny), axis)
    sums, parts = (0.0, 0.0, 0.0), cuda.shared.array((3, WARPS), float64)
    if thread < count:
        sums = squares(surface, thread * along, across, cells[axis, centre], weights[axis])
    if thread < SAMPLES:
        totals, warp = (warp_sum(sums[0]), warp_sum(sums[1]), warp_sum(sums[2])), thread // WARP
        if thread % WARP == 0:
            parts[0, warp], parts[1, warp], parts[2, warp] = totals
    cuda.syncthreads()
    if thread < 3:
        total = 0.0
        for each in range(WARPS):
            total += parts[thread, each]
        report[(3 * axis + thread) * CENTRES + centre] = total


@gpu.inlined
def report_sum(total: Any, seams: Any) -> None:
    """The surface's sum follows the energies. Any NaN or infinity spoils it."""
    report = seams[2]
    report[report.size - 1] = total
