"""MD5 (RFC 1321) of keys that fit one block, for CPU loops and GPU kernels alike.

A key is a ``message`` of sixteen words plus a ``head``, which is added to the first word. Loops
vary only the head, so that whatever depends on the message alone is computed once, outside them.
``one`` is None, or a kernel argument equal to 1 that moves additions to the GPU's multiplier.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study.gpu.integers import MASK, add, add_via, rotate_left, subtract

inlined = register_jitable(forceinline=True)

LONGEST_KEY = 55  # bytes: the rest of a block holds the end mark and the length
MOST_HEADS = 1 << 16
NOT_FOUND = 2**63 - 1
HASH_STEPS, SEARCH_STEPS = 64, 43

START = tuple(np.uint32([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476]))
SINES = (2**32 * abs(np.sin(np.arange(1, 65)))).astype(np.uint32)
SHIFTS = np.tile([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]], 4).ravel()
WORDS = ((np.c_[[1, 5, 3, 7]] * np.arange(16) + np.c_[[0, 1, 5, 0]]) % 16).ravel()


class Space(NamedTuple):
    """All keys of one length. Byte j of a key is digit j of its index, least significant first."""

    key_bytes: int
    values_per_byte: int

    @property
    def size(self) -> int:
        return self.values_per_byte**self.key_bytes


@lru_cache(16)
def heads_of(space: Space) -> np.ndarray:
    """The first few bytes of consecutive keys, as words, until a later byte has to change."""
    digits, heads = np.arange(space.values_per_byte, dtype=np.uint32), np.zeros(1, np.uint32)
    for byte in range(min(4, space.key_bytes)):
        if heads.size * digits.size <= MOST_HEADS:
            heads = np.add.outer(digits << 8 * byte, heads).ravel()
    return heads


def goal_of(digest: bytes) -> tuple[Any, ...]:
    """The state after step 63 that gives this digest."""
    return tuple(np.frombuffer(digest, "<u4") - np.uint32(START))


@inlined
def spell(index: Any, space: Space, message: Any) -> None:
    """Fill the message with a key, its end mark and its length in bits."""
    for word in range(16):
        message[word] = 0
    shift = 0
    while index:
        rest = np.int64(np.uint64(index) // np.uint64(space.values_per_byte))
        message[shift >> 5] |= (index - rest * space.values_per_byte) << (shift & 31)
        index, shift = rest, shift + 8
    message[space.key_bytes >> 2] |= 0x80 << 8 * (space.key_bytes & 3)
    message[14] = 8 * space.key_bytes


@inlined
def mix(i: Any, b: Any, c: Any, d: Any) -> Any:
    """Each round's function of three words. The GPU does any of them in one instruction."""
    if i < 16:
        return d ^ (b & (c ^ d))
    if i < 32:
        return c ^ (d & (b ^ c))
    return b ^ c ^ d if i < 48 else c ^ (b | (d ^ MASK))


@inlined
def addend(i: Any, message: Any, head: Any) -> Any:
    """What step i takes from the key. Only steps 0, 19, 41 and 48 see the head."""
    fixed = add(SINES[i], message[WORDS[i]])
    return add(fixed, head) if WORDS[i] == 0 else fixed


@inlined
def step(i: Any, state: Any, message: Any, head: Any, one: Any) -> Any:
    a, b, c, d = state
    mixed, rest = mix(i, b, c, d), add(a, addend(i, message, head))
    total = add(mixed, rest) if i < 4 else add_via(mixed, rest, one)  # at first, a is a constant
    return d, add(b, rotate_left(total, SHIFTS[i])), b, c


@inlined
def undo(i: Any, state: Any, message: Any, head: Any) -> Any:
    """The state before step i, from the one after it."""
    d, newest, b, c = state
    total = rotate_left(subtract(newest, b), 32 - SHIFTS[i])
    return subtract(subtract(total, addend(i, message, head)), mix(i, b, c, d)), b, c, d


@inlined
def four_steps(i: Any, state: Any, message: Any, head: Any, one: Any) -> Any:
    """Written out, like ``one_round``, so that every table is read at compile time."""
    state = step(i, state, message, head, one)
    state = step(i + 1, state, message, head, one)
    state = step(i + 2, state, message, head, one)
    return step(i + 3, state, message, head, one)


@inlined
def one_round(i: Any, state: Any, message: Any, head: Any, one: Any) -> Any:
    state = four_steps(i, state, message, head, one)
    state = four_steps(i + 4, state, message, head, one)
    state = four_steps(i + 8, state, message, head, one)
    return four_steps(i + 12, state, message, head, one)


@inlined
def same(x: Any, y: Any) -> Any:
    """Whether two states are equal, with no branch behind which steps could be skipped."""
    return (x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3]) == 0


@inlined
def hashes_to(goal: Any, message: Any, head: Any, one: Any) -> Any:
    """All 64 steps."""
    state = one_round(0, START, message, head, one)
    state = one_round(16, state, message, head, one)
    state = one_round(32, state, message, head, one)
    return same(one_round(48, state, message, head, one), goal)


@inlined
def rewind(goal: Any, message: Any) -> Any:
    """The state after step 48 that leads to the goal. It is the same for every head."""
    for i in range(63, 48, -1):
        goal = undo(i, goal, message, np.uint32(0))
    return goal


@inlined
def may_meet(rewound: Any, message: Any, head: Any, one: Any) -> Any:
    """43 steps forwards and three cheap ones back. One wrong key in 2³² passes."""
    state = one_round(16, one_round(0, START, message, head, one), message, head, one)
    state = four_steps(36, four_steps(32, state, message, head, one), message, head, one)
    state = step(41, step(40, state, message, head, one), message, head, one)
    _, made_by_step_42, _, _ = step(42, state, message, head, one)
    state = undo(47, undo(48, rewound, message, head), message, head)
    needed_by_step_46, _, _, _ = undo(46, state, message, head)
    return made_by_step_42 == needed_by_step_46


@inlined
def confirm(goal: Any, message: Any, head: Any) -> Any:
    """``hashes_to`` as a small, slow loop, for the few keys that pass ``may_meet``."""
    state = START
    for i in range(HASH_STEPS):
        state = step(i, state, message, head, None)
    return same(state, goal)
