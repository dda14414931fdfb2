"""MD5 over a key space, with the additions moved off the unit that does the logic.

Keys that share a message form a group. A team of threads shares a group, and its members take
the heads in turn, four at a time, so that each has independent instructions for both units.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from study.gpu.jit import Kernel, kernel
from study.gpu.memory import load4
from study.shoc.model import Space, hashes_to, may_meet, rewind, speller

THREADS = 128
KEYS = 4  # that a thread takes in one turn


class Work(NamedTuple):
    start: int  # the first group
    stop: int
    group_size: int  # keys
    team: Any  # threads, as a uint32


@cache
def search(early: bool, words: int) -> Kernel:
    """If ``early``, reject keys after 43 steps and stop after a match. If not, hash them all.

    The number of words is compiled in, which turns the rest of the block into constants.
    """
    spell, passes = speller(words), may_meet if early else hashes_to

    @kernel(launch_bounds=(THREADS, 4))  # room for registers, so the keys' steps can interleave
    def run(found: Any, goal: Any, space: Space, heads: Any, work: Work, one: Any) -> None:
        thread = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        group, member = work.start + thread // work.team, thread % work.team
        if group >= work.stop or (early and found[0] < group * work.group_size):
            return
        message = spell(group * work.group_size, space)
        target = rewind(goal, message) if early else goal
        k = np.uint32(KEYS * member)
        while k < np.uint32(heads.size):
            p, q, r, s = load4(heads, k)
            passed = passes(target, message, p, one) | passes(target, message, q, one)
            if passed | passes(target, message, r, one) | passes(target, message, s, one):
                for j in range(KEYS):
                    if hashes_to(goal, message, heads[k + j], None):
                        cuda.atomic.min(found, 0, group * work.group_size + k + j)
            k = np.uint32(k + KEYS * work.team)

    return run
