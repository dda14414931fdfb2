"""Every level as a weighted sum of the nodes: a matrix product.

A block keeps the nodes of a tile of points in shared memory, and takes the levels a turn at a time.
Each thread sums eight levels of four points, by FMAs or on the tensor cores.
"""

from functools import cache
from typing import Any

from numba import cuda, int32, int64, uint32, uint64

from study import gpu
from study.gpu.jit import Kernel
from study.gpu.memory import load2, load4, wide_store
from study.gpu.tensor import multiply_add
from study.gpu.warp import WARP
from study.wave.kernels.inspection import split

THREADS = POINTS = 128
TURN = 32  # levels
RESIDENT = 5  # blocks on a multiprocessor
NODE_PITCH, WEIGHT_PITCH = POINTS + 4, TURN + 4  # so that four nodes start in different banks
AHEAD = 8  # loads that a thread has under way at once


def padded(nodes: int) -> int:
    """The tensor cores take the nodes four at a time. The extra ones have no weight."""
    return (nodes + 3) // 4 * 4


def shared_bytes(nodes: int, itemsize: int) -> int:
    return (nodes * NODE_PITCH + padded(nodes) * WEIGHT_PITCH) * itemsize


@gpu.inlined
def stage(source: Any, start: int, step: int, shared: Any, places: tuple[int, int, int]) -> None:
    """Copy this thread's share of a tile, to a range of places in shared memory."""
    (here, stop, pitch), coming = places, cuda.local.array(AHEAD, source.dtype)
    while here < stop:
        for j in range(AHEAD):
            if int32(here + j * pitch) < stop:
                coming[j] = source[uint64(start + j * step)]
        for j in range(AHEAD):
            if int32(here + j * pitch) < stop:
                shared[uint32(here + j * pitch)] = coming[j]
        start, here = start + AHEAD * step, int32(here + AHEAD * pitch)


@gpu.inlined
def add_by_fmas(shared: Any, size: int, warp: int, lane: int, sums: Any) -> None:
    """A warp takes eight levels. A lane's points lie a warp apart, and in pairs in the tile."""
    here, there = int32(2 * lane), int32(size * NODE_PITCH + 8 * warp)
    for _ in range(size):
        values = load2(shared, here) + load2(shared, here + 2 * WARP)
        weights = load4(shared, there) + load4(shared, there + 4)
        for level in range(8):
            for j in range(4):
                sums[level, j] += weights[level] * values[j]
        here, there = int32(here + NODE_PITCH), int32(there + WEIGHT_PITCH)


@gpu.inlined
def add_by_tensors(shared: Any, size: int, warp: int, lane: int, sums: Any) -> None:
    """A warp takes 32 points. A lane's lie eight apart, and so do its pairs of levels."""
    g, node = split(lane, 4)
    for _ in range((size + 3) >> 2):
        here = uint32(min(node, size - 1) * NODE_PITCH + warp * WARP + g)
        there = uint32(size * NODE_PITCH + node * WEIGHT_PITCH + g)
        values = shared[here], shared[here + 8], shared[here + 16], shared[here + 24]
        for m in range(0, 8, 2):
            weight = shared[there + 4 * m]
            for j in range(0, 4, 2):
                before = sums[m, j], sums[m + 1, j], sums[m, j + 1], sums[m + 1, j + 1]
                after = multiply_add(values[j], values[j + 1], weight, before)
                sums[m, j], sums[m + 1, j], sums[m, j + 1], sums[m + 1, j + 1] = after
        node = int32(node + 4)


@cache
def blend(tensors: bool) -> Kernel:
    add_up, apart, leap = (add_by_tensors, 8, 8) if tensors else (add_by_fmas, WARP, 2)

    @gpu.inlined
    def store(out: Any, sums: Any, start: int, points: int, levels: int, room: int) -> None:
        """So many levels, and so many points, are left in the output from this thread's first."""
        for i in range(8):
            level = i // 2 * leap + i % 2
            for j in range(4):
                if level < levels and j * apart < room:
                    wide_store(out, start + level * int64(points) + j * apart, (sums[i, j],))

    @gpu.kernel(launch_bounds=(THREADS, RESIDENT))
    def run(planes: Any, out: Any, weights: Any, counts: Any) -> None:
        """If no other block shares its tile, the nodes may be the output's own first levels."""
        shared, sums = cuda.shared.array(0, out.dtype), cuda.local.array((8, 4), out.dtype)
        (size, each, levels, points, tiles), t = counts, int32(cuda.threadIdx.x)
        (turn, tile), (warp, lane) = split(cuda.blockIdx.x, tiles), split(t, WARP)
        if tensors:
            loaded, point, level = t, warp * WARP + (lane >> 2), 2 * (lane & 3)
        else:
            loaded, point, level = (t & 64) + (t & 1) * WARP + (t & 63) // 2, lane, 8 * warp
        middle, corner = int32(size * NODE_PITCH), tile * POINTS
        stage(planes, min(corner + loaded, points - 1), points, shared, (t, middle, NODE_PITCH))
        room, shares = int32(points - corner - point), split(cuda.gridDim.x, tiles)[0]
        while turn * TURN < levels:
            cuda.syncthreads()  # the last turn has finished with its weights
            places = int32(middle + t), int32(middle + each), THREADS
            stage(weights, int64(turn) * each + t, THREADS, shared, places)
            cuda.syncthreads()
            for i in range(8):
                sums[i, 0] = sums[i, 1] = sums[i, 2] = sums[i, 3] = 0
            add_up(shared, size, warp, lane, sums)
            top = int32(turn * TURN + level)
            store(
                out, sums, int64(top) * points + corner + point, points, int32(levels - top), room
            )
            turn = int32(turn + shares)

    return run
