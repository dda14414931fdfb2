"""All iterations in one launch, for swarms of any size, which stream through global memory.

A block works through its share of the particles a tile at a time. To move a tile it forms bands of
threads: a band takes a particle, and a lane a chunk. To score it, each particle gets one thread.
"""

from functools import lru_cache
from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import prefetch, wide_load, wide_store
from study.gpu.posts import release
from study.gpu.warp import WARP
from study.pso import model
from study.pso.functions import Separable
from study.pso.kernels.chunks import (
    MOST_ROWS,
    MOST_THREADS,
    Plan,
    band_and_lane,
    chunks_of,
    index,
    row_at,
    unpack,
)
from study.pso.kernels.election import NOBODY, announce, better, elect, report_point
from study.pso.kernels.scoring import scoring
from study.pso.model import BEST, HIGH, PRESENT, PREVIOUS, moved_mark, row_of


@gpu.inlined
def call_ahead(positions: Any, plan: Plan, tile: Any, row: int, j: int, staged: bool) -> None:
    """Start the next turn's chunks on their way. There are no registers to load them into yet."""
    i, mark = int32(tile[0] + row), tile[2][row]
    prefetch(positions, index(row_of(i, mark, PREVIOUS), j, plan))
    prefetch(positions, index(row_of(i, mark, BEST), j, plan))
    if not staged:
        prefetch(positions, index(row_of(i, mark, PRESENT), j, plan))


def mover(width: int, keep: Kernel, whole: bool) -> Kernel:
    """A device function that moves a tile: three loads and one store for each chunk.

    Where ``whole`` points were staged for scoring and are still there, that saves a load.
    """
    load, (draw_chunk, move_chunk, recall) = wide_load(width), chunks_of(width)

    @gpu.inlined
    def move_tile(positions: Any, box: Any, plan: Plan, tile: Any, stage: Any, clock: Any) -> None:
        (first, count, marks, guides, leader), (seed, iteration, ring, staged) = tile, clock
        band, lane = band_and_lane(plan)
        origin, j = cuda.blockIdx.x * plan.particles, uint32(width * lane)
        while j < uint32(plan.pitch):
            walls = load(box, j), load(box, index(HIGH, j, plan))
            turn = band if band < plan.bands else count
            while turn < count:
                row = row_at(turn, count, iteration)
                i, mark = int32(first + row), marks[row]  # the old mark, and above it the new
                if whole and staged:
                    x = recall(stage, uint32(row * plan.stride + j))
                else:
                    x = load(positions, index(row_of(i, mark, PRESENT), j, plan))
                points = (
                    x,
                    load(positions, index(row_of(i, mark, PREVIOUS), j, plan)),
                    load(positions, index(row_of(i, mark, BEST), j, plan)),
                    load(positions, index(guides[row] if ring else leader, j, plan)),
                )
                turn = int32(turn + plan.bands)
                if turn < count:
                    call_ahead(
                        positions, plan, tile, row_at(turn, count, iteration), j, whole and staged
                    )
                r = draw_chunk(seed, iteration, i - origin, j)
                moved = move_chunk(points, r, walls, iteration)
                wide_store(positions, index(row_of(i, mark >> 8, PRESENT), j, plan), moved)
                keep(stage, int32(row * plan.stride), lane, int32(j), moved, plan)
            j = uint32(j + width * plan.lanes)

    return move_tile


@lru_cache(64)
def streaming(objective: Any, width: int) -> Kernel:
    keep, score = scoring(objective, always_fits=False)
    move_tile = mover(width, keep, not isinstance(objective, Separable))

    @gpu.kernel(launch_bounds=(MOST_THREADS, 1))
    def run(memory: Any, report: Any, begin: int, frame: Any, plan: Plan, args: Any) -> None:
        state, box, seeds, job = unpack(memory, report, begin, frame)
        stage = cuda.shared.array(0, box.dtype)
        marks = cuda.shared.array(MOST_ROWS, int32)
        guides = cuda.shared.array(MOST_ROWS, int32)
        values = cuda.shared.array(MOST_ROWS, box.dtype)
        rows = cuda.shared.array(MOST_ROWS, int32)
        leader = cuda.shared.array(1, int32)
        thread, swarm = uint32(cuda.threadIdx.x), cuda.blockIdx.x
        origin, everyone = int32(swarm * plan.particles), cuda.gridDim.x * plan.particles
        mine = int32(cuda.blockIdx.y * plan.share)
        share = int32(min(plan.share, plan.particles - mine))
        tiles, seed = int32((share + plan.rows - 1) // plan.rows), seeds[swarm]
        if thread == 0:
            leader[0] = state.leaders[swarm]

        for iteration in range(job.begin, job.end):
            old, new = (0, everyone) if iteration & 1 == 0 else (everyone, 0)
            staged = tiles == 1 and plan.stride > 0 and iteration > job.begin
            clock = (seed, iteration, job.ring, staged)
            best = type(box[0])(model.WORST), int32(NOBODY)
            for k in range(tiles):
                skipped = int32((tiles - 1 - k if iteration & 1 else k) * plan.rows)
                first = int32(origin + mine + skipped)
                count = int32(min(plan.rows, share - skipped))
                i, record = int32(first + thread), best[0]
                if thread < count:
                    record, mark = state.values[uint32(old + i)], state.marks[uint32(old + i)]
                    marks[thread] = mark | moved_mark(mark) << 8
                    if job.ring:
                        last = (state.values, state.marks, old)
                        guides[thread] = model.ring_guide(*last, origin, i, plan.particles)
                cuda.syncthreads()  # every band needs these, and the leader
                tile = (first, count, marks, guides, leader[0])
                move_tile(state.positions, box, plan, tile, stage, clock)
                cuda.syncthreads()  # a particle's coordinates come from many threads
                if thread < count:
                    now = marks[thread] >> 8
                    present = row_of(i, now, PRESENT)
                    value = score(stage, thread, state.positions, present, plan, args)
                    record, now = model.judge(value, record, now)
                    state.values[uint32(new + i)], state.marks[uint32(new + i)] = record, now
                    best = better(best, record, int32(row_of(i, now, BEST)))
            if thread < plan.rows:
                values[thread], rows[thread] = best
            cuda.syncthreads()
            if thread >= cuda.blockDim.x - WARP:  # the others meanwhile start the next tile
                if cuda.gridDim.y > 1:
                    release()
                best = elect(values, rows, plan.rows, job, swarm, iteration)
                announce(best, leader, state.leaders, job, swarm, iteration)
            if job.ring and cuda.gridDim.y > 1:
                cuda.syncthreads()  # a neighbour may belong to another block
        report_point(state.positions, leader, plan, job, swarm)

    return run
