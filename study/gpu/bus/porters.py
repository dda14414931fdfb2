"""Threads that share the copies to and from pinned memory, which one core makes too slowly.

Waking threads takes as long as copying a few megabytes. So porters are woken only for a large copy
or a run of them, stay for a moment to watch a board for the next, and are never joined. The caller
takes chunks too, and waits only for those that a porter has begun.
"""

import math
import threading
import time
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from study.gpu.cpu.threads import add, pause, pool, read, replace
from study.gpu.lowering import compiled_as

LEAST_BYTES = 1 << 17  # for each thread
WAKING_BYTES, LULL_SECONDS = 12 << 20, 0.005  # so much, with no longer a lull, repays waking them
PATIENCE = 250_000  # looks at the board, about as long as a lull, before a porter leaves
MOST_PORTERS = 7
# The board. Chunks are numbered on from one copy to the next, so a late porter cannot mistake one.
TAKEN, DONE, LEFT = 0, 16, 32  # counters, each on a cache line of its own
POSTED, FIRST, TARGET, SOURCE, SIZE, CHUNK = range(48, 54)


def _emit_move(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    target, source = (builder.inttoptr(each, ir.IntType(8).as_pointer()) for each in values[:2])
    cgutils.raw_memcpy(builder, target, source, values[2], 1)


@compiled_as(lambda target, source, size: types.void, _emit_move)
def _move(target: int, source: int, size: int) -> None:
    """Copy bytes from one address to another."""
    raise NotImplementedError("only compiled code has addresses")


@numba.njit(nogil=True)
def _carry(board: Any, target: int, source: int, size: int, chunk: int) -> None:
    """Post a copy and see it through or, given one of no size, serve as a porter."""
    looks = PATIENCE
    if size:
        board[FIRST], board[TARGET], board[SOURCE] = board[POSTED], target, source
        board[SIZE], board[CHUNK] = size, chunk
        add(board, POSTED, (size + chunk - 1) // chunk)
    while read(board, DONE) < board[POSTED] if size else looks:
        number, looks = read(board, TAKEN), looks - 1
        if number < read(board, POSTED) and replace(board, TAKEN, number, number + 1):
            at = (number - board[FIRST]) * board[CHUNK]
            _move(board[TARGET] + at, board[SOURCE] + at, min(board[CHUNK], board[SIZE] - at))
            add(board, DONE, 1)
            looks = PATIENCE
        else:
            pause()
    add(board, LEFT, not size)


class Crew:
    """Makes one copy at a time. A thread that finds it busy makes its own."""

    def __init__(self, porters: int):
        self.board, self.busy = np.zeros(CHUNK + 1, np.int64), threading.Lock()
        self.porters, self.called = porters, 0
        self.lately, self.until = WAKING_BYTES, math.inf  # so the first copy does the compiling

    def would_help(self, size: int) -> bool:
        """Note a copy that is to be made, and say whether porters should share it."""
        if size < 2 * LEAST_BYTES or not self.porters:
            return False
        now = time.perf_counter()
        self.lately = size + self.lately * (now < self.until)
        self.until = now + LULL_SECONDS
        return self.lately >= WAKING_BYTES

    def _serve(self, others: int) -> None:
        for _ in range(others):  # so the caller pays for waking only one
            pool(MOST_PORTERS).submit(self._serve, 0)
        _carry(self.board, 0, 0, 0, 0)

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        """``target[...] = source``, for arrays of one shape that do not overlap."""
        size = target.nbytes
        if not (self.would_help(size) and is_plain(target, source) and self.busy.acquire(False)):
            target[...] = source
            return
        porters = min(self.porters, size // LEAST_BYTES - 1)
        try:
            if (missing := porters - self.called + self.board.item(LEFT)) > 0:
                pool(MOST_PORTERS).submit(self._serve, missing - 1)
                self.called += missing
            chunk = 64 * -(-size // (64 * (porters + 1)))
            _carry(self.board, target.ctypes.data, source.ctypes.data, size, chunk)
        finally:
            self.busy.release()


def is_plain(target: np.ndarray, source: np.ndarray) -> bool:
    """Whether the one can take the other's bytes as they lie."""
    alike = target.dtype == source.dtype and target.shape == source.shape
    return alike and target.flags.carray and source.flags.c_contiguous


_crew = Crew(min(MOST_PORTERS, numba.config.NUMBA_NUM_THREADS - 1))
copy, would_help = _crew.copy, _crew.would_help
