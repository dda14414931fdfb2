"""MD5 over a key space, with the additions moved off the unit that does the logic.

Keys that share a message form a group. A team of threads shares a group, and its members take
the heads in turn, four at a time, so that each has independent instructions for both units.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from study.gpu.bus.mailbox import peek
from study.gpu.division import Divisor, quotient
from study.gpu.jit import Kernel, kernel
from study.gpu.memory import load4
from study.shoc.model import advancer, hashes_to, may_meet, rewind

THREADS = 128
KEYS = 4  # that a thread takes in one turn


class Work(NamedTuple):
    """The keys of one launch."""

    message: Any  # of the first
    base: Divisor  # the values of a byte
    groups: int
    group_size: int  # keys
    team: Divisor  # threads
    run: int  # groups that a team takes in a row, if they are small


@cache
def search(early: bool, words: int, in_runs: bool) -> Kernel:
    """If ``early``, reject keys after 43 steps and stop after a match. If not, hash them all.

    The number of words is compiled in, which turns the rest of the block into constants. So is
    whether teams take runs of groups, since that loop slows the one inside it.
    """
    advance, passes = advancer(words), may_meet if early else hashes_to

    @kernel(launch_bounds=(THREADS, 4))  # room for registers, so the keys' steps can interleave
    def run(
        found: Any,
        told: Any,
        a: int,
        b: int,
        c: int,
        d: int,
        first: int,
        heads: Any,
        work: Work,
        one: Any,
    ) -> None:
        """A match lowers ``found[0]`` and ``told[0]`` to its number. That of key 0 is ``first``."""
        goal = np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d)
        team = quotient(cuda.grid(1), work.team)
        member = cuda.grid(1) - team * work.team.value
        group: Any = np.int64(team) * work.run
        start, stop = group * work.group_size, min(group + work.run, work.groups) * work.group_size
        if early and peek(found) < first + start:
            return
        message, stride = work.message, start
        while start < stop:
            message = advance(message, stride, work.base)
            target = rewind(goal, message) if early else goal
            k = np.uint32(KEYS * member)
            while k < np.uint32(heads.size):
                p, q, r, s = load4(heads, k)
                passed = passes(target, message, p, one) | passes(target, message, q, one)
                if passed | passes(target, message, r, one) | passes(target, message, s, one):
                    for j in range(KEYS):
                        if hashes_to(goal, message, heads[k + j], None):
                            number = first + start + k + j
                            told[0] = min(cuda.atomic.min(found, 0, number), number)
                k = np.uint32(k + KEYS * work.team.value)
            if not in_runs:
                return
            start, stride = start + work.group_size, work.group_size

    return run
