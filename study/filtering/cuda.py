"""The GPU back end: turns a filter and a shape into a list of launches."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from study import gpu
from study.filtering.kernels import columns, registers, sliding
from study.filtering.kernels.ends import redo_ends
from study.filtering.kernels.runs import CHUNK
from study.filtering.kernels.spans import Line
from study.filtering.model import ROUND_REACH, Filter, alternate, fold
from study.gpu import Device, blocks_for, transfer
from study.gpu.arrays import Array
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP

VARIANTS = ("folded", "registers", "tiled")
FOLDED_TAPS = 9  # in registers; longer folds save little more, and make a very long loop
LEAST_REACH = 32  # with less to do than this, the sliding kernel keeps up with memory
LEAST_VALUES = 16_000  # for each multiprocessor; fewer are done sooner in its shorter runs
SLAB = 2048  # the most taps in one launch; longer weights add up their slabs' results
COLUMN_STAGES = 8  # with more stages than this, it is cheaper to make the axis contiguous
FEW_COLUMNS = 16  # and so it is for long weights on fewer columns, whose loads coalesce badly

Launch = Callable[[Array, Array], None]  # takes the flat source and target
Shape = tuple[int, int, int]  # values before the axis, along it, and after it


def suits_registers(f: Filter, values: int, device: Device) -> bool:
    """Whether arithmetic dominates, and the weights are short or cannot be folded to long ones."""
    taps = len(f.weights)
    if f.foldable < 4:
        return 1 < taps <= registers.MOST_TAPS and f.passes > 2
    plenty = f.reach >= LEAST_REACH and values >= LEAST_VALUES * device.multiprocessors
    return taps <= FOLDED_TAPS and plenty


def _padded(weights: np.ndarray) -> np.ndarray:
    """Kernels read whole chunks of weights, though they use only the true ones."""
    return np.pad(weights, (0, -len(weights) % CHUNK))


def _slots(f: Filter, shape: Shape) -> tuple[Slot, Slot]:
    """A launch's source and target."""
    flat = Slot(math.prod(shape), f.dtype)
    return flat, flat


def _line(f: Filter, shape: Shape, reach: int, left: int) -> tuple[Line, int]:
    """The rows laid end to end, and how many places on that line yield results."""
    rows, n, _ = shape
    pitch = max(n + reach, WARP)
    return Line(rows, n, pitch, left, f.mode, f.cval), (rows - 1) * pitch + n


def _slide(
    f: Filter, shape: Shape, device: Device, stages: list[np.ndarray], skipped: int = 0
) -> Launch:
    """Run the stages in one launch. ``skipped`` taps of long weights were in earlier slabs."""
    usual, last, itemsize = stages[0], stages[-1], f.dtype.itemsize
    reach, run = sum(len(each) - 1 for each in stages), sliding.RUN_BYTES // itemsize
    line, places = _line(f, shape, reach, f.left * f.passes - skipped)
    # Reading on past the tile saves arithmetic, but makes a block wait for memory twice.
    extra = len(usual) - 1 if len(usual) > WARP else 0
    stale = reach - extra
    # Small blocks overlap their waits best. Large ones waste less, if there is work for them all.
    wanted = min(25 * stale, max(4 * stale, places / device.multiprocessors))
    threads = WARP
    while threads * run < wanted and threads < sliding.MOST_THREADS:
        threads *= 2
    useful = (threads * run - stale) // WARP * WARP  # so that stores start on a cache line
    weights = gpu.to_device(np.concatenate([_padded(usual), _padded(last)]))
    where = sliding.Stages(len(stages), len(usual), len(last), len(_padded(usual)))
    args = (line, weights, where, useful, extra, skipped > 0)
    shared = itemsize * (threads * run + where.last_start)
    kernel = sliding.sliding(itemsize)
    return Prepared(
        kernel, blocks_for(places, useful), threads, *_slots(f, shape), *args, shared=shared
    )


def _in_tiles(f: Filter, shape: Shape, device: Device, folded: bool) -> list[Launch]:
    stages = f.stages(folded)
    if len(stages[0]) <= SLAB:
        return [_slide(f, shape, device, stages)]
    (weights,) = stages
    starts = range(0, len(weights), SLAB)
    return [_slide(f, shape, device, [weights[k : k + SLAB]], k) for k in starts]


