"""The solvers on the CPU: SciPy's FFT, and MD5 with a key in each lane of the vector unit."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from study.gpu.maths import prefer_wide_vectors
from study.shoc.model import NOT_FOUND, Space, hashes_to, heads_of, may_meet, rewind, speller

KEYS_WORTH_A_THREAD = 1 << 18


def transform(source: np.ndarray) -> np.ndarray:
    import scipy.fft

    return scipy.fft.fft(source, workers=numba.get_num_threads() if source.size > 1 << 15 else 1)


@cache
def _scanner(early: bool, words: int) -> Callable[..., int]:
    """A loop that only counts matches is vectorised. Few groups then need a second look."""
    spell, passes = speller(words), may_meet if early else hashes_to

    @numba.njit(nogil=True)
    def scan(goal: Any, space: Space, heads: Any, start: int, stop: int) -> int:
        prefer_wide_vectors()
        for group in range(start, stop):
            message, passed = spell(group * heads.size, space), np.uint32(0)
            target = rewind(goal, message) if early else goal
            for k in range(heads.size):
                passed = np.uint32(passed + np.uint32(passes(target, message, heads[k], None)))
            if passed:
                for k in range(heads.size):
                    if hashes_to(goal, message, heads[k], None):
                        return group * heads.size + k
        return NOT_FOUND

    return scan


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND."""
    heads = heads_of(space)
    scan = partial(_scanner(variant == "early", space.words), goal, space, heads)
    parts = min(numba.get_num_threads(), len(groups) * heads.size // KEYS_WORTH_A_THREAD)
    if parts <= 1:
        return scan(groups.start, groups.stop)
    edges = [groups.start + len(groups) * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as pool:
        return min(pool.map(scan, edges[:-1], edges[1:]))


def keys_at_once() -> int:
    """How many keys take some milliseconds."""
    return numba.get_num_threads() << 20
