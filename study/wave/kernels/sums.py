"""Small planes of any size, by writing the transforms out as sums. Two launches do everything.

The window is even in kx and in ky, so Hartley's real transform, by cos + sin, serves as well as
Fourier's. Inputs j and n - j are folded into their sum and difference, which meet the cosine and
the sine; and outputs j and n - j are the sum and difference of the two totals. Such pairs are kept
as complex numbers, only so that they move together.
"""

from typing import Any

from numba import cuda, int32, uint32

from study import gpu
from study.gpu import fft
from study.wave.kernels import inspection
from study.wave.kernels.inspection import split
from study.wave.model import Basin, mode, profile

MOST_THREADS = LONGEST = 512  # side
AHEAD, STRIDE = 8, 4  # loads, and terms of a sum, that a thread has under way at once
MOST_PARTS = 8  # that the first sum, along x, is cut into
STATIC_BYTES = 8 * (4 * LONGEST + 3 * inspection.WARPS)  # of shared memory, at most
one = fft.gather(1)


@gpu.inlined
def add_term(running: Any, step: int, n: int, shared: Any, value: Any) -> tuple[Any, int]:
    """``at`` walks round the n roots, which lie at the start of shared memory."""
    total, at = running
    (root,) = one(shared, at, 0)
    total = complex(total.real + root.real * value.real, total.imag + root.imag * value.imag)
    return total, min(uint32(at + step), uint32(int32(at + step) - n))


@gpu.inlined
def totals(shared: Any, n: int, start: int, width: int, first: int) -> tuple[Any, Any]:
    """The cosine and sine sums of one folded line, for outputs ``first`` and n/2 - ``first``."""
    left, here, (value,) = int32(n >> 1), uint32(start), one(shared, start, 0)
    p, q, total = uint32(first), uint32(left - first), complex(value.real, type(value.real)(0))
    a, b = (total, p), (total, q)
    while left >= STRIDE:
        for _ in range(STRIDE):
            here, left = uint32(here + width), int32(left - 1)
            (value,) = one(shared, here, 0)
            a, b = add_term(a, p, n, shared, value), add_term(b, q, n, shared, value)
    while left > 0:
        here, left = uint32(here + width), int32(left - 1)
        (value,) = one(shared, here, 0)
        a, b = add_term(a, p, n, shared, value), add_term(b, q, n, shared, value)
    return a[0], b[0]


@gpu.inlined
def fold(here: Any, there: Any, j: int, n: int) -> Any:
    """The first input, and the middle one, have no partner."""
    return complex(here + there if 0 < 2 * j < n else here, here - there)


@gpu.inlined
def transform_lines(shared: Any, n: int, start: int, width: int, planes: Any, where: Any) -> None:
    """Transform ``width`` folded lines, which lie side by side, and store them in the planes."""
    origin, first_line, across, plane = where  # a plane has so many lines, and so many points
    cuda.syncthreads()  # other threads have written the lines and the roots
    item = int32(cuda.threadIdx.x)
    while item < width * ((n >> 2) + 1):
        j, line = split(item, width)
        level, column = split(first_line + line, across)
        zero = uint32(origin + level * plane + column)
        for total in totals(shared, n, start + line, width, j):
            planes[uint32(zero + j * across)] = total.real + total.imag
            if j > 0:
                planes[uint32(zero + (n - j) * across)] = total.real - total.imag
            j = int32((n >> 1) - j)
        item = int32(item + cuda.blockDim.x)


@gpu.inlined
def sum_along_x(surface: Any, nx: int, ny: int, factors: Any, line: Any) -> int:
    """One row of the transform along x, in so many parts that are still to be added up."""
    thread, coming = cuda.threadIdx.x, cuda.local.array(AHEAD, surface.dtype)
    parts, (part, y) = min(split(MOST_THREADS, ny)[0], MOST_PARTS), split(thread, ny)
    total, first = type(surface[0])(0), int32(part * AHEAD)
    cuda.syncthreads()  # other threads have written the factors
    while part < parts and first < nx:
        for j in range(AHEAD):
            coming[j] = surface[uint32(min(uint32(first + j), uint32(nx - 1)) * ny + y)]
        for j in range(AHEAD):
            if uint32(first + j) < uint32(nx):
                total += factors[uint32(first + j)] * coming[j]
        first = int32(first + parts * AHEAD)
    line[thread] = total
    cuda.syncthreads()
    return parts


