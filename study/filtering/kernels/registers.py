"""Short weights, pass by pass, on a span that never leaves a warp's registers.

Each pass writes result i over value i, so the span drifts left and its far end goes stale. Spans
overlap by that much, and in return no warp waits for another. The weights are a tuple, so they
stay in constant memory, and a multiply-add reads two registers instead of three.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint64

from study import gpu
from study.filtering.kernels import spans
from study.filtering.kernels.runs import read_run, write_run
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import ALL_LANES, WARP

MOST_TAPS = 25
RUN_BYTES = 400  # an odd multiple of 16, for the banks' sake
REACH_BYTES = 800  # how much of a span may go stale before a fresh launch is cheaper
PART = 10  # results in one unrolled step


@gpu.inlined
def replace_part(part: int, args: Any) -> None:
    window, weights, taps = args
    for step in range(PART):
        i = PART * part + step
        total = weights[0] * window[uint64(i)]
        for k in range(1, taps):
            total = fma(weights[uint64(k)], window[uint64(i + k)], total)
        window[uint64(i)] = total


@cache
def registers(itemsize: int) -> Kernel:
    """A kernel with a warp a block. It applies two sets of weights, each some number of times."""
    run = RUN_BYTES // itemsize
    window_size = run + MOST_TAPS  # a lane's own values, then the next lane's first
    read, write = read_run(itemsize), write_run(itemsize)
    replace_run = gpu.unrolled(run // PART, replace_part)

    @gpu.inlined
    def repeat(window: Any, given: Any, passes: int) -> None:
        weights = cuda.local.array(MOST_TAPS, window.dtype)
        for k in range(len(given)):
            weights[k] = given[k]
        while passes:
            for k in range(len(given) - 1):
                window[run + k] = cuda.shfl_down_sync(ALL_LANES, window[k], 1)
            replace_run((window, weights, len(given)))
            passes = int32(passes - 1)

    @gpu.kernel(launch_bounds=(WARP, 12 if itemsize == 4 else 8))
    def fuse(source: Any, target: Any, line: spans.Line, bulk: Any, rest: Any, useful: int) -> None:
        span, window = (
            cuda.shared.array(0, source.dtype),
            cuda.local.array(window_size, source.dtype),
        )
        values = window[:run]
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
        repeat(window, bulk[0], int32(bulk[1]))
        repeat(window, rest[0], int32(rest[1]))
        write(span, lane * run, values)
        cuda.syncwarp()
        if first >= 0:
            spans.store_inside(target, first + lane, span, lane, values, useful)
        else:
            spans.store_across(target, line, place, span, useful, False)

    return fuse
