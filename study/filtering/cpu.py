"""The CPU back end: cuts each round into sweeps and tiles, and shares those among threads."""

import dataclasses
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numba
import numpy as np

from study.filtering import transforms
from study.filtering.model import Filter, Launch, Shape, around, chain, fold
from study.filtering.tiles import GATHERED, Sweep, entry, run_round
from study.gpu import blocks_for
from study.gpu.cpu import packs
from study.gpu.cpu.crew import share

VARIANTS = ("spectral", "folded", "tiled")
ROUND_REACH, TRANSFORM_REACH = 400, 3000
TILE_BYTES = 12_000
MOST_SINGLE_TAPS = 2048  # a longer float32 sum drifts visibly from the true one
WIDEST = 64  # columns in a tile
SHORT_PIECE = 16
SHARES = 4  # for each thread, so that a late one holds nobody up
NO_COUNTER = np.zeros(1, np.int64)
# In multiply-adds of a whole vector: gathering or moving one value, and waking a thread.
GATHER_COST, MOVE_COST, THREAD_COST = 5, 2, 250_000
PASS_COST = 1.5  # and of a value in a pass of the FFTs, there and back
LEAST_SAVED = 50_000  # by FFTs, to repay their longer call

threads = numba.get_num_threads


def cost(f: Filter, values: int) -> float:
    """Roughly what filtering takes, in multiply-adds of a whole vector."""
    return values * ((f.reach + 1) * f.dtype.itemsize / packs.VECTOR_BYTES + MOVE_COST)


def worthwhile(work: float) -> int:
    """How many threads to use at most. Each divides the work, but adds its own cost."""
    return max(1, int(math.sqrt(work / THREAD_COST)))


