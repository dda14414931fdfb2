"""The launches of the sort, and how kernels are given the samples before and after it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from study import gpu
from study.askap.kernels import binning
from study.askap.kernels.binning import SCAN_BINS, SCAN_SHARES, Key
from study.askap.kernels.samples import RECORD, Source
from study.askap.model import Samples, Sizes
from study.gpu import blocks_for
from study.gpu.arrays import Array
from study.gpu.bus.mailbox import WORDS, Mailbox
from study.gpu.division import divisor
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP

WORD, FLAGS = np.dtype(np.int32), Slot(WORDS, np.dtype(np.int64))
FEWEST_BINS, MOST_BINS = 1024, 4096
SHORTEST_RUN, RUNS_A_MULTIPROCESSOR = 128, 16


def pairs(count: int, sizes: Sizes) -> Slot:
    """Complex values, as the kernels see them."""
    return Slot(2 * count, np.dtype(sizes.dtype.char.lower()))


def input_slots(sizes: Sizes, words: Sequence[Slot]) -> tuple[Slot, ...]:
    """The values, the samples and the table."""
    return pairs(sizes.samples, sizes), *words, pairs(sizes.stamps * sizes.size**2, sizes)


def bytes_of(slot: Slot) -> int:
    return slot.size * slot.dtype.itemsize


def source_of(sizes: Sizes, is_sorted: bool) -> tuple[Source, tuple[Slot, ...]]:
    """How to read the samples, and the three slots that they take."""
    step = RECORD if is_sorted else sizes.indices.itemsize // WORD.itemsize
    source = Source(np.uint32(step), sizes.samples, *map(np.uint32, sizes.last))
    return source, 3 * (Slot(step * sizes.samples, WORD),)


def most_bins(samples: int) -> int:
    """For one round of the sort, whose tables should be no larger than its records."""
    return min(max(FEWEST_BINS, samples // 2048), MOST_BINS)


def digits(sizes: Sizes, **terms: tuple[int, int]) -> list[Key]:
    """Keys that sort by a number, in as few rounds as can be, lowest digit first.

    Its terms are any of ``rows``, ``cols`` and ``stamps``: how many count as one, and their weight.
    """
    each = [terms.get(name, (1, 0)) for name in Samples._fields]
    values = 1 + sum(last // n * weight for last, (n, weight) in zip(sizes.last, each, strict=True))
    most = most_bins(sizes.samples)
    base = values if values <= most else min(int(values**0.5) + 1, most)
    units = [1] if values <= most else [1, base]
    runs, weights = tuple(divisor(n) for n, _ in each), tuple(np.uint32(w) for _, w in each)
    return [Key(runs, weights, divisor(unit), divisor(base)) for unit in units]


class Round:
    """Sorts by one key. Calling it gives the records, and an array that starts with each bin's."""

    def __init__(self, sizes: Sizes, key: Key, is_sorted: bool):
        most_runs = RUNS_A_MULTIPROCESSOR * gpu.current_device().multiprocessors
        even = math.isqrt(sizes.samples // 4)  # walking a run takes about as long as the scan
        length = max(even, blocks_for(sizes.samples, most_runs))
        run = SHORTEST_RUN * blocks_for(length, SHORTEST_RUN)
        runs, columns = blocks_for(sizes.samples, run), int(key.bins.value) + 1
        (source, words), shared = source_of(sizes, is_sorted), WORD.itemsize * columns
        table, records = Slot(runs * columns, WORD), Slot(RECORD * sizes.samples, WORD)
        self.table, self.records = bytes_of(table), bytes_of(records)
        self.purpose, rest = "more records" if is_sorted else "records", (source, key, run)
        args: tuple[Any, ...] = *words, table, FLAGS, *rest
        self.count = Prepared(binning.count, runs, WARP, *args, shared=shared)
        shape = blocks_for(columns, SCAN_BINS), (SCAN_BINS, min(runs, SCAN_SHARES))
        self.scan = Prepared(binning.scan, *shape, table, table, runs, columns)
        args = *words, table, records, *rest
        self.place = Prepared(binning.place, runs, WARP, *args, shared=shared)

    def __call__(self, samples: Sequence[Array], mailbox: Mailbox) -> tuple[Array, Array]:
        self.count(*samples, counts := mailbox.scratch("counts", self.table), mailbox.slot)
        self.scan(counts, places := mailbox.scratch("places", self.table))
        self.place(*samples, places, records := mailbox.scratch(self.purpose, self.records))
        return records, places


class Sort:
    """Sorts by each key in turn. With none, it leaves the samples as they are."""

    def __init__(self, sizes: Sizes, keys: Sequence[Key]):
        self.rounds = [Round(sizes, key, done > 0) for done, key in enumerate(keys)]
        self.source, self.words = source_of(sizes, bool(keys))
        self.bytes = sum(each.records + 2 * each.table for each in self.rounds)

    def __call__(self, samples: Sequence[Array], mailbox: Mailbox) -> tuple[Sequence[Array], Any]:
        """The arrays for ``words``, and the start of each of the last key's bins."""
        starts = mailbox.slot  # with no bins, any array will do
        for each in self.rounds:
            records, starts = each(samples, mailbox)
            samples = records, records, records
        return samples, starts
