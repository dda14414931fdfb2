"""Some pixels of the image, held in a lane's registers while stamps are added to them.

A lane's pixels are ``pitch`` apart, down and across, with its neighbours' pixels in between. So a
warp's loads and stores coalesce.
"""

from typing import Any

from numba import uint32

from study import gpu
from study.askap.model import multiply_add
from study.gpu.memory import load2, wide_store


@gpu.inlined
def covers(y: Any, x: Any, size: Any) -> Any:
    """Whether a point is on the stamp. A negative index wraps round to a large one."""
    return (uint32(y) < uint32(size)) & (uint32(x) < uint32(size))


@gpu.inlined
def touches(y: Any, x: Any, extent: Any, size: Any) -> Any:
    """Whether the stamp meets a box whose corner is at (y, x) of it."""
    down, across = uint32(y + extent[0] - 1), uint32(x + extent[1] - 1)
    return (down < uint32(size + extent[0] - 1)) & (across < uint32(size + extent[1] - 1))


@gpu.inlined
def clear(pixels: Any) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            pixels[j, i, 0] = pixels[j, i, 1] = 0


@gpu.inlined
def fetch(weights: Any, pitch: Any, table: Any, stamp: Any, y: Any, x: Any, size: Any) -> None:
    """Load the stamp's points under a lane's pixels, the first of which is at (y, x) of it."""
    first = (stamp * size + y) * size + x
    for j in range(weights.shape[0]):
        for i in range(weights.shape[1]):
            down, across = j * pitch[0], i * pitch[1]
            weights[j, i, 0] = weights[j, i, 1] = 0
            if covers(y + down, x + across, size):
                at = 2 * (first + down * size + across)
                weights[j, i, 0], weights[j, i, 1] = load2(table, at)


@gpu.inlined
def accumulate(
    pixels: Any, pitch: Any, weights: Any, value: Any, y: Any, x: Any, size: Any
) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            if covers(y + j * pitch[0], x + i * pitch[1], size):
                pixels[j, i, 0], pixels[j, i, 1] = multiply_add(value, weights[j, i], pixels[j, i])


@gpu.inlined
def add_from(pixels: Any, pitch: Any, image: Any, shape: Any, y: int, x: int) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):  # a pixel beyond the edge is never stored
            row, col = min(y + j * pitch[0], shape[0] - 1), min(x + i * pitch[1], shape[1] - 1)
            re, im = load2(image, 2 * (row * shape[1] + col))
            pixels[j, i, 0], pixels[j, i, 1] = pixels[j, i, 0] + re, pixels[j, i, 1] + im


@gpu.inlined
def store(pixels: Any, pitch: Any, image: Any, shape: Any, y: int, x: int) -> None:
    for j in range(pixels.shape[0]):
        for i in range(pixels.shape[1]):
            row, col = y + j * pitch[0], x + i * pitch[1]
            if row < shape[0] and col < shape[1]:
                wide_store(image, 2 * (row * shape[1] + col), (pixels[j, i, 0], pixels[j, i, 1]))
