"""The ways from a surface to some levels on the GPU, each with its launches laid out once.

Each gives ``run(rate, planes)``. Its first kernel inspects the input, and the marker follows it.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from study import gpu
from study.gpu import cufft, fft
from study.gpu.arrays import Array
from study.gpu.bus.mapped import Marker
from study.gpu.prepared import Prepared, Slot
from study.gpu.warp import WARP
from study.wave import schedule, tiling
from study.wave.kernels import chirp, fused, inspection, packing, sums, window
from study.wave.model import Basin

Shape = tuple[int, int, int]
Run = Callable[[Array, Array], None]
SMALL_BYTES = 16 << 20  # a call with no more output than this need not spare scratch
APART = 4  # times as many levels as nodes leave room for the nodes outside the output
WIDEST = 32  # lines that a block of sums takes


class Setting(NamedTuple):
    """What every transform starts from."""

    basin: Basin
    z: Array  # the levels to transform
    outputs: int  # levels that the call returns, which limits its scratch
    seams: Any  # what the inspection needs
    marker: Marker
    device: gpu.Device
    owner: Any

    @property
    def pair(self) -> np.dtype[Any]:
        return np.result_type(self.z.dtype, np.complex64)

    def planes(self, count: int) -> Slot:
        return Slot(count * self.basin.nx * self.basin.ny, self.z.dtype)

    @property
    def spectrum(self) -> Slot:
        return Slot(self.basin.nx * (self.basin.ny // 2 + 1), self.pair)


@lru_cache(32)
def _turns(n: int, pair: Any, _owner: Any) -> Array:
    return gpu.to_device(fft.roots(n, pair).conj())


def by_sums(s: Setting) -> Run:
    """The lines are shared out so that each multiprocessor gets about one block."""
    (nx, ny, *_), levels, size = s.basin, len(s.z), s.pair.itemsize
    roots = tuple(_turns(n, s.pair, s.owner) for n in (nx, ny))
    room = min(s.device.shared_per_block, 64 << 10) - sums.STATIC_BYTES

    def width(lines: int, blocks: int, n: int, besides: int) -> tuple[int, int]:
        """Lines for each of about so many blocks, and the shared memory that they take."""
        most = min(WIDEST, (room // size - n) // (n // 2 + 1) - besides)
        each = gpu.blocks_for(lines, max(blocks, gpu.blocks_for(lines, most)))
        return each, (n + (n // 2 + 1) * (each + besides)) * size

    each, shared = width(levels, s.device.multiprocessors // nx, ny, 2)
    share = s.z, np.int32(each), np.int32(gpu.blocks_for(levels, each))
    blocks = nx * int(share[2]) + inspection.BLOCKS
    args = s.planes(1), s.planes(levels), s.basin, roots, share, s.seams
    rows = Prepared(sums.rows, blocks, sums.MOST_THREADS, *args, shared=shared)
    each, shared = width(levels * ny, s.device.multiprocessors, nx, 0)
    threads = min(sums.MOST_THREADS, WARP * gpu.blocks_for(each * (nx // 2 + 1), WARP))
    blocks, lines = gpu.blocks_for(levels * ny, each), (roots[0], np.int32(ny), np.int32(each))
    columns = Prepared(sums.columns, blocks, threads, s.planes(levels), *lines, shared=shared)

    def run(rate: Array, planes: Array) -> None:
        rows(rate, planes)
        s.marker.place()
        columns(planes)

    return run


def _preparation(s: Setting, modes: Slot, tiles: Any) -> Prepared:
    blocks = inspection.BLOCKS + gpu.blocks_for(modes.size // 4, packing.THREADS)
    args = s.planes(1), s.spectrum, modes, s.basin, tiles, s.seams
    return Prepared(packing.prepare, blocks, packing.THREADS, *args)


@lru_cache(32)
def _sweeps(shape: tuple[int, int, int], pair: Any, device: gpu.Device, _owner: Any) -> Any:
    """The fused kernel's launches, and what ``prepare`` must know of their tiles."""
    chosen = tiling.choose(shape, pair.itemsize, device)
    assert chosen is not None
    sweeps, order = schedule.draw_up(shape, chosen, pair)
    return sweeps, (gpu.to_device(order), sweeps[0].roots, chosen.rows, chosen.columns)


