"""All iterations in one launch, with a team of threads to each particle.

It is for points that are too long or too costly for one thread to score, and for swarms with
fewer particles than the card has multiprocessors. A team moves its particle, and then scores it.
At the other extreme, a point so short that one thread does both needs no barrier at all.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.guests import teams
from study.gpu.jit import Kernel
from study.gpu.memory import prefetch, wide_load, wide_store
from study.gpu.posts import release
from study.gpu.warp import WARP
from study.pso import functions, model
from study.pso.functions import Separable, add
from study.pso.kernels.chunks import MOST_THREADS, chunks_of, index, row_at, unpack
from study.pso.kernels.election import NOBODY, announce, best_of_warp, better, elect, report_point
from study.pso.model import BEST, HIGH, PRESENT, PREVIOUS, moved_mark, row_of


class Teams(NamedTuple):
    """This kernel's plan. Its grid is swarms at once × blocks to a swarm."""

    swarms: Any
    particles: Any
    dimensions: Any
    pitch: Any
    teams: Any  # to a swarm
    parts: Any  # squads to a team
    repeats: Any  # whether each of several squads moves the whole point, and so waits for no other


summed = teams.scan(add)


@gpu.inlined
def rosenbrock(x: Any, args: Any) -> Any:
    rank, size = teams.everyone()
    return summed(functions.valleys(x, rank, size), 0, size)[1]


@gpu.inlined
def schwefel12(x: Any, args: Any) -> Any:
    """Each thread takes a stretch, and a scan tells it the sum of all that come before."""
    rank, size = teams.everyone()
    length = uint32(len(x) + size - 1) // uint32(size)
    stretch, part = x[rank * length : (rank + 1) * length], type(x[0])(0)
    for j in range(len(stretch)):
        part += stretch[j]
    return summed(functions.running_squares(stretch, summed(part, 0, size)[0]), 0, size)[1]


SHARED_OUT = {functions.rosenbrock: rosenbrock, functions.schwefel12: schwefel12}


@gpu.inlined
def just_me() -> Any:
    return int32(0), int32(1)


def scoring(objective: Any, alone: bool) -> Any:
    """``tally`` sees each chunk as a thread moves it, and ``score`` gives all threads the value."""
    if not isinstance(objective, Separable):
        of_point = objective if alone else SHARED_OUT.get(objective, objective)

        @gpu.inlined
        def score_point(sums: Any, point: Any, plan: Teams, args: Any) -> Any:
            if not alone and plan.repeats:
                teams.meet_squad()
            elif not alone:
                teams.muster()
            return of_point(point, args)

        return gpu.inlined(lambda sums, j, xs: sums), score_point

    terms, totals, join, finish = objective
    joined = teams.scan(join)

    @gpu.inlined
    def tally(sums: Any, j: int, xs: Any) -> Any:
        for k in range(len(xs)):
            more = terms(xs[k], j + k)
            sums = sums[0] + more[0], join(sums[1], more[1])
        return sums

    @gpu.inlined
    def score_terms(sums: Any, point: Any, plan: Teams, args: Any) -> Any:
        a, b = sums
        if not alone:
            size = teams.everyone()[1]
            a, b = summed(a, 0, size)[1], joined(b, 0, size)[1] if totals == 2 else b
        return finish(a, b, int32(len(point)))

    return tally, score_terms


def flier(objective: Any, width: int, alone: bool) -> Kernel:
    """Device functions for a team: ``take_up`` a particle, and ``fly`` it for its new value.

    A move may overwrite the previous point. So squads that repeat each other's moves cannot read
    that from memory, and each thread keeps its chunk of it, which both functions return.
    """
    load, (draw_chunk, move_chunk, _) = wide_load(width), chunks_of(width)
    (tally, score), everyone = scoring(objective, alone), just_me if alone else teams.everyone

    may_repeat = not (alone or isinstance(objective, Separable))

    @gpu.inlined
    def take_up(state: Any, box: Any, plan: Teams, own: int, origin: int, old: int) -> Any:
        kept, j = load(box, 0), width * cuda.threadIdx.x
        if may_repeat and plan.repeats and own < plan.particles:
            if j < plan.pitch:
                i = origin + own
                kept = load(
                    state.positions, index(row_of(i, state.marks[old + i], PREVIOUS), j, plan)
                )
            teams.muster()
        return kept

    @gpu.inlined
    def fly(positions: Any, box: Any, plan: Teams, particle: Any, clock: Any, args: Any) -> Any:
        (i, own, mark, guide, kept), (seed, iteration), (rank, size) = particle, clock, everyone()
        repeats = may_repeat and plan.repeats != 0
        rank = int32(cuda.threadIdx.x) if repeats else rank
        present, previous = int32(row_of(i, mark, PRESENT)), int32(row_of(i, mark, PREVIOUS))
        best, target = int32(row_of(i, mark, BEST)), int32(row_of(i, moved_mark(mark), PRESENT))
        j, sums = uint32(width * rank), (type(box[0])(0), type(box[0])(0))
        while j < uint32(plan.pitch):
            points = (
                load(positions, index(present, j, plan)),
                kept if repeats else load(positions, index(previous, j, plan)),
                load(positions, index(best, j, plan)),
                load(positions, index(guide, j, plan)),
            )
            walls = load(box, j), load(box, index(HIGH, j, plan))
            moved = move_chunk(points, draw_chunk(seed, iteration, own, j), walls, iteration)
            wide_store(positions, index(target, j, plan), moved)
            kept = points[0] if may_repeat else kept
            sums, j = tally(sums, int32(j), moved), uint32(j + width * size)
        begin = target * plan.pitch
        return score(sums, positions[begin : begin + plan.dimensions], plan, args), kept

    return take_up, fly


