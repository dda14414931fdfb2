"""Threads that share a compiled function's jobs, with no GIL and nobody waited for in vain.

Waking a thread, and handing it the GIL, can take a few hundred microseconds. So a helper stays for
a moment after its work, watching a board for more, and is never joined. The caller posts some seats
there and sets to work. It then withdraws those that are still free, and waits only for the rest.
A ``prange`` would spin until each of its threads had arrived, which can take a scheduler's tick.
"""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from study.gpu.cpu.threads import add, pause, read, replace

PATIENCE = 20_000  # looks at the board, about half a millisecond, before a helper leaves
NO_PATIENCE = 500  # for work that alternates with another library's threads
LONGEST_NAP = 0.02  # seconds, of a helper whose caller has yet to post the seats it promised
# The board. Seats are numbered on from one call to the next, so a late helper cannot mistake one.
TAKEN, DONE = 0, 16  # counters, each on a cache line of its own
POSTED, ENTRY, FRAME, LOOKS, FAILED = range(32, 37)
ENTRY_TYPE = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t])


@intrinsic
def _enter(typing_context: Any, entry: Any, frame: Any) -> Any:
    """Call the work at one address with the arguments at another. It gives 1 if that raised."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], ENTRY_TYPE.as_pointer()), values[1:])

    return types.intp(types.intp, types.intp), generate


@numba.njit(nogil=True)
def _serve(board: Any) -> None:
    looks = board[LOOKS]
    while looks > 0:
        seat, looks = read(board, TAKEN), looks - 1
        if seat < read(board, POSTED) and replace(board, TAKEN, seat, seat + 1):
            add(board, FAILED, _enter(board[ENTRY], board[FRAME]))
            looks = board[LOOKS]
            add(board, DONE, 1)
        pause()


@numba.njit(no_cpython_wrapper=True)
def _see_through(board: Any, seats: int, entry: int, frame: int) -> int:
    """Returns how many threads failed."""
    board[ENTRY], board[FRAME], board[FAILED] = entry, frame, 0
    last = add(board, POSTED, seats) + seats
    failed = _enter(entry, frame)
    while read(board, DONE) < last:
        seat = read(board, TAKEN)
        if seat < last and replace(board, TAKEN, seat, last):
            add(board, DONE, last - seat)
        pause()
    return failed + board[FAILED]


@lru_cache(128)
def _leader(work: Any) -> Callable[..., int]:
    """``lead(board, seats, *args)``. It calls the work by address, or would compile it again."""

    @intrinsic
    def addresses(typing_context: Any, args: Any) -> Any:
        """Of an entry to the work, and of these arguments on the caller's stack."""
        work.compile(tuple(args))
        compiled = work.overloads[tuple(args)]
        returns, name = compiled.signature.return_type, compiled.fndesc.llvm_func_name

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            frame = cgutils.alloca_once_value(builder, values[0])
            entry = ir.Function(builder.module, ENTRY_TYPE, f"enter.{name}")
            inner = ir.IRBuilder(entry.append_basic_block())
            given = cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(*entry.args, frame.type)))
            kind = context.call_conv.get_function_type(returns, tuple(args)).as_pointer()
            callee = inner.inttoptr(
                cgutils.intp_t(compiled.library.get_pointer_to_function(name)), kind
            )
            status, _ = context.call_conv.call_function(inner, callee, returns, tuple(args), given)
            inner.ret(inner.zext(status.is_error, cgutils.intp_t))
            both = [builder.ptrtoint(each, cgutils.intp_t) for each in (entry, frame)]
            return context.make_tuple(builder, signature.return_type, both)

        return types.UniTuple(types.intp, 2)(args), generate

    @numba.njit(nogil=True)
    def lead(board: Any, seats: int, *args: Any) -> int:
        entry, frame = addresses(args)
        return _see_through(board, seats, entry, frame)

    return lead


class Crew:
    """Helps with one call at a time. A thread that finds it busy works alone."""

    def __init__(self, size: int):
        self.board, self.busy = np.zeros(FAILED + 1, np.int64), threading.Lock()
        self.pool, self.size = ThreadPoolExecutor(max(1, size)), size
        self.roll = threading.Lock()  # guards the two counts below
        self.present = self.promised = 0  # helpers, and the last seat of the call in progress
        _serve(np.zeros_like(self.board))  # which compiles it

    def _arrive(self, others: int) -> None:
        for _ in range(others):  # so the caller pays for waking only one
            self.pool.submit(self._arrive, 0)
        nap = 0.0
        while True:
            _serve(self.board)
            with self.roll:
                if self.board[TAKEN] >= self.promised:
                    self.present -= 1
                    return
            if nap:  # the caller is compiling, or has lost its core
                time.sleep(nap)
            nap = min(2 * nap + 1e-4, LONGEST_NAP)

    def share(self, work: Any, helpers: int, args: tuple[Any, ...], patience: int) -> None:
        helpers, counter = min(helpers, self.size), np.zeros(1, np.int64)
        if helpers < 1 or not self.busy.acquire(blocking=False):
            work(counter, *args)
            return
        try:
            self.board[LOOKS] = patience
            with self.roll:
                self.promised = self.board.item(POSTED) + helpers
                if (missing := helpers - self.present) > 0:
                    self.pool.submit(self._arrive, missing - 1)
                    self.present += missing
            if _leader(work)(self.board, helpers, counter, *args):
                raise MemoryError("a thread could not allocate its workspace")
        finally:
            self.promised = 0
            self.busy.release()


@cache
def _crew(_process: int) -> Crew:
    """A fork loses the threads."""
    return Crew(numba.config.NUMBA_NUM_THREADS - 1)


def share(work: Any, most: int, *args: Any, patience: int = PATIENCE) -> None:
    """Run ``work(counter, *args)`` on up to ``most`` threads, which ``claim`` its jobs.

    It is compiled with ``nogil``, and may raise only for lack of memory.
    """
    if most > 1:
        _crew(os.getpid()).share(work, min(most, numba.get_num_threads()) - 1, args, patience)
    else:
        work(np.zeros(1, np.int64), *args)
