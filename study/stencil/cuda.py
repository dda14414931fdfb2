"""The GPU back end: launches that are laid out once for a job, and the fields they work on."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from study import gpu
from study.gpu import Device, blocks_for
from study.gpu.arrays import Array
from study.gpu.bus import parcel, transfer
from study.gpu.bus.mailbox import clear
from study.gpu.bus.mapped import mapped
from study.gpu.prepared import Count, Prepared, Slot
from study.gpu.warp import WARP
from study.progress import PIECE_SECONDS
from study.stencil import layouts
from study.stencil.kernels import beginning, cues, ghosts, resident, single, streaming, tiled
from study.stencil.layouts import Bands, Grid, Strips, Tiles
from study.stencil.model import Tissue
from study.stencil.state import State

VARIANTS = ("resident", "streaming", "tiled", "single")
LAUNCH_SECONDS = 1e-5
# The size of a slot whose length no kernel asks for. Only the simulator checks an index against it.
UNSIZED = -1 if gpu.SIMULATED else 1
_courier = parcel.Courier()


class Plan:
    """A job's launches. Kernels leave their summary in it, so each thread has its own."""

    def __init__(self, tissue: Tissue, variant: str | None, device: Device, layout: Any = None):
        self.tissue, self.grid = tissue, Grid(*tissue.shape, tissue.dtype.itemsize, device)
        self.variant = variant or layouts.default_variant(self.grid)
        self.layout = layout or layouts.choose(self.variant, self.grid)
        self.field, self.array = Slot(tissue.cells, tissue.dtype), gpu.xp().ndarray
        self.script = [Slot(UNSIZED, np.dtype(kind)) for kind in (np.int64, bool, tissue.dtype)]
        self.no_cues = gpu.to_device(cues.LAST_CUE)  # which also fills any slot that goes unused
        blocks, fields = blocks_for(tissue.cells, beginning.THREADS), 2 * [self.field]
        self.begin = Prepared(beginning.begin, blocks, beginning.THREADS, *fields, *tissue.shape)
        self.depth = 1  # the most steps between launches or exchanges
        self.stays = self.variant == "resident"  # so one launch does everything
        if not self.stays:
            self._lay_out_single()
        if isinstance(self.layout, Tiles):
            self._lay_out_tiles(self.layout)
        elif isinstance(self.layout, Bands):
            self._lay_out_bands(self.layout)
        elif isinstance(self.layout, Strips):
            self._lay_out_strips(self.layout)
        # Steps that surely take little time, in whole launches.
        steps = 1 + int(PIECE_SECONDS / (max(layouts.step_seconds(self.grid)) + LAUNCH_SECONDS))
        self.quantum = steps - steps % self.depth or steps
        transfer.finish()  # the next call may be on another stream

    def _summary_of(self, blocks: int) -> Array:
        """Room for what the blocks of a run's last launch find."""
        self.partials, self.on_device = mapped((2, blocks), self.tissue.dtype)
        return self.on_device

    def _lay_out_single(self) -> None:
        """Threads take four cells, or fewer to fill the card, or more to keep the summary short."""
        full = single.BLOCKS * self.grid.device.multiprocessors
        blocks = blocks_for(self.field.size, single.THREADS)
        blocks = min(blocks, max(full, blocks // 4), 16 * full)
        index = np.int32 if self.field.size < 1 << 30 else np.int64
        args = (Count, self._summary_of(blocks), index(self.grid.width), self.tissue.c)
        self.step = Prepared(single.step, blocks, single.THREADS, *4 * [self.field], *args)

    def _lay_out_tiles(self, tiles: Tiles) -> None:
        grid, self.depth = self.grid, tiles.depth
        blocks, (threads, cells) = tiles.blocks(grid), tiles.threads(grid)
        self.signals = Slot(WARP * blocks, np.dtype(np.int32))
        sizes = (*grid[:2], tiles.tall, tiles.wide, blocks_for(grid.width, tiles.wide), tiles.depth)
        partials = self._summary_of(blocks) if self.stays else self.on_device
        slots = (*6 * [self.field], self.signals._replace(size=UNSIZED), *self.script)
        args = (*slots, Count, Count, Count, partials, _words(*sizes), self.tissue.c)
        shared = 2 * cells * tiled.MOST_THREADS * grid.itemsize
        launch = partial(Prepared, tiled.tiled(cells), blocks, threads, *args, shared=shared)
        self.apart, self.together = launch(), launch(together=True)

    def _lay_out_bands(self, bands: Bands) -> None:
        grid, blocks = self.grid, bands.blocks(self.grid)
        self.signals = Slot(4 * ghosts.POSTS * math.prod(blocks), np.dtype(np.int64))
        slots = (*4 * [self.field], self.signals, *self.script)
        partials = self._summary_of(math.prod(blocks))
        args = (*slots, Count, Count, partials, _words(*grid[:2]), self.tissue.c)
        where = blocks, WARP * bands.warps
        launch = partial(Prepared, shared=bands.shared(grid), together=True)
        self.together = launch(resident.resident(*bands[:2], False), *where, *args)
        self.scripted = launch(resident.resident(*bands[:2], True), *where, *args)

    def _lay_out_strips(self, strips: Strips) -> None:
        grid, self.depth = self.grid, strips.depth
        args = (*4 * [self.field], Count, _words(*grid[:2], strips.rows), self.tissue.c)
        self.apart = Prepared(streaming.streaming(*strips[:3]), strips.blocks(grid), WARP, *args)


def _words(*sizes: int) -> tuple[np.int32, ...]:
    return tuple(np.array(sizes, np.int32))


class Stepper(State):
    """The state in device memory, and the means to advance it. All variants give equal bits."""

    signals: Array = None  # through which blocks tell each other of steps, by their number
    taken = 0

    def __init__(self, plan: Plan, given: Any = ()):
        self.plan, self.variant, self.quantum = plan, plan.variant, plan.quantum
        self.tissue, self.make, self.follows_cues = plan.tissue, plan.array, plan.stays
        self.fields, self.borrowed, dtype = given, bool(given), plan.tissue.dtype
        if not given:
            self.fields = self.vacant()
            plan.begin(*self.fields)
        for each in given:
            if type(each) is not plan.array or each.dtype != dtype or not each.flags.c_contiguous:
                with np.errstate(over="ignore"):  # a value too large for float32 is reported later
                    e, r = _courier.send(given, (dtype, dtype))
                lent = any(map(parcel.is_small, given))  # by the courier
                self.fields, self.borrowed = (e, r), lent or e is given[0] or r is given[1]
                break

    def advance(self, steps: int, last: bool = False, script: Any = None) -> None:
        """Queue some steps. Only after ones marked ``last`` is there a summary."""
        plan, unused = self.plan, self.plan.no_cues
        if script is None:
            script = unused, unused, unused
        else:
            script = [unused if part is None else part for part in script]
        if not plan.stays:
            for done in range(0, steps - last, plan.depth):
                self._pass(min(plan.depth, steps - last - done), script)
            if last:  # always by the same kernel, so that the summary's bits are the same too
                self._single(last)
        elif type(plan.layout) is Tiles:
            self._in_tiles(steps, last, script)
        else:
            target, launch = self.vacant(), plan.together if script[0] is unused else plan.scripted
            launch(*self.fields, *target, self._signals(), *script, steps, self.taken)
            self.move_to(target)
        self.taken += steps

    def _signals(self) -> Array:
        if self.signals is None:
            self.signals = self.make(*self.plan.signals)
            clear(self.signals)
        return self.signals

    def _pass(self, steps: int, script: Any) -> None:
        if steps == 1:
            self._single(False)
        elif type(self.plan.layout) is Tiles:
            self._in_tiles(steps, False, script)
        else:
            target = self.vacant()
            self.plan.apart(*self.fields, *target, steps)
            self.move_to(target)

    def _single(self, last: bool) -> None:
        (e, r), (e_next, r_next) = self.fields, self.vacant()
        if not self.borrowed:  # the recovery can change in place, which spares the cache
            self.fields, r_next = (e, r_next), r
        self.plan.step(e, r, e_next, r_next, last)
        self.move_to((e_next, r_next))

    def _in_tiles(self, steps: int, last: bool, script: Any) -> None:
        plan, turns = self.plan, blocks_for(steps, self.plan.depth)
        if turns == 1:
            plan.apart(*self.relay(turns), plan.no_cues, *script, steps, 0, last)
        else:
            plan.together(*self.relay(turns), self._signals(), *script, steps, self.taken, last)

    def summary(self) -> tuple[float, float]:
        """The largest E, and the sum of E², which is not finite if any value is not. It waits."""
        partials = self.plan.partials
        transfer.finish()
        if partials.size > 300:
            return float(partials[0].max()), float(partials[1].sum(dtype=np.float64))
        peaks, squares = partials.tolist()
        return max(peaks), sum(squares)


@lru_cache(64)
def _plan(tissue: Tissue, variant: str | None, device: Device, *_owner: int) -> Plan:
    return Plan(tissue, variant, device)


def steppers(tissue: Tissue, variant: str | None) -> Callable[[Any], Stepper]:
    """Makes a stepper from fields, or from none for the log's start: on this GPU and thread."""
    owner = transfer.current_queue()[0], threading.get_ident()
    return partial(Stepper, _plan(tissue, variant, gpu.current_device(), *owner))
