"""The GPU back end: turns a filter and a shape into a list of launches."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.filtering.kernels import columns, pieces, registers, sliding
from study.filtering.kernels.runs import CHUNK
from study.filtering.kernels.spans import Line
from study.filtering.model import (
    ROUND_REACH,
    WRAP,
    Ends,
    Filter,
    Launch,
    Shape,
    around,
    chain,
    extension,
)
from study.gpu import Device, blocks_for, transfer
from study.gpu.arrays import Array
from study.gpu.device import LIMITS
from study.gpu.jit import Kernel
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP

VARIANTS = ("folded", "registers", "tiled")
FOLDED_TAPS = 9  # longer weights that can be folded gain too little in registers to compile for
LEAST_REACH = 32  # with less to do than this, short runs keep up with memory
# Values for each multiprocessor. With fewer, shorter runs keep more of it busy.
LEAST_TO_FUSE, LEAST_FOR_LONG_RUNS, LEAST_TO_UNFOLD = 2000, 8000, 16_000
SLAB = 2048  # the most taps in one launch; longer weights add up their slabs' results
COLUMN_STAGES = 4  # with more stages than this, it is cheaper to make the axis contiguous
FEW_COLUMNS = 12  # fewer are interleaved in a tile, since loads down them would coalesce badly
INTERLEAVED_REACH = 600  # a round's reach times its columns
PIECE_THREADS = 256
SHORT_ROW = 64
# In multiply-adds of the other kernels: a tap on a piece, and finding a place near a row's end.
PIECE_TAP_COST, PLACE_COST = 6, 70
NEAR = 400  # places at each end of a row that have that cost


def suits_registers(f: Filter, values: int, device: Device) -> bool:
    """Whether arithmetic dominates, and the weights are short or cannot be folded to long ones."""
    taps, each = len(f.weights), values / device.multiprocessors
    if f.foldable < 4:
        return 1 < taps <= registers.MOST_TAPS and f.passes > 2 and each >= LEAST_TO_FUSE
    return f.scalable and taps <= FOLDED_TAPS and f.reach >= LEAST_REACH and each >= LEAST_TO_UNFOLD


def _piece_cost(r: Filter, length: int) -> int:
    return length * PIECE_TAP_COST * len(r.weights) * r.passes


def suits_pieces(f: Filter, n: int) -> bool:
    """Whether rows are so short that their extensions and ends would be most of the work."""
    r = f.rounds()[0][0]
    otherwise = max(n + r.reach, WARP) * (r.reach + PLACE_COST * (n <= SHORT_ROW))
    otherwise += 0 if r.keeps_extension else 2 * _piece_cost(r, r.ends(n).length)
    return n <= pieces.MOST_THREADS and len(f.weights) <= SLAB and _piece_cost(r, n) < otherwise


def suits_joining(r: Filter, shape: Shape, device: Device) -> bool:
    """Whether to filter the rows as one, and then redo their ends, instead of extending each."""
    outer, n, inner = shape
    if not r.keeps_extension:
        return True
    cheap = 2 * _piece_cost(r, r.ends(n).length) * inner < min(n, NEAR) * PLACE_COST
    many = outer > device.multiprocessors and math.prod(shape) >= LEAST_TO_UNFOLD * device.multiprocessors
    return cheap and many and n * inner < 10 * NEAR and r.mode != WRAP


def _padded(weights: np.ndarray) -> np.ndarray:
    """Kernels read whole chunks of weights, though they use only the true ones."""
    return np.pad(weights, (0, -len(weights) % CHUNK))


def _launch(kernel: Kernel, f: Filter, shape: Shape, where: tuple[Any, ...], *args: Any) -> Launch:
    """``where`` is the grid, the block, and the number of values in shared memory."""
    flat, (grid, block, shared) = Slot(math.prod(shape), f.dtype), where
    return Prepared(kernel, grid, block, flat, flat, *args, shared=shared * f.dtype.itemsize)


def _line(f: Filter, shape: Shape, reach: int, left: int) -> tuple[Line, int]:
    """The rows laid end to end, and how many places on that line yield results."""
    rows, n, inner = shape
    pitch = max((n + reach) * inner, WARP)
    line = Line(rows, n * inner, pitch, left * inner, n, inner, f.mode, f.cval)
    return line, (rows - 1) * pitch + line.n


def _slide(
    f: Filter, shape: Shape, device: Device, stages: list[np.ndarray], skipped: int = 0
) -> Launch:
    """Run the stages in one launch. ``skipped`` taps of long weights were in earlier slabs."""
    usual, last, inner, itemsize = stages[0], stages[-1], shape[2], f.dtype.itemsize
    reach = sum(len(each) - 1 for each in stages)
    line, places = _line(f, shape, reach, f.left * f.passes - skipped)
    each = places / device.multiprocessors
    busy = reach >= LEAST_REACH and each >= LEAST_FOR_LONG_RUNS
    run = (sliding.LONG_RUN_BYTES if busy else sliding.SHORT_RUN_BYTES) // itemsize
    run = run if inner == 1 else sliding.INTERLEAVED_RUN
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
    args = (line, weights, layout, useful, extra, skipped > 0)
    return _launch(sliding.sliding(itemsize, run, inner > 1), f, shape, where, *args)


def _in_tiles(f: Filter, shape: Shape, device: Device, folded: bool) -> list[Launch]:
    stages, slab = f.stages(folded), SLAB // shape[2]
    if len(stages[0]) <= slab:
        return [_slide(f, shape, device, stages)]
    (weights,) = stages
    starts = range(0, len(weights), slab)
    return [_slide(f, shape, device, [weights[k : k + slab]], k) for k in starts]


def _span(f: Filter) -> int:
    """The values that a warp holds in its registers."""
    return WARP * registers.run_bytes(len(f.weights)) // f.dtype.itemsize


def _in_registers(f: Filter, shape: Shape, folded: bool) -> list[Launch]:
    line, places = _line(f, shape, f.reach, f.left * f.passes)
    useful, scaled = (_span(f) - f.reach) // 8 * 8, folded and f.scalable
    kernel = registers.registers(f.dtype.itemsize, len(f.weights), scaled)
    where = (blocks_for(places, useful), WARP, _span(f))
    return [_launch(kernel, f, shape, where, line, f.scaling(scaled), f.passes, useful)]


def _down_columns(f: Filter, shape: Shape) -> list[Launch]:
    (outer, n, inner), (weights,), left = shape, f.stages(folded=True), f.left * f.passes
    blocks = blocks_for(outer * blocks_for(n, columns.RUN) * inner, columns.THREADS)
    after = extension(n, f.mode, n, n + len(weights) + columns.WINDOW)
    edge = (n, inner, left, gpu.to_device(extension(n, f.mode, -left, 0) + after, np.int64), f.cval)
    args = (edge, gpu.to_device(_padded(weights)), len(weights))
    where = (blocks, columns.THREADS, 0)
    return [_launch(columns.columns(f.dtype.itemsize), f, shape, where, *args)]


def _in_pieces(f: Filter, shape: Shape, ends: Ends) -> Launch:
    (outer, n, inner), depth = shape, pieces.CELL_BYTES // f.dtype.itemsize
    slots = max(1, min(PIECE_THREADS // ends.length, blocks_for(outer * inner, depth)))
    steps = (depth * (ends.length + 1), depth) if inner == 1 else (depth, depth * slots)
    layout = pieces.Cells(slots, *steps, depth * slots * (ends.length + 1))
    read = extension(ends.length, f.mode, -f.left, ends.length + len(f.weights) - 1 - f.left)
    cells = np.array(read) % (ends.length + 1) * layout.step
    tables = gpu.to_device(cells.astype(np.int32)), gpu.to_device(f.weights.astype(f.dtype))
    grid = (blocks_for(outer * inner, depth * slots), bool(ends.head) + bool(ends.tail))
    where, kernel = (grid, slots * ends.length, 2 * layout.size), pieces.pieces(f.dtype.itemsize)
    return _launch(kernel, f, shape, where, (n, inner, f.cval), ends, layout, *tables, f.passes)


def _rounds(f: Filter, shape: Shape, variant: str | None) -> list[tuple[list[Launch], int]] | None:
    """Each round's launches and repeats, or None if the axis has to be made contiguous first."""
    (outer, n, inner), device = shape, gpu.current_device()
    reach, folded = ROUND_REACH, variant in (None, "folded")
    main: Callable[[Filter, Shape], list[Launch]]
    if folded and suits_pieces(f, n):
        return [([_in_pieces(f, shape, Ends(n, n, 0))], 1)]
    if inner >= FEW_COLUMNS:
        reach = min(reach, f.foldable * (len(f.weights) - 1))
        stages = sum(repeats for _, repeats in f.rounds(reach))
        if not folded or stages > COLUMN_STAGES or f.reach >= SLAB:
            return None
        main = _down_columns
    elif variant == "registers" or folded and inner == 1 and suits_registers(f, outer * n, device):
        if inner > 1:
            return None
        main, reach = partial(_in_registers, folded=folded), _span(f) // registers.REACH_SHARE
    else:
        main = partial(_in_tiles, device=device, folded=folded)
        reach = min(reach, INTERLEAVED_REACH // inner)

    def launches(r: Filter) -> list[Launch]:
        ends, joined = r.ends(n), suits_joining(r, shape, device)
        if not (joined and r.reach):
            return main(r, shape)
        middle = main(r, (1, outer * n, inner)) if ends.head + ends.tail < n else []
        return [*middle, _in_pieces(r, shape, ends)]

    return [(launches(r), repeats) for r, repeats in f.rounds(reach)]


@lru_cache(256)
def plan(
    f: Filter, shape: tuple[int, ...], axis: int, variant: str | None, *_where: object
) -> Callable[[Array], Array]:
    """The function that filters such an array.

    It owns tables on the card, so it is kept for one GPU, stream and set of limits: ``_where``.
    """
    three = around(shape, axis)
    if rounds := _rounds(f, three, variant):
        return chain(rounds, partial(gpu.xp().ndarray, shape, f.dtype))
    outer, n, inner = three
    along_rows = plan(f, (outer, inner, n), 2, variant, *_where)

    def transposed(x: Array) -> Array:
        rows = along_rows(x.reshape(three).swapaxes(1, 2).copy())
        return rows.swapaxes(1, 2).copy().reshape(shape)

    return transposed


def apply(f: Filter, axis: int, variant: str | None, x: Array) -> Array:
    """Filter a contiguous device array of the filter's type, on its own GPU."""
    queue = transfer.current_queue()
    if not gpu.SIMULATED and x.data.device_id != queue[0]:
        with x.device:
            return apply(f, axis, variant, x)
    try:
        return plan(f, x.shape, axis, variant, queue, *LIMITS.items())(x)
    except MemoryError:  # asking beforehand would take longer than most jobs do
        gpu.require_memory(2 * x.nbytes, "cuda")
        raise
