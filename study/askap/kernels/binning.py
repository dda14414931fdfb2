"""A stable counting sort of the samples, so the order of every sum is the same on every run.

Each block is one warp, and takes a run of consecutive samples. ``count`` finds how many of them
fall in each bin, ``scan`` where those go, and ``place`` writes them there as records. ``counts``
and ``places`` have a row for each warp and a column for each bin, with one more for the end. So the
first row of ``places`` holds the start of every bin.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint64

from study import gpu
from study.askap.kernels.samples import MISPLACED, RECORD, Source, misplaced, read
from study.gpu.division import LARGEST_DIVIDEND, Divisor, quotient
from study.gpu.memory import wide_store
from study.gpu.voting import alike, from_lane, rank, running_sum
from study.gpu.warp import WARP

SCAN_BINS, SCAN_SHARES = 8, 64  # a block of the scan, which shares the runs among its rows
SAMPLES_IN_FLIGHT, ROWS_IN_FLIGHT = 4, 8  # that a lane loads before it uses any


class Key(NamedTuple):
    """A sample's bin: one digit of a number made of its row, column and stamp."""

    runs: Any  # a Divisor for each: so many count as one
    weights: Any  # and a uint32
    unit: Divisor  # of the digit
    bins: Divisor


@gpu.inlined
def bin_of(sample: Any, key: Key) -> Any:
    whole = quotient(sample[0], key.runs[0]) * key.weights[0]
    whole += quotient(sample[1], key.runs[1]) * key.weights[1]
    whole += quotient(sample[2], key.runs[2]) * key.weights[2]
    upper = quotient(whole & LARGEST_DIVIDEND, key.unit)
    return int32(upper - quotient(upper, key.bins) * key.bins.value)


@cuda.jit
def count(
    rows: Any, cols: Any, stamps: Any, counts: Any, flags: Any, source: Source, key: Key, run: int
) -> None:
    """How many samples of the run are in earlier bins than each."""
    words, tally, lane = (rows, cols, stamps), cuda.shared.array(0, int32), cuda.threadIdx.x
    start, columns = cuda.blockIdx.x * run, key.bins.value + 1
    for b in range(lane, columns, WARP):
        tally[b] = 0
    cuda.syncwarp()
    bins = cuda.local.array(SAMPLES_IN_FLIGHT, int32)
    stop, wrong = min(start + run, source.samples), False
    for first in range(start + lane, stop, SAMPLES_IN_FLIGHT * WARP):
        for k in range(SAMPLES_IN_FLIGHT):
            i = min(first + k * WARP, stop - 1)
            bins[k] = bin_of(read(words, source, i), key)
            wrong |= misplaced(words, source, i)
        for k in range(SAMPLES_IN_FLIGHT):
            if first + k * WARP < stop:
                cuda.atomic.add(tally, bins[k], 1)
    if wrong:
        flags[MISPLACED] = 1
    cuda.syncwarp()
    earlier = 0
    for first in range(0, columns, WARP):
        own = tally[min(first + lane, key.bins.value)]
        total = running_sum(own)
        if first + lane < columns:
            counts[cuda.blockIdx.x * columns + first + lane] = earlier + total - own
        earlier += from_lane(WARP - 1, total)


@gpu.kernel(launch_bounds=SCAN_BINS * SCAN_SHARES)
def scan(counts: Any, places: Any, runs: int, columns: int) -> None:
    """A thread takes a bin and some of the runs."""
    sums = cuda.shared.array((2, SCAN_SHARES, SCAN_BINS), int32)
    column, share, shares = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.y
    b = min(cuda.blockIdx.x * SCAN_BINS + column, columns - 1)
    after, first, stop = (
        min(b + 1, columns - 1),
        runs * share // shares,
        runs * (share + 1) // shares,
    )
    before = through = 0
    for r in range(first, stop):
        before += counts[uint64(r * columns + b)]
        through += counts[uint64(r * columns + after)]
    sums[0, share, column], sums[1, share, column] = before, through
    cuda.syncthreads()  # every row of threads reads every other's sums
    at = 0
    for other in range(shares):
        at += sums[1 if other < share else 0, other, column]
    own = cuda.local.array(ROWS_IN_FLIGHT, int32)
    for r in range(first, stop, ROWS_IN_FLIGHT):
        for k in range(ROWS_IN_FLIGHT):
            row = min(r + k, stop - 1) * columns
            own[k] = counts[uint64(row + after)] - counts[uint64(row + b)]
        for k in range(ROWS_IN_FLIGHT):
            if r + k < stop:
                places[uint64((r + k) * columns + b)] = at
            at += own[k]


@cuda.jit
def place(
    rows: Any, cols: Any, stamps: Any, places: Any, records: Any, source: Source, key: Key, run: int
) -> None:
    """Lanes that have the same bin take its next places, in their own order."""
    words, cursors, lane = (rows, cols, stamps), cuda.shared.array(0, int32), cuda.threadIdx.x
    start = cuda.blockIdx.x * run
    stop = min(start + run, source.samples)
    following = read(words, source, min(start + lane, stop - 1))
    for b in range(lane, key.bins.value + 1, WARP):
        cursors[b] = places[uint64(cuda.blockIdx.x * (key.bins.value + 1) + b)]
    for first in range(start, stop, WARP):
        sample, present = following, first + lane < stop
        following = read(words, source, min(first + WARP + lane, stop - 1))
        b = bin_of(sample, key) if present else int32(key.bins.value)
        cuda.syncwarp()  # the cursors are written before they are read
        at, sharers = cursors[b], alike(b)
        cuda.syncwarp()  # and read before they are written
        if rank(sharers) == 0:
            cursors[b] = at + cuda.popc(sharers)
        if present:
            wide_store(records, RECORD * (int64(at) + rank(sharers)), sample)
