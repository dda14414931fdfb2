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
from study.gpu.memory import prefetch
from study.gpu.warp import ALL_LANES, WARP
from study.stencil.model import Coefficients, mirror, update

MOST_CELLS = 1 << 32  # indices have 32 bits
AHEAD = 2  # rows by which the request to the L2 cache precedes the load


@gpu.inlined
def advance_row(north: Any, e: Any, r: Any, south: Any, out: Any, c: Coefficients) -> None:
    """Step a lane's cells: the new excitation goes to ``out``, and ``r`` is updated in place.

    The warp's two outermost cells have no neighbour to ask and go wrong, as does one more
    column with each step. Strips overlap by that much.
    """
    last = len(e) - 1
    from_west = cuda.shfl_up_sync(ALL_LANES, e[last], 1)
    from_east = cuda.shfl_down_sync(ALL_LANES, e[0], 1)
    for j in range(len(e)):
        west = e[j - 1] if j > 0 else from_west
        east = e[j + 1] if j < last else from_east
        out[j], r[j] = update(e[j], r[j], north[j], south[j], west, east, c)


@gpu.inlined
def assign(target: Any, source: Any) -> None:
    """Copy a lane's cells. Between registers, the compiler only renames them."""
    for j in range(len(target)):
        target[j] = source[j]


@gpu.inlined
def pass_through(stage: int, args: Any) -> None:
    """Feed the moving row to one stage, and replace it with the row that the stage releases."""
    (older, newer, recovery, e, r, out, c), filled = args
    if stage < filled:
        advance_row(older[stage], newer[stage], recovery[stage], e, out, c)
    else:
        assign(out, newer[stage])
    for j in range(len(e)):
        older[stage, j], newer[stage, j], e[j] = newer[stage, j], e[j], out[j]
        recovery[stage, j], r[j] = r[j], recovery[stage, j]


@gpu.inlined
def fetch_row(y: int, inlet: Any) -> None:
    """Start loading row y. It is mirrored once at most, which spares the loop a branch."""
    (e_in, r_in), height, width, xs, e, r = inlet
    y = int32(abs(int32(y)))
    start = uint32(max(min(y, int32(2 * (height - 1) - y)), int32(0)) * width)
    for j in range(len(e)):
        e[j], r[j] = e_in[uint32(start + xs[j])], r_in[uint32(start + xs[j])]
    later = uint32(min(int32(y + AHEAD), int32(height - 1)) * width + xs[0])
    prefetch(e_in, later)
    prefetch(r_in, later)


@cache
def streaming(columns: int, depth: int, unroll: int) -> Kernel:
    """A kernel that takes up to ``depth`` steps on more than ``depth`` rows, a warp a block.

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
    def store_row(y: int, chosen: int, outlet: Any) -> None:
        """Row y has left the last stage."""
        (e_out, r_out), width, xs, e, r = outlet
        for j in range(columns):
            if chosen >> j & 1:
                place = uint32(y * width + xs[j])
                e_out[place], r_out[place] = e[j], r[j]

    @gpu.inlined
    def stream_row(k: int, args: Any) -> None:
        first, bottom, own, inlet, pipeline, outlet = args
        y = int32(first + k)
        feed(y + depth, depth, inlet, pipeline)
        store_row(y, own if y < bottom else int32(0), outlet)

    stream_rows = gpu.unrolled(unroll, stream_row)

    @gpu.kernel(launch_bounds=(WARP, 12))
    def run(
        e_in: Any, r_in: Any, e_out: Any, r_out: Any, steps: int, layout: Any, c: Coefficients
    ) -> None:
        height, width, rows = layout
        older = cuda.local.array((depth, columns), e_in.dtype)
        newer = cuda.local.array((depth, columns), e_in.dtype)
        recovery = cuda.local.array((depth, columns), e_in.dtype)
        e, r = cuda.local.array(columns, e_in.dtype), cuda.local.array(columns, e_in.dtype)
        next_e = cuda.local.array(columns, e_in.dtype)
        next_r = cuda.local.array(columns, e_in.dtype)
        out, xs = cuda.local.array(columns, e_in.dtype), cuda.local.array(columns, uint32)
        pipeline = (older, newer, recovery, e, r, out, c)

        left, top = cuda.blockIdx.x * useful, int32(cuda.blockIdx.y * rows)
        right, bottom = min(left + useful, width), int32(min(top + rows, height))
        inlet = ((e_in, r_in), height, width, xs, next_e, next_r)
        outlet = ((e_out, r_out), width, xs, e, r)
        own = int32(0)  # a bit for each of the lane's columns that it stores
        for j in range(columns):
            x = left - depth + cuda.threadIdx.x * columns + j
            xs[j], out[j] = mirror(x, width), 0
            own = int32(own | int64(left <= x < right) << j)
            for stage in range(depth):
                older[stage, j] = newer[stage, j] = recovery[stage, j] = 0

        fetch_row(top - depth, inlet)
        # A stage idles until it holds two rows, and throughout if its step is not wanted.
        full = top if steps == depth else bottom
        for y in range(top - 2 * depth, full):
            feed(y + depth, min((y - top) // 2 + depth, steps), inlet, pipeline)
            store_row(int32(y), own if y >= top else 0, outlet)
        for y in range(full, bottom, unroll):
            stream_rows((y, bottom, own, inlet, pipeline, outlet))

    return run
