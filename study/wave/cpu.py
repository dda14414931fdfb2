"""The CPU back end: each thread takes a few levels at a time, which stay in its cache."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from study.gpu import blocks_for
from study.gpu.cpu.threads import share
from study.wave import nodes, seams
from study.wave.cpu_transforms import SERIAL_PRODUCT, Transform, by_fft, by_products
from study.wave.model import Basin, Levels
from study.wave.tiling import largest_factor

VARIANTS = ("threaded", "serial")
BATCH_BYTES = 1_400_000  # of output, which fits an L2 cache
# Rough times, in nanoseconds: work that is worth waking a thread for; a call of SciPy's FFT;
# and one multiplication in a product of float64 matrices.
GRAIN, CALL, TERM = 300_000, 8_000, 0.045
BLENDED_LEVELS = 64  # at a time


@lru_cache(64)
def _method(nz: int, nx: int, ny: int, itemsize: int) -> tuple[Any, float]:
    """The faster transform, and the nanoseconds that it takes for each point."""
    butterflies = sum(min(0.8 + 0.08 * largest_factor(n), 6) for n in (nx, ny))
    products = TERM * (nx + ny) * itemsize / 8
    if max(nx, ny) <= 256 and products < butterflies + 3 * CALL / (nz * nx * ny):
        return by_products, 1 + products
    return by_fft, 1 + butterflies


def _share(job: Callable[[int], None], starts: range, lanes: int) -> None:
    waiting = iter(starts)

    def work(_counter: Any) -> None:
        try:
            for start in waiting:
                job(start)
        finally:
            for _ in waiting:  # after an interrupt, leave the others nothing more to take
                pass

    share(work, lanes)


def _transform(transform: Transform, z: Any, out: np.ndarray, cost: float, threads: int) -> float:
    """Levels of an odd ny are transformed in pairs."""
    grains, unit = int(cost * out.size / GRAIN), 1 + out.shape[2] % 2
    if grains < 2:
        return transform(z, out, 1)
    lanes = min(threads, grains, blocks_for(len(z), unit))
    batches = lanes * blocks_for(out.nbytes, lanes * BATCH_BYTES)
    batch, helping = unit * blocks_for(len(z), unit * batches), min(threads, grains) // lanes

    totals = []

    def job(top: int) -> None:
        totals.append(transform(z[top : top + batch], out[top : top + batch], helping))

    _share(job, range(0, len(z), batch), lanes)
    return totals[0]


@numba.njit(error_model="numpy")
def _weigh(among: nodes.Nodes, z: Any, chebyshev: Any, out: Any) -> None:
    for level in range(len(z)):
        nodes.weigh(among, z[level], chebyshev, out[level])


def _blend(weights: np.ndarray, planes: np.ndarray, out: np.ndarray, threads: int) -> None:
    """out = weights @ planes, as a stack of small products for each job."""
    (nz, size), points = weights.shape, planes.shape[1]
    levels = blocks_for(nz, blocks_for(nz, BLENDED_LEVELS))
    width = min(points, 16 * max(1, SERIAL_PRODUCT // (16 * levels * size)))
    stack = max(1, int(GRAIN / (TERM * SERIAL_PRODUCT)))
    whole, tops = points - points % width, range(0, nz, levels)
    spans = [(start, min(start + stack * width, whole)) for start in range(0, whole, stack * width)]

    def job(number: int) -> None:
        (start, stop), top = spans[number // len(tops)], tops[number % len(tops)]
        some, rows = weights[top : top + levels], out[top : top + levels]
        source, target = (a[:, start:stop].reshape(len(a), -1, width) for a in (planes, rows))
        np.matmul(some, source.swapaxes(0, 1), out=target.swapaxes(0, 1))
        if stop == whole:
            np.matmul(some, planes[:, whole:], out=rows[:, whole:])

    _share(job, range(len(spans) * len(tops)), min(threads, int(TERM * size * out.size / GRAIN)))


def solve(
    rate: np.ndarray, basin: Basin, levels: Levels, variant: str | None = None
) -> tuple[np.ndarray, float, np.ndarray]:
    """The field at each level, the input's sum, and the energies of its seams."""
    (nx, ny), nz, dtype = rate.shape, len(levels.z), rate.dtype
    method, cost = _method(nz, nx, ny, rate.itemsize)
    out, energies = np.empty((nz, nx, ny), dtype), seams.measure(rate)
    if cost * out.size < GRAIN / 2:
        return out, method(rate, basin, 1)(levels.z.astype(dtype), out, 1), energies
    threads = 1 if variant == "serial" else numba.get_num_threads()
    transform = method(rate, basin, min(threads, 1 + int(4 * cost * rate.size / GRAIN)))
    among = nodes.for_levels(basin, levels.lowest, levels.highest, dtype)
    blending = 0.5 + TERM * among.size * rate.itemsize / 8 + 4 * among.size / rate.size
    blending += GRAIN / 2 / out.size  # for waking the threads again
    if not among.size or among.size * cost + nz * blending > 0.9 * nz * cost:
        return out, _transform(transform, levels.z.astype(dtype), out, cost, threads), energies
    planes, weights = np.empty((among.size, nx, ny), dtype), np.empty((nz, among.size), dtype)
    total = _transform(transform, nodes.heights(among).astype(dtype), planes, cost, threads)
    if math.isfinite(total):
        _weigh(among, levels.z.astype(float), nodes.chebyshev(among.size), weights)
        _blend(weights, planes.reshape(among.size, -1), out.reshape(nz, -1), threads)
    return out, total, energies
