"""The shape and the arguments of each GPU kernel's launch, for one round of a filter."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from study import gpu
from study.filtering.kernels import columns, pieces, registers, sliding, spectral, transposing
from study.filtering.kernels.runs import CHUNK
from study.filtering.kernels.spans import Image, Line
from study.filtering.model import CONSTANT, Filter, Launch, Shape, extension, fold
from study.gpu import Device, blocks_for
from study.gpu.jit import Kernel
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP

LEAST_REACH = 32  # with less to do than this, memory is the limit
# Values for each multiprocessor. With fewer, shorter runs keep more of it busy.
LEAST_FOR_LONG_RUNS, LEAST_TO_STREAM = 8000, 64_000
SLAB = 2048  # the most taps in one launch; longer weights add up their slabs' results
PIECE_THREADS = 256

# The FFT kernel's doubts and the places that each covers. With None, a launch does every place.
Doubts = tuple[Slot, int] | None


def _padded(weights: np.ndarray) -> np.ndarray:
    """Kernels read whole chunks of weights, though they use only the true ones."""
    return np.pad(weights, (0, -len(weights) % CHUNK))


def _launch(
    kernel: Kernel, f: Filter, shape: Shape, where: tuple[Any, ...], *args: Any
) -> Prepared:
    """``where`` is the grid, the block, and the number of values in shared memory."""
    flat, (grid, block, shared) = Slot(math.prod(shape), f.dtype), where
    return Prepared(kernel, grid, block, flat, flat, *args, shared=shared * f.dtype.itemsize)


def _guard(doubts: Doubts) -> tuple[Any, int]:
    return doubts or (gpu.xp().empty(1, np.uint8), 0)


def _slabs(weights: np.ndarray, most: int) -> list[tuple[int, np.ndarray]]:
    """Weights in nearly equal parts, the longest first, each with the number of its first tap."""
    parts = np.array_split(weights, blocks_for(len(weights), most))
    return list(zip(itertools.accumulate(map(len, parts), initial=0), parts, strict=False))


def _line(f: Filter, shape: Shape, skipped: int = 0) -> tuple[Line, int]:
    """The rows laid end to end, and how many places on that line yield results.

    ``skipped`` taps of long weights were in earlier slabs.
    """
    (rows, n, inner), left = shape, f.left * f.passes - skipped
    pitch = max((n + f.reach) * inner, WARP)
    near = inner == 1 and f.mode != CONSTANT and max(left, pitch - left - n, 2) < n
    further, before, after = *extension(n, f.mode, -2, 0), *extension(n, f.mode, n, n + 1)
    slope = before - further
    image = Image(near, slope, before + slope, after - slope * n)
    line = Line(rows, n * inner, pitch, left * inner, n, inner, f.mode, f.cval, image)
    return line, (rows - 1) * pitch + line.n


def _run_bytes(reach: int, each: float) -> int:
    """A thread's share of a tile, given the values for each multiprocessor."""
    if reach >= LEAST_REACH:
        return sliding.LONG_RUN_BYTES if each >= LEAST_FOR_LONG_RUNS else sliding.SHORT_RUN_BYTES
    return sliding.STREAMING_RUN_BYTES if each >= LEAST_TO_STREAM else sliding.SHORT_RUN_BYTES


