"""The GPU back end: the fused kernel where it can take the size, and cuFFT elsewhere."""

import math
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import cufft, fft
from study.gpu.arrays import Array
from study.gpu.mapped import Marker, mapped
from study.gpu.prepared import Prepared, Slot
from study.gpu.transfer import current_queue
from study.wave import schedule, seams, tiling
from study.wave.kernels import fused, prepare, window
from study.wave.model import Basin

VARIANTS = ("fused", "cufft")
FEWEST_LEVELS = 6  # the fused kernel's modes take as much memory as four levels, and cuFFT some
# How many batches cuFFT takes, up to so many bytes of output, for an even ny and for an odd one.
# Its own scratch is at most a batch, and an odd ny needs a batch more.
BATCHES = ((4 << 20, 1, 1), (16 << 20, 2, 2), (math.inf, 2, 4))


@lru_cache(32)
def _sweeps(
    shape: tuple[int, int, int], pair: Any, device: gpu.Device, _owner: Any
) -> tuple[list[schedule.Sweep], tuple[Any, ...]] | None:
    """The fused kernel's launches, and what ``prepare`` must know of their tiles."""
    nz, nx, ny = shape
    chosen = None if ny % 2 or nz < 2 else tiling.choose((nz, nx, ny // 2), pair.itemsize, device)
    if chosen is None:
        return None
    sweeps, order = schedule.draw_up((nz, nx, ny // 2), chosen, pair)
    return sweeps, (gpu.to_device(order), sweeps[0].roots, chosen.rows, chosen.columns)


@lru_cache(32)
def _stencils(shape: tuple[int, int], _owner: Any) -> tuple[Array, ...]:
    return tuple(gpu.to_device(each) for each in seams.stencils(shape))


@lru_cache(32)
def _turns(ny: int, pair: Any, _owner: Any) -> Array:
    return gpu.to_device(fft.roots(ny, pair).conj())


class Batch(NamedTuple):
    """Some levels that cuFFT transforms together."""

    levels: slice
    shape: tuple[int, int, int]  # of their complex planes
    window: Prepared
    split: Prepared | None


def _batches(spectrum: Slot, z: Array, basin: Basin, turns: Array) -> list[Batch]:
    """A part of the levels at a time, to leave room for the scratch that cuFFT takes."""
    (nx, ny, *_), pair, odd = basin, spectrum.dtype, basin.ny % 2
    size = len(z) * nx * ny * z.itemsize
    batches = next(counts[odd] for most, *counts in BATCHES if size <= most)
    step = 2 * gpu.blocks_for(len(z), 2 * batches)
    make: Any = window.paired_levels if odd else window.paired_columns
    kernel = make(z.dtype.type, pair.type)
    bins = spectrum.size if odd else (nx // 2 + 1) * (ny // 2)

    def over(items: int, kernel: Any, *args: Any) -> Prepared:
        return Prepared(kernel, gpu.blocks_for(items, window.THREADS), window.THREADS, *args)

    def batch(levels: slice) -> Batch:
        count = len(z[levels])
        shape = ((count + 1) // 2, nx, ny) if odd else (count, nx, ny // 2)
        planes, out = Slot(math.prod(shape), pair), Slot(count * nx * ny, z.dtype)
        threads = gpu.blocks_for(count, window.LEVELS) * bins
        split = over(math.prod(shape), window.split_levels, planes, out, nx * ny) if odd else None
        return Batch(
            levels, shape, over(threads, kernel, spectrum, planes, z[levels], basin, turns), split
        )

    return [batch(slice(top, top + step)) for top in range(0, len(z), step)]


class Plan:
    """The launches for one problem, laid out once, since Python takes longer than a small one runs.

    It holds only small tables. ``owner`` tells threads and streams apart, for some are written to.
    """

    def __init__(
        self, basin: Basin, nz: int, dtype: Any, variant: Any, device: gpu.Device, owner: Any
    ):
        xp, plane, pair = gpu.xp(), (basin.nx, basin.ny), np.result_type(dtype, np.complex64)
        self.shape = (nz, *plane)
        scalar: Any = pair.type
        wanted = variant == "fused" or (variant is None and nz >= FEWEST_LEVELS)
        found = _sweeps(self.shape, pair, device, owner) if wanted else None
        if variant == "fused" and not found:
            raise ValueError(
                f"variant 'fused' cannot take the shape {self.shape} on this card: it needs two "
                "levels, an even ny, no prime factor above 7, and tiles that fit in shared memory"
            )
        if variant is None and found and len(found[0]) > 1 and found[0][0].layout.levels == 1:
            found = None  # with no levels to share them, the modes cost more to read than they save
        sweeps, tiles = found or ([], (xp.empty(1, np.int32), _turns(basin.ny, pair, owner), 1, 1))
        self.z, z = mapped((nz,), dtype), xp.empty(nz, dtype)
        self.report, self.prepared = mapped((math.prod(seams.ENERGIES) + 1,), float), Marker()
        self.energies = self.report.host[:-1].reshape(seams.ENERGIES)
        self.spectrum = Slot(basin.nx * (basin.ny // 2 + 1), pair)
        bins = math.prod(plane) // 2 if sweeps else 0
        self.modes = Slot(max(1, 4 * bins), pair)
        self.prepare = Prepared(
            prepare.prepare(scalar),
            gpu.blocks_for(prepare.INSPECTORS + nz + bins, prepare.THREADS),
            prepare.THREADS,
            *(Slot(math.prod(plane), dtype), self.spectrum, self.modes, basin),
            *((*_stencils(plane, owner), self.report.device), (self.z.device, z), tiles),
        )
        arrays = Slot(nz * bins, pair), self.modes, z
        self.sweeps = [
            Prepared(fused.transform, blocks, threads, *arrays, *lists, shared=shared)
            for blocks, threads, shared, *lists in sweeps
        ]
        self.batches = [] if sweeps else _batches(self.spectrum, z, basin, tiles[1])
        # An odd ny's complex planes cannot lie in the output, as their levels are interleaved.
        apart = self.batches and basin.ny % 2
        self.scratch = Slot(math.prod(self.batches[0].shape), pair) if apart else self.modes

    def run(self, rate: Array, z: np.ndarray) -> Array:
        """Queue the work. This returns once the input has been inspected."""
        empty = gpu.xp().ndarray
        out = empty(self.shape, rate.dtype)
        # The fused kernel's output is free until the modes have been packed.
        spectrum = out if self.sweeps else empty(*self.spectrum)
        cufft.forward(rate, spectrum)
        self.z.host[:] = z
        scratch = empty(*self.scratch)
        self.prepare(rate, spectrum, scratch)
        self.prepared.place()
        for sweep in self.sweeps:
            sweep(out, scratch)
        for levels, shape, apply_window, split in self.batches:
            part = out[levels] if len(self.batches) > 1 else out
            planes = scratch if split else part
            apply_window(spectrum, planes)
            cufft.inverse(planes, shape, spectrum.dtype)
            if split:
                split(planes, part)
        self.prepared.wait()
        return out


_plan = lru_cache(32)(Plan)


def plan_for(basin: Basin, nz: int, dtype: Any, variant: str | None = None) -> Plan:
    owner = threading.get_ident(), current_queue()
    return _plan(basin, nz, dtype, variant, gpu.current_device(), owner)


def solve(
    rate: Array, basin: Basin, z: np.ndarray, variant: str | None = None
) -> tuple[Array, float, np.ndarray]:
    """The field at each level, the input's sum, and the energies of its seams."""
    try:
        plan = plan_for(basin, len(z), rate.dtype, variant)
        return plan.run(rate, z), plan.report.host[-1], plan.energies
    except MemoryError:  # asking the driver beforehand would slow every call
        gpu.require_memory(2 * len(z) * rate.nbytes, "cuda")
        raise
