"""The solvers on the CPU, in loops that the compiler spreads over the lanes of the vector unit."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from study import gpu
from study.gpu.arrays import Array
from study.gpu.cpu.crew import share
from study.gpu.cpu.octets import Square, on_octets, transposed
from study.gpu.cpu.threads import claim, read, replace
from study.gpu.division import Divisor, divisor
from study.gpu.fft import forward, multiply, roots
from study.gpu.maths import prefer_wide_vectors
from study.shoc import model
from study.shoc.kernels.fft import POINTS
from study.shoc.model import NOT_FOUND, Space, advancer, hashes_to, heads_of, may_meet, rewind

ROWS_WORTH_A_THREAD = 256
RUNS, LONGEST_RUN = 32, 2048  # of rows; in long ones, threads fault in different pages
KEYS_A_RUN, KEYS_A_THREAD = 1 << 14, 1 << 17
KEYS_AT_ONCE = 1024  # between looks for a match


# As on the GPU, 512 = 8 × 8 × 8. An octet's lanes hold the lowest digit of the input's index in the
# first pass, and of the output's in the others.


@on_octets
def _first_pass(i: Any, source: Square, twiddles: Square, work: Square) -> None:
    work.store(i, transposed(multiply(forward(source.load(i)), twiddles.load(i))), row=True)


@on_octets
def _second_pass(i: Any, twiddles: Square, work: Square) -> None:
    work.store(i, multiply(forward(work.load(i)), twiddles.load(i)))


@on_octets
def _third_pass(i: Any, work: Square, target: Square) -> None:
    target.store(i, forward(work.load(i, row=True)))


@numba.njit(nogil=True)
def radix8(counter: Any, source: Any, target: Any, twiddles: Any, run: int) -> None:
    prefer_wide_vectors()
    work, outer, inner = np.empty(2 * POINTS, twiddles.dtype), twiddles[0], twiddles[1]
    x = np.empty(POINTS, target.dtype)
    start = run * claim(counter)
    while start < len(source):
        for row in range(start, min(start + run, len(source))):
            given, y = source[row], target[row]
            for t in range(POINTS):  # memory is slow to serve the first pass's strides
                x[t] = given[t]
            for i in range(8):
                _first_pass(i, x, outer, work)
            for i in range(8):
                _second_pass(i, inner, work)
            for i in range(8):
                _third_pass(i, work, y)
        start = run * claim(counter)


@cache
def _twiddles(dtype: Any) -> np.ndarray:
    """Those of the first two passes, as squares of reals."""
    k, i, lane = np.indices((8, 8, 8))
    powers = roots(POINTS, dtype)[[k * (8 * i + lane), 8 * k * i]]
    return np.stack([powers.real, powers.imag], axis=-2).reshape(2, -1)


def _by_radix8(twiddles: np.ndarray, x: np.ndarray) -> np.ndarray:
    result = np.empty(x.shape, x.dtype)
    arrays = x.reshape(-1, POINTS), result.reshape(-1, POINTS), twiddles
    rows = x.size // POINTS
    share(radix8, rows // ROWS_WORTH_A_THREAD, *arrays, min(rows // RUNS + 1, LONGEST_RUN))
    return result


def by_scipy(x: np.ndarray) -> np.ndarray:
    import scipy.fft

    return scipy.fft.fft(x, workers=numba.get_num_threads() if x.size > 1 << 15 else 1)


def transformer(like: Array, dtype: Any, variant: str | None) -> Callable[[Array], Array]:
    """A function that gives the FFTs of arrays like this one, on the side where they are."""
    transform = by_scipy if variant == "scipy" else partial(_by_radix8, _twiddles(dtype))
    if like.dtype == dtype and like.flags.c_contiguous and not gpu.is_device_array(like):
        return transform
    return lambda x: gpu.like(transform(gpu.to_host(x, dtype)), x)


@cache
def _scanner(early: bool, words: int) -> tuple[Callable[..., int], Callable[..., None]]:
    """A loop that only notes the first key to pass is vectorised. Few need a second look."""
    advance, passes, length = advancer(words), may_meet if early else hashes_to, words + 1

    @numba.njit(nogil=True)
    def scan(wanted: Any, heads: Any, origin: Any, start: int, stop: int) -> int:
        """Groups and the result are counted from the ``origin``."""
        prefer_wide_vectors()
        goal, base = to_fixed_tuple(wanted, 4), Divisor(origin[-3], origin[-2], origin[-1])
        for group in range(start, stop):
            message = advance(to_fixed_tuple(origin, length), group * heads.size, base)
            target, done = rewind(goal, message) if early else goal, 0
            while done < heads.size:
                some = heads[done : done + KEYS_AT_ONCE]
                first = np.uint32(some.size)
                for k in range(some.size):
                    passed = passes(target, message, some[k], None)
                    first = min(first, np.uint32(k) if passed else np.uint32(KEYS_AT_ONCE))
                if first < some.size and hashes_to(goal, message, some[first], None):
                    return group * heads.size + done + first
                done += min(int(first) + 1, some.size)
        return NOT_FOUND

    @numba.njit(nogil=True)
    def race(counter: Any, found: Any, wanted: Any, heads: Any, origin: Any, groups: int) -> None:
        """Threads take short runs in order, and begin none after a match."""
        run = KEYS_A_RUN // heads.size + 1
        start = run * claim(counter)
        while start < groups and start * heads.size < read(found, 0):
            index = scan(wanted, heads, origin, start, min(start + run, groups))
            best = read(found, 0)
            while index < best and not replace(found, 0, best, index):
                best = read(found, 0)
            start = run * claim(counter)

    return scan, race


@lru_cache(64)
def _plan(variant: str, space: Space, group: int) -> tuple[Any, ...]:
    """The loops, the heads, and an origin: the group's message, and the base of its digits."""
    heads = heads_of(space)
    origin = *model.message_of(group * heads.size, space), *divisor(space.values_per_byte)
    return *_scanner(variant == "early", space.words), heads, np.array(origin, np.uint32)


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND."""
    scan, race, heads, origin = _plan(variant, space, groups.start)
    if (threads := len(groups) * heads.size // KEYS_A_THREAD) < 2:
        index = scan(goal, heads, origin, 0, len(groups))
    else:
        share(race, threads, found := np.full(1, NOT_FOUND), goal, heads, origin, len(groups))
        index = found.item()
    return index if index == NOT_FOUND else groups.start * heads.size + index


def keys_at_first() -> int:
    """How many keys take about as long as waking threads."""
    return KEYS_A_THREAD