def _slide(
    f: Filter, shape: Shape, device: Device, stages: list[np.ndarray], skipped: int, doubts: Doubts
) -> Launch:
    """Run the stages in one launch. Slabs after the first add to the target."""
    usual, last, inner, itemsize = stages[0], stages[-1], shape[2], f.dtype.itemsize
    reach = sum(len(each) - 1 for each in stages)
    line, places = _line(f, shape, skipped)
    each = places / device.multiprocessors
    run = _run_bytes(reach, each) // itemsize if inner == 1 else sliding.INTERLEAVED_RUN
    # Reading on past the tile saves arithmetic, but makes a block wait for memory twice.
    extra = (len(usual) - 1) * inner if len(usual) * inner > WARP else 0
    stale = reach * inner - extra
    # Small blocks overlap their waits best. Large ones waste less, if there is work for them all.
    wanted = min(25 * max(stale + run * (inner - 1), WARP), max(4 * stale, each))
    threads = WARP
    while (threads * run < wanted or 8 * threads < extra) and threads < sliding.MOST_THREADS:
        threads *= 2
    useful = (threads // inner * inner * run - stale) // WARP * WARP  # stores start on a cache line
    weights = gpu.to_device(np.concatenate([_padded(usual), _padded(last)]))
    layout = sliding.Stages(len(stages), len(usual), len(last), len(_padded(usual)))
    where = (blocks_for(places, useful), threads, threads * run + layout.last_start * inner)
    args = (*_guard(doubts), line, weights, layout, useful, extra, skipped > 0)
    return _launch(sliding.sliding(itemsize, run, inner > 1), f, shape, where, *args)


def in_tiles(
    f: Filter, shape: Shape, doubts: Doubts = None, *, device: Device, folded: bool
) -> list[Launch]:
    stages = f.stages(folded)
    if len(stages) > 1:
        return [_slide(f, shape, device, stages, 0, doubts)]
    slabs = _slabs(stages[0], SLAB // shape[2])
    return [_slide(f, shape, device, [slab], skipped, doubts) for skipped, slab in slabs]


def span(f: Filter) -> int:
    """The values that a warp holds in its registers."""
    return WARP * registers.run_bytes(len(f.weights)) // f.dtype.itemsize


def in_registers(f: Filter, shape: Shape, doubts: Doubts = None, *, folded: bool) -> list[Launch]:
    line, places = _line(f, shape)
    useful, scaled = (span(f) - f.reach) // 8 * 8, folded and f.scalable
    kernel = registers.registers(f.dtype.itemsize, len(f.weights), scaled)
    where = (blocks_for(places, useful), WARP, span(f))
    args = (*_guard(doubts), line, f.scaling(scaled), f.passes, useful)
    return [_launch(kernel, f, shape, where, *args)]


def by_transform(f: Filter, shape: Shape, direct: Callable[..., list[Any]]) -> list[Launch]:
    """The FFT kernel, and then the launches of a ``direct`` one for whatever that doubts."""
    slabs, places = _slabs(fold(f.weights, f.passes), SLAB), _line(f, shape)[1]
    useful = (spectral.POINTS + 1 - len(slabs[0][1])) // WARP * WARP
    blocks, steps = blocks_for(places, 2 * useful), []
    where = (blocks, spectral.THREADS, spectral.SHARED_BYTES // f.dtype.itemsize)
    flags = Slot(blocks, np.dtype(np.uint8))
    for skipped, slab in slabs:
        line, response = _line(f, shape, skipped)[0], spectral.response(slab, f.cancels_exactly)
        args = (flags, line, response, useful, skipped > 0)
        steps.append(_launch(spectral.transform, f, shape, where, *args))
    steps += direct(f, shape, (flags, 2 * useful))

    def launch(source: Any, target: Any) -> None:
        doubts = gpu.xp().ndarray(*flags)
        for step in steps:
            step(source, target, doubts)

    return [launch]


def down_columns(f: Filter, shape: Shape) -> list[Launch]:
    (outer, n, inner), (weights,), left = shape, f.stages(folded=True), f.left * f.passes
    blocks = blocks_for(outer * blocks_for(n, columns.RUN) * inner, columns.THREADS)
    after = extension(n, f.mode, n, n + len(weights) + columns.WINDOW)
    edge = (n, inner, left, gpu.to_device(extension(n, f.mode, -left, 0) + after, np.int64), f.cval)
    args = (edge, gpu.to_device(_padded(weights)), len(weights))
    where = (blocks, columns.THREADS, 0)
    return [_launch(columns.columns(f.dtype.itemsize), f, shape, where, *args)]


def transposed(f: Filter, shape: Shape) -> Launch:
    """Tiles are square, unless a side of the array is shorter than theirs."""
    (outer, n, inner), whole = shape, transposing.TILE_BITS
    bits = min((inner - 1).bit_length(), max(whole // 2, whole - (n - 1).bit_length()))
    tiles = blocks_for(n, 1 << whole - bits), blocks_for(inner, 1 << bits)
    where = (outer * math.prod(tiles), transposing.THREADS, 0)
    return _launch(transposing.transpose, f, shape, where, (n, inner), tiles, bits)


def in_pieces(f: Filter, shape: Shape, cuts: pieces.Cuts) -> Launch:
    (outer, n, inner), depth = shape, pieces.CELL_BYTES // f.dtype.itemsize
    slots = max(1, min(PIECE_THREADS // cuts.length, blocks_for(outer * inner, depth)))
    steps = (depth * (cuts.length + 1), depth) if inner == 1 else (depth, depth * slots)
    layout = pieces.Cells(slots, *steps, depth * slots * (cuts.length + 1))
    read = extension(cuts.length, f.mode, -f.left, cuts.length + len(f.weights) - 1 - f.left)
    cells = np.array(read) % (cuts.length + 1) * layout.step
    tables = gpu.to_device(cells.astype(np.int32)), gpu.to_device(f.weights.astype(f.dtype))
    grid = (blocks_for(outer * inner, depth * slots), cuts.total)
    where, kernel = (grid, slots * cuts.length, 2 * layout.size), pieces.pieces(f.dtype.itemsize)
    return _launch(kernel, f, shape, where, (n, inner, f.cval), cuts, layout, *tables, f.passes)
