"""Threads that help with the two host copies around a GPU's work, if they arrive in time.

Waking a thread and joining it takes as long as copying a few megabytes. So porters are woken once
and never joined: they take chunks of the first copy, spin for a moment, and take chunks of the
second. The caller takes chunks too, and waits only for those that a porter has begun.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from study.gpu.cpu.threads import add, pool

CHUNK_BYTES = 1 << 17
LEAST_BYTES = 3 << 18  # for each thread
PATIENCE = 100_000  # looks at a counter, a few milliseconds' worth, before a porter leaves
MOST_PORTERS, PORTER = 7, -1
TAKEN, DONE, OPEN = 0, 8, 16  # a copy's counters, each on a cache line of its own


@register_jitable
def _take_chunks(counters: Any, target: Any, source: Any) -> None:
    start = add(counters, TAKEN, CHUNK_BYTES)
    while start < len(source):
        into, chunk = target[start:], source[start : start + CHUNK_BYTES]
        for i in range(len(chunk)):
            into[i] = chunk[i]
        add(counters, DONE, len(chunk))
        start = add(counters, TAKEN, CHUNK_BYTES)


@register_jitable
def _reaches(counters: Any, index: int, least: int, looks: int) -> bool:
    """Whether a counter gets this far within so many looks."""
    while looks and add(counters, index, 0) < least:
        looks -= 1
    return looks != 0


@numba.njit(nogil=True)
def _carry(counters: Any, pairs: Any, which: int) -> None:
    """Open one copy and see it through or, as a porter, help with each that is opened."""
    for k in range(len(pairs)):
        own, (target, source) = counters[k], pairs[k]
        if k == which:
            add(own, OPEN, 1)
        if which in (k, PORTER) and _reaches(own, OPEN, 1, PATIENCE):
            _take_chunks(own, target, source)
        if k == which:
            _reaches(own, DONE, len(source), -1)
    if which == PORTER:  # linger, so that the caller is the first to ask for the GIL
        _reaches(counters[0], OPEN, 2, PATIENCE // 20)


class Copies:
    """Two copies, each a (target, source), to be made in turn by ``make(0)`` and ``make(1)``."""

    def __init__(self, *pairs: tuple[np.ndarray, np.ndarray], threads: int):
        self.pairs, self.counters = pairs, None
        porters = min(threads, MOST_PORTERS + 1, pairs[0][0].nbytes // LEAST_BYTES) - 1
        if porters > 0 and all(_is_plain(*pair) for pair in pairs):
            self.pairs = tuple((_bytes(target), _bytes(source)) for target, source in pairs)
            self.counters = np.zeros((2, OPEN + 8), np.int64)
            for _ in range(porters):
                pool(MOST_PORTERS).submit(_carry, self.counters, self.pairs, PORTER)

    def make(self, which: int) -> None:
        if self.counters is None:
            target, source = self.pairs[which]
            target[...] = source
        else:
            _carry(self.counters, self.pairs, which)


def _is_plain(target: np.ndarray, source: np.ndarray) -> bool:
    return target.dtype == source.dtype and target.flags.carray and source.flags.carray


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(array, np.uint8)
