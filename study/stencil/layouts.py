"""Which kernel a grid gets on a card, and how that kernel covers it.

Costs are in a multiprocessor's cycles, with constants fitted on an H200.
"""

import math
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

from study.gpu import Device, blocks_for
from study.gpu.warp import WARP
from study.stencil.kernels import ghosts, streaming, tiled
from study.stencil.model import INSTRUCTIONS

CELLS = (1, 2, 3)  # that a thread of the tiled kernel can hold
# The `Bands` that fit in registers, by the size of a real.
SMALL_BANDS = ((2, 16, 12), (2, 16, 16), (4, 16, 12), (4, 16, 16))
BANDS = {4: (*SMALL_BANDS, (8, 12, 12), (8, 16, 16)), 8: (*SMALL_BANDS, (10, 8, 8), (13, 8, 8))}
DEPTHS = (3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48)  # of a tile's halo
ENDLESS = 1 << 30  # the depth of a tile that is the whole grid
PIPELINE = (2, 6, 3)  # columns, depth and unrolling of the streaming kernel
NARROW = 100  # a grid with a shorter side wastes too much of a strip
LAUNCH_CYCLES = 14_000  # what Python takes to launch a kernel


class Grid(NamedTuple):
    """A job, as far as its layout depends on it."""

    height: int
    width: int
    itemsize: int
    device: Device

    @property
    def arithmetic(self) -> float:
        """Cycles that a cell's instructions take."""
        return INSTRUCTIONS / min(self.device.lanes(self.itemsize), 96)

    @property
    def shared(self) -> int:
        """Bytes of shared memory that a block can have for its cells."""
        return self.device.shared_per_block - 1024

    @property
    def tile_cells(self) -> int:
        """The most cells that a block of the tiled kernel holds."""
        room = self.shared // (2 * self.itemsize)
        return max(size for cells in CELLS if (size := cells * tiled.MOST_THREADS) <= room)


class Tiles(NamedTuple):
    """How the tiled kernel covers a grid: the cells that a block owns, and its halo."""

    tall: int
    wide: int
    depth: int

    def blocks(self, grid: Grid) -> int:
        return blocks_for(grid.height, self.tall) * blocks_for(grid.width, self.wide)

    def held(self, grid: Grid) -> int:
        def along(extent: int, size: int) -> int:
            return min(size, extent + self.depth * (1 + (2 * extent < size)))

        return along(self.tall, grid.height) * along(self.wide, grid.width)

    def threads(self, grid: Grid) -> tuple[int, int]:
        """How many a block has, and the cells that each holds."""
        held = self.held(grid)
        cells = min(cells for cells in CELLS if cells * tiled.MOST_THREADS >= held)
        return WARP * blocks_for(held, WARP * cells), cells

    def cycles(self, grid: Grid, staying: bool = True) -> float:
        """A step's cost, with its share of an exchange or else of a launch."""
        held = self.held(grid)
        turn = self.depth * (held * max(1.2 * grid.arithmetic, 0.2 + 0.03 * grid.itemsize) + 150)
        if staying:
            return (turn + 1500 + held) / self.depth
        waves = blocks_for(self.blocks(grid), grid.device.multiprocessors)
        return max(waves * (turn + 2500 + 2 * held), LAUNCH_CYCLES) / self.depth


class Bands(NamedTuple):
    """How the resident kernel covers a grid."""

    rows: int  # that a thread holds
    most_warps: int  # that the kernel leaves registers for
    warps: int

    @property
    def tall(self) -> int:
        return self.rows * self.warps

    def blocks(self, grid: Grid) -> tuple[int, int]:
        return blocks_for(grid.width, ghosts.WIDE), blocks_for(grid.height, self.tall)

    def shared(self, grid: Grid) -> int:
        return ghosts.shared_cells(self.tall) * grid.itemsize

    def fits(self, grid: Grid) -> bool:
        return (
            grid.height >= self.tall
            and grid.width >= ghosts.WIDE
            and math.prod(self.blocks(grid)) <= grid.device.multiprocessors
            and self.shared(grid) <= grid.shared
        )

    def cycles(self, grid: Grid) -> float:
        return 1200 + self.tall * ghosts.WIDE * grid.arithmetic


