"""The solvers' launches on the GPU."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.fft import roots
from study.shoc.kernels import fft, md5
from study.shoc.model import NOT_FOUND, Space, heads_of

MD5_KERNELS = {"early": md5.early, "full": md5.full}
MD5_BLOCK = 128
MOST_KEYS_A_THREAD = 512  # enough to repay spelling the message and undoing the last steps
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
    table = gpu.to_device(heads_of(space))
    gpu.synchronize()
    return table


def queue_search(variant: str, found: Array, goal: Any, space: Space, groups: range) -> None:
    """Queue a search of some groups of keys, which lowers ``found[0]`` to a match's index."""
    heads, room = _heads(space, _card()), gpu.current_device().multiprocessors * THREADS_TO_FILL
    team = max(gpu.blocks_for(heads.size, MOST_KEYS_A_THREAD), min(room // len(groups), heads.size))
    blocks = gpu.blocks_for(len(groups) * team, MD5_BLOCK)
    args = (found, goal, space, heads, (groups.start, groups.stop), np.uint32(team), np.uint32(1))
    gpu.launch(MD5_KERNELS[variant], blocks, MD5_BLOCK, *args)


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND."""
    found = gpu.xp().full(1, NOT_FOUND, np.int64)
    queue_search(variant, found, goal, space, groups)
    return int(found.item())


def keys_at_once() -> int:
    """How many keys take some tens of milliseconds."""
    return gpu.current_device().multiprocessors << 25
