"""One step a launch, a thread a cell. Memory-bound: every step moves the whole state."""

from typing import Any

from numba import cuda

from study.gpu.memory import load2, wide_store
from study.stencil.model import Coefficients, mirror, update

THREADS = 128


@cuda.jit
def step(source: Any, target: Any, height: int, width: int, c: Coefficients) -> None:
    y, x = divmod(cuda.grid(1), width)  # x is contiguous, so a warp reads one row segment
    if y < height:
        e, r = load2(source, 2 * (y * width + x))
        north = source[2 * (mirror(y - 1, height) * width + x)]
        south = source[2 * (mirror(y + 1, height) * width + x)]
        west = source[2 * (y * width + mirror(x - 1, width))]
        east = source[2 * (y * width + mirror(x + 1, width))]
        wide_store(target, 2 * (y * width + x), update(e, r, north, south, west, east, c))
