"""Long weights on a float32 signal, by FFTs in float64 that check their own accuracy.

A block with a result that ``model.Trust`` does not vouch for records a *doubt*, and a direct kernel
then does that part again.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import complex128, cuda, float32, int64, uint64

from study import gpu
from study.filtering.kernels import spans
from study.filtering.model import Trust, trust
from study.gpu import fft
from study.gpu.warp import WARP, warp_max

RADIX = 16
THREADS = RADIX**2
POINTS = RADIX**3
ROW, PLANE = RADIX + 1, RADIX * (RADIX + 1)  # in shared memory, padded for the banks' sake
SHARED_BYTES = 16 * RADIX * PLANE
WARPS = THREADS // WARP
OPERATIONS = 45  # of float64, for each value in a tile
gather = fft.gather(RADIX)


class Response(NamedTuple):
    """The weights as the kernel uses them."""

    spectrum: Any  # in the order in which the threads hold frequencies
    roots: Any
    trust: Trust


def response(weights: np.ndarray, exact: bool) -> Response:
    spectrum = np.fft.fft(weights, POINTS).conj()
    held = spectrum.reshape(RADIX, RADIX, RADIX).swapaxes(1, 2).ravel() / POINTS
    tables = gpu.to_device(held), gpu.to_device(fft.roots(POINTS)[:THREADS])
    return Response(*tables, trust(weights, spectrum, exact))


@gpu.inlined
def correlate(values: Any, cells: Any, r: Response, thread: int) -> Any:
    """Transform, weigh and transform back. Thread t has values t, t + 256 and so on."""
    high, low = thread >> 4, thread & RADIX - 1
    down, across, along = high * ROW + low, high * PLANE + low, thread * ROW
    fine, coarse = r.roots[uint64(thread)], r.roots[uint64(low * RADIX)]
    fft.scatter(cells, down, PLANE, fft.twiddle(fft.forward(values), fine))
    cuda.syncthreads()  # each plane now belongs to half a warp
    fft.scatter(cells, across, ROW, fft.twiddle(fft.forward(gather(cells, across, ROW)), coarse))
    cuda.syncwarp()
    values = fft.multiply(fft.forward(gather(cells, along, 1)), gather(r.spectrum, thread, THREADS))
    fft.scatter(cells, along, 1, fft.inverse(values))
    cuda.syncwarp()
    values = fft.twiddle(gather(cells, across, ROW), coarse.conjugate())
    fft.scatter(cells, across, ROW, fft.inverse(values))
    cuda.syncthreads()
    return fft.inverse(fft.twiddle(gather(cells, down, PLANE), fine.conjugate()))


@gpu.inlined
def has_large_term(source: Any, line: spans.Line, place: int, t: Trust, floor: float) -> bool:
    """For a small result, such as one where the signal crosses zero."""
    for tap in range(t.peak, t.peak + 2):
        if t.peak_weight * abs(spans.fetch_place(source, line, place + tap)) >= floor:
            return True
    return False


@gpu.inlined
def put(target: Any, index: int, value: float, add: bool) -> None:
    target[uint64(index)] = float32(value) + target[uint64(index)] if add else float32(value)


@gpu.kernel(launch_bounds=(THREADS, 2))
def transform(
    source: Any, target: Any, doubts: Any, line: spans.Line, r: Response, useful: int, add: bool
) -> None:
    """A block takes two tiles, ``useful`` places apart, as the parts of one complex signal."""
    cells, held = cuda.shared.array(0, complex128), cuda.local.array(RADIX, complex128)
    peaks, thread = cuda.shared.array(WARPS, float32), int64(cuda.threadIdx.x)
    place, own = int64(cuda.blockIdx.x) * 2 * useful, cells[(thread >> 4) * ROW + (thread & 15) :]
    first, largest = spans.inner_start(line, place, useful + POINTS), float32(0)
    if first >= 0:
        for j in range(RADIX):
            index = first - line.left + thread + j * THREADS
            real, imag = source[uint64(index)], source[uint64(index + useful)]
            held[j], largest = complex(real, imag), max(largest, abs(real), abs(imag))
    else:
        for turn in range(2 * RADIX):  # a loop cannot index registers, so it goes through cells
            k, cell = thread + (turn >> 1) * THREADS, uint64((turn >> 1) * PLANE)
            value = spans.fetch_place(source, line, place + (turn & 1) * useful + k)
            own[cell] = complex(own[cell].real, value) if turn & 1 else complex(value, 0)
            largest = max(largest, abs(value))
        for j in range(RADIX):
            held[j] = own[j * PLANE]
    largest = warp_max(largest)
    if cuda.laneid == 0:
        peaks[thread // WARP] = largest
    if thread == 0 and not add:
        doubts[cuda.blockIdx.x] = 0

    fft.scatter(held, 0, 1, correlate(gather(held, 0, 1), cells, r, thread))
    for warp in range(WARPS):
        largest = max(largest, peaks[warp])
    floor, trusted = r.trust.floor * largest, first >= 0
    for j in range(RADIX):  # NaN fails these tests, and an infinity has made NaN of everything
        large = (abs(held[j].real) >= floor) & (abs(held[j].imag) >= floor)
        trusted &= large | (thread + j * THREADS >= useful)
    if trusted:
        for j in range(RADIX):
            if thread + j * THREADS < useful:
                put(target, first + thread + j * THREADS, held[j].real, add)
                put(target, first + thread + j * THREADS + useful, held[j].imag, add)
        return

    fft.scatter(own, 0, PLANE, gather(held, 0, 1))
    for turn in range(2 * RADIX):
        k, pair = thread + (turn >> 1) * THREADS, own[uint64((turn >> 1) * PLANE)]
        value, where = (pair.imag, place + useful + k) if turn & 1 else (pair.real, place + k)
        row, j = spans.locate(line, where)
        if k < useful and row < line.rows and j < line.n:
            small, t = abs(value) < floor, r.trust
            if not (has_large_term(source, line, where, t, floor) if small else value == value):
                doubts[cuda.blockIdx.x] = 1
                return
            put(target, row * line.n + j, value, add)
