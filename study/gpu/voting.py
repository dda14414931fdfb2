"""Lets a warp filter a list: test 32 candidates at once, then visit or append the chosen."""

from typing import Any

from numba import cuda, int64, uint32

from study.gpu.jit import SIMULATED, inlined
from study.gpu.warp import ALL_LANES, WARP, warp_sum


@inlined
def ballot(passed: Any) -> Any:
    """A bit for each lane of a full warp, set where it passed."""
    if SIMULATED:
        return uint32(warp_sum(int(passed) << cuda.laneid))
    return uint32(cuda.ballot_sync(ALL_LANES, passed))


@inlined
def next_lane(votes: Any) -> Any:
    """The lowest lane that is set, and the votes without it."""
    return cuda.ffs(votes) - 1, uint32(votes & (votes - 1))


@inlined
def from_lane(source: Any, value: Any) -> Any:
    """One lane's value, for all the lanes of a full warp."""
    return cuda.shfl_sync(ALL_LANES, value, source)


@inlined
def reserve(counter: Any, wanted: Any) -> Any:
    """The first of a lane's ``wanted`` slots in a shared list. One atomic serves a full warp."""
    total, start = int64(wanted), int64(0)
    for distance in (1, 2, 4, 8, 16):
        earlier = cuda.shfl_up_sync(ALL_LANES, total, distance)
        if cuda.laneid >= distance:
            total += earlier
    if cuda.laneid == WARP - 1:
        start = cuda.atomic.add(counter, 0, total)
    return from_lane(WARP - 1, start) + total - wanted
