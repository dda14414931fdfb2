"""Finding a swarm's best particle is also the barrier between two iterations."""

from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.posts import acquire, glance, post
from study.gpu.products import wide_product
from study.gpu.warp import ALL_LANES, WARP
from study.pso.kernels.chunks import Job, index
from study.pso.model import WORST, inlined

NOBODY = 2**31 - 1
AT_ONCE = 5  # posts that a lane reads in one trip to the L2 cache


@inlined
def better(one: Any, value: Any, row: Any) -> Any:
    """The lower of two candidates. Ties go to the earlier row, so the order does not matter."""
    wins = (value < one[0]) | ((value == one[0]) & (row < one[1]))
    return (value if wins else one[0]), int32(row if wins else one[1])


@gpu.inlined
def best_of_warp(best: Any) -> Any:
    for step in range(5):
        value = cuda.shfl_xor_sync(ALL_LANES, best[0], 1 << step)
        best = better(best, value, cuda.shfl_xor_sync(ALL_LANES, best[1], 1 << step))
    return best


@gpu.inlined
def gather(board: Any, first: int, last: int, stamp: int, best: Any) -> Any:
    """Wait until these posts bear the stamp. A lane reads several at once, and keeps its best."""
    at = int32(first + cuda.laneid)
    while at <= last:
        found, ready = best, True
        if last - first >= WARP:
            for k in range(1, AT_ONCE):
                value, row, seen = glance(board, min(int32(at + k * WARP), last), best[0])
                found, ready = better(found, value, row), ready & (seen == stamp)
        value, row, seen = acquire(board, at, best[0])
        if ready & (seen == stamp):
            best, at = better(found, value, row), int32(at + AT_ONCE * WARP)
    return best


@gpu.inlined
def elect(values: Any, rows: Any, count: int, job: Job, swarm: int, iteration: int) -> Any:
    """The swarm's best value and row, found by one warp of each of its blocks.

    The warp posts the best of its block's ``count`` candidates, and waits for the other blocks'.
    """
    best, at = (type(values[0])(WORST), int32(NOBODY)), int32(cuda.laneid)
    while at < count:
        for k in range(2):
            slot = uint32(min(int32(at + k * WARP), int32(count - 1)))
            best = better(best, values[slot], rows[slot])
        at = int32(at + 2 * WARP)
    best, blocks, board = best_of_warp(best), int32(cuda.gridDim.y), job.board
    if blocks > 1:
        # Two boards, used in turn: a fast block may post again while a slow one still reads.
        first, stamp = int32((2 * swarm + (iteration & 1)) * blocks), int32(iteration + 1)
        if cuda.laneid == 0:
            post(board, int32(first + cuda.blockIdx.y), best[0], best[1], stamp)
        best = best_of_warp(gather(board, first, int32(first + blocks - 1), stamp, best))
    return best


@gpu.inlined
def announce(best: Any, leader: Any, leaders: Any, job: Job, swarm: int, iteration: int) -> None:
    """Tell the block who leads. The swarm's first block also tells the host."""
    if cuda.laneid == 0:
        leader[0] = best[1]
        if cuda.blockIdx.y == 0:
            at = wide_product(swarm, job.end - job.begin) + uint32(iteration - job.begin)
            job.report[at], leaders[uint32(swarm)] = best


@gpu.inlined
def report_point(positions: Any, leader: Any, plan: Any, job: Job, swarm: int) -> None:
    """After the values, the report holds each swarm's best point, so the host reads back once."""
    cuda.syncthreads()
    threads = cuda.blockDim.x * cuda.blockDim.y
    j = int32(cuda.blockIdx.y * threads + cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x)
    first = wide_product(plan.swarms, job.end - job.begin) + wide_product(swarm, plan.dimensions)
    while j < plan.dimensions:
        job.report[first + uint32(j)] = positions[index(leader[0], j, plan)]
        j = int32(j + cuda.gridDim.y * threads)
