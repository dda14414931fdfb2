"""The solvers' launches on the GPU."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.fft import roots
from study.gpu.prepared import Prepared, Slot
from study.gpu.transfer import PIECE_BYTES, current_queue, download, upload
from study.shoc.kernels import fft, md5
from study.shoc.model import NOT_FOUND, Space, heads_of

MOST_TURNS = 64  # of a thread's loop: enough to repay its setting up, and few enough to share well
THREADS_TO_FILL = 2048  # a multiprocessor


def _table(values: np.ndarray) -> Array:
    """Complete before it is returned, because later calls may read it from other streams."""
    table = gpu.to_device(values)
    gpu.synchronize()
    return table


@cache
def _roots(dtype: Any, card: int) -> Array:
    return _table(roots(fft.POINTS, dtype))


@lru_cache(64)
def _plan(rows: int, dtype: Any, card: int) -> Prepared:
    flat = Slot(rows * fft.POINTS, dtype)
    return Prepared(fft.radix8, rows, fft.THREADS, flat, flat, _roots(dtype, card))


def plan(like: Array) -> Prepared:
    """``queue(source, target)``: the FFTs of contiguous arrays like this one, or in place."""
    return _plan(like.size // fft.POINTS, like.dtype, current_queue()[0])


def transform(given: Array, dtype: Any) -> Array:
    """The FFT of each row, on the side where the input is. A copy is transformed in place."""
    on_device = gpu.is_device_array(given)
    in_pieces = not on_device and given.size * dtype.itemsize > PIECE_BYTES
    source = upload(gpu.to_host(given, dtype)) if in_pieces else gpu.to_device(given, dtype)
    is_input = gpu.SIMULATED or (on_device and source.data.ptr == given.data.ptr)
    target = gpu.xp().empty(source.shape, dtype) if is_input else source
    if source.size:
        plan(source)(source, target)
    if on_device:
        return target
    return download(target) if in_pieces else gpu.to_host(target)


@lru_cache(16)
def _heads(space: Space, card: int) -> Array:
    """The last head is repeated to fill a turn. Its copies have higher indices, so never win."""
    heads = heads_of(space)
    return _table(np.pad(heads, (0, -heads.size % md5.KEYS), "edge"))


@lru_cache(64)
def _team(turns: int, room: int) -> int:
    """Threads for a group: few turns each, enough to fill the card, and little left over."""
    least = max(gpu.blocks_for(turns, MOST_TURNS), min(room, turns))
    return min(range(least, min(2 * least, least + 64)), key=lambda team: -turns % team)


def queue_search(variant: str, found: Array, goal: Any, space: Space, groups: range) -> None:
    """Queue a search of some groups of keys, which lowers ``found[0]`` to a match's index."""
    heads = _heads(space, current_queue()[0])
    room = gpu.current_device().multiprocessors * THREADS_TO_FILL
    team = _team(heads.size // md5.KEYS, room // len(groups))
    work = md5.Work(groups.start, groups.stop, heads_of(space).size, np.uint32(team))
    kernel = md5.search(variant == "early", space.words)
    blocks = gpu.blocks_for(len(groups) * team, md5.THREADS)
    gpu.launch(kernel, blocks, md5.THREADS, found, goal, space, heads, work, np.uint32(1))


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND."""
    found = gpu.to_device(np.array([NOT_FOUND]))
    queue_search(variant, found, goal, space, groups)
    return int(found.item())


def keys_at_once() -> int:
    """How many keys take some tens of milliseconds."""
    return gpu.current_device().multiprocessors << 25
