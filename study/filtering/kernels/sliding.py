"""Weights of any length slide over a tile in shared memory, for one stage or several.

A thread sums a run of consecutive results, so each value that it reads serves up to 16 taps. A run
is an odd multiple of 16 bytes, which puts the lanes' wide reads in different banks. Where a few
columns are interleaved, a run goes down one of them, and is an odd number of values.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32

from study import gpu
from study.filtering.kernels import runs, spans
from study.filtering.kernels.runs import CHUNK, add_taps, read_run, write_run
from study.gpu.jit import Kernel
from study.gpu.warp import WARP

SHORT_RUN_BYTES = 48  # for the most warps, when a launch is over before the card has filled
STREAMING_RUN_BYTES = 80  # for the most loads in flight, when memory is the limit
LONG_RUN_BYTES = 144  # for the fewest reads of the tile, when arithmetic is
INTERLEAVED_RUN = 17
MOST_THREADS = 128


class Stages(NamedTuple):
    """Where the weights are: the usual stage's come first, and the last stage's further on."""

    total: int
    taps: int
    last_taps: int
    last_start: int


@cache
def sliding(itemsize: int, run: int, interleaved: bool) -> Kernel:
    """A kernel whose blocks each read a tile and ``extra`` values more, and keep ``useful``.

    Shared memory holds the tile, and as many positions more as a stage has taps.
    """
    window_size, run_bytes = run + CHUNK, run * itemsize
    blocks = 7 if run_bytes <= SHORT_RUN_BYTES else 6 if run_bytes <= STREAMING_RUN_BYTES else 4
    read, write = read_run(itemsize), write_run(itemsize)
    take, put = runs.read_spaced, runs.write_spaced
    if not interleaved:
        take = gpu.inlined(lambda tile, start, values, _: read(tile, start, values))
        put = gpu.inlined(lambda tile, start, values, _: write(tile, start, values))

    @gpu.inlined
    def weigh(tile: Any, mine: int, step: int, weights: Any, span: Any, sums: Any) -> None:
        window = cuda.local.array(window_size, tile.dtype)
        chunk, (start, taps) = cuda.local.array(CHUNK, tile.dtype), span
        for i in range(run):
            sums[i] = 0
        while taps >= int32(CHUNK):
            take(tile, mine, window, step)
            read(weights, start, chunk)
            add_taps((sums, window, chunk, CHUNK))
            cuda.syncwarp()  # or the compiler shifts the window, which is slower than reading it
            mine, start, taps = mine + CHUNK * step, start + CHUNK, int32(taps - CHUNK)
        if taps:
            take(tile, mine, window, step)
            read(weights, start, chunk)
            add_taps((sums, window, chunk, taps))

    @gpu.kernel(launch_bounds=(MOST_THREADS, blocks))
    def slide(
        source: Any,
        target: Any,
        doubts: Any,
        each: int,
        line: spans.Line,
        weights: Any,
        stages: Stages,
        useful: int,
        extra: int,
        add: bool,
    ) -> None:
        if spans.is_settled(doubts, each, useful):
            return
        tile, sums = cuda.shared.array(0, source.dtype), cuda.local.array(run, source.dtype)
        thread, lane = int64(cuda.threadIdx.x), int64(cuda.threadIdx.x) & WARP - 1
        offset = (thread - lane) * run  # of the warp's span in the tile
        place = int64(cuda.blockIdx.x) * useful + offset
        first = spans.inner_start(line, place, WARP * run)
        if first >= 0:
            spans.load_inside(source, first - line.left + lane, tile, offset + lane, sums)
        else:
            spans.load_across(source, line, place, tile[offset:], sums)
        if extra:
            size = int64(cuda.blockDim.x) * run
            spans.load_extra(source, line, place - offset + size, tile[size:], extra)

        step, mine, active = 1, thread * run, True
        if interleaved:
            step = line.columns
            band = int64(uint32(thread) // uint32(step))
            active = (band + 1) * step <= cuda.blockDim.x
            mine = thread + band * step * (run - 1) if active else 0
        to_go = int32(stages.total)
        while to_go:
            to_go = int32(to_go - 1)
            start, taps = (0, stages.taps) if to_go else (stages.last_start, stages.last_taps)
            cuda.syncthreads()  # the tile is complete
            weigh(tile, mine, step, weights, (start, int32(taps)), sums)
            cuda.syncthreads()  # nobody still reads what is about to be replaced
            if active:
                put(tile, mine, sums, step)

        if interleaved:
            cuda.syncthreads()
        cuda.syncwarp()  # otherwise a warp stores only what its own lanes wrote
        if first >= 0 and not add:
            spans.store_inside(target, first + lane, tile, offset + lane, sums, useful)
        else:
            count = min(useful - offset, WARP * run)
            spans.store_across(target, line, place, tile[offset:], count, add)

    return slide
