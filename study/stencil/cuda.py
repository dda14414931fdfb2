"""The GPU back end: chooses a kernel and its launch shape from the grid and the card."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.warp import WARP
from study.progress import PIECE_SECONDS
from study.stencil.kernels import packing, single
from study.stencil.kernels.resident import resident
from study.stencil.kernels.streaming import streaming
from study.stencil.model import INSTRUCTIONS, Coefficients
from study.stencil.results import Report

VARIANTS = ("resident", "streaming", "single")
# Columns × rows of cells that a thread of the resident kernel holds.
PATCHES = ((1, 4), (1, 6), (2, 6), (2, 8), (3, 8), (4, 8), (4, 11), (4, 14))
PIPELINE = (2, 6, 3)  # columns, depth and unrolling of the streaming kernel
WARPS = 8  # in a block of the resident kernel
LEAST_DEPTH = 4  # with exchanges more frequent than this, streaming is faster
LAUNCH_SECONDS = 1e-5


class Tiling(NamedTuple):
    """How the resident kernel covers a grid."""

    columns: int
    rows: int
    warps: int
    depth: int

    def blocks(self, height: int, width: int) -> tuple[int, int]:
        wide, tall = WARP * self.columns, self.warps * self.rows
        return blocks_for(width, wide - 2 * self.depth), blocks_for(height, tall - 2 * self.depth)

    def cycles(self, lanes: int) -> float:
        """One step's cost, fitted on an H200: arithmetic, a barrier and a share of an exchange."""
        cells = self.columns * self.rows * WARP * self.warps
        return 1.3 * cells * INSTRUCTIONS / min(lanes, 64) + 225 + (2800 + cells / 3) / self.depth


class Strips(NamedTuple):
    """How the streaming kernel covers a grid."""

    columns: int
    depth: int
    unroll: int
    rows: int

    def blocks(self, height: int, width: int) -> tuple[int, int]:
        useful = WARP * self.columns - 2 * self.depth
        return blocks_for(width, useful), blocks_for(height, self.rows)