def _sweep(r: Filter, shape: Shape, begin: int, end: int, piece: int, stages: list[int]) -> Sweep:
    """Positions ``begin`` to ``end``: in stages of so many taps, or pass by pass on a piece.

    With one vector at each position, every load is aligned, and so twice as fast.
    """
    (outer, n, inner), itemsize = shape, r.dtype.itemsize
    vector, rows, taps = packs.VECTOR_BYTES // itemsize, outer * inner, len(r.weights)
    pack = packs.BYTES // itemsize
    heavy = sum(stages or [taps * r.passes]) > GATHER_COST * vector
    lanes, width = 1, vector if heavy and inner >= vector else min(inner, WIDEST)
    plenty = rows * (1 if piece else max(1, (end - begin) // (r.reach + 1))) >= vector
    if inner < vector and plenty and (heavy or (piece or n) * inner < WIDEST):
        lanes, width = vector, 1
    short = 0 < piece <= SHORT_PIECE or lanes > 1 and n < GATHERED and not heavy
    if short and rows >= pack:  # or a tile would hold too little to repay its loops
        lanes, width = (1, pack) if inner >= pack else (pack, 1)
    bands, step, stretches = blocks_for(inner, width), lanes * width, 1
    if not piece:
        wanted = max(GATHERED, TILE_BYTES // (step * itemsize), min(8 * r.reach, r.reach + 3000))
        tiles = blocks_for(outer * bands * blocks_for(end - begin, wanted), lanes)
        stretches = tiles * lanes // (outer * bands)  # as many as leave no lane idle
    length = piece or blocks_for(end - begin, stretches)
    room = (length + (taps if piece else r.reach)) * step + 2 * pack
    return Sweep(
        *(n, inner, r.mode, taps, r.left, r.passes, len(stages), stages[0] if stages else 0),
        *(begin, end, length, stretches, width, bands, outer * bands * stretches, lanes),
        room + -room % vector,
    )


def _transform_cost(r: Filter, shape: Shape, points: int) -> float:
    (outer, n, inner), passes = shape, math.log(points, 8)
    pairs = blocks_for(outer * inner * blocks_for(n, points - r.reach), 2)
    moving = 2 * MOVE_COST + (2 * GATHER_COST if inner > 1 else 0)
    return 2 * pairs * points * (PASS_COST * passes * 64 / packs.VECTOR_BYTES + moving)


def transform_length(r: Filter, shape: Shape, variant: str | None) -> int:
    """The points in a round's FFTs, or 0 if a direct sum is asked for, or is as quick."""
    lengths = [each for each in transforms.LENGTHS if each > r.reach]
    all_ends = not r.keeps_extension and r.ends(shape[1]).length == shape[1]
    if variant not in (None, "spectral") or not lengths or all_ends:
        return 0
    points = min(lengths, key=partial(_transform_cost, r, shape))
    saved = cost(r, math.prod(shape)) - _transform_cost(r, shape, points)
    return points if variant or saved > LEAST_SAVED else 0


def _shared(work: Any, most: int, tables: Callable[[int], Any]) -> Launch:
    """``tables`` gives the work's first arguments, for so many threads."""

    def launch(source: np.ndarray, target: np.ndarray) -> None:
        source, team = source.view(), min(most, threads())
        source.flags.writeable = False  # as it is compiled for
        share(work, team, *tables(team), source, target)

    return launch


def _by_transforms(
    r: Filter, shape: Shape, span: tuple[int, int], stages: Any, points: int, threaded: bool
) -> Launch:
    (outer, n, inner), (begin, end), taps = shape, span, len(stages[0])
    real = np.dtype(np.float64 if taps > MOST_SINGLE_TAPS else np.float32)
    stretches = blocks_for(end - begin, points - r.reach)
    sweep = Sweep(
        *(n, inner, r.mode, len(r.weights), r.left, r.passes, len(stages), taps, begin, end),
        *(blocks_for(end - begin, stretches), stretches, 1, inner, outer * inner * stretches, 1),
        points + 2 * packs.BYTES // real.itemsize,
    )
    row = np.array(sweep, np.int64)
    reals = np.concatenate([[r.cval], stages[0], stages[-1]]).astype(real)
    response = transforms.response(fold(r.weights, r.passes), r.cancels_exactly, points)
    most = worthwhile(_transform_cost(r, shape, points)) if threaded else 1
    return _shared(transforms.run_round, most, lambda _: (row, reals, response))


def _round(
    r: Filter, shape: Shape, variant: str | None, points: int, threaded: bool
) -> list[Launch]:
    """With ``points``, FFTs do all but the ends."""
    n, ends, stages = shape[1], r.ends(shape[1]), r.stages(folded=variant != "tiled")
    taps = [len(each) for each in stages]
    parts: list[tuple[int, int, int, list[int]]]
    if ends.length == n and not points:
        parts = [(0, n, n, [])]
    elif r.keeps_extension:
        parts = [(0, n, 0, taps)]
    else:
        parts = [(ends.head, n - ends.tail, 0, taps)]
        parts += [(0, ends.head, ends.length, []), (n - ends.tail, n, ends.length, [])]
    launches = (
        [_by_transforms(r, shape, parts.pop(0)[:2], stages, points, threaded)] if points else []
    )
    sweeps = np.array([_sweep(r, shape, *part) for part in parts if part[0] < part[1]], np.int64)
    if not len(sweeps):
        return launches
    reals = np.concatenate([[r.cval], r.weights, stages[0], stages[-1]]).astype(r.dtype)
    most = worthwhile(cost(r, math.prod(shape))) if threaded else 1
    if most > 1:
        return [*launches, _shared(run_round, most, lambda team: (sweeps, reals, SHARES * team))]
    return [*launches, partial(entry(r.dtype), NO_COUNTER, sweeps, reals, 1)]


@lru_cache(256)
def plan(
    f: Filter, shape: tuple[int, ...], axis: int, variant: str | None, threaded: bool
) -> Callable[[np.ndarray], np.ndarray]:
    """The function that filters a contiguous array of this shape, and of the filter's type."""
    three, cut = around(shape, axis), f.transform_rounds(TRANSFORM_REACH)
    if not (points := transform_length(cut[0][0], three, variant) if cut else 0):
        cut = f.rounds(ROUND_REACH)
    if len(f.weights) > MOST_SINGLE_TAPS and f.dtype == np.float32 and not points:
        double = dataclasses.replace(f, cval=np.float64(f.cval))
        in_double = plan(double, shape, axis, variant, threaded)
        return lambda x: in_double(x.astype(np.float64)).astype(np.float32)
    rounds = [(_round(r, three, variant, points, threaded), times) for r, times in cut]
    through = chain(rounds, partial(np.empty, math.prod(shape), f.dtype))
    return through if len(shape) == 1 else lambda x: through(x.ravel()).reshape(shape)
