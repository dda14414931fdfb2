"""The resident kernel's tile in shared memory, and the ring of ghost cells around it.

Each ghost is the business of one thread, which posts a cell of its own tile to the block on that
side and gets the ghost in return. A post carries the number of its step, so no flag is needed.
"""

from typing import Any

from numba import cuda, int64, uint32

from study import gpu
from study.gpu.posts import glance, post
from study.gpu.warp import WARP

COLUMNS = 4  # of a lane
WIDE, PLANE = WARP * COLUMNS, WARP + 1
PITCH = COLUMNS * PLANE
POSTS = 4 * WIDE  # the most ghosts that a tile has, since it is no taller than it is wide


def shared_cells(tall: int) -> int:
    """The size of a tile's copy in shared memory, with its ring of ghosts."""
    return (tall + 2) * PITCH + 1


def ghosts_each(rows: int, warps: int) -> int:
    """How many ghosts a thread has to fill, at most, if it holds this many rows."""
    return gpu.blocks_for(2 * (WIDE + rows * warps), WARP * warps)


@gpu.inlined
def slot(y: int, x: int) -> int:
    """Where the copy has a cell. Every fourth column is adjacent, so lanes share no bank."""
    return (y + 1) * PITCH + (x & 3) * PLANE + (x >> 2) + 1


@gpu.inlined
def origin(block: int, extent: int, size: int) -> int:
    """Where a tile starts. The last one overlaps its neighbour, to end with the grid."""
    return min(block * extent, size - extent)


@gpu.inlined
def facing(block: int, side: int, extent: int, size: int) -> Any:
    """On a tile's near (0) or far (1) side: the line to post, and the block and side to get it.

    At the grid's edge, a tile posts the line that the mirror shows to itself.
    """
    other, start = block + 2 * side - 1, origin(block, extent, size)
    if other < 0 or other * extent >= size:
        return extent - 2 if side else 1, block, side
    return origin(other, extent, size) + (-1 if side else extent) - start, other, 1 - side


@gpu.inlined
def route(ghost: int, height: int, width: int, tall: int) -> Any:
    """A ghost's way: the slot to post, where to, where the answer comes, and the slot it fills.

    Ghosts are numbered along the top, bottom, left and right. Beyond them, the last slot is 0.
    """
    row, column, across = cuda.blockIdx.y, cuda.blockIdx.x, cuda.gridDim.x
    ours = (row * across + column) * 2 * POSTS + ghost
    if ghost < 2 * WIDE:
        side, along = int64(ghost >= WIDE), ghost % WIDE
        y, row, to_side = facing(row, side, tall, height)
        cell, there, at = slot(y, along), to_side * WIDE, slot(tall if side else -1, along)
    else:
        side = int64(ghost >= 2 * WIDE + tall)
        along = ghost - 2 * WIDE - side * tall
        x, column, to_side = facing(column, side, WIDE, width)
        cell, there = slot(along, x), 2 * WIDE + to_side * tall
        at = slot(along, WIDE if side else -1) if along < tall else 0
    theirs = (row * across + column) * 2 * POSTS + there + along
    return uint32(cell), uint32(theirs), uint32(ours), uint32(at)


@gpu.inlined
def in_turn(address: int, stamp: int) -> int:
    """A block can be a step ahead of its neighbour, so odd and even steps have their own posts."""
    return uint32(address + (stamp & 1) * POSTS)


@gpu.inlined
def send(board: Any, copy: Any, way: Any, stamp: int) -> None:
    if way[3]:
        post(board, in_turn(way[1], stamp), copy[way[0]], stamp, stamp)


@gpu.inlined
def look(board: Any, way: Any, stamp: int, like: Any) -> Any:
    return glance(board, in_turn(way[2], stamp), like)


@gpu.inlined
def receive(board: Any, copy: Any, way: Any, stamp: int, seen: Any) -> None:
    """Fill a ghost. ``seen`` is an earlier look at its post, which may have come too soon."""
    if way[3]:
        while (seen[1] != stamp) | (seen[2] != stamp):  # a post must be read whole
            seen = look(board, way, stamp, seen[0])
        copy[way[3]] = seen[0]
