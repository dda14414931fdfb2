"""The GPU back end: picks the kernels that suit a filter and a shape, and keeps that plan."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

from study import gpu
from study.filtering import launches
from study.filtering.kernels import pieces, registers, spectral
from study.filtering.kernels.pieces import Cuts
from study.filtering.launches import LEAST_REACH, SLAB
from study.filtering.model import ROUND_REACH, WRAP, Filter, Launch, Rounds, Shape, around, chain
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.bus import transfer
from study.gpu.device import LIMITS
from study.gpu.routes import in_two_steps
from study.gpu.warp import WARP

UNFOLDED = ("registers", "tiled")
VARIANTS = ("spectral", "folded", *UNFOLDED)
FOLDED_TAPS = 9  # longer weights that can be folded gain too little in registers to compile for
# Values for each multiprocessor: to fill it with warps' spans, and to outlast a second launch.
SOME_VALUES, MANY_VALUES = 2000, 16_000
FEW_COLUMNS = 12  # fewer are interleaved in a tile, since loads down them would coalesce badly
INTERLEAVED_REACH = 600  # a round's reach times its columns, and the most in all
SHORT_COLUMN, SHORT_ROW, LONG_ROW = 24, 128, 8000
# In multiply-adds of the other kernels: a tap on a piece, and finding a place near a row's end.
PIECE_TAP_COST, PLACE_COST = 6, 70
COLUMN_TAP_COST, TRIP_COST = 2, 90  # and a tap down a column, and a value's trip through memory
# And what a multiprocessor could do in the time of a launch, and of a stage's waits.
LAUNCH_COST, STAGE_COST = 1_200_000, 50_000
TRANSFORM_COST = 150  # of a value's FFTs, where float64 runs at half the rate of float32
TRANSFORM_REACH = 1000
LEAST_TRANSFORMED = 30_000  # values in a row, so that few tiles cross an end


def suits_registers(f: Filter, values: int, device: Device) -> bool:
    """Whether arithmetic dominates, and the weights are short or cannot be folded to long ones."""
    taps, each = len(f.weights), values / device.multiprocessors
    if f.foldable < 4:
        return 1 < taps <= registers.MOST_TAPS and f.passes > 2 and each >= SOME_VALUES
    return f.scalable and taps <= FOLDED_TAPS and f.reach >= LEAST_REACH and each >= MANY_VALUES


def suits_transform(f: Filter, shape: Shape, variant: str | None, device: Device) -> bool:
    """Whether the FFT kernel can do this, and is asked for or has enough to save."""
    (outer, n, inner), rounds = shape, f.transform_rounds(TRANSFORM_REACH)
    fits = device.shared_per_block > spectral.SHARED_BYTES + 1024
    if not (rounds and inner == 1 and fits):
        return False
    saved = rounds[0][0].reach - TRANSFORM_COST * device.fp32_lanes / (2 * device.fp64_lanes)
    plenty = n >= LEAST_TRANSFORMED and saved * outer * n > 2 * LAUNCH_COST * device.multiprocessors
    return variant == "spectral" or variant is None and plenty


def _piece_cost(r: Filter, length: int) -> int:
    return length * PIECE_TAP_COST * len(r.weights) * r.passes


def suits_whole_rows(f: Filter, n: int, inner: int) -> bool:
    """Whether rows are so short that their extensions and ends would be most of the work."""
    r, short = f.rounds()[0][0], n <= (SHORT_ROW if inner < FEW_COLUMNS else SHORT_COLUMN)
    otherwise = max(n + r.reach, WARP) * (r.reach + PLACE_COST * short)
    otherwise += 0 if r.keeps_extension else 2 * _piece_cost(r, r.ends(n).length)
    return n <= pieces.MOST_THREADS and len(f.weights) <= SLAB and _piece_cost(r, n) < otherwise


def brief_cuts(r: Filter, shape: Shape, device: Device) -> Cuts | None:
    """Pieces that cover each row, if those take less time than the waits that they spare."""
    (outer, n, inner), (before, after) = shape, r.halo
    if r.passes == 1 or r.mode == WRAP:
        return None
    length = min(n, max(2 * (before + after), 4 * WARP))
    stride = length - before - after if length < n else n
    count, depth = 1 + blocks_for(n - length, stride), pieces.CELL_BYTES // r.dtype.itemsize
    turns = blocks_for(blocks_for(outer * inner, depth) * count, device.multiprocessors)
    spared = LAUNCH_COST * (not r.keeps_extension) + STAGE_COST * (r.passes // r.foldable)
    cheap = 4 * turns * (_piece_cost(r, length) + 2 * PLACE_COST * length) < spared
    return Cuts(count, length, stride, before, length - after) if cheap else None


def suits_columns(f: Filter, n: int, reach: int) -> bool:
    """Whether rounds of this reach down the columns beat going to rows and back."""
    trips = sum(repeats for _, repeats in f.rounds(reach))
    as_rows = 3.5 * TRIP_COST + f.reach * (1 + f.rounds()[0][0].reach / n)
    return len(f.weights) <= SLAB and trips * TRIP_COST + COLUMN_TAP_COST * f.reach < as_rows


def suits_joining(r: Filter, shape: Shape, device: Device) -> bool:
    """Whether to filter the rows as one, and then redo their ends, instead of extending each."""
    _, n, inner = shape
    if not r.keeps_extension:
        return True
    cheap = 2 * _piece_cost(r, r.ends(n).length) < n * PLACE_COST and n * inner < LONG_ROW
    return cheap and math.prod(shape) >= MANY_VALUES * device.multiprocessors and r.mode != WRAP


def _direct(
    f: Filter, shape: Shape, variant: str | None, device: Device
) -> tuple[Callable[..., list[Launch]], int] | None:
    """What makes a round's launches, and the most it should reach; or None, to make rows first."""
    (outer, n, inner), folded = shape, variant not in UNFOLDED
    if inner > 1 and variant in ("spectral", "registers"):
        return None
    if inner >= FEW_COLUMNS:
        reach = min(ROUND_REACH, f.foldable * (len(f.weights) - 1))
        return (launches.down_columns, reach) if folded and suits_columns(f, n, reach) else None
    if inner > 1 and f.reach > INTERLEAVED_REACH:
        return None
    fused = folded and inner == 1 and suits_registers(f, outer * n, device)
    if suits_transform(f, shape, variant, device):  # behind it, a small gain repays no compiling
        fused &= f.foldable < 4 and len(f.weights) <= FOLDED_TAPS // 2
    if fused or variant == "registers":
        reach = launches.span(f) // registers.REACH_SHARE
        return partial(launches.in_registers, folded=folded), reach
    reach = min(ROUND_REACH, INTERLEAVED_REACH // inner)
    return partial(launches.in_tiles, device=device, folded=folded), reach


def _in_pieces(f: Filter, shape: Shape, device: Device) -> Rounds | None:
    """The whole job pass by pass, if its rows are short or it is brief."""
    _, n, inner = shape
    if suits_whole_rows(f, n, inner):
        return [([launches.in_pieces(f, shape, Cuts(1, n, n, 0, n))], 1)]
    rounds: Rounds = []
    for r, repeats in f.rounds():
        if not (cuts := brief_cuts(r, shape, device)):
            return None
        rounds.append(([launches.in_pieces(r, shape, cuts)], repeats))
    return rounds


def _rounds(f: Filter, shape: Shape, variant: str | None) -> Rounds:
    (outer, n, inner), device = shape, gpu.current_device()
    if variant not in UNFOLDED and (rounds := _in_pieces(f, shape, device)):
        return rounds
    if not (direct := _direct(f, shape, variant, device)):
        there, back = (launches.transposed(f, each) for each in (shape, (outer, inner, n)))
        return [([there], 1), *_rounds(f, (outer * inner, n, 1), variant), ([back], 1)]
    main, rounds_of_f = direct[0], f.rounds(direct[1])
    if suits_transform(f, shape, variant, device):
        main = partial(launches.by_transform, direct=main)
        rounds_of_f = f.transform_rounds(TRANSFORM_REACH)

    def of_round(r: Filter) -> list[Launch]:
        if not (r.reach and suits_joining(r, shape, device)):
            return main(r, shape)
        length, head, tail = r.ends(n)
        middle = main(r, (1, outer * n, inner)) if head + tail < n else []
        return [*middle, launches.in_pieces(r, shape, Cuts(2, length, n, length - tail, head))]

    return [(of_round(r), repeats) for r, repeats in rounds_of_f]


@lru_cache(256)
def plan(
    f: Filter, shape: tuple[int, ...], axis: int, variant: str | None, *_where: object
) -> Callable[[Array, Array], Array]:
    """The function that filters such an array, into another or, given None, a new one.

    It owns tables on the card, so it is kept for one GPU, stream and set of limits: ``_where``.
    """
    reserve, wrap = in_two_steps(shape, f.dtype)
    run = chain(_rounds(f, around(shape, axis), variant), reserve)
    return lambda x, into: wrap(run(x)) if into is None else run(x, into)


def apply(f: Filter, axis: int, variant: str | None, x: Array, into: Array = None) -> Array:
    """Filter a contiguous device array of the filter's type, on its own GPU."""
    queue = transfer.current_queue()
    if not gpu.SIMULATED and x.data.device_id != queue[0]:
        with x.device:
            return apply(f, axis, variant, x, into)
    try:
        return plan(f, x.shape, axis, variant, queue, *LIMITS.items())(x, into)
    except MemoryError:  # asking beforehand would take longer than most jobs do
        gpu.require_memory(2 * x.nbytes, "cuda")
        raise