@gpu.inlined
def forward_along_y(shared: Any, line: Any, parts: int, ny: int, start: int) -> None:
    """Leaves the folded spectrum of the row at ``start``, with the folded row just after it."""
    thread, bins = cuda.threadIdx.x, ny // 2 + 1
    if thread < bins:
        here = there = type(line[0])(0)
        for part in range(parts):
            here += line[uint32(part * ny + thread)]
            there += line[uint32(part * ny + (ny - thread if thread else 0))]
        fft.scatter(shared, start + bins + thread, 0, (fold(here, there, thread, ny),))
    cuda.syncthreads()
    if thread <= ny >> 2:
        j = int32(thread)
        for total in totals(shared, ny, start + bins, 1, j):
            pair = fold(total.real + total.imag, total.real - total.imag, j, ny)
            fft.scatter(shared, start + j, 0, (pair,))
            j = int32((ny >> 1) - j)
    cuda.syncthreads()


@gpu.kernel(launch_bounds=(MOST_THREADS, 2))
def rows(surface: Any, planes: Any, basin: Basin, roots: Any, share: Any, seams: Any) -> None:
    """A block takes a row kx and some levels: forwards along x and y, the window, back along y."""
    nx, ny, (z, width, shares), thread = int32(basin.nx), int32(basin.ny), share, cuda.threadIdx.x
    if cuda.blockIdx.x >= nx * shares:
        inspection.inspect(cuda.blockIdx.x - nx * shares, surface, basin, seams)
        return
    shared, real = cuda.shared.array(0, roots[0].dtype), type(surface[0])
    spare = cuda.shared.array((4, LONGEST), surface.dtype)
    factors, line, gains, heights = spare[0], spare[1], spare[2], spare[3]
    row, first = split(cuda.blockIdx.x, shares)
    bins, first, width = ny // 2 + 1, first * width, min(width, z.size - first * width)
    height = z[uint32(first + min(thread, width - 1))]
    (root,) = one(roots[1], min(thread, ny - 1), 0)
    (factor,) = one(roots[0], split(row * thread, nx)[1], 0)
    if thread < bins:  # while those are on their way
        gains[thread], decay, echo = mode(basin, row, thread)
        fft.scatter(shared, ny + thread, 0, (complex(real(decay), real(echo)),))
    if thread < ny:
        fft.scatter(shared, thread, 0, (root,))
    factors[thread], heights[thread] = factor.real + factor.imag, height
    parts = sum_along_x(surface, nx, ny, factors, line)
    forward_along_y(shared, line, parts, ny, ny + bins)
    if cuda.grid(1) == 0:
        inspection.report_sum(shared[ny + bins].real, seams)
    for item in range(thread, bins * width, MOST_THREADS):
        q, level = split(item, width)
        (shape,), (value,) = one(shared, ny + q, 0), one(shared, ny + bins + q, 0)
        w = gains[uint32(q)] * profile(shape.real, shape.imag, heights[uint32(level)])
        fft.scatter(shared, ny + 2 * bins + item, 0, (complex(w * value.real, w * value.imag),))
    transform_lines(shared, ny, ny + 2 * bins, width, planes, (row * ny, first, 1, nx * ny))


@gpu.kernel(launch_bounds=(MOST_THREADS, 2))
def columns(planes: Any, roots: Any, ny: int, width: int) -> None:
    """Back along x, in place. A block takes ``width`` adjacent columns."""
    shared, nx, first = cuda.shared.array(0, roots.dtype), roots.size, cuda.blockIdx.x * width
    width = min(width, split(planes.size, nx)[0] - first)
    for i in range(cuda.threadIdx.x, nx, cuda.blockDim.x):
        fft.scatter(shared, i, 0, one(roots, i, 0))
    for item in range(cuda.threadIdx.x, (nx // 2 + 1) * width, cuda.blockDim.x):
        j, line = split(item, width)
        level, column = split(first + line, ny)
        zero = level * nx * ny + column
        here, there = (
            planes[uint32(zero + j * ny)],
            planes[uint32(zero + (nx - j if j else 0) * ny)],
        )
        fft.scatter(shared, nx + item, 0, (fold(here, there, j, nx),))
    transform_lines(shared, nx, nx, width, planes, (0, first, ny, nx * ny))