def by_fused(s: Setting) -> Run:
    """cuFFT forwards, and one or two sweeps of the fused kernel back."""
    shape, empty = (len(s.z), s.basin.nx, s.basin.ny // 2), gpu.xp().ndarray
    listed, tiles = _sweeps(shape, s.pair, s.device, s.owner)
    packed = Slot(4 * math.prod(shape[1:]), s.pair)
    prepare, arrays = _preparation(s, packed, tiles), (Slot(math.prod(shape), s.pair), packed, s.z)
    sweeps = [
        Prepared(fused.transform, blocks, threads, *arrays, *lists, shared=shared)
        for blocks, threads, shared, *lists in listed
    ]

    def run(rate: Array, planes: Array) -> None:
        cufft.forward(rate, planes)  # they are free until the modes have been packed
        modes = empty(*packed)
        prepare(rate, planes, modes)
        s.marker.place()
        for sweep in sweeps:
            sweep(planes, modes)

    return run


@lru_cache(32)
def _chirp_tables(n: int, radix: int, pair: Any, _owner: Any) -> Array:
    return gpu.to_device(chirp.tables(n, radix), pair)


def _by_chirps(s: Setting, shape: Shape, planes: Slot, out: Slot) -> Run:
    """Along x, and then along y; which also splits an odd ny's planes into their levels."""

    def along(n: int, across: int, points: int) -> Prepared:
        radix, width, pitch = tiling.chirp_block(n, across > 1, s.pair.itemsize, s.device)
        facts = planes.size // n, n, across, width, pitch, radix, points
        lines = chirp.Lines._make(map(np.int32, facts))
        args = out, planes, _chirp_tables(n, radix, s.pair, s.owner), lines
        launch = chirp.transform, gpu.blocks_for(planes.size // n, width), 16 * radix * width
        return Prepared(*launch, *args, shared=width * pitch * s.pair.itemsize)

    (_, nx, columns), odd = shape, s.basin.ny % 2
    first, second = along(nx, columns, 0), along(columns, 1, odd * nx * columns)

    def run(values: Array, part: Array) -> None:
        first(part, values)
        second(part, values)

    return run


def _by_library(s: Setting, shape: Shape, planes: Slot, out: Slot) -> Run:
    pair, odd = s.pair, s.basin.ny % 2
    split = _over(planes.size, window.split_levels, planes, out, math.prod(shape[1:]))

    def run(values: Array, part: Array) -> None:
        cufft.inverse(values, shape, pair)
        if odd:
            split(values, part)

    return run


def _over(items: int, kernel: Any, *args: Any) -> Prepared:
    return Prepared(kernel, gpu.blocks_for(items, window.THREADS), window.THREADS, *args)


def _batch(s: Setting, levels: slice, inverse: Callable[..., Run]) -> Run:
    """``run(spectrum, out)`` for some levels that are transformed together."""
    (nx, ny, *_), z, pair, empty = s.basin, s.z[levels], s.pair, gpu.xp().ndarray
    shape = ((len(z) + 1) // 2, nx, ny) if ny % 2 else (len(z), nx, ny // 2)
    planes, whole = Slot(math.prod(shape), pair), len(z) == len(s.z)
    bins = s.spectrum.size if ny % 2 else (nx // 2 + 1) * (ny // 2)
    each = 2 * gpu.blocks_for(len(z), 2 * gpu.blocks_for(2048 * s.device.multiprocessors, bins))
    args = s.spectrum, planes, z, s.basin, _turns(ny, pair, s.owner), each
    kernel = window.paired_levels if ny % 2 else window.paired_columns
    apply_window = _over(gpu.blocks_for(len(z), each) * bins, kernel, *args)
    transform = inverse(s, shape, planes, s.planes(len(z)))

    def run(spectrum: Array, out: Array) -> None:
        part = out if whole else out[levels]
        # An odd ny's complex planes cannot lie in the output, as their levels are interleaved.
        values = empty(*planes) if ny % 2 else part
        apply_window(spectrum, values)
        transform(values, part)

    return run


def _batches(s: Setting, by_library: bool) -> list[slice]:
    """Equal parts of the levels, that leave room for scratch. The last overlaps, if need be."""
    (nx, ny, *_), levels, level_bytes = s.basin, len(s.z), s.planes(1).size * s.z.itemsize
    if s.outputs * level_bytes <= SMALL_BYTES:
        return [slice(None)]
    plane, odd = (nx, ny if ny % 2 else ny // 2), ny % 2
    work = cufft.scratch_bytes(plane, s.pair) / (level_bytes * (1 + odd)) if by_library else 0
    # The spectrum and the forward transform take their share, and so may the nodes.
    room = s.outputs - 3 - 2 * max(1, work) - levels * (s.outputs >= APART * levels)
    if (work + odd) * (levels + odd) <= max(room, 0):
        return [slice(None)]
    most = max(2, int(room / (work + odd)) // 2 * 2)
    step = 2 * gpu.blocks_for(levels, 2 * gpu.blocks_for(levels, most))
    tops = (max(0, min(top, levels - step)) for top in range(0, levels, step))
    return [slice(top, top + step) for top in tops]


def by_windows(inverse: Callable[..., Run], s: Setting) -> Run:
    """cuFFT forwards; then, for each batch of levels, a window kernel and the inverse."""
    xp, half_spectrum = gpu.xp(), s.spectrum
    batches = [_batch(s, levels, inverse) for levels in _batches(s, inverse is _by_library)]
    no_tiles = xp.empty(1, np.int32), _turns(s.basin.ny, s.pair, s.owner), 1, 1
    prepare = _preparation(s, Slot(1, s.pair), no_tiles)

    def run(rate: Array, planes: Array) -> None:
        spectrum = xp.ndarray(*half_spectrum)
        cufft.forward(rate, spectrum)
        prepare(rate, spectrum, spectrum)
        s.marker.place()
        for batch in batches:
            batch(spectrum, planes)

    return run


TRANSFORMS: dict[str, Callable[[Setting], Run]] = {
    "sums": by_sums,
    "fused": by_fused,
    "cufft": partial(by_windows, _by_library),
    "chirp": partial(by_windows, _by_chirps),
}
