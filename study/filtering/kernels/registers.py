"""Short weights, pass by pass, on a span that never leaves a warp's registers.

Each pass writes result i over value i, so the span drifts left and its far end goes stale. Spans
overlap by that much, and in return no warp waits for another.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64

from study import gpu
from study.filtering.kernels import spans
from study.filtering.kernels.runs import read_run, write_run
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import ALL_LANES, WARP

MOST_TAPS = 9
RUN_BYTES = 400  # an odd multiple of 16, for the banks' sake
REACH_BYTES = 800  # how much of a span may go stale before a fresh launch is cheaper
PART = 10  # results in one unrolled step


@gpu.inlined
def replace_part(part: int, args: Any) -> None:
    values, beyond, weights = args
    for step in range(PART):
        i = PART * part + step
        total = weights[0] * values[i]
        for k in range(1, len(weights)):
            j = i + k - len(values)
            total = fma(weights[k], values[i + k] if j < 0 else beyond[j], total)
        values[i] = total


@cache
def registers(itemsize: int) -> Kernel:
    """A kernel with a warp a block. Its weights are a tuple, so they stay in constant memory."""
    run = RUN_BYTES // itemsize
    read, write = read_run(itemsize), write_run(itemsize)
    replace_run = gpu.unrolled(run // PART, replace_part)

    @gpu.kernel(launch_bounds=(WARP, 16 if itemsize == 4 else 12))
    def fuse(
        source: Any, target: Any, line: spans.Line, weights: Any, passes: int, useful: int
    ) -> None:
        span = cuda.shared.array(0, source.dtype)
        values = cuda.local.array(run, source.dtype)
        beyond = cuda.local.array(MOST_TAPS, source.dtype)
        place, lane = int64(cuda.blockIdx.x) * useful, int64(cuda.threadIdx.x)
        first = spans.inner_start(line, place, WARP * run)
        if first >= 0:
            spans.load_inside(source, first - line.left + lane, span, lane, values)
        else:
            some = cuda.local.array(PART, source.dtype)
            for offset in range(0, WARP * run, WARP * PART):
                spans.load_across(source, line, place + offset, span[offset:], some)
        cuda.syncwarp()  # lanes loaded interleaved values, and now take consecutive ones
        read(span, lane * run, values)
        to_go = int32(passes)
        while to_go:
            to_go = int32(to_go - 1)
            for k in range(len(weights) - 1):
                beyond[k] = cuda.shfl_down_sync(ALL_LANES, values[k], 1)
            replace_run((values, beyond, weights))
        write(span, lane * run, values)
        cuda.syncwarp()
        if first >= 0:
            spans.store_inside(target, first + lane, span, lane, values, useful)
        else:
            spans.store_across(target, line, place, span, useful, False)

    return fuse
