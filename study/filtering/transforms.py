"""The CPU's FFTs, for long weights on a float32 signal. ``model.Trust`` says which results count.

Two tiles are the parts of one complex signal, of 8ᵏ points. Passes of radix 8 split it down to
squares of 8 × 8 values, which are weighed in registers, and then join it again. Frequencies are
never put in order: the spectrum is laid out to match them instead.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import int64, uint64
from numba.np.unsafe.ndarray import to_fixed_tuple

from study.filtering import model
from study.filtering.tiles import FIELDS, INNER, Sweep, load, run_stages, store
from study.gpu import fft
from study.gpu.cpu import packs
from study.gpu.cpu.octets import SIDE, Square, on_octets, transposed
from study.gpu.cpu.threads import claim
from study.gpu.maths import prefer_wide_vectors

LENGTHS = tuple(SIDE**k for k in range(3, 8))
compiled = numba.njit(error_model="numpy", fastmath={"contract"}, **INNER)


class Response(NamedTuple):
    """The weights as the loops use them."""

    spectrum: np.ndarray
    roots: np.ndarray  # for each pass, the shortest first
    trust: model.Trust


def response(weights: np.ndarray, exact: bool, points: int) -> Response:
    spectrum, digits = np.fft.fft(weights, points).conj(), round(math.log(points, SIDE))
    held = spectrum.reshape(digits * [SIDE]).T.swapaxes(-1, -2).ravel() / points
    roots = [fft.roots(SIDE**k)[: SIDE ** (k - 1)] for k in range(2, digits + 1)]
    return Response(held, np.concatenate(roots), model.trust(weights, spectrum, exact))


@on_octets
def _split(i: Any, span: Any, root: Any, roots: Square, work: Square) -> None:
    values = fft.forward(work.load(i, stride=span))
    work.store(i, fft.twiddle(values, roots.octet(root)), stride=span)


@on_octets
def _join(i: Any, span: Any, root: Any, roots: Square, work: Square) -> None:
    values = fft.twiddle(work.load(i, stride=span), roots.octet(root).conjugate())
    work.store(i, fft.inverse(values), stride=span)


@on_octets
def _weigh(i: Any, roots: Square, spectrum: Square, work: Square) -> None:
    root = roots.octet(i.type(0))
    across = transposed(fft.twiddle(fft.forward(work.load(i, row=True)), root))
    values = fft.inverse(fft.multiply(fft.forward(across), spectrum.load(i, row=True)))
    work.store(i, fft.inverse(fft.twiddle(transposed(values), root.conjugate())), row=True)


@compiled
def correlate(work: Any, r: Response) -> None:
    """Circularly, and in place. A pass's butterflies take octets that are a ``span`` apart."""
    prefer_wide_vectors()
    octets = len(work) // SIDE
    span = octets // SIDE
    while span > 1:
        for start in range(0, octets, SIDE * span):
            for k in range(span):
                _split(start + k, span, span // (SIDE - 1) + k, r.roots, work)
        span //= SIDE
    for i in range(octets // SIDE):
        _weigh(i, r.roots, r.spectrum, work)
    while SIDE * span < octets:
        span *= SIDE
        for start in range(0, octets, SIDE * span):
            for k in range(span):
                _join(start + k, span, span // (SIDE - 1) + k, r.roots, work)


@compiled
def fill(work: Any, tiles: Any, start: int, count: int) -> Any:
    """Take so many values of two tiles. Returns the largest, or NaN if there is one."""
    prefer_wide_vectors()
    one, other, bits = tiles[0, start:], tiles[1, start:], np.uint32(0)
    for i in range(uint64(count)):
        work[i] = complex(one[i], other[i])
        for value in (np.float32(one[i]), np.float32(other[i])):  # a NaN has the highest bits
            bits = max(bits, np.uint32(np.float32(value).view(np.uint32) & 0x7FFFFFFF))
    for i in range(uint64(count), uint64(len(work))):
        work[i] = 0
    return np.uint32(bits).view(np.float32)


@compiled
def is_trusted(results: Any, tile: Any, count: int, floor: float, trust: model.Trust) -> bool:
    """``results`` has one at every other place."""
    prefer_wide_vectors()
    doubts = int64(0)
    for i in range(uint64(count)):
        term = max(abs(tile[i + uint64(trust.peak)]), abs(tile[i + uint64(trust.peak + 1)]))
        doubts += (abs(results[i + i]) < floor) & (trust.peak_weight * term < floor)
    return doubts == 0


@numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
def run_round(counter: Any, row: Any, stages: Any, r: Response, source: Any, target: Any) -> None:
    """Take pairs of a sweep's tiles. ``stages`` is cval and two stages, for a tile in doubt."""
    prefer_wide_vectors()
    s, points = Sweep(*to_fixed_tuple(row, FIELDS)), len(r.spectrum)
    tiles = packs.aligned(np.zeros(2 * s.room + packs.VECTOR_BYTES, stages.dtype))[: 2 * s.room]
    work = packs.aligned(np.empty(2 * points + packs.VECTOR_BYTES))[: 2 * points]
    tiles, margin = tiles.reshape(2, s.room), packs.BYTES // stages.itemsize
    count, usual = s.length + (s.taps - 1) * s.passes, stages[1 : 1 + s.usual_taps]
    unit = 2 * claim(counter)
    while unit < s.units:
        for k in range(2):
            load(source, s, unit + k, s.left * s.passes, count, stages[0], tiles[k, margin:])
        floor = r.trust.floor * fill(work.view(np.complex128), tiles, margin, count)
        if floor < np.inf:
            correlate(work.view(np.complex128), r)
        for k in range(min(2, s.units - unit)):
            tile, results = tiles[k, margin:], work[k:]
            if floor < np.inf and is_trusted(results, tile, s.length, floor, r.trust):
                for i in range(uint64(s.length)):
                    tile[i] = results[i + i]
            else:
                run_stages(tiles[k], count, s, usual, stages[1 + s.usual_taps :])
            store(tile, s, unit + k, target)
        unit = 2 * claim(counter)
