"""All iterations in one launch, for swarms small enough to stay in the GPU's registers.

Here an iteration is a chain of latencies, so each warp has one job. A mover holds one chunk of one
particle, a scorer judges one particle, and the last warp holds the election. All three meet after
the move, after the scoring and after the election.
"""

from functools import lru_cache
from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import wide_load, wide_store
from study.gpu.posts import meet, release
from study.gpu.warp import WARP
from study.pso import model
from study.pso.kernels.chunks import (
    MOST_ROWS,
    MOST_THREADS,
    Job,
    Plan,
    band_and_lane,
    chunks_of,
    index,
    unpack,
)
from study.pso.kernels.election import announce, elect, report_point
from study.pso.kernels.scoring import scoring
from study.pso.model import BEST, HIGH, PRESENT, PREVIOUS, State, moved_mark, row_of


@gpu.inlined
def half_for(iteration: int, plan: Plan) -> Any:
    """Where the values and marks that this iteration reads begin."""
    return int32((iteration & 1) * cuda.gridDim.x * plan.particles)


def mover(width: int, keep: Kernel) -> Kernel:
    load, (draw_chunk, move_chunk, _) = wide_load(width), chunks_of(width)

    @gpu.inlined
    def run(state: State, box: Any, seed: int, plan: Plan, job: Job, block: Any) -> None:
        (first, count, stage, _, _, marks, leader), positions = block, state.positions
        band, lane = band_and_lane(plan)
        slot, j = uint32(min(band, count - 1)), uint32(width * lane)
        i, origin = int32(first + slot), int32(cuda.blockIdx.x * plan.particles)
        mark = state.marks[half_for(job.begin, plan) + i]
        x = load(positions, index(row_of(i, mark, PRESENT), j, plan))
        before = load(positions, index(row_of(i, mark, PREVIOUS), j, plan))
        own = load(positions, index(row_of(i, mark, BEST), j, plan))
        walls = load(box, j), load(box, index(HIGH, j, plan))
        iteration, r = job.begin, draw_chunk(seed, job.begin, i - origin, j)
        guide, held = own, int32(-1)
        while iteration < job.end:
            if band < count:
                guiding = leader[0]
                if job.ring:
                    last = (state.values, state.marks, half_for(iteration, plan))
                    guiding = model.ring_guide(*last, origin, i, plan.particles)
                if guiding != held:  # a row does not change while it stays a best point
                    guide, held = load(positions, index(guiding, j, plan)), int32(guiding)
                x, before = move_chunk((x, before, own, guide), r, walls, iteration), x
                wide_store(positions, index(row_of(i, moved_mark(mark), PRESENT), j, plan), x)
                keep(stage, int32(slot * plan.stride), lane, int32(j), x, plan)
            meet()
            meet()
            mark, iteration = marks[slot], int32(iteration + 1)
            own = x if row_of(0, mark, BEST) == row_of(0, mark, PRESENT) else own
            r = draw_chunk(seed, iteration, i - origin, j)  # while the election goes on
            meet()

    return run


def scorer(score: Kernel) -> Kernel:
    @gpu.inlined
    def run(state: State, plan: Plan, job: Job, block: Any, slot: int, args: Any) -> None:
        first, count, stage, values, rows, marks, _ = block
        i, iteration = int32(first + min(int32(slot), count - 1)), job.begin
        at = half_for(iteration, plan) + i
        record, mark = state.values[at], state.marks[at]
        while iteration < job.end:
            mark, iteration = int32(moved_mark(mark)), int32(iteration + 1)
            meet()
            if slot < count:
                value = score(stage, slot, state.positions, row_of(i, mark, PRESENT), plan, args)
                record, mark = model.judge(value, record, mark)
                values[slot], rows[slot], marks[slot] = record, row_of(i, mark, BEST), mark
                new = uint32(half_for(iteration, plan) + i)
                state.values[new], state.marks[new] = record, mark
            meet()
            meet()

    return run


@gpu.inlined
def hold_elections(state: State, plan: Plan, job: Job, block: Any) -> None:
    (_, count, _, values, rows, _, leader), iteration = block, job.begin
    while iteration < job.end:
        meet()
        if cuda.gridDim.y > 1 and not job.ring:
            release()  # other blocks only read positions, so this need not wait for the scores
        meet()
        if cuda.gridDim.y > 1 and job.ring:
            release()
        best = elect(values, rows, count, job, cuda.blockIdx.x, iteration)
        announce(best, leader, state.leaders, job, cuda.blockIdx.x, iteration)
        iteration = int32(iteration + 1)
        meet()


@lru_cache(64)
def resident(objective: Any, width: int, threads: int = MOST_THREADS) -> Kernel:
    """A kernel for blocks of up to ``threads``. With fewer, each may have more registers."""
    keep, score = scoring(objective, always_fits=True)
    move_particles, score_particles = mover(width, keep), scorer(score)

    @gpu.kernel(launch_bounds=(threads, 1))
    def run(memory: Any, report: Any, begin: int, frame: Any, plan: Plan, args: Any) -> None:
        state, box, seeds, job = unpack(memory, report, begin, frame)
        stage = cuda.shared.array(0, box.dtype)
        values = cuda.shared.array(MOST_ROWS, box.dtype)
        rows = cuda.shared.array(MOST_ROWS, int32)
        marks = cuda.shared.array(MOST_ROWS, int32)
        leader = cuda.shared.array(1, int32)
        thread, swarm, skipped = cuda.threadIdx.x, cuda.blockIdx.x, cuda.blockIdx.y * plan.share
        first, count = swarm * plan.particles + skipped, min(plan.share, plan.particles - skipped)
        block = (int32(first), int32(count), stage, values, rows, marks, leader)
        movers = (plan.lanes * plan.share + WARP - 1) // WARP * WARP
        if thread == 0:
            leader[0] = state.leaders[swarm]
        cuda.syncthreads()
        if thread < movers:
            move_particles(state, box, seeds[swarm], plan, job, block)
        elif thread < cuda.blockDim.x - WARP:
            score_particles(state, plan, job, block, uint32(thread - movers), args)
        else:
            hold_elections(state, plan, job, block)
        report_point(state.positions, leader, plan, job, swarm)

    return run
