"""Any number of iterations, of any number of swarms, in one launch.

A swarm belongs to one or more blocks, and a block works through its share of the particles a tile
at a time. To move a tile, the block forms ``bands`` of ``lanes`` threads: a band takes a particle,
and a lane a few adjacent coordinates. To score it, each particle gets one thread.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import wide_load, wide_store
from study.gpu.products import wide_product
from study.gpu.warp import WARP
from study.pso.functions import Separable
from study.pso.kernels.election import NOBODY, better, elect
from study.pso.kernels.scoring import by_point, by_terms
from study.pso.model import HIGH, WORST, State, gains, judge, move, ring_guide
from study.pso.philox import draw

MOST_THREADS, MOST_ROWS = 1024, 512
STATIC_SHARED = 20 * MOST_ROWS + 64  # bytes, at most


class Plan(NamedTuple):
    """How the kernel covers a swarm."""

    particles: Any
    dimensions: Any
    pitch: Any
    lanes: Any
    bands: Any
    share: Any  # particles to a block
    rows: Any  # particles to a tile
    stride: Any  # of the rows of shared memory; odd, so that scoring threads use different banks


@gpu.inlined
def move_pair(k: int, x: Any, v: Any, own: Any, guide: Any, r: Any, walls: Any, gain: Any) -> Any:
    """Coordinates k and k + 1 of those a lane has loaded, which share one draw."""
    (low, high), n = walls, k + 1
    x0, v0 = move(x[k], v[k], own[k], guide[k], r[0], r[1], (low[k], high[k]), gain)
    x1, v1 = move(x[n], v[n], own[n], guide[n], r[2], r[3], (low[n], high[n]), gain)
    return (x0, x1), (v0, v1)


def mover(width: int, keep: Kernel) -> Kernel:
    """A device function that moves a tile, ``width`` coordinates to a lane at a time."""
    load = wide_load(width)

    @gpu.inlined
    def move_tile(state: State, box: Any, plan: Plan, tile: Any, stage: Any, clock: Any) -> None:
        (first, count, places, guides, leader), (seed, iteration, ring) = tile, clock
        band, lane = divmod(uint32(cuda.threadIdx.x), uint32(plan.lanes))
        gain, pitch, positions = gains(type(box[0]), iteration), uint32(plan.pitch), state.positions
        origin = cuda.blockIdx.x * plan.particles
        j = uint32(width * lane)
        while j < pitch:
            walls = load(box, j), load(box, j + HIGH * plan.pitch)
            turn = int32(band if band < plan.bands else count)
            while turn < count:
                # Odd iterations go backwards, and start on what the L2 cache still holds.
                row = uint32(count - 1 - turn if iteration & 1 else turn)
                i, mark = uint32(first + row), uint32(places[row])
                best, here = uint32(2 * i + (mark & 1)), uint32(2 * i + (mark >> 1))
                x, v = load(positions, wide_product(here, pitch) + j), load(state.velocities, wide_product(i, pitch) + j)
                own = load(positions, wide_product(best, pitch) + j)
                guide = load(positions, wide_product(guides[row] if ring else leader, pitch) + j)
                r = draw(seed, iteration, i - origin, j >> 1)
                xs, vs = move_pair(0, x, v, own, guide, r, walls, gain)
                if width == 4:
                    r = draw(seed, iteration, i - origin, (j >> 1) + 1)
                    more = move_pair(2, x, v, own, guide, r, walls, gain)
                    moved, speeds = xs + more[0], vs + more[1]
                else:
                    moved, speeds = xs, vs
                wide_store(positions, wide_product(best ^ 1, pitch) + j, moved)
                wide_store(state.velocities, wide_product(i, pitch) + j, speeds)
                keep(stage, int32(row * plan.stride), int32(lane), int32(j), moved, plan)
                turn = int32(turn + plan.bands)
            j = uint32(j + width * plan.lanes)

    return move_tile


@lru_cache(64)
def resident(objective: Any, width: int) -> Kernel:
    """The kernel for one objective. Its grid is swarms × blocks to a swarm."""
    keep, score = by_terms(objective) if isinstance(objective, Separable) else by_point(objective)
    move_tile = mover(width, keep)

    @gpu.kernel(launch_bounds=(MOST_THREADS, 1))
    def run(
        state: State, box: Any, seeds: Any, plan: Plan, board: Any, job: Any, args: Any
    ) -> None:
        report, begin, iterations, ring = job
        stage = cuda.shared.array(0, box.dtype)
        places = cuda.shared.array(MOST_ROWS, int32)
        guides = cuda.shared.array(MOST_ROWS, int32)
        values = cuda.shared.array(MOST_ROWS, box.dtype)
        rows = cuda.shared.array(MOST_ROWS, int32)
        leader = cuda.shared.array(1, int32)
        thread, swarm = int32(cuda.threadIdx.x), cuda.blockIdx.x
        origin, everyone = int32(swarm * plan.particles), cuda.gridDim.x * plan.particles
        mine = int32(cuda.blockIdx.y * plan.share)
        share = int32(min(plan.share, plan.particles - mine))
        tiles, seed = int32((share + plan.rows - 1) // plan.rows), seeds[swarm]
        if thread == 0:
            leader[0] = state.leaders[swarm]

        for turn in range(iterations):
            iteration = int32(begin + turn)
            old, new = (0, everyone) if iteration & 1 == 0 else (everyone, 0)
            lowest, its_row = type(box[0])(WORST), int32(NOBODY)
            for k in range(tiles):
                skipped = int32((tiles - 1 - k if iteration & 1 else k) * plan.rows)
                first, count = int32(origin + mine + skipped), int32(min(plan.rows, share - skipped))
                i = uint32(first + thread)
                if thread < count:
                    places[thread] = state.marks[uint32(old + i)]
                    if ring:
                        last = (state.values, state.marks, old)
                        guides[thread] = ring_guide(*last, origin, int32(i), plan.particles)
                cuda.syncthreads()  # every band needs these, and the leader
                tile = (first, count, places, guides, leader[0])
                move_tile(state, box, plan, tile, stage, (seed, iteration, ring))
                cuda.syncthreads()  # a particle's coordinates come from many threads
                if thread < count:
                    best, mark = state.values[uint32(old + i)], places[thread]
                    at, row = int32(thread * plan.stride), int32(2 * i + 1 - (mark & 1))
                    best, now = judge(score(stage, at, state.positions, row, plan, args), best, mark)
                    state.values[uint32(new + i)], state.marks[uint32(new + i)] = best, now
                    lowest, its_row = better(lowest, its_row, best, int32(2 * i + (now & 1)))
            if thread < plan.rows:
                values[thread], rows[thread] = lowest, its_row
            cuda.syncthreads()
            if thread >= cuda.blockDim.x - WARP:  # the others meanwhile start the next tile
                lowest, its_row = elect(values, rows, plan.rows, board, turn)
                if cuda.laneid == 0:
                    leader[0] = its_row
                    if mine == 0:
                        report[swarm, turn], state.leaders[swarm] = lowest, its_row
            if ring and cuda.gridDim.y > 1:
                cuda.syncthreads()  # a neighbour may belong to another block

        cuda.syncthreads()
        for j in range(thread, plan.dimensions if mine == 0 else 0, cuda.blockDim.x):
            report[swarm, iterations + j] = state.positions[leader[0] * plan.pitch + j]

    return run