@gpu.inlined
def call_ahead(state: Any, i: int, old: int, plan: Teams) -> None:
    """Start a short particle on its way to the L2 cache."""
    prefetch(state.positions, index(3 * i, 0, plan))
    prefetch(state.positions, index(3 * i + 2, 0, plan))
    prefetch(state.values, uint32(old + i))
    prefetch(state.marks, uint32(old + i))


@lru_cache(64)
def teamed(objective: Any, width: int, alone: bool = False) -> Kernel:
    """If ``alone``, squads are warps, and each of their threads is a team."""
    take_up, fly = flier(objective, width, alone)

    @gpu.kernel(launch_bounds=(MOST_THREADS, 1))
    def run(memory: Any, report: Any, begin: int, frame: Any, plan: Teams, args: Any) -> None:
        swarm, squad = int32(cuda.blockIdx.x), cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        state, box, seeds, job = unpack(memory, report, begin, frame)
        values = cuda.shared.array(WARP, box.dtype)
        rows = cuda.shared.array(WARP, int32)
        leader = cuda.shared.array(1, int32)
        # A block's squads have the same part of different teams, so they read the same data.
        part, team = divmod(uint32(squad), uint32(plan.teams))
        if alone:
            first, count = int32(team * WARP + cuda.threadIdx.x), int32(plan.teams * WARP)
        else:
            first, count = int32(team if part < plan.parts else plan.particles), plan.teams
            teams.enlist(job.board[4 * plan.swarms * cuda.gridDim.y :], plan.parts, count, part)
        everyone, speaks = int32(plan.swarms * plan.particles), part == 0 and cuda.threadIdx.x == 0

        while swarm < plan.swarms:
            origin, seed, iteration = int32(swarm * plan.particles), seeds[swarm], job.begin
            cuda.syncthreads()  # the last swarm's leader may still be in use
            leader[0] = state.leaders[swarm]
            kept = take_up(state, box, plan, first, origin, everyone * (iteration & 1))
            while iteration < job.end:
                old = int32(everyone * (iteration & 1))
                best, turn = (type(box[0])(model.WORST), int32(NOBODY)), first
                while turn < plan.particles:
                    own = row_at(turn, plan.particles, iteration if count < plan.particles else 0)
                    turn = int32(turn + count)
                    i, guide = int32(origin + own), leader[0]
                    record, mark = state.values[uint32(old + i)], state.marks[uint32(old + i)]
                    if alone and turn < plan.particles:
                        call_ahead(
                            state, origin + row_at(turn, plan.particles, iteration), old, plan
                        )
                    if job.ring:
                        last = (state.values, state.marks, old)
                        guide = int32(model.ring_guide(*last, origin, i, plan.particles))
                    particle = (i, own, mark, guide, kept)
                    value, kept = fly(state.positions, box, plan, particle, (seed, iteration), args)
                    record, now = model.judge(value, record, moved_mark(mark))
                    if alone or speaks:
                        new = uint32(everyone - old + i)
                        state.values[new], state.marks[new] = record, now
                    best = better(best, record, row_of(i, now, BEST))
                if alone:
                    best = best_of_warp(best)
                if cuda.threadIdx.x == 0:
                    values[cuda.threadIdx.y], rows[cuda.threadIdx.y] = best
                cuda.syncthreads()
                if cuda.threadIdx.y == 0 and cuda.threadIdx.x < WARP:
                    if cuda.gridDim.y > 1:
                        release()
                    best = elect(values, rows, cuda.blockDim.y, job, swarm, iteration)
                    announce(best, leader, state.leaders, job, swarm, iteration)
                iteration = int32(iteration + 1)
                cuda.syncthreads()
            report_point(state.positions, leader, plan, job, swarm)
            swarm = int32(swarm + cuda.gridDim.x)

    return run
