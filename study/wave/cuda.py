"""The GPU back end: the fused kernel where it can take the size, and cuFFT elsewhere."""

import math
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import cufft
from study.gpu.arrays import NEGLIGIBLE_BYTES, Array
from study.gpu.mapped import Mapped, mapped
from study.gpu.warp import WARP
from study.wave import seams, tiling
from study.wave.kernels import edges, fused, window
from study.wave.model import Basin

VARIANTS = ("fused", "cufft")
THREADS = 128
FEWEST_LEVELS = 6  # the fused kernel's modes take as much memory as four levels, and cuFFT some
PAIRS = {np.dtype(np.float32): np.dtype(np.complex64), np.dtype(np.float64): np.dtype(complex)}


class Plan(NamedTuple):
    """What depends only on the size, the precision and the card."""

    sweeps: list[tiling.Sweep]  # none for cuFFT
    order: Array
    tile: tuple[Any, ...]
    stencils: tuple[Array, ...]
    report: Mapped


@lru_cache(32)
def _plan(shape: Any, dtype: Any, variant: str | None, device: gpu.Device, _owner: Any) -> Plan:
    (nz, nx, ny), pair = shape, PAIRS[dtype]
    stencils = tuple(gpu.to_device(each) for each in seams.stencils((nx, ny)))
    report = mapped((math.prod(seams.ENERGIES) + 1,), float)
    wanted = variant == "fused" or (variant is None and nz >= FEWEST_LEVELS)
    chosen = tiling.choose((nz, nx, ny // 2), pair.itemsize, device) if wanted else None
    if chosen is None or ny % 2 or nz < 2:
        if variant == "fused":
            raise ValueError(
                f"variant 'fused' cannot take {nz} × {nx} × {ny} on this card: it needs two levels, "
                "an even ny, no prime factor above 7, and tiles that fit in shared memory"
            )
        return Plan([], None, (), stencils, report)
    order = np.r_[tiling.scrambled(chosen.rows, nx // chosen.rows), tiling.scrambled(ny // 2)]
    sweeps = tiling.sweeps((nz, nx, ny // 2), chosen, pair)
    tile = np.int32(chosen.rows), np.int32(chosen.columns)
    return Plan(sweeps, gpu.to_device(order), tile, stencils, report)


def plan_for(shape: tuple[int, int, int], dtype: Any, variant: str | None = None) -> Plan:
    """Each thread and GPU has its own, because a plan's report is written to."""
    owner = threading.get_ident(), gpu.SIMULATED or gpu.xp().cuda.runtime.getDevice()
    return _plan(shape, dtype, variant, gpu.current_device(), owner)


def _upload(values: np.ndarray) -> Array:
    """CuPy's own way stages a small array through a pool and an event, which takes longer."""
    if gpu.SIMULATED:
        return values
    result = gpu.xp().ndarray(values.shape, values.dtype)
    result.data.copy_from_host_async(values.ctypes.data, values.nbytes)
    return result


def _by_tiles(rate: Array, basin: Basin, z: Array, plan: Plan, out: Array) -> None:
    pair = PAIRS[rate.dtype]
    pairs, bins = out.ravel().view(pair), rate.size // 2
    cufft.forward(rate, pairs)  # the output is free until the modes have been packed
    modes = gpu.xp().ndarray((4 * bins,), pair)
    packing = (pairs, basin, plan.order, plan.sweeps[0].roots, plan.tile, modes)
    gpu.launch(fused.pack(pair.type), gpu.blocks_for(bins, THREADS), THREADS, *packing)
    for blocks, threads, shared, *lists in plan.sweeps:
        gpu.launch(fused.transform, blocks, threads, pairs, modes, z, *lists, shared=shared)


def _by_cufft(rate: Array, basin: Basin, z: Array, out: Array) -> None:
    xp, pair, columns = gpu.xp(), PAIRS[rate.dtype], basin.ny // 2 + 1
    spectrum = xp.ndarray((basin.nx * columns,), pair)
    cufft.forward(rate, spectrum)
    # A quarter at a time leaves room for cuFFT's own scratch. An even count keeps them aligned.
    batch = len(z) if out.nbytes <= NEGLIGIBLE_BYTES else 2 * gpu.blocks_for(len(z), 8)
    spectra = xp.ndarray((min(batch, len(z)) * spectrum.size,), pair)
    kernel = window.window(rate.dtype.type, pair.type)
    for top in range(0, len(z), batch):
        levels = z[top : top + batch]
        threads = gpu.blocks_for(len(levels), window.LEVELS) * spectrum.size
        gpu.launch(
            kernel, gpu.blocks_for(threads, THREADS), THREADS, spectrum, levels, basin, spectra
        )
        planes = spectra[: len(levels) * spectrum.size].reshape(-1, basin.nx, columns)
        cufft.inverse(planes, out[top : top + batch])


def solve(
    rate: Array, basin: Basin, z: np.ndarray, variant: str | None = None
) -> tuple[Array, float, np.ndarray]:
    """The field at each level, its first value, and the energies of the input's seams."""
    shape = (len(z), basin.nx, basin.ny)
    plan = plan_for(shape, rate.dtype, variant)
    out, levels = gpu.xp().ndarray(shape, rate.dtype), _upload(z)
    if plan.sweeps:
        _by_tiles(rate, basin, levels, plan, out)
    else:
        _by_cufft(rate, basin, levels, out)
    inspected = (rate, *plan.stencils, out, plan.report.device)
    gpu.launch(edges.inspect, (seams.CENTRES, 2), WARP, *inspected)
    report = plan.report.read()
    return out, report[-1], report[:-1].reshape(seams.ENERGIES)
