"""Threads share the copies to and from pinned memory, which one core makes too slowly.

Waking them takes as long as copying a few megabytes, so they are called only for a large copy or a
run of small ones.
"""

import math
import time
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from study.gpu.cpu import crew
from study.gpu.cpu.threads import claim
from study.gpu.lowering import compiled_as

LEAST_BYTES = 1 << 17  # for each thread
MOST_THREADS = 8
WAKING_BYTES, LULL_SECONDS = 6 << 20, 0.005  # so much, with no longer a lull, repays waking them
PATIENCE = 12 * crew.PATIENCE  # about as long as a lull, since a GPU's work comes between copies


def _emit_move(context: Any, builder: Any, kinds: Any, values: Any) -> None:
    target, source = (builder.inttoptr(each, cgutils.voidptr_t) for each in values[:2])
    cgutils.raw_memcpy(builder, target, source, values[2], 1)


@compiled_as(lambda target, source, size: types.void, _emit_move)
def _move(target: int, source: int, size: int) -> None:
    """Copy bytes from one address to another."""
    raise NotImplementedError("only compiled code has addresses")


@numba.njit(nogil=True)
def _carry(counter: Any, target: int, source: int, size: int, chunk: int) -> None:
    at = chunk * claim(counter)
    while at < size:
        _move(target + at, source + at, min(chunk, size - at))
        at = chunk * claim(counter)


class _Lately:
    """The bytes of the present run of copies. The first counts as large, and does the compiling."""

    size, until = WAKING_BYTES, math.inf


def would_help(size: int) -> bool:
    """Note a copy that is to be made, and say whether threads should share it."""
    if size < 2 * LEAST_BYTES or numba.config.NUMBA_NUM_THREADS < 2:
        return False
    now = time.perf_counter()
    _Lately.size, _Lately.until = size + _Lately.size * (now < _Lately.until), now + LULL_SECONDS
    return _Lately.size >= WAKING_BYTES


def is_plain(target: np.ndarray, source: np.ndarray) -> bool:
    """Whether the one can take the other's bytes as they lie."""
    alike = target.dtype == source.dtype and target.shape == source.shape
    return alike and target.flags.carray and source.flags.c_contiguous


def share(target: np.ndarray, source: np.ndarray) -> None:
    """A plain copy, or a piece of one, for which ``would_help`` has said yes."""
    size = target.nbytes
    threads = max(1, min(MOST_THREADS, size // LEAST_BYTES))
    ends, chunk = (target.ctypes.data, source.ctypes.data), 64 * -(-size // (64 * threads))
    crew.share(_carry, threads, *ends, size, chunk, patience=PATIENCE)
    _Lately.until = time.perf_counter() + LULL_SECONDS


def copy(target: np.ndarray, source: np.ndarray) -> None:
    """``target[...] = source``, for arrays of numbers that do not overlap."""
    if would_help(target.nbytes) and is_plain(target, source):
        share(target, source)
    else:
        target[...] = source
