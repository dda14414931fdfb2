"""The CPU back end: each thread takes a few levels at a time, which stay in its cache."""

import math
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import uint64

from study.gpu import blocks_for
from study.gpu.cpu import packs
from study.gpu.cpu.crew import NO_PATIENCE, PATIENCE, share
from study.gpu.cpu.threads import claim, in_threads
from study.gpu.maths import prefer_wide_vectors
from study.wave import nodes, seams
from study.wave.cpu_transforms import Transform, by_fft, by_products
from study.wave.model import Basin, Levels
from study.wave.tiling import largest_factor

VARIANTS = ("threaded", "serial")
BATCH_BYTES = 1_400_000  # of output, which fits an L2 cache
# Rough times, in nanoseconds.
GRAIN, SHARE = 300_000, 100_000  # work that is worth a thread: of Python's, and of the crew
CALL, TERM, STORE = 8_000, 0.045, 0.7  # SciPy's FFT; a float64 multiply-add; writing its result
LONGEST = 200_000_000  # that a thread works on before it would notice Ctrl-C
HANDS = 6  # the most that the crew gains on a job too brief for Python's threads
BLENDED_LEVELS, RUN_BYTES = 128, 30_000  # at a time: levels, and nodes that fit an L1 cache


@lru_cache(64)
def _method(nz: int, nx: int, ny: int, itemsize: int, threads: int = 1) -> tuple[Any, float]:
    """The faster transform, and the nanoseconds that it takes for each point."""
    butterflies = sum(min(0.8 + 0.08 * largest_factor(n), 6) for n in (nx, ny))
    products = TERM * (nx + ny) * itemsize / 8
    is_brief = GRAIN / 2 < (1 + butterflies) * nz * nx * ny < 3 * GRAIN
    hands = min(HANDS, nz, threads) if is_brief else 1
    if max(nx, ny) <= 256 and products / hands < butterflies + 3 * CALL / (nz * nx * ny):
        return by_products, 1 + products
    return by_fft, 1 + butterflies


def _in_batches(transform: Transform, z: Any, out: np.ndarray, cost: float, threads: int) -> float:
    """SciPy's FFT takes a few levels at a time. Those of an odd ny are transformed in pairs."""
    grains, unit = int(cost * out.size / GRAIN), 1 + out.shape[2] % 2
    lanes = min(threads, grains, blocks_for(len(z), unit))
    batches = lanes * blocks_for(out.nbytes, lanes * BATCH_BYTES)
    batch, helping = unit * blocks_for(len(z), unit * batches), min(threads, grains) // lanes

    def fill(tops: range) -> list[float]:
        return [transform(z[top : top + batch], out[top : top + batch], helping) for top in tops]

    tops, each = range(0, len(z), batch), max(1, int(LONGEST / (cost * batch * out[0].size)))
    turns = lanes * blocks_for(len(tops), lanes * each)
    return [*in_threads(fill, [tops[k::turns] for k in range(turns)], threads)][0][0]


@numba.njit(error_model="numpy")
def _weigh(among: nodes.Nodes, z: Any, chebyshev: Any, out: Any) -> None:
    for level in range(len(z)):
        nodes.weigh(among, z[level], chebyshev, out[level])


@numba.njit(nogil=True)
def _blend(counter: Any, weights: Any, planes: Any, out: Any) -> None:
    """out = weights @ planes. A job is some levels of a few points, whose nodes stay in cache."""
    prefer_wide_vectors()
    (nz, size), points, pack = weights.shape, planes.shape[1], packs.BYTES // out.itemsize
    run = pack * max(1, RUN_BYTES // (size * packs.BYTES))
    held = packs.aligned(np.zeros(size * run + 2 * pack, out.dtype))  # with room for a ragged end
    runs, tops = (points + run - 1) // run, (nz + BLENDED_LEVELS - 1) // BLENDED_LEVELS
    job = claim(counter)
    while job < runs * tops:
        first, top = job % runs * run, job // runs * BLENDED_LEVELS
        count = min(run, points - first)
        for node in range(size):
            for i in range(uint64(count)):
                held[uint64(node * run) + i] = planes[node, uint64(first) + i]
        for level in range(top, min(top + BLENDED_LEVELS, nz)):
            for start in range(0, count, pack):
                sums = packs.zeros(held)
                for node in range(size):
                    sums = packs.add_scaled(held, node * run + start, weights[level, node], sums)
                if start + pack <= count:
                    packs.store(out, level * points + first + start, sums)
                else:
                    packs.store(held, size * run, sums)
                    for i in range(count - start):
                        out[level * points + first + start + i] = held[size * run + i]
        job = claim(counter)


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
    among = nodes.for_levels(basin, levels.lowest, levels.highest, dtype)
    blending = 0.5 + TERM * among.size * rate.itemsize / 8 + 4 * among.size / rate.size
    blending += GRAIN / 2 / out.size  # for waking the threads again
    blends = among.size and among.size * cost + nz * blending <= 0.9 * nz * cost
    z = (nodes.heights(among) if blends else levels.z).astype(dtype)
    planes = np.empty((len(z), nx, ny), dtype) if blends else out
    (method, cost), patience = _method(*planes.shape, rate.itemsize, threads), PATIENCE
    transform = method(rate, basin, min(threads, 1 + int(4 * cost * rate.size / GRAIN)))
    if method is by_products:
        total = transform(z, planes, min(threads, len(z), int(cost * planes.size / SHARE)))
    elif cost * planes.size < 2 * GRAIN:
        total, patience = transform(z, planes, 1), 3 * PATIENCE  # through the next call's FFT
    else:
        total, patience = _in_batches(transform, z, planes, cost, threads), NO_PATIENCE
    if blends and math.isfinite(total):
        weights = np.empty((nz, len(z)), dtype)
        _weigh(among, levels.z.astype(float), nodes.chebyshev(len(z)), weights)
        most = min(threads, int((TERM * len(z) + STORE) * out.nbytes / 8 / SHARE))
        share(_blend, most, weights, planes.reshape(len(z), -1), out.ravel(), patience=patience)
    return out, total, energies
