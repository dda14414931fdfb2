"""The solvers' launches on the GPU."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.fft import roots
from study.shoc.kernels import fft, md5
from study.shoc.model import NOT_FOUND, Space, heads_of

MD5_BLOCK = 128
MOST_TURNS = 64  # of a thread's loop: enough to repay its setting up, and few enough to share well
THREADS_TO_FILL = 1024  # a multiprocessor


def _card() -> int:
    return 0 if gpu.SIMULATED else gpu.xp().cuda.runtime.getDevice()


@cache
def _roots(dtype: Any, card: int) -> Array:
    table = gpu.to_device(roots(fft.POINTS, dtype))
    gpu.synchronize()  # later calls may read it from other streams
    return table


def transform(source: Array, target: Array) -> None:
    """Queue the FFT of each row of a contiguous array. ``target`` may be ``source``."""
    if rows := source.size // fft.POINTS:
        table = _roots(source.dtype, _card())
        gpu.launch(fft.radix8, rows, fft.THREADS, source.ravel(), target.ravel(), table)


@lru_cache(16)
def _heads(space: Space, card: int) -> Array:
    """The last head is repeated to fill a turn. Its copies have higher indices, so never win."""
    heads = heads_of(space)
    table = gpu.to_device(np.pad(heads, (0, -heads.size % md5.KEYS), "edge"))
    gpu.synchronize()
    return table


@lru_cache(64)
def _team(turns: int, room: int) -> int:
    """Threads for a group: few turns each, enough to fill the card, and little left over."""
    least = max(gpu.blocks_for(turns, MOST_TURNS), min(room, turns))
    return min(range(least, min(2 * least, least + 64)), key=lambda team: -turns % team)


def queue_search(variant: str, found: Array, goal: Any, space: Space, groups: range) -> None:
    """Queue a search of some groups of keys, which lowers ``found[0]`` to a match's index."""
    heads, room = _heads(space, _card()), gpu.current_device().multiprocessors * THREADS_TO_FILL
    team = _team(heads.size // md5.KEYS, room // len(groups))
    work = md5.Work(groups.start, groups.stop, heads_of(space).size, np.uint32(team))
    kernel = md5.search(variant == "early", space.words)
    blocks = gpu.blocks_for(len(groups) * team, MD5_BLOCK)
    gpu.launch(kernel, blocks, MD5_BLOCK, found, goal, space, heads, work, np.uint32(1))


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND."""
    found = gpu.to_device(np.array([NOT_FOUND]))
    queue_search(variant, found, goal, space, groups)
    return int(found.item())


def keys_at_once() -> int:
    """How many keys take some tens of milliseconds."""
    return gpu.current_device().multiprocessors << 25
