"""Weights of any length slide over a tile in shared memory, for one stage or several.

A thread sums a run of consecutive results, so each value that it reads serves up to 16 taps. A run
is an odd multiple of 16 bytes, which puts the lanes' wide reads in different banks.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint64

from study import gpu
from study.filtering.kernels import spans
from study.filtering.kernels.runs import CHUNK, add_taps, read_run, write_run
from study.gpu.jit import Kernel
from study.gpu.warp import WARP

RUN_BYTES = 144
MOST_THREADS = 128


class Stages(NamedTuple):
    """Where the weights are: the usual stage's come first, and the last stage's further on."""

    total: int
    taps: int
    last_taps: int
    last_start: int


@cache
def sliding(itemsize: int) -> Kernel:
    """A kernel whose blocks each read a tile and ``extra`` values more, and keep ``useful``."""
    run = RUN_BYTES // itemsize
    window_size = run + CHUNK
    read, write = read_run(itemsize), write_run(itemsize)

    @gpu.inlined
    def weigh(tile: Any, mine: int, weights: Any, start: int, taps: int, sums: Any) -> None:
        window = cuda.local.array(window_size, tile.dtype)
        chunk = cuda.local.array(CHUNK, tile.dtype)
        for i in range(run):
            sums[i] = 0
        while taps >= int32(CHUNK):
            read(tile, mine, window)
            read(weights, start, chunk)
            add_taps((sums, window, chunk, CHUNK))
            cuda.syncwarp()  # or the compiler shifts the window, which is slower than reading it
            mine, start, taps = mine + CHUNK, start + CHUNK, int32(taps - CHUNK)
        if taps:
            read(tile, mine, window)
            read(weights, start, chunk)
            add_taps((sums, window, chunk, taps))

    @gpu.kernel(launch_bounds=(MOST_THREADS, 4))
    def slide(
        source: Any,
        target: Any,
        line: spans.Line,
        weights: Any,
        stages: Stages,
        useful: int,
        extra: int,
        add: bool,
    ) -> None:
        tile, sums = cuda.shared.array(0, source.dtype), cuda.local.array(run, source.dtype)
        thread, lane = int64(cuda.threadIdx.x), int64(cuda.threadIdx.x) & WARP - 1
        offset = (thread - lane) * run  # of the warp's span in the tile
        place = int64(cuda.blockIdx.x) * useful + offset
        size = WARP * run + (extra if thread + WARP >= cuda.blockDim.x else 0)
        first = spans.inner_start(line, place, size)
        if first >= 0:
            start = first - line.left
            spans.load_inside(source, start + lane, tile, offset + lane, sums)
            k = WARP * run + lane
            while k < size:
                tile[uint64(offset + k)], k = source[uint64(start + k)], k + WARP
        else:
            spans.load_across(source, line, place, tile[offset:], sums)
            for k in range(WARP * run + lane, size, WARP):
                tile[uint64(offset + k)] = spans.fetch(source, line, *spans.locate(line, place + k))

        to_go = int32(stages.total)
        while to_go:
            to_go = int32(to_go - 1)
            start, taps = (0, stages.taps) if to_go else (stages.last_start, stages.last_taps)
            cuda.syncthreads()  # the tile is complete
            weigh(tile, thread * run, weights, start, int32(taps), sums)
            cuda.syncthreads()  # nobody still reads what is about to be replaced
            write(tile, thread * run, sums)

        cuda.syncwarp()  # a warp stores only what its own lanes wrote
        if first >= 0 and not add:
            spans.store_inside(target, first + lane, tile, offset + lane, sums, useful)
        else:
            count = min(useful - offset, WARP * run)
            spans.store_across(target, line, place, tile[offset:], count, add)

    return slide
