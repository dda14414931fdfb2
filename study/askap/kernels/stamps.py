"""Degridding with the stamp in registers, so that only the image moves through memory.

A block takes a batch of samples, sorted so that most share a stamp. Each warp loads a piece of the
stamp and slides it to every sample in turn. Lane k keeps the total of sample k.
"""

from functools import cache
from typing import Any

from numba import cuda, float32, int64, uint32

from study import gpu
from study.askap.kernels.samples import RECORD
from study.askap.model import multiply_add
from study.gpu.jit import Kernel
from study.gpu.memory import load2, load4, wide_store
from study.gpu.voting import from_lane
from study.gpu.warp import WARP, warp_sum

MOST_WARPS = 4


@gpu.inlined
def locate(offsets: Any, first: int, size: Any, width: Any) -> None:
    """How far from the stamp's corner a lane's points lie in the image; zero past its end."""
    for k in range(len(offsets)):
        point = uint32(first + k * WARP)
        y = uint32(point // size)
        offsets[k] = point + y * (width - size) if y < size else 0


@gpu.inlined
def load_piece(weights: Any, table: Any, stamp: Any, first: int, area: int) -> None:
    for k in range(len(weights)):
        weights[k, 0] = weights[k, 1] = 0
        if first + k * WARP < area:
            weights[k, 0], weights[k, 1] = load2(table, 2 * (stamp * area + first + k * WARP))


@gpu.inlined
def fetch(pixels: Any, image: Any, corner: Any, offsets: Any) -> None:
    for k in range(len(offsets)):
        pixels[k, 0], pixels[k, 1] = load2(image, 2 * (corner + offsets[k]))


@gpu.inlined
def weigh(pixels: Any, weights: Any) -> Any:
    """The sum of pixel × weight over a lane's points."""
    a, b, c, d = pixels[0, 0], pixels[0, 1], weights[0, 0], weights[0, 1]
    total = (a * c - b * d, a * d + b * c)
    for k in range(1, len(pixels)):
        total = multiply_add(pixels[k], weights[k], total)
    return total


@cache
def degrid_stamps(points: int) -> Kernel:
    """A kernel whose lanes each hold ``points`` points of the stamp at a time."""

    @gpu.kernel(launch_bounds=(WARP * MOST_WARPS, 4))
    def degrid(
        image: Any, records: Any, table: Any, values: Any, width: Any, size: Any, batch: int
    ) -> None:
        lane, warp = cuda.threadIdx.x % WARP, cuda.threadIdx.x // WARP
        start, warps = cuda.blockIdx.x * batch, cuda.blockDim.x // WARP
        count, area = min(batch, records.size // RECORD - start), int64(size * size)
        row, col, stamp, number = load4(records, RECORD * (start + min(lane, count - 1)))
        corner = row * int64(width) + col

        totals = cuda.shared.array((MOST_WARPS, WARP, 2), image.dtype)
        offsets = cuda.local.array(points, uint32)
        weights = cuda.local.array((points, 2), image.dtype)
        pixels = cuda.local.array((points, 2), image.dtype)
        re = im = float32(0)  # widens with the data
        for piece in range(warp * WARP * points, area, warps * WARP * points):
            locate(offsets, piece + lane, size, width)
            held = -1
            # A sample is summed one turn after it is fetched, so all its loads fly together.
            fetch(pixels, image, from_lane(0, corner), offsets)
            for k in range(count):
                if from_lane(k, stamp) != held:
                    held = from_lane(k, stamp)
                    load_piece(weights, table, held, piece + lane, area)
                part = weigh(pixels, weights)
                if k + 1 < count:
                    fetch(pixels, image, from_lane(k + 1, corner), offsets)
                part_re, part_im = warp_sum(part[0]), warp_sum(part[1])
                if lane == k:
                    re, im = re + part_re, im + part_im

        totals[warp, lane, 0], totals[warp, lane, 1] = re, im
        cuda.syncthreads()  # the first warp must not read a total before it is written
        if warp == 0 and lane < count:
            for other in range(1, warps):
                re, im = re + totals[other, lane, 0], im + totals[other, lane, 1]
            wide_store(values, 2 * int64(number), (re, im))

    return degrid
