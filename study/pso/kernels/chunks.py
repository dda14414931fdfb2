"""What the kernels share: their arguments, and the chunk of coordinates that one load reads."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, int32, uint32

from study import gpu
from study.gpu.bus.arena import carve
from study.gpu.products import wide_product
from study.pso.model import State, inlined, move
from study.pso.philox import draw

MOST_THREADS, MOST_ROWS = 1024, 512
STATIC_SHARED = 20 * MOST_ROWS + 64  # bytes, at most


class Plan(NamedTuple):
    """How a kernel covers a swarm. Its grid is swarms × blocks to a swarm."""

    swarms: Any
    particles: Any
    dimensions: Any
    pitch: Any
    lanes: Any  # threads to a particle
    bands: Any  # particles that a block moves at once
    share: Any  # particles to a block
    rows: Any  # particles that a block scores at once
    stride: Any  # of the rows of shared memory; odd, so that scoring threads use different banks


class Job(NamedTuple):
    """What one launch does."""

    begin: Any  # its first iteration
    end: Any  # the one after its last
    ring: bool
    board: Any  # where blocks post their best particles
    report: Any  # [swarm, iteration]: the best values; and then [swarm, coordinate]: the best point


@gpu.inlined
def carve_swarm(memory: Any, edges: Any, real: Any) -> Any:
    """The state, the box and the seeds, in the order of ``swarm.layout``."""
    parts = carve(memory, (0,) + edges, (real, real, np.int32, np.int32, real, np.uint32))  # noqa: RUF005
    return State(parts[0], parts[1], parts[2], parts[3]), parts[4], parts[5]


@gpu.inlined
def unpack(memory: Any, report: Any, begin: int, frame: Any) -> Any:
    """A launch takes only two arrays, because Python pays for each. The board ends the report."""
    edges, split, count, ring = frame
    state, box, seeds = carve_swarm(memory, edges, report.dtype)
    (board,) = carve(report, (split, len(report)), (np.int64,))
    return state, box, seeds, Job(int32(begin), int32(begin + count), ring, board, report)


@inlined
def index(row: Any, j: Any, plan: Plan) -> Any:
    """Where coordinate j of a row is. A large swarm needs all 64 bits."""
    return wide_product(row, plan.pitch) + uint32(j)


@gpu.inlined
def row_at(turn: int, count: int, iteration: int) -> Any:
    """Odd iterations go backwards, and start on what the L2 cache still holds."""
    return uint32(count - 1 - turn if iteration & 1 else turn)


@gpu.inlined
def band_and_lane(plan: Plan) -> Any:
    band, lane = divmod(uint32(cuda.threadIdx.x), uint32(plan.lanes))
    return int32(band), int32(lane)


@gpu.inlined
def move_one(k: int, points: Any, r: Any, walls: Any, iteration: int) -> Any:
    (x, before, own, guide), (low, high) = points, walls
    return move(x[k], before[k], own[k], guide[k], r[0], r[1], (low[k], high[k]), iteration)


@gpu.inlined
def move_pair(k: int, points: Any, r: Any, walls: Any, iteration: int) -> Any:
    """Coordinates k and k + 1 of a chunk, which share one draw."""
    first = move_one(k, points, r[:2], walls, iteration)
    return first, move_one(k + 1, points, r[2:], walls, iteration)


@cache
def chunks_of(width: int) -> Any:
    """Device functions that draw a chunk's random words, move it, and read an unaligned one."""

    @gpu.inlined
    def draw_chunk(seed: int, iteration: int, particle: int, j: int) -> Any:
        first = draw(seed, iteration, particle, j >> 1)
        return first, draw(seed, iteration, particle, (j >> 1) + 1) if width == 4 else first

    @gpu.inlined
    def move_chunk(points: Any, r: Any, walls: Any, iteration: int) -> Any:
        if width == 1:
            return (move_one(0, points, r[0][:2], walls, iteration),)
        first = move_pair(0, points, r[0], walls, iteration)
        if width == 4:
            return first + move_pair(2, points, r[1], walls, iteration)
        return first

    @gpu.inlined
    def recall(stage: Any, at: int) -> Any:
        if width == 1:
            return (stage[at],)
        first = stage[at], stage[at + uint32(1)]
        if width == 4:
            return first + (stage[at + uint32(2)], stage[at + uint32(3)])
        return first

    return draw_chunk, move_chunk, recall
