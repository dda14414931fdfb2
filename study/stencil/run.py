"""A checked request, which drives a back end from the first step to the last."""

import math
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu.arrays import NEGLIGIBLE_BYTES, Array
from study.gpu.bus.windows import fetching, moved
from study.progress import pieces
from study.stencil import cpu, cuda
from study.stencil.events import Events
from study.stencil.model import Clock, Tissue
from study.stencil.results import DivergenceError, Result
from study.stencil.timetable import Timetable, request_for

NONE = ()  # no stimuli, or no snapshots
NO_TIMES = np.empty(0)
# Snapshots no larger than this, each and in all, wait on the GPU and leave it together.
SMALL_FRAME, SMALL_FILM = 16 << 20, 256 << 20


class Run:
    """All of a call but its fields and events. Calls that differ only in those can share one.

    ``side`` is where the caller's fields are, and so where the results go.
    """

    def __init__(
        self, tissue: Tissue, clock: Clock, steps: range, side: str, backend: str, variant: Any
    ):
        engine = cuda if backend == "cuda" else cpu
        if variant is not None:
            checks.choice(f"variant on backend {backend!r}", variant, engine.VARIANTS)
        self.tissue, self.clock, self.first, self.last = tissue, clock, steps.start, steps.stop
        self.side, self.backend = side, backend
        self.timetable: Timetable | None = None
        self.large = 4 * tissue.field_bytes > NEGLIGIBLE_BYTES
        self._require_memory(0, side)
        self.start = engine.steppers(tissue, variant)
        home = gpu.xp() if side == "cuda" else np
        self.no_frames = home.empty((0, *tissue.shape), tissue.dtype)

    def _require_memory(self, frames: int, kept: str) -> None:
        fields = {self.side: 2} | {self.backend: 4}
        for where, count in fields.items():
            count += frames * (where in (self.side, kept))
            gpu.require_memory(count * self.tissue.field_bytes, where)

    def _timetable(self, stimuli: Any, snapshots: Any) -> tuple[Timetable, list[Array]]:
        """And the masks. The last call's serves again, as when one protocol meets many tissues."""
        request, masks = request_for(stimuli, snapshots, self.tissue.shape)
        if not (self.timetable and self.timetable.request == request):
            self.timetable = Timetable(request, self.tissue, self.clock, self.first, self.last)
        return self.timetable, masks

    def __call__(self, given: Any, stimuli: Any, snapshots: Any, progress: bool) -> Result:
        tissue, clock, first, last = self.tissue, self.clock, self.first, self.last
        timetable, events, frames, times = None, None, self.no_frames, NO_TIMES
        if stimuli is not NONE or snapshots is not NONE:
            timetable, masks = self._timetable(stimuli, snapshots)
            film = len(timetable.moments) * (size := tissue.field_bytes)
            small = size <= SMALL_FRAME and film <= SMALL_FILM
            kept = "cuda" if self.backend == "cuda" and small else self.side
            if film + 4 * size > NEGLIGIBLE_BYTES:
                self._require_memory(len(timetable.moments), kept)
        elif self.large:
            self._require_memory(0, self.side)
        if last == first or (timetable and timetable.hides_start):  # no step will show up a NaN
            _require_finite(given, tissue.dtype)

        stepper = self.start(given)
        if timetable:
            events = Events(timetable, masks, stepper, kept)
            if film:
                frames, times = events.frames, timetable.times.copy()
        advance, now, collect = (events or stepper).advance, first, None
        if last - first <= stepper.quantum:
            counts: Any = (last - first,)
        else:
            counts = pieces(last - first, stepper.quantum, show=progress)
        for count in counts:
            if count or events:
                advance(count, True)
            now += count
            if count and now == last and (self.side, self.backend) == ("cpu", "cuda"):
                collect = fetching((*stepper.fields, frames))  # while the card is still busy
            peak, squares = stepper.summary() if count else _summary(stepper.writable()[0])
            if not math.isfinite(squares):  # a NaN never goes away, so one test finds either cause
                _require_finite(given, tissue.dtype)
                raise DivergenceError(
                    f"the run diverged before t = {clock.time_of(now):g}: "
                    "try a smaller dt, or initial fields and stimuli between 0 and 1"
                )

        e, r = stepper.fields
        if collect:
            e, r, frames = collect()
        elif self.side != self.backend:
            e, r, frames = (moved(each, self.side == "cuda") for each in (e, r, frames))
        norm, variant = math.sqrt(squares / tissue.cells), stepper.variant
        return Result(
            e, r, last, peak, norm, frames, times, tissue.model, tissue.dx, clock, variant
        )


def _summary(e: Array) -> tuple[float, float]:
    """What a back end would have said of these fields, had it stepped them."""
    with np.errstate(over="ignore"):
        return float(e.max()), float((e * e).sum(dtype=np.float64))


def _require_finite(given: tuple[Array, ...], dtype: Any) -> None:
    with np.errstate(over="ignore"):
        for values in given:
            checks.finite("initial", values.astype(dtype, copy=False))