@lru_cache(256)
def choose_tiling(height: int, width: int, itemsize: int, device: Device) -> Tiling | None:
    """The cheapest tiling with no more tiles than multiprocessors, if there is one."""
    tilings = [
        Tiling(columns, rows, WARPS, depth)
        for columns, rows in PATCHES
        # A tile owns more cells than its halo is deep, so a halo lies within adjacent tiles.
        for depth in range(LEAST_DEPTH, (min(WARP * columns, WARPS * rows) - 1) // 3 + 1)
    ]
    room = device.multiprocessors if device.cooperative else 0
    fitting = [each for each in tilings if np.prod(each.blocks(height, width)) <= room]
    return min(fitting, key=lambda each: each.cycles(device.lanes(itemsize)), default=None)


def choose_strips(height: int, width: int, itemsize: int, device: Device) -> Strips:
    """Cut into 8, 12 or 24 strips a multiprocessor: short strips waste more on filling up."""
    strips = Strips(*PIPELINE, height)
    across, _ = strips.blocks(height, width)
    load = height * width / device.multiprocessors
    warps = (8 if load < 35_000 else 12 if load < 200_000 else 24) * device.multiprocessors
    return strips._replace(rows=blocks_for(height, max(1, warps // across)))


def _cell_seconds(itemsize: int, device: Device) -> tuple[float, float]:
    """What one cell's step costs in arithmetic, and in a trip through memory, by the data sheet."""
    return INSTRUCTIONS / device.fma_rate(itemsize), 4 * itemsize / device.bandwidth


def default_variant(height: int, width: int, itemsize: int, device: Device) -> str:
    """Trade memory traffic for repeated arithmetic only where the card has arithmetic to spare."""
    in_arithmetic, in_memory = _cell_seconds(itemsize, device)
    if choose_tiling(height, width, itemsize, device):
        return "resident"
    return "streaming" if 1.5 * in_arithmetic < in_memory else "single"


class Stepper:
    """The state in device memory, and the means to advance it. All variants give equal bits."""

    def __init__(self, shape: tuple[int, int], c: Coefficients, variant: str | None = None):
        problem = (*shape, c.alpha.itemsize, gpu.current_device())
        self.shape, self.c, self.variant = shape, c, variant or default_variant(*problem)
        self.tiling, self.strips = choose_tiling(*problem), choose_strips(*problem)
        if self.variant == "resident" and self.tiling is None:
            raise ValueError(f"variant 'resident' cannot hold a grid of {shape} on this GPU")
        # Steps that surely take little time, in whole launches of the streaming kernel.
        seconds = max(*_cell_seconds(c.alpha.itemsize, problem[-1])) * shape[0] * shape[1]
        passes = int(PIECE_SECONDS / (seconds + LAUNCH_SECONDS) / self.strips.depth)
        self.quantum = self.strips.depth * max(1, passes)
        self.state = gpu.xp().empty(2 * shape[0] * shape[1], c.alpha.dtype)

    @cached_property
    def spare(self) -> Array:
        """The second buffer. It is made late, so that uploading the first has room."""
        return gpu.xp().empty_like(self.state)

    @property
    def fields(self) -> Array:
        """A view of the excitation and the recovery."""
        return self.state.reshape(*self.shape, 2).transpose(2, 0, 1)

    def load(self, e: Array, r: Array) -> None:
        """Set the state from two fields, on the host or the device."""
        fields = [gpu.to_device(field, self.state.dtype).ravel() for field in (e, r)]
        blocks = blocks_for(e.size, packing.THREADS)
        gpu.launch(packing.pack, blocks, packing.THREADS, *fields, self.state)

    def report(self) -> Report:
        """Waits for the GPU. Between steps, the spare buffer is free to hold the fields."""
        most = 8 * gpu.current_device().multiprocessors
        blocks = min(most, blocks_for(len(self.state), 16 * packing.THREADS))
        partials = gpu.xp().empty((2, blocks * packing.THREADS // WARP), self.state.dtype)
        gpu.launch(packing.unpack, blocks, packing.THREADS, self.state, self.spare, partials)
        peaks, squares = gpu.to_host(partials, np.float64)
        return Report(self.spare.reshape(2, *self.shape), float(peaks.max()), float(squares.sum()))

    def advance(self, steps: int) -> None:
        if not steps:
            return
        if self.variant == "resident" and self.tiling:
            self._stay_resident(self.tiling, steps)
            return
        streams = self.variant == "streaming" and self.shape[0] > self.strips.depth
        passes = steps // self.strips.depth if streams else 0
        sizes = np.array([*self.shape, self.strips.rows], np.int32)
        kernel, grid = streaming(*self.strips[:3]), self.strips.blocks(*self.shape)
        for _ in range(passes):
            ends = (self.state, self.spare)
            gpu.launch(kernel, grid, WARP, *ends, *sizes, self.c)
            self.spare, self.state = ends
        blocks = blocks_for(self.shape[0] * self.shape[1], single.THREADS)
        for _ in range(steps - passes * self.strips.depth):
            ends = (self.state, self.spare)
            gpu.launch(single.step, blocks, single.THREADS, *ends, *self.shape, self.c)
            self.spare, self.state = ends

    def _stay_resident(self, tiling: Tiling, steps: int) -> None:
        grid, ends = tiling.blocks(*self.shape), (self.state, self.spare)
        flags = gpu.xp().zeros(WARP * grid[0] * grid[1], np.int32)
        kernel = resident(tiling.columns, tiling.rows, WARPS)
        args = (*ends, flags, self.shape, np.int32(tiling.depth), np.int32(steps), self.c)
        gpu.launch(kernel, grid, (WARP, tiling.warps), *args, together=True)
        if blocks_for(steps, tiling.depth) % 2:
            self.spare, self.state = ends
