"""Finds the samples that touch a tile, its *hits*, and keeps them in order.

Each row of tiles, and each column, is a *band* with a bit for every sample. ``mark`` sets it if the
sample's stamp touches the band. So a tile's hits are the bits that its two bands have in common,
and one instruction tests 32 samples. Bands that are far apart may share their bits.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from study import gpu
from study.askap.kernels.samples import RECORD, Source, audit, read
from study.gpu.division import Divisor, quotient
from study.gpu.memory import load4
from study.gpu.voting import next_lane, running_sum
from study.gpu.warp import WARP, warp_sum

HEIGHT, WIDTH = 32, 64  # of a tile
WARPS = 8  # in a block
THREADS = WARPS * WARP
GROUP_BITS = 7
GROUP = 1 << GROUP_BITS  # samples whose marks a thread loads at once, as four words
MOST_HITS = THREADS  # that a block lists at a time
MOST_PASSES = 16


class Bands(NamedTuple):
    """How the marks are laid out: those of the rows of tiles first. All are uint32."""

    row_mask: Any  # band b has the marks of band b & mask
    col_mask: Any
    rows: Any  # that have marks of their own
    total: Any
    words: Any  # in a band


class Strips(NamedTuple):
    """If the samples are sorted into strips of the image, a tile need only look at a few."""

    last: Any  # as an int32, which is negative if they are not
    upright: bool  # whether they are columns, not rows
    side: Divisor  # in pixels


class Search(NamedTuple):
    """All that a block needs to find a tile's hits."""

    size: Any  # of a stamp, as an int32
    across: Divisor  # tiles in a row of the image
    bands: Bands
    strips: Strips
    share: Any  # the samples in a pass, as an int32
    samples: Any


