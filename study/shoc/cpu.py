"""The solvers on the CPU: SciPy's FFT, and MD5 with a key in each lane of the vector unit."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from study.shoc import model
from study.shoc.model import NOT_FOUND, Space, confirm, hashes_to, heads_of, may_meet, rewind, spell

KEYS_WORTH_A_THREAD = 1 << 18


def transform(source: np.ndarray) -> np.ndarray:
    import scipy.fft

    return scipy.fft.fft(source, workers=numba.get_num_threads() if source.size > 1 << 15 else 1)


@model.inlined
def _count_full(goal: Any, message: Any, heads: Any) -> Any:
    passed = np.uint32(0)
    for k in range(heads.size):
        passed = np.uint32(passed + np.uint32(hashes_to(goal, message, heads[k], None)))
    return passed


@model.inlined
def _count_early(goal: Any, message: Any, heads: Any) -> Any:
    passed, rewound = np.uint32(0), rewind(goal, message)
    for k in range(heads.size):
        passed = np.uint32(passed + np.uint32(may_meet(rewound, message, heads[k], None)))
    return passed


COUNTERS = {"early": _count_early, "full": _count_full}


@cache
def _scanner(variant: str) -> Callable[..., int]:
    """A loop that only counts matches is vectorised. Few groups then need a second look."""
    count = COUNTERS[variant]

    @numba.njit(nogil=True)
    def scan(goal: Any, space: Space, heads: Any, start: int, stop: int) -> int:
        message = np.empty(16, np.uint32)
        for group in range(start, stop):
            spell(group * heads.size, space, message)
            if count(goal, message, heads):
                for k in range(heads.size):
                    if confirm(goal, message, heads[k]):
                        return group * heads.size + k
        return NOT_FOUND

    return scan


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND.

    Plain threads share the work, because a ``prange`` would double the time to compile.
    """
    heads = heads_of(space)
    scan = partial(_scanner(variant), goal, space, heads)
    parts = min(numba.get_num_threads(), len(groups) * heads.size // KEYS_WORTH_A_THREAD)
    if parts <= 1:
        return scan(groups.start, groups.stop)
    edges = [groups.start + len(groups) * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as pool:
        return min(pool.map(scan, edges[:-1], edges[1:]))


def keys_at_once() -> int:
    """How many keys take some milliseconds."""
    return numba.get_num_threads() << 20
