"""The solvers' launches on the GPU."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus import transfer, windows
from study.gpu.bus.mailbox import Mailboxes
from study.gpu.bus.transfer import current_queue, finish
from study.gpu.cpu.threads import in_threads
from study.gpu.division import divisor
from study.gpu.fft import roots
from study.gpu.prepared import Count, Prepared, Slot
from study.gpu.routes import in_two_steps
from study.shoc.kernels import fft, md5
from study.shoc.model import NOT_FOUND, Space, heads_of, message_of

PIECE_BYTES = 2 << 20  # of a host array: less does not repay waking a thread
# Of a thread's loop: enough to repay its setting up, and few enough to share well.
FEWEST_TURNS, MOST_TURNS, WAVES = 8, 64, 4
THREADS_TO_FILL = 2048  # a multiprocessor
ONE_NUMBER = Slot(1, np.dtype(np.int64))
_mailboxes = Mailboxes()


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


def _in_pieces(dtype: Any, card: int, x: np.ndarray) -> np.ndarray:
    """Threads take pieces of a host array, so that copies overlap each other and the kernels."""
    result, rows, lanes = np.empty(x.shape, dtype), x.size // fft.POINTS, transfer.lane_count()
    source, target = x.reshape(rows, -1), result.reshape(rows, -1)
    step = PIECE_BYTES // (fft.POINTS * dtype.itemsize)

    def take(turn: int) -> None:
        with transfer.lane(card):
            for start in range(turn * step, rows, lanes * step):
                piece, into = source[start : start + step], target[start : start + step]
                windows.through(_plan(len(piece), dtype, card), piece, dtype, into, in_place=True)

    list(in_threads(take, range(min(lanes, gpu.blocks_for(rows, step))), lanes))
    return result


def transformer(like: Array, dtype: Any) -> Callable[[Array], Array]:
    """A function that gives the FFTs of arrays like this one, on the side where they are."""
    card, on_host = current_queue()[0], not gpu.is_device_array(like)
    size, is_plain = like.size * dtype.itemsize, like.dtype == dtype and like.flags.c_contiguous
    if on_host and size > (windows.WHOLE_BYTES if is_plain else PIECE_BYTES):
        return partial(_in_pieces, dtype, card)
    queue = _plan(like.size // fft.POINTS, dtype, card)
    if on_host and size <= windows.THROUGH_BYTES:
        return lambda x: windows.through(queue, x, dtype, np.empty(x.shape, dtype), in_place=True)
    reserve, wrap = in_two_steps(like.shape, dtype)

    def as_it_is(x: Array) -> Array:
        queue(x, memory := reserve())
        return wrap(memory)

    def in_a_copy(x: Array) -> Array:
        queue(copy := windows.upload(x, dtype), copy)
        return windows.download(copy) if on_host else copy

    if on_host or not is_plain:
        return in_a_copy
    return as_it_is if transfer.device_count() == 1 else lambda x: as_it_is(gpu.to_device(x))


@lru_cache(16)
def _heads(space: Space, card: int) -> Array:
    """The last head is repeated to fill a turn. Its copies have higher indices, so never win."""
    heads = heads_of(space)
    return _table(np.pad(heads, (0, -heads.size % md5.KEYS), "edge"))


def _team(turns: int, room: int) -> int:
    """Threads for a group: few turns each, enough to fill the card, and little left over.

    A search stops between waves of threads, so it has several if their turns still repay them.
    """
    in_waves = min(WAVES * room, turns // FEWEST_TURNS)
    least = max(gpu.blocks_for(turns, MOST_TURNS), min(room, turns), in_waves)
    return min(range(least, min(2 * least, least + 64)), key=lambda team: -turns % team)


@lru_cache(64)
def _launch(early: bool, space: Space, groups: range, card: int, multiprocessors: int) -> Prepared:
    heads, size = _heads(space, card), heads_of(space).size
    turns, room = heads.size // md5.KEYS, multiprocessors * THREADS_TO_FILL
    team, longest = _team(turns, room // len(groups)), MOST_TURNS // turns
    run = max(1, min(longest, len(groups) // room))
    message, base = message_of(groups.start * size, space), divisor(space.values_per_byte)
    args = heads, md5.Work(message, base, len(groups), size, divisor(team), run), np.uint32(1)
    blocks = gpu.blocks_for(gpu.blocks_for(len(groups), run) * team, md5.THREADS)
    kernel = md5.search(early, space.words, longest > 1)
    return Prepared(kernel, blocks, md5.THREADS, ONE_NUMBER, ONE_NUMBER, *5 * [Count], *args)


def queue_search(
    variant: str, cells: Any, goal: Any, space: Space, groups: range, first: int = 0
) -> None:
    """Queue a search of some groups of keys. ``cells`` are the kernel's ``found`` and ``told``."""
    card, multiprocessors = current_queue()[0], gpu.current_device().multiprocessors
    _launch(variant == "early", space, groups, card, multiprocessors)(*cells, *goal, first)


def search(variant: str, goal: Any, space: Space, groups: range) -> int:
    """The index of the first match in some groups of keys, or NOT_FOUND.

    Each launch numbers its keys below all of the last one's, so there is nothing to reset.
    """
    card, size = current_queue()[0], heads_of(space).size
    mailbox, keys = _mailboxes.take(card), len(groups) * size
    told = mailbox.told
    told[1] = first = int(told[1]) - keys
    try:
        queue_search(variant, (mailbox.note, mailbox.slot), goal.tolist(), space, groups, first)
    finally:
        finish()
    offset = int(told[0]) - first
    _mailboxes.give_back(card, mailbox)
    return groups.start * size + offset if offset < keys else NOT_FOUND


def keys_at_first() -> int:
    """How many keys take about as long as a launch and a wait."""
    return gpu.current_device().multiprocessors << 15
