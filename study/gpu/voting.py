"""Lets a warp filter a list: test 32 candidates at once, then visit or append the chosen."""

from typing import Any

from numba import cuda, int32, int64, uint32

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
    return cuda.ffs(votes) - 1, uint32(votes & (int64(votes) - 1))


@inlined
def from_lane(source: Any, value: Any) -> Any:
    """One lane's value, for all the lanes of a full warp."""
    return cuda.shfl_sync(ALL_LANES, value, source)


@inlined
def alike(value: Any) -> Any:
    """A bit for each lane of a full warp, set where it has the same int32 as this one."""
    if SIMULATED:
        votes = 0
        for lane in range(WARP):
            votes |= int(from_lane(lane, value) == value) << lane
        return uint32(votes)
    return uint32(cuda.match_any_sync(ALL_LANES, value))


@inlined
def rank(votes: Any) -> Any:
    """How many of the lanes below this one are set."""
    return cuda.popc(uint32(votes & ((1 << cuda.laneid) - 1)))


@inlined
def running_sum(value: Any) -> Any:
    """The sum of an int32 over this lane and those below it, in a full warp."""
    for distance in (1, 2, 4, 8, 16):
        earlier = cuda.shfl_up_sync(ALL_LANES, value, distance)
        if cuda.laneid >= distance:
            value = int32(value + earlier)
    return value
