"""MD5 over a key space, with the additions moved off the unit that does the logic.

Keys that share a message form a group. ``team`` threads share a group and take its heads in turn.
"""

from typing import Any

import numpy as np
from numba import cuda

from study import gpu
from study.shoc.model import Space, confirm, hashes_to, may_meet, rewind, spell


@gpu.inlined
def share(heads: Any, groups: Any, team: Any) -> Any:
    """The index of this thread's group's first key, its own first head, and whether it has any."""
    thread = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    offset = thread // np.int64(team)
    group = min(groups[0] + offset, groups[1])
    return group * heads.size, np.uint32(thread - offset * team), group < groups[1]


@cuda.jit
def full(found: Any, goal: Any, space: Space, heads: Any, groups: Any, team: Any, one: Any) -> None:
    """Hash every key to the end, whatever has been found."""
    first, k, in_range = share(heads, groups, team)
    if not in_range:
        return
    message = cuda.local.array(16, np.uint32)
    spell(first, space, message)
    while k < np.uint32(heads.size):
        if hashes_to(goal, message, heads[k], one):
            cuda.atomic.min(found, 0, first + k)
        k = np.uint32(k + team)


@cuda.jit
def early(
    found: Any, goal: Any, space: Space, heads: Any, groups: Any, team: Any, one: Any
) -> None:
    """Reject keys after 43 steps, and skip the groups that come after a match."""
    first, k, in_range = share(heads, groups, team)
    if not in_range or found[0] < first:
        return
    message = cuda.local.array(16, np.uint32)
    spell(first, space, message)
    rewound = rewind(goal, message)
    while k < np.uint32(heads.size):
        if may_meet(rewound, message, heads[k], one) and confirm(goal, message, heads[k]):
            cuda.atomic.min(found, 0, first + k)
        k = np.uint32(k + team)
