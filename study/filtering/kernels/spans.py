"""Moves a warp's span of the signal between global and shared memory.

The rows are imagined end to end on one line, each with room for its extension, so a kernel sees a
single long signal with no ends. A span inside a row is a plain coalesced copy.
"""

from typing import Any, NamedTuple

from numba import cuda, int32, int64, uint32, uint64

from study import gpu
from study.filtering.model import CONSTANT, extend
from study.gpu.voting import ballot
from study.gpu.warp import WARP


class Image(NamedTuple):
    """Where the mode finds value i if that is less than a row's length beyond an end."""

    holds: bool  # or some places lie further out, or hold the constant
    slope: int
    before: int  # value i is then before + slope · i,
    after: int  # or after + slope · i


class Line(NamedTuple):
    """Row r starts at place r · pitch. Its place j reads value j − left and yields result j.

    A row may interleave several columns. It is then ``length`` positions of ``columns`` values.
    """

    rows: int
    n: int
    pitch: int  # at least a warp's width, so a lane's next place is at most one row further
    left: int
    length: int
    columns: int
    mode: int
    cval: Any
    image: Image


@gpu.inlined
def locate(line: Line, place: int) -> tuple[int, int]:
    """The row that holds a place, and how far along that row it is."""
    row = 0 if place < line.pitch else int64(uint64(place) // uint64(line.pitch))
    return row, place - row * line.pitch


@gpu.inlined
def carry(line: Line, j: int, at: int) -> tuple[int, int]:
    """Move a place that has run past its row, and its index in the array, on to the next row."""
    return (j, at) if j < line.pitch else (j - line.pitch, at - (line.pitch - line.n))


@gpu.inlined
def fetch(source: Any, line: Line, row: int, j: int) -> Any:
    """The value at any place of a row."""
    at = j - line.left
    if uint64(at) >= uint64(line.n):
        position = at if line.columns == 1 else at // line.columns
        at += (extend(position, line.length, line.mode) - position) * line.columns
    return source[uint64(row * line.n + at)] if at >= 0 and row < line.rows else line.cval


@gpu.inlined
def fetch_place(source: Any, line: Line, place: int) -> Any:
    row, j = locate(line, place)
    return fetch(source, line, row, j)


@gpu.inlined
def load_extensions(source: Any, line: Line, row: int, j: int, span: Any, size: int) -> None:
    """Fill those places of a span, which starts at place j of a row, that lie beyond row ends."""
    before = min(max(line.left, 0), line.pitch)
    after = min(max(line.left + line.n, 0), line.pitch)
    each = before + line.pitch - after  # such places in one row; they are numbered along the line
    rows, end = locate(line, j + size)
    done = min(j, before) + max(j - after, 0)
    total = rows * each + min(end, before) + max(end - after, 0)
    while done < total:
        count = done + cuda.laneid
        if count < total:
            further = int64(uint32(count) // uint32(each))
            k = count - further * each
            place = k if k < before else k - before + after
            slot = uint64(further * line.pitch + place - j)
            span[slot] = fetch(source, line, row + further, place)
        cuda.syncwarp()  # or the compiler unrolls this rare loop, and takes far longer
        done += WARP


@gpu.inlined
def load_across(source: Any, line: Line, place: int, span: Any, values: Any) -> None:
    """Load a span that crosses the end of a row: all at once if the image holds, else in turn."""
    lane, (row, start) = int64(cuda.laneid), locate(line, place)
    j, at = start + lane, row * line.n + start + lane - line.left
    for k in range(len(values)):
        j, at = carry(line, j, at)
        i, image = j - line.left, line.image
        own, row_start = uint64(i) < uint64(line.n), at - i
        i = i if own else (image.before if i < 0 else image.after) + image.slope * i
        real = (own | image.holds) & (row_start < source.size)
        values[k] = source[uint64(row_start + i)] if real else line.cval
        j, at = j + WARP, at + WARP
    for k in range(len(values)):
        span[uint64(lane + WARP * k)] = values[k]
    if not line.image.holds and line.mode != CONSTANT:
        cuda.syncwarp()  # another lane may replace what this one has just written
        load_extensions(source, line, row, start, span, WARP * len(values))


@gpu.inlined
def store_across(target: Any, line: Line, place: int, span: Any, count: int, add: bool) -> None:
    """Write, or add, a span's first ``count`` results, leaving out those between rows."""
    k, (row, j) = int64(cuda.laneid), locate(line, place)
    j, at = j + k, row * line.n + j + k
    while k < count:
        j, at = carry(line, j, at)
        if (j < line.n) & (at < target.size):
            value = span[uint64(k)]
            target[uint64(at)] = target[uint64(at)] + value if add else value
        k, j, at = k + WARP, j + WARP, at + WARP


@gpu.inlined
def inner_start(line: Line, place: int, size: int) -> int:
    """The index of a span's first result if the span lies wholly inside a row, and −1 if not."""
    row, j = locate(line, place)
    inside = (row < line.rows) & (j >= line.left) & (j + size <= line.n + min(0, line.left))
    return row * line.n + j if inside else -1


@gpu.inlined
def is_settled(doubts: Any, each: int, useful: int) -> bool:
    """Whether an earlier kernel has this block's results right. A doubt covers ``each`` places."""
    if not each:
        return False
    place = int64(cuda.blockIdx.x) * useful
    k = int64(uint64(place) // uint64(each)) + cuda.laneid
    return not ballot(k < len(doubts) and k * each < place + useful and doubts[uint64(k)] != 0)


@gpu.inlined
def load_inside(source: Any, first: int, tile: Any, slot: int, values: Any) -> None:
    """Copy every 32nd value. All the loads are asked for before any is waited for."""
    for k in range(len(values)):
        values[k] = source[uint64(first + WARP * k)]
    for k in range(len(values)):
        tile[uint64(slot + WARP * k)] = values[k]


@gpu.inlined
def load_extra(source: Any, line: Line, place: int, tile: Any, count: int) -> None:
    """Load any number of places, with all the block's threads."""
    k, first = int64(cuda.threadIdx.x), inner_start(line, place, count)
    if first >= 0:
        while k < count:
            tile[uint64(k)] = source[uint64(first - line.left + k)]
            k += cuda.blockDim.x
        return
    while k - cuda.threadIdx.x < count:
        if k < count:
            tile[uint64(k)] = fetch_place(source, line, place + k)
        cuda.syncwarp()  # as in load_extensions
        k += cuda.blockDim.x


@gpu.inlined
def store_inside(target: Any, first: int, tile: Any, slot: int, values: Any, useful: int) -> None:
    """The reverse, for the tile's first ``useful`` results."""
    for k in range(len(values)):
        values[k] = tile[uint64(slot + WARP * k)]
    room = int32(useful - slot)
    for k in range(len(values)):
        if int32(WARP * k) < room:
            target[uint64(first + WARP * k)] = values[k]
