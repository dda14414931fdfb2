"""Several steps a launch: each warp streams a strip of rows through a pipeline in registers.

Stage s holds the last two rows of step s. A row entering it is the missing southern neighbour of
the newer one, which can then take its step and enter stage s + 1. Memory is touched once in
``depth`` steps, and warps never wait for each other.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import load2, prefetch, wide_store
from study.gpu.warp import WARP
from study.stencil.kernels.row import advance_row, assign
from study.stencil.model import Coefficients, mirror

AHEAD = 4  # rows by which the request to the L2 cache precedes the load


@gpu.inlined
def pass_through(stage: int, args: Any) -> None:
    """Feed the moving row to one stage, and replace it with the row that the stage releases."""
    (older, newer, recovery, e, r, out, c), filled = args
    if stage < filled:
        advance_row(older[stage], newer[stage], recovery[stage], e, out, c)
    for j in range(len(e)):
        older[stage, j], newer[stage, j], e[j] = newer[stage, j], e[j], out[j]
        recovery[stage, j], r[j] = r[j], recovery[stage, j]


@gpu.inlined
def fetch_row(y: int, inlet: Any) -> None:
    """Start loading row y. It is mirrored once at most, which spares the loop a branch."""
    source, height, width, xs, e, r = inlet
    y = int32(abs(int32(y)))
    start = int64(int32(max(min(y, 2 * (height - 1) - y), 0))) * width
    for j in range(len(e)):
        e[j], r[j] = load2(source, 2 * (start + xs[j]))
    prefetch(source, 2 * (int64(int32(min(y + AHEAD, height - 1))) * width + xs[0]))


@cache
def streaming(columns: int, depth: int, unroll: int) -> Kernel:
    """A kernel that takes ``depth`` steps on more than ``depth`` rows, with a warp a block.

    A lane has ``columns`` cells. Handling ``unroll`` rows in each turn of the loop saves moving
    values between registers.
    """
    pass_through_all = gpu.unrolled(depth, pass_through)
    useful = WARP * columns - 2 * depth

    @gpu.inlined
    def feed(y: int, filled: int, inlet: Any, pipeline: Any) -> None:
        """Row y enters the pipeline. The next one arrives while it is computed."""
        assign(pipeline[3], inlet[4])
        assign(pipeline[4], inlet[5])
        fetch_row(y + 1, inlet)
        pass_through_all((pipeline, filled))

    @gpu.inlined
    def stream_row(k: int, args: Any) -> None:
        """Row first + k leaves the last stage, and is stored."""
        first, bottom, own, target, inlet, pipeline = args
        y, (width, xs), (e, r) = int32(first + k), inlet[2:4], pipeline[3:5]
        feed(y + depth, depth, inlet, pipeline)
        chosen = own if y < bottom else 0
        for j in range(columns):
            if chosen >> j & 1:
                wide_store(target, 2 * (int64(y) * width + xs[j]), (e[j], r[j]))

    stream_rows = gpu.unrolled(unroll, stream_row)

    @gpu.kernel(launch_bounds=(WARP, 12))
    def run(source: Any, target: Any, height: int, width: int, rows: int, c: Coefficients) -> None:
        older = cuda.local.array((depth, columns), source.dtype)
        newer = cuda.local.array((depth, columns), source.dtype)
        recovery = cuda.local.array((depth, columns), source.dtype)
        e, r = cuda.local.array(columns, source.dtype), cuda.local.array(columns, source.dtype)
        next_e = cuda.local.array(columns, source.dtype)
        next_r = cuda.local.array(columns, source.dtype)
        out, xs = cuda.local.array(columns, source.dtype), cuda.local.array(columns, uint32)
        inlet = (source, height, width, xs, next_e, next_r)
        pipeline = (older, newer, recovery, e, r, out, c)

        left, top = cuda.blockIdx.x * useful, int32(cuda.blockIdx.y * rows)
        right, bottom = min(left + useful, width), int32(min(top + rows, height))
        own = 0  # a bit for each of the lane's columns that it stores
        for j in range(columns):
            x = left - depth + cuda.threadIdx.x * columns + j
            xs[j], out[j] = mirror(x, width), 0
            own |= int64(left <= x < right) << j
            for stage in range(depth):
                older[stage, j] = newer[stage, j] = recovery[stage, j] = 0

        fetch_row(top - depth, inlet)
        for k in range(2 * depth):  # a stage has nothing to compute until it holds two rows
            feed(top - depth + k, k // 2, inlet, pipeline)
        for y in range(top, bottom, unroll):
            stream_rows((y, bottom, own, target, inlet, pipeline))

    return run
