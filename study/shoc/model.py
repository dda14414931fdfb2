"""MD5 (RFC 1321) of keys that fit one block, for CPU loops and GPU kernels alike.

A key is a ``message`` plus a ``head``, which is added to its first word. Loops vary only the head,
so that whatever depends on the message alone is computed once, outside them. A message holds the
first few of the block's sixteen words, and then the length word; the rest are zero. ``one`` is
None, or a kernel argument equal to 1 that moves additions to the GPU's multiplier.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from study.gpu.division import LARGEST_DIVIDEND, Divisor, quotient
from study.gpu.integers import add, on_words, rotate_left, subtract

LONGEST_KEY = 55  # bytes: the rest of a block holds the end mark and the length
LENGTH_WORD = 14
MOST_HEADS = 1 << 16
LONGEST_STRIDE = LARGEST_DIVIDEND - 255  # keys
NOT_FOUND = 2**63 - 1
HASH_STEPS, SEARCH_STEPS = 64, 43

START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)
_START, _WORD = np.array(START, np.uint32), np.dtype("<u4")
SINES = [int(2**32 * abs(math.sin(i + 1))) for i in range(64)]
SHIFTS = 4 * [7, 12, 17, 22] + 4 * [5, 9, 14, 20] + 4 * [4, 11, 16, 23] + 4 * [6, 10, 15, 21]
WORDS = [(a * i + b) % 16 for a, b in [(1, 0), (5, 1), (3, 5), (7, 0)] for i in range(16)]


class Space(NamedTuple):
    """All keys of one length. Byte j of a key is digit j of its index, least significant first."""

    key_bytes: int
    values_per_byte: int

    @property
    def size(self) -> int:
        return self.values_per_byte**self.key_bytes

    @property
    def words(self) -> int:
        """Enough for a key and its end mark. There are few choices, since each is compiled."""
        return next(words for words in (2, 4, LENGTH_WORD) if self.key_bytes < 4 * words)


@lru_cache(16)
def heads_of(space: Space) -> np.ndarray:
    """The first few bytes of consecutive keys, as words, until a later byte has to change."""
    digits, heads = np.arange(space.values_per_byte, dtype=np.uint32), np.zeros(1, np.uint32)
    for byte in range(min(4, space.key_bytes)):
        if heads.size * digits.size <= MOST_HEADS:
            heads = np.add.outer(digits << 8 * byte, heads).ravel()
    return heads


def goal_of(digest: bytes) -> np.ndarray:
    """The state after step 63 that gives this digest."""
    return np.frombuffer(digest, _WORD) - _START


def message_of(index: int, space: Space) -> tuple[Any, ...]:
    """A key's words, with its end mark, and then its length."""
    length, base = space
    key = bytes(index // base**j % base for j in range(length)) + b"\x80"
    return *np.frombuffer(key.ljust(4 * space.words, b"\0"), "<u4"), np.uint32(8 * length)


@register_jitable
def _add_digits(word: Any, carry: Any, base: Divisor) -> Any:
    """Add to a word whose bytes are digits. Returns it, and what is carried to the next."""
    shift = np.uint32(0)
    while carry and shift < 32:
        digit = word >> shift & 0xFF
        total = np.uint32(digit + carry)
        carry = quotient(total, base)
        word = np.uint32(word ^ (digit ^ np.uint32(total - carry * base.value)) << shift)
        shift = np.uint32(shift + 8)
    return word, carry


@cache
def advancer(words: int, done: int = 0) -> Callable[..., Any]:
    """``advance(message, keys, base)``: the message of a later key, at most LONGEST_STRIDE on."""
    if done == words:
        return register_jitable(lambda message, keys, base: (message[words],))
    advance_rest = advancer(words, done + 1)

    @register_jitable
    def advance(message: Any, keys: Any, base: Divisor) -> Any:
        word, carry = _add_digits(message[done], np.uint32(keys), base)
        return (word,) + advance_rest(message, carry, base)

    return advance


def mix(i: int, b: Any, c: Any, d: Any) -> Any:
    """Each round's function of three words. The GPU does any of them in one instruction."""
    if i < 16:
        return d ^ (b & (c ^ d))
    if i < 32:
        return c ^ (d & (b ^ c))
    return b ^ c ^ d if i < 48 else c ^ (b | ~d)


def addend(i: int, message: Any, head: Any, one: Any) -> Any:
    """Step i's constant and its word of the key. Only steps 0, 19, 41 and 48 see the head."""
    *key, length = message
    block = {**dict(enumerate(key)), LENGTH_WORD: length}
    fixed = add(SINES[i], block.get(WORDS[i], 0))
    return add(head, fixed, one) if WORDS[i] == 0 else fixed


def step(i: int, state: Any, message: Any, head: Any, one: Any = None) -> Any:
    a, b, c, d = state
    # The length is alike in all threads, so it is as cheap to add as a constant.
    rest = add(a, addend(i, message, head, one), None if WORDS[i] == LENGTH_WORD else one)
    total = add(mix(i, b, c, d), rest, one)
    return d, add(b, rotate_left(total, SHIFTS[i])), b, c


def undo(i: int, state: Any, message: Any, head: Any) -> Any:
    """The state before step i, from the one after it."""
    d, newest, b, c = state
    total = rotate_left(subtract(newest, b), 32 - SHIFTS[i])
    return subtract(subtract(total, addend(i, message, head, None)), mix(i, b, c, d)), b, c, d


@on_words(bool)
def hashes_to(goal: Any, message: Any, head: Any, one: Any) -> Any:
    """All 64 steps, and one comparison, so that there is no branch to skip the last ones."""
    state = START
    for i in range(HASH_STEPS):
        state = step(i, state, message, head, one)
    a, b, c, d = (made ^ wanted for made, wanted in zip(state, goal, strict=True))
    return a | b | c | d == 0


@on_words(tuple)
def rewind(goal: Any, message: Any) -> Any:
    """The state after step 48 that leads to the goal. It is the same for every head."""
    for i in range(63, 48, -1):
        goal = undo(i, goal, message, 0)
    return goal


@on_words(bool)
def may_meet(rewound: Any, message: Any, head: Any, one: Any) -> Any:
    """43 steps forwards and three cheap ones back. One wrong key in 2³² passes."""
    state = START
    for i in range(SEARCH_STEPS):
        state = step(i, state, message, head, one)
    for i in (48, 47, 46):
        rewound = undo(i, rewound, message, head)
    return state[1] == rewound[0]  # the word that step 42 makes, and that step 46 needs
