"""A square of the image, held in a warp's registers while stamps are added to it.

The lanes lie over 4 × 8 pixels, and that pattern repeats. So its loads coalesce, and a
narrow stamp keeps more lanes busy than it would on a row of 32.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint32

from study import gpu
from study.askap.model import multiply_add
from study.gpu.division import Divisor, quotient
from study.gpu.jit import Kernel
from study.gpu.memory import load2, wide_store
from study.gpu.voting import from_lane, next_lane

DOWN, ACROSS = 4, 8
IN_FLIGHT = {8: 4, 16: 2}  # samples, by the square's side


@gpu.inlined
def in_warp(y: Any, x: Any) -> Any:
    """A lane's first pixel, from the corner of the square."""
    return int32(y + uint32(cuda.laneid) // ACROSS), int32(x + uint32(cuda.laneid) % ACROSS)


@gpu.inlined
def corner_of(box: Any, across: Divisor, height: Any, width: Any) -> Any:
    """Of one of the boxes that cover the image, which are numbered row by row."""
    down = quotient(box, across)
    return int32(down * height), int32((box - down * across.value) * width)


@gpu.inlined
def covers(y: Any, x: Any, size: Any) -> Any:
    """Whether a point is on the stamp. A negative index wraps round to a large one."""
    return (uint32(y) < uint32(size)) & (uint32(x) < uint32(size))


@gpu.inlined
def touches(y: Any, x: Any, side: int, size: Any) -> Any:
    """Whether the stamp meets a square whose corner is at (y, x) of it."""
    return covers(y + side - 1, x + side - 1, size + side - 1)


@gpu.inlined
def clear(pixels: Any) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            pixels[j, i, 0] = pixels[j, i, 1] = 0


@gpu.inlined
def fetch(weights: Any, table: Any, stamp: Any, point: Any, size: Any) -> None:
    """Load the stamp's points under a lane's pixels, the first of which is at this point of it."""
    y, x = point
    first = int64(uint32(stamp)) * uint32(size * size) + int32(y * size + x)
    for j in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            if covers(y + j * DOWN, x + i * ACROSS, size):
                at = 2 * (first + int32(j * DOWN * size) + i * ACROSS)
                weights[j, i, 0], weights[j, i, 1] = load2(table, at)


@gpu.inlined
def accumulate(pixels: Any, weights: Any, value: Any, point: Any, size: Any) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            if covers(point[0] + j * DOWN, point[1] + i * ACROSS, size):
                pixels[j, i, 0], pixels[j, i, 1] = multiply_add(value, weights[j, i], pixels[j, i])


@cache
def visiting(side: int) -> Kernel:
    """``visit``, which adds the samples of the lanes that voted. It loads several at a time."""
    several = IN_FLIGHT[side]
    loaded = (several, side // DOWN, side // ACROSS, 2)

    @gpu.inlined
    def visit(pixels: Any, votes: Any, sample: Any, values: Any, table: Any, size: Any) -> None:
        y, x, stamp, number = sample  # where the square's corner is on the stamp
        weights = cuda.local.array(loaded, table.dtype)
        factors = cuda.local.array((several, 2), table.dtype)
        points = cuda.local.array((several, 2), int32)
        while votes:
            for k in range(several):
                missing = votes == 0
                other, votes = next_lane(votes)
                top, left = from_lane(other, y), from_lane(other, x)
                point = in_warp(size if missing else top, left)  # that row is off the stamp
                points[k, 0], points[k, 1] = point
                factors[k, 0], factors[k, 1] = load2(values, 2 * int64(from_lane(other, number)))
                clear(weights[k])
                fetch(weights[k], table, from_lane(other, stamp), point, size)
            for k in range(several):
                accumulate(pixels, weights[k], factors[k], points[k], size)

    return visit


@gpu.inlined
def store(pixels: Any, image: Any, corner: Any, shape: tuple[int, int]) -> None:
    """Write the part of the square that is on the image."""
    y, x = in_warp(corner[0], corner[1])
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            if y + j * DOWN < shape[0] and x + i * ACROSS < shape[1]:
                at = 2 * ((y + j * DOWN) * shape[1] + x + i * ACROSS)
                wide_store(image, at, (pixels[j, i, 0], pixels[j, i, 1]))
