"""Degridding with a team of threads for each sample: a few for a small stamp, or a whole block.

Both the stamp and the image move through memory, but there is nothing to sort.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, float32, int64, uint32

from study import gpu
from study.askap.kernels.samples import MISPLACED, Source, misplaced, read
from study.askap.model import multiply_add
from study.gpu.division import Divisor, quotient
from study.gpu.jit import Kernel
from study.gpu.memory import load2, wide_store
from study.gpu.warp import ALL_LANES, WARP, warp_sum

MOST_THREADS, IN_FLIGHT = 1024, 4


class Walk(NamedTuple):
    """How a thread moves over the stamp, a team's points at a time. Its numbers are uint32."""

    doublings: Any  # a team has 2 ** doublings threads
    size: Divisor  # of a stamp
    width: Any  # of the image
    across: Any  # columns in a step
    stride: Any  # pixels in a step that does not pass the stamp's edge


@gpu.inlined
def weigh(image: Any, corner: int, table: Any, stamp: int, point: Any, walk: Walk) -> Any:
    """The sum of pixel × weight over a thread's points."""
    (doublings, _, width, across, stride), size = walk, walk.size.value
    y, area, first = quotient(point, walk.size), uint32(size * size), stamp * int64(size) * size
    x = uint32(point - y * size)
    pixel = uint32(corner + y * width + x)
    terms = cuda.local.array((IN_FLIGHT, 2, 2), image.dtype)
    terms[0, 0, 0] = 0
    total = terms[0, 0, 0], terms[0, 0, 0]
    while point < area:
        for k in range(IN_FLIGHT):
            terms[k, 0, 0] = terms[k, 0, 1] = terms[k, 1, 0] = terms[k, 1, 1] = 0
            if point < area:
                terms[k, 0, 0], terms[k, 0, 1] = load2(image, 2 * int64(pixel))
                terms[k, 1, 0], terms[k, 1, 1] = load2(table, 2 * (first + point))
            point = uint32(point + (1 << doublings))
            pixel, x = uint32(pixel + stride), uint32(x + across)
            if x >= size:
                pixel, x = uint32(pixel + width - size), uint32(x - size)
        for k in range(IN_FLIGHT):
            total = multiply_add(terms[k, 0], terms[k, 1], total)
    return total


@cache
def degrid_teams(resident: int) -> Kernel:
    """A kernel with registers few enough for so many of the largest teams on a multiprocessor."""

    @gpu.kernel(launch_bounds=(MOST_THREADS, resident))
    def degrid(
        image: Any,
        rows: Any,
        cols: Any,
        stamps: Any,
        table: Any,
        values: Any,
        flags: Any,
        source: Source,
        walk: Walk,
    ) -> None:
        words, team = (rows, cols, stamps), 1 << walk.doublings
        thread = int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        i, member = thread >> walk.doublings, uint32(thread & (team - 1))
        row, col, stamp, number = read(words, source, min(i, source.samples - 1))
        wrong = misplaced(words, source, min(i, source.samples - 1))
        re, im = weigh(image, row * int64(walk.width) + col, table, stamp, member, walk)
        if wrong:
            flags[MISPLACED] = 1
        for distance in (16, 8, 4, 2, 1):
            if distance < team:
                re += cuda.shfl_xor_sync(ALL_LANES, re, distance)
                im += cuda.shfl_xor_sync(ALL_LANES, im, distance)
        if team > WARP:  # it is then the whole block
            sums = cuda.shared.array((2, WARP), image.dtype)
            if member % WARP == 0:
                sums[0, member // WARP], sums[1, member // WARP] = re, im
            cuda.syncthreads()  # the first warp must not read a sum before it is written
            if member >= WARP:
                return
            re = warp_sum(sums[0, member] if member < team // WARP else float32(0))
            im = warp_sum(sums[1, member] if member < team // WARP else float32(0))
        if member == 0 and i < source.samples:
            wide_store(values, 2 * int64(number), (re, im))

    return degrid
