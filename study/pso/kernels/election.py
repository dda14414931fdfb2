"""Finding a swarm's best particle is also the barrier between two iterations."""

from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu.arrival import arrive
from study.gpu.memory import observe
from study.gpu.warp import ALL_LANES, WARP
from study.pso.model import WORST, inlined

NOBODY = 2**31 - 1
AT_ONCE = 3


@inlined
def better(value: Any, row: Any, other: Any, its_row: Any) -> Any:
    """The lower of two candidates. Ties go to the earlier row, so the order does not matter."""
    wins = (other < value) | ((other == value) & (its_row < row))
    return (other if wins else value), (its_row if wins else row)


@gpu.inlined
def least(values: Any, rows: Any, first: int, count: int) -> Any:
    """The best of ``count`` candidates, for every lane of a warp."""
    value, row = type(values[0])(WORST), int32(NOBODY)
    begin = int32(cuda.laneid)
    while begin < count:
        for k in range(AT_ONCE):  # with no branch, so that the loads overlap
            at = uint32(first + min(int32(begin + WARP * k), int32(count - 1)))
            value, row = better(value, row, values[at], rows[at])
        begin = int32(begin + WARP * AT_ONCE)
    for step in range(5):
        other = cuda.shfl_xor_sync(ALL_LANES, value, 1 << step)
        value, row = better(value, row, other, cuda.shfl_xor_sync(ALL_LANES, row, 1 << step))
    return value, row


@gpu.inlined
def elect(values: Any, rows: Any, count: int, board: Any, turn: int) -> Any:
    """One warp posts its block's best, waits for the swarm's other blocks, and reads theirs."""
    value, row = least(values, rows, 0, count)
    blocks, swarm = cuda.gridDim.y, cuda.blockIdx.x
    if blocks > 1:
        posted_values, posted_rows, arrivals = board
        # Two boards, used in turn: a fast block may post again while a slow one still reads.
        first = (2 * swarm + (turn & 1)) * blocks
        if cuda.laneid == 0:
            mine = uint32(first + cuda.blockIdx.y)
            posted_values[mine], posted_rows[mine] = value, row
            arrive(arrivals, WARP * swarm)  # a cache line to each swarm
            while observe(arrivals, WARP * swarm) < blocks * (turn + 1):
                pass
        cuda.syncwarp(ALL_LANES)
        value, row = least(posted_values, posted_rows, first, blocks)
    return value, row