@gpu.inlined
def _mark_bands(bits: Any, first: Any, mask: Any, edge: Any, size: Any, side: int) -> None:
    for band in range(int32(uint32(edge) // side), int32(uint32(edge + size - 1) // side + 1)):
        word = uint32((first + (band & mask)) * WARPS + cuda.threadIdx.x // WARP)
        cuda.atomic.or_(bits, word, uint32(1 << cuda.laneid))


@cuda.jit
def mark(
    rows: Any,
    cols: Any,
    stamps: Any,
    marks: Any,
    book: Any,
    flags: Any,
    source: Source,
    search: Search,
) -> None:
    """A block makes a few words of every band, and a thread takes a sample.

    It also clears the counters at the start of the census's book.
    """
    words, bits = (rows, cols, stamps), cuda.shared.array(0, uint32)
    size, bands = search.size, search.bands
    if cuda.grid(1) < MOST_PASSES:
        book[cuda.grid(1)] = 0
    row, col, _, _ = read(words, source, min(cuda.grid(1), source.samples - 1))
    for word in range(cuda.threadIdx.x, int32(bands.total * WARPS), THREADS):
        bits[word] = 0
    cuda.syncthreads()
    if cuda.grid(1) < source.samples:
        _mark_bands(bits, 0, bands.row_mask, row, size, HEIGHT)
        _mark_bands(bits, bands.rows, bands.col_mask, col, size, WIDTH)
    cuda.syncthreads()
    for word in range(cuda.threadIdx.x, int32(bands.total * WARPS), THREADS):
        band, own = uint32(word) // WARPS, uint32(word) % WARPS
        marks[uint64(band * bands.words + cuda.blockIdx.x * WARPS + own)] = bits[word]
    audit(words, source, flags)


@gpu.inlined
def candidates(corner: Any, search: Search, starts: Any, turn: Any) -> Any:
    """A tile's two bands, and the range of the samples to look at: a pass's, or else its strips."""
    (top, left), (size, _, bands, strips, share, samples) = corner, search
    first, stop = int32(min(turn * share, samples)), int32(min((turn + 1) * share, samples))
    if strips.last >= 0:
        edge, side = (left, WIDTH) if strips.upright else (top, HEIGHT)
        first = starts[quotient(max(int32(edge - size + 1), int32(0)), strips.side)]
        stop = starts[min(quotient(edge + side - 1, strips.side), uint32(strips.last)) + uint32(1)]
    down, across = uint32(top) // HEIGHT & bands.row_mask, uint32(left) // WIDTH & bands.col_mask
    return uint32(down), uint32(bands.rows + across), first, stop


@gpu.inlined
def _below(bit: Any) -> Any:
    """A word whose lower bits are set."""
    return uint32((int64(1) << min(max(int32(bit), int32(0)), int32(WARP))) - 1)


@gpu.inlined
def _load_group(bits: Any, marks: Any, bands: Bands, among: Any, group: Any) -> Any:
    """Fill four words with the hits in a group of samples, and count them."""
    down, across, first, stop = among
    start, count = int32(uint32(group * GROUP)), int32(0)
    if group <= (stop - 1) >> GROUP_BITS:
        at = 4 * int64(group)
        ours = load4(marks, int64(down) * bands.words + at)
        theirs = load4(marks, int64(across) * bands.words + at)
        for k in range(4):
            bits[k] = ours[k] & theirs[k]
        if start < first or int32(stop - start) < GROUP:
            for k in range(4):
                bits[k] &= _below(stop - start - k * WARP) ^ _below(first - start - k * WARP)
        for k in range(4):
            count = int32(count + cuda.popc(bits[k]))
    return count


@gpu.inlined
def _block_sums(value: Any, sums: Any) -> Any:
    """The sum over the threads before this one, and over all."""
    through, warp = running_sum(value), int32(uint32(cuda.threadIdx.x) // WARP)
    if cuda.laneid == WARP - 1:
        sums[warp] = through
    cuda.syncthreads()  # every warp reads every other's sum
    before, total = int32(through - value), int32(0)
    for other in range(WARPS):
        before = int32(before + (sums[other] if other < warp else 0))
        total = int32(total + sums[other])
    return before, total


@gpu.inlined
def count_hits(marks: Any, bands: Bands, among: Any) -> Any:
    """A block of up to so many warps calls it."""
    bits, sums, count = cuda.local.array(4, uint32), cuda.shared.array(WARPS, int32), int32(0)
    group = int32((among[2] >> GROUP_BITS) + cuda.threadIdx.x)
    while group <= (among[3] - 1) >> GROUP_BITS:
        count = int32(count + _load_group(bits, marks, bands, among, group))
        group = int32(group + cuda.blockDim.x)
    sums[cuda.threadIdx.x // WARP] = warp_sum(count)
    cuda.syncthreads()  # every warp reads every other's sum
    return int32(warp_sum(sums[cuda.laneid] if cuda.laneid * WARP < cuda.blockDim.x else 0))


@gpu.inlined
def _list_some(hits: Any, marks: Any, bands: Bands, among: Any, start: Any, skip: Any) -> Any:
    """Count the hits in a group for each thread, and list those that fit if so many are skipped."""
    bits, sums = cuda.local.array(4, uint32), cuda.shared.array(WARPS, int32)
    group = int32(start + cuda.threadIdx.x)
    own = _load_group(bits, marks, bands, among, group)
    before, total = _block_sums(own, sums)  # its barrier also ends all reading of the last list
    at = int32(before - skip)
    if own and -own < at < MOST_HITS:
        for k in range(4):
            left = bits[k]
            while left:
                bit, left = next_lane(left)
                if uint32(at) < MOST_HITS:
                    hits[uint32(RECORD * at)] = group * GROUP + k * WARP + bit
                at = int32(at + 1)
    cuda.syncthreads()  # threads read what others have listed, and will write other sums
    return total


@gpu.inlined
def list_hits(hits: Any, count: Any, marks: Any, bands: Bands, among: Any, place: Any) -> Any:
    """Put the next so many hits in the first words of records, and say where that ends.

    A place is a group, and how many hits to skip from there.
    """
    (group, skip), listed = place, int32(0)
    while listed < count:
        found = _list_some(hits, marks, bands, among, group, int32(skip - listed))
        more = min(max(int32(found - skip), int32(0)), int32(count - listed))
        skip, listed = int32(skip + more), int32(listed + more)
        if skip >= found:
            group, skip = int32(group + THREADS), int32(skip - found)
    return group, skip