def _in_registers(f: Filter, shape: Shape, folded: bool) -> list[Launch]:
    line, places = _line(f, shape, f.reach, f.left * f.passes)
    shared, itemsize = WARP * registers.RUN_BYTES, f.dtype.itemsize
    useful = (shared // itemsize - f.reach) // 8 * 8
    each = min(f.foldable, (FOLDED_TAPS - 1) // (len(f.weights) - 1)) if folded else 1
    times, rest = divmod(f.passes, each) if each > 1 else (0, f.passes)
    bulk = fold(f.weights, each) if each > 1 else np.ones(1)
    args = (line, (tuple(bulk.astype(f.dtype)), times), (tuple(f.weights.astype(f.dtype)), rest))
    kernel = registers.registers(itemsize)
    return [
        Prepared(
            kernel,
            blocks_for(places, useful),
            WARP,
            *_slots(f, shape),
            *args,
            useful,
            shared=shared,
        )
    ]


def _down_columns(f: Filter, shape: Shape) -> list[Launch]:
    (outer, n, inner), (weights,) = shape, f.stages(folded=True)
    blocks = blocks_for(outer * blocks_for(n, columns.RUN) * inner, columns.THREADS)
    edge, left = (n, inner, f.mode, f.cval), f.left * f.passes
    args = (edge, gpu.to_device(_padded(weights)), len(weights), left)
    return [
        Prepared(
            columns.columns(f.dtype.itemsize), blocks, columns.THREADS, *_slots(f, shape), *args
        )
    ]


def _at_ends(f: Filter, shape: Shape) -> Launch:
    (outer, n, inner), ends = shape, f.ends(shape[1])
    threads, weights = ends.length + len(f.weights) - 1, gpu.to_device(f.weights.astype(f.dtype))
    args = ((n, inner, f.mode, f.cval), ends, weights, f.left, f.passes)
    shared = 2 * threads * f.dtype.itemsize
    return Prepared(redo_ends, 2 * outer * inner, threads, *_slots(f, shape), *args, shared=shared)


@lru_cache(256)
def plan(
    f: Filter, shape: Shape, variant: str | None, device: Device, _queue: object
) -> list[tuple[list[Launch], int]] | None:
    """Each round's launches and repeats, or None if the axis has to be made contiguous first.

    A plan owns its weights on the card, so it is kept for one GPU and stream, ``_queue``.
    """
    reach, folded = ROUND_REACH, variant in (None, "folded")
    main: Callable[[Filter, Shape], list[Launch]]
    if shape[2] > 1:
        reach = min(reach, f.foldable * (len(f.weights) - 1))
        stages = sum(repeats for _, repeats in f.rounds(reach))
        most_taps = CHUNK if shape[2] < FEW_COLUMNS else SLAB
        if not folded or stages > COLUMN_STAGES or f.reach >= most_taps:
            return None
        main = _down_columns
    elif variant == "registers" or folded and suits_registers(f, shape[0] * shape[1], device):
        main = partial(_in_registers, folded=folded)
        reach = registers.REACH_BYTES // f.dtype.itemsize
    else:
        main = partial(_in_tiles, device=device, folded=folded)

    def launches(r: Filter) -> list[Launch]:
        _, head, tail = r.ends(shape[1])
        middle = main(r, shape) if head + tail < shape[1] else []
        return middle + ([_at_ends(r, shape)] if head + tail else [])

    return [(launches(r), repeats) for r, repeats in f.rounds(reach)]


def apply(f: Filter, x: Array, shape: Shape, variant: str | None) -> Array:
    """Filter a contiguous device array, taken to be of this shape, along its middle axis."""
    rounds = plan(f, shape, variant, gpu.current_device(), transfer.current_queue())
    if rounds is None:
        outer, n, inner = shape
        rows = gpu.to_device(x.reshape(shape).swapaxes(1, 2))
        rows = apply(f, rows, (outer * inner, n, 1), variant).reshape(rows.shape)
        return gpu.to_device(rows.swapaxes(1, 2)).reshape(x.shape)
    flat = x if x.ndim == 1 else x.ravel()
    result = gpu.xp().empty(x.size, x.dtype)
    for launches, source, target in alternate(rounds, flat, result, gpu.xp()):
        for launch in launches:
            launch(source, target)
    return result if x.ndim == 1 else result.reshape(x.shape)