class Strips(NamedTuple):
    """How the streaming kernel covers a grid."""

    columns: int
    depth: int
    unroll: int
    rows: int

    def blocks(self, grid: Grid) -> tuple[int, int]:
        useful = WARP * self.columns - 2 * self.depth
        return blocks_for(grid.width, useful), blocks_for(grid.height, self.rows)

    def fit(self, grid: Grid) -> bool:
        return grid.height > self.depth and grid.height * grid.width <= streaming.MOST_CELLS


def _one_each(grid: Grid) -> Iterator[Tiles]:
    """Tilings with at most a tile to a multiprocessor, each halo within the adjacent tiles."""
    room = grid.device.multiprocessors
    yield Tiles(grid.height, grid.width, ENDLESS)
    for across in sorted({room // down for down in range(1, room + 1)}):
        tall, wide = blocks_for(grid.height, room // across), blocks_for(grid.width, across)
        for depth in DEPTHS:
            yield Tiles(max(tall, depth), max(wide, depth), depth)


def _largest(grid: Grid) -> Iterator[Tiles]:
    """Tiles that fill a block: square, as tall as the grid, or as wide."""
    cells, side = grid.tile_cells, math.isqrt(grid.tile_cells)
    for depth in DEPTHS:
        yield Tiles(side - 2 * depth, side - 2 * depth, depth)
        yield Tiles(grid.height, cells // grid.height - 2 * depth, depth)
        yield Tiles(cells // grid.width - 2 * depth, grid.width, depth)


def choose_resident(grid: Grid) -> Tiles | Bands | None:
    """The cheapest way to keep the whole grid on the multiprocessors, if there is one."""
    ways: list[Tiles | Bands] = [
        tiles
        for tiles in _one_each(grid)
        if tiles.held(grid) <= grid.tile_cells
        and (grid.device.cooperative or tiles.depth == ENDLESS)
    ]
    if grid.device.cooperative:
        ways += [bands for bands in starmap(Bands, BANDS[grid.itemsize]) if bands.fits(grid)]
    return min(ways, key=lambda way: way.cycles(grid), default=None)


def choose_tiles(grid: Grid) -> Tiles:
    """The cheapest tiles for a launch every few steps."""
    ways = [*_one_each(grid), *_largest(grid)]
    fitting = [tiles for tiles in ways if min(tiles) > 0 and tiles.held(grid) <= grid.tile_cells]
    return min(fitting, key=lambda tiles: tiles.cycles(grid, staying=False))


def choose_strips(grid: Grid) -> Strips:
    """Cut into 8 to 48 strips a multiprocessor: short strips waste more on filling up."""
    strips, multiprocessors = Strips(*PIPELINE, grid.height), grid.device.multiprocessors
    across, _ = strips.blocks(grid)
    load = grid.height * grid.width / multiprocessors
    each = 8 if load < 35_000 else 12 if load < 200_000 else 24 if load < 400_000 else 48
    return strips._replace(rows=blocks_for(grid.height, max(1, each * multiprocessors // across)))


def choose(variant: str, grid: Grid) -> Tiles | Bands | Strips | None:
    """How a variant covers a grid. Where strips do not fit, streaming falls back on tiles."""
    if variant == "resident":
        if layout := choose_resident(grid):
            return layout
        raise ValueError(f"variant 'resident' cannot hold a grid of {grid[:2]} on this GPU")
    if variant == "streaming" and (strips := choose_strips(grid)).fit(grid):
        return strips
    return None if variant == "single" else choose_tiles(grid)


def step_seconds(grid: Grid) -> tuple[float, float]:
    """What a step costs in arithmetic, and in a trip through memory, by the data sheet."""
    cells, device = grid.height * grid.width, grid.device
    arithmetic = cells * INSTRUCTIONS / device.fma_rate(grid.itemsize)
    return arithmetic, cells * 4 * grid.itemsize / device.bandwidth


def default_variant(grid: Grid) -> str:
    """Trade memory traffic for repeated arithmetic only where the card has arithmetic to spare."""
    in_arithmetic, in_memory = step_seconds(grid)
    if choose_resident(grid):
        return "resident"
    if 1.5 * in_arithmetic > max(in_memory, LAUNCH_CYCLES / grid.device.clock):
        return "single"
    small = grid.height * grid.width < grid.tile_cells * grid.device.multiprocessors
    return "tiled" if small or min(grid.height, grid.width) < NARROW else "streaming"
