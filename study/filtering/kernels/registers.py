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
from study.filtering.model import Scaling
from study.gpu.jit import Kernel
from study.gpu.maths import fma
from study.gpu.warp import ALL_LANES, WARP

MOST_TAPS = 25
REACH_SHARE = 9  # when one part in this many of a span has gone stale, a fresh launch is cheaper
PART = 10  # results in one unrolled step


def run_bytes(taps: int) -> int:
    """A lane's share, so that a pass fits the instruction cache. Odd multiples of 16 suit banks."""
    return 400 if taps <= 11 else 240


@gpu.inlined
def replace_part(part: int, args: Any) -> None:
    """If the middle weight is one, each sum starts from that value and needs no product."""
    window, weights, taps, unit = args
    lead = taps // 2 if unit else 0
    for step in range(PART):
        i = PART * part + step
        total = window[uint64(i + lead)] if unit else weights[0] * window[uint64(i)]
        for k in range(taps):
            if k != lead:
                total = fma(weights[uint64(k)], window[uint64(i + k)], total)
        window[uint64(i)] = total


@cache
def registers(itemsize: int, taps: int, unit: bool) -> Kernel:
    """A kernel with a warp a block, for weights whose middle one is or is not 1."""
    run = run_bytes(taps) // itemsize
    window_size = run + taps  # a lane's own values, then the next lane's first
    read, write = read_run(itemsize), write_run(itemsize)
    replace_run = gpu.unrolled(run // PART, replace_part)

    @gpu.inlined
    def repeat(window: Any, scaling: Scaling, passes: int) -> None:
        weights, factor = cuda.local.array(taps, window.dtype), scaling.first
        for k in range(taps):
            weights[k] = scaling.ratios[k]
        while True:
            for i in range(run):
                window[i] *= factor
            if not passes:
                return
            group = int32(min(passes, scaling.every))
            passes = int32(passes - group)
            factor = scaling.between if passes else scaling.last
            while group:
                for k in range(taps - 1):
                    window[run + k] = cuda.shfl_down_sync(ALL_LANES, window[k], 1)
                replace_run((window, weights, taps, unit))
                group = int32(group - 1)

    @gpu.kernel(launch_bounds=(WARP, 12 if itemsize == 4 else 8))
    def fuse(
        source: Any,
        target: Any,
        doubts: Any,
        each: int,
        line: spans.Line,
        scaling: Scaling,
        passes: int,
        useful: int,
    ) -> None:
        if spans.is_settled(doubts, each, useful):
            return
        span = cuda.shared.array(0, source.dtype)
        window = cuda.local.array(window_size, source.dtype)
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
        repeat(window, scaling, int32(passes))
        write(span, lane * run, values)
        cuda.syncwarp()
        if first >= 0:
            spans.store_inside(target, first + lane, span, lane, values, useful)
        else:
            spans.store_across(target, line, place, span, useful, False)

    return fuse
