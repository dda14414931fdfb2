"""Several steps a launch: each warp streams a strip of rows through a pipeline in registers.

Stage s holds the last two rows of step s. A row entering it is the missing southern neighbour of
the newer one, which can then take its step and enter stage s + 1. Memory is touched once in
``depth`` steps, and warps never wait for each other.
"""

from functools import cache
from typing import Any

from numba import cuda, int64, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import load2, wide_store
from study.gpu.warp import WARP
from study.stencil.kernels.row import advance_row, assign
from study.stencil.model import Coefficients, mirror


@gpu.inlined
def pass_through(stage: int, args: Any) -> None:
    """Feed the moving row to one stage, and replace it with the row that the stage releases."""
    older, newer, recovery, e, r, out, c = args
    advance_row(older[stage], newer[stage], recovery[stage], e, out, c)
    for j in range(len(e)):
        older[stage, j], newer[stage, j], e[j] = newer[stage, j], e[j], out[j]
        recovery[stage, j], r[j] = r[j], recovery[stage, j]


@gpu.inlined
def load_row(source: Any, start: int, xs: Any, e: Any, r: Any) -> None:
    for j in range(len(e)):
        e[j], r[j] = load2(source, 2 * (start + xs[j]))


@cache
def streaming(columns: int, depth: int, unroll: int) -> Kernel:
    """A kernel that takes ``depth`` steps, with a warp a block and ``columns`` cells a lane.

    Handling ``unroll`` rows in each turn of the loop saves moving values between registers.
    """
    pass_through_all = gpu.unrolled(depth, pass_through)
    useful = WARP * columns - 2 * depth

    @gpu.inlined
    def stream_row(k: int, args: Any) -> None:
        """Row y + k leaves the last stage."""
        source, target, height, width, y, top, bottom, xs, own, next_e, next_r, pipeline = args
        e, r = pipeline[3:5]
        assign(e, next_e)
        assign(r, next_r)
        # Asked for a row early, the next one arrives while this one is computed.
        load_row(source, mirror(y + k + depth + 1, height) * width, xs, next_e, next_r)
        pass_through_all(pipeline)
        chosen = own if top <= y + k < bottom else 0
        for j in range(columns):
            if chosen >> j & 1:
                wide_store(target, 2 * ((y + k) * width + xs[j]), (e[j], r[j]))

    stream_rows = gpu.unrolled(unroll, stream_row)

    @gpu.kernel(launch_bounds=(WARP, 8))
    def run(source: Any, target: Any, height: int, width: int, rows: int, c: Coefficients) -> None:
        older = cuda.local.array((depth, columns), source.dtype)
        newer = cuda.local.array((depth, columns), source.dtype)
        recovery = cuda.local.array((depth, columns), source.dtype)
        e, r = cuda.local.array(columns, source.dtype), cuda.local.array(columns, source.dtype)
        next_e = cuda.local.array(columns, source.dtype)
        next_r = cuda.local.array(columns, source.dtype)
        out, xs = cuda.local.array(columns, source.dtype), cuda.local.array(columns, uint32)
        pipeline = (older, newer, recovery, e, r, out, c)

        left, top = cuda.blockIdx.x * useful, cuda.blockIdx.y * rows
        right, bottom = min(left + useful, width), min(top + rows, height)
        own = 0  # a bit for each of the lane's columns that it stores
        for j in range(columns):
            x = left - depth + cuda.threadIdx.x * columns + j
            xs[j] = mirror(x, width)
            own |= int64(left <= x < right) << j
            for stage in range(depth):
                older[stage, j] = newer[stage, j] = recovery[stage, j] = 0

        load_row(source, mirror(top - depth, height) * width, xs, next_e, next_r)
        for y in range(top - 2 * depth, bottom, unroll):
            stream_rows(
                (source, target, height, width, y, top, bottom, xs, own, next_e, next_r, pipeline)
            )

    return run
