"""Stimuli and snapshots: checking them, and carrying them out as a run reaches them."""

from bisect import bisect_right
from typing import Any

import numpy as np

from study import checks, gpu
from study.gpu import streams
from study.gpu.arrays import Array
from study.gpu.bus import parcel
from study.stencil.kernels import cues
from study.stencil.model import Clock, Tissue
from study.stencil.state import moved

# Snapshots no larger than this, each and in all, wait on the GPU and leave it together.
SMALL_FRAME, SMALL_FILM = 16 << 20, 256 << 20
WHOLE = (slice(None), slice(None))
Region = Any  # a boolean mask, or a slice for each axis


class Events:
    """What happens in a run from step ``first`` to ``last``, in order.

    Events are numbered with the snapshots first, which is their order within a step too.
    """

    def __init__(
        self, stimuli: Any, snapshots: Any, tissue: Tissue, clock: Clock, first: int, last: int
    ):
        self.tissue, self.now, self.done = tissue, first, 0
        self.moments = _moments(snapshots, clock, first, last)
        self.regions: dict[int, Region] = {}  # by identity, since pacing repeats one
        self.shocks: list[tuple[int, float]] = []  # a region's key, and a value
        steps = self.moments.copy()
        for each in _sequence("stimuli", stimuli):
            if not isinstance(each, (tuple, list)) or len(each) not in (2, 3):
                raise TypeError(f"stimuli must each be (time, region[, value]), not {each!r}")
            step, key = (
                clock.step_at(checks.real("a time in stimuli", each[0], least=0)),
                id(each[1]),
            )
            value = checks.real("a value in stimuli", each[2]) if len(each) == 3 else 1.0
            if key not in self.regions:
                self.regions[key] = _region(each[1], tissue.shape)
            if first <= step < last:
                steps.append(step)
                self.shocks.append((key, value))
        self.hides_start = first in steps[len(self.moments) :]
        self.order, self.steps = sorted(range(len(steps)), key=steps.__getitem__), sorted(steps)
        size = tissue.field_bytes
        self.small = size <= SMALL_FRAME and len(self.moments) * size <= SMALL_FILM

    def begin(self, stepper: Any, side: str) -> None:
        """Make room for the snapshots: on this side, unless they can wait on the GPU."""
        self.stepper, self.side = stepper, side
        shape = (len(self.moments), *self.tissue.shape)
        self.frames = (gpu.xp() if side == "cuda" else np).ndarray(shape, self.tissue.dtype)
        self.scripted = stepper.follows_cues and (side == "cuda" or not self.moments)
        self.masks: Array = None

    def advance(self, steps: int, last: bool) -> None:
        """As a back end's ``advance``, with the events on the way."""
        stepper, end = self.stepper, self.now + steps
        chosen = slice(self.done, bisect_right(self.steps, end))
        self.done = chosen.stop
        if self.scripted and steps and chosen.start < chosen.stop:
            stepper.advance(steps, last, self._script(chosen))
        else:
            for step, event in zip(self.steps[chosen], self.order[chosen], strict=True):
                if step > self.now:
                    stepper.advance(step - self.now, last and step == end)
                    self.now = step
                self._act(event)
            if end > self.now:
                stepper.advance(end - self.now, last)
        self.now = end

    def _act(self, event: int) -> None:
        if event < len(self.moments):
            e, frame = self.stepper.fields[0], self.frames[event]
            if gpu.is_device_array(e) and gpu.is_device_array(frame):
                streams.transfer(frame, e)
            else:
                frame[...] = moved(e, self.side)
            return
        (key, value), e = self.shocks[event - len(self.moments)], self.stepper.writable()[0]
        if isinstance(region := self.regions[key], tuple):
            e[region] = value
        else:
            mask = self.regions[key] = gpu.like(region, e)
            gpu.namespace(e).copyto(e, value, where=mask)

    def _script(self, chosen: slice) -> tuple[Array, Array, Array]:
        """Some events as a kernel reads them. See ``kernels/cues.py``."""
        count, cells, words = len(self.moments), self.tissue.cells, {}
        masks: list[Array] = []
        for key, region in self.regions.items():
            if isinstance(region, tuple):
                y, x = region
                words[key] = (cues.ABSENT, y.start, y.stop, y.step, x.start, x.stop, x.step)
            else:
                words[key] = (len(masks) * cells, 0, 0, 0, 0, 0, 0)
                masks.append(region)
        table = np.zeros((len(self.steps) + 1, cues.WORDS), np.int64)
        table[:count, cues.FRAME] = range(0, count * cells, cells)
        if self.shocks:
            table[count:-1, 1:-1] = [(cues.ABSENT, *words[key]) for key, _ in self.shocks]
            reals = table[count:-1, cues.VALUE :].view(self.tissue.dtype)
            reals[:, 0] = [value for _, value in self.shocks]
        table = table.take([*self.order[chosen], -1], axis=0)
        table[:, cues.STEP] = [*(step - self.now for step in self.steps[chosen]), cues.NEVER]
        parts = [table, *masks] if self.masks is None else [table]  # the masks go only once
        table, *masks = parcel.send(parts, [part.dtype for part in parts])
        if masks:
            self.masks = masks[0] if len(masks) == 1 else gpu.xp().stack(masks)
        return table, self.masks, self.frames if count else None


def _sequence(name: str, value: Any) -> list[Any]:
    try:
        return list(value.tolist() if hasattr(value, "tolist") else value)
    except TypeError:
        raise TypeError(f"{name} must be a sequence, not {value!r}") from None


def _moments(snapshots: Any, clock: Clock, first: int, last: int) -> list[int]:
    """The step at which each snapshot is taken."""
    times = _sequence("snapshots", snapshots)
    if len(times) < 6 or {*map(type, times)} - {float, int} or not np.isfinite(sum(times)):
        return [clock.step_within("snapshots", t, first, last) for t in times]
    for t in min(times), max(times):  # many plain numbers, of which only the ends need checking
        clock.step_within("snapshots", t, first, last)
    return clock.step_at(np.array(times, float)).tolist()


def _rising(span: range) -> slice:
    """The same indices, as a slice of three small positive numbers."""
    low, high = sorted((span[0], span[-1]))
    return slice(low, high + 1, abs(span.step) if high > low else 1)


def _region(region: Any, shape: tuple[int, int]) -> Region:
    parts = region if isinstance(region, tuple) else (region,)
    if all(isinstance(part, (slice, int, np.integer)) for part in parts):
        try:
            if len(parts) > 2:
                raise IndexError("too many indices")
            lines = [range(n)[part] for n, part in zip(shape, (*parts, *WHOLE), strict=False)]
        except (IndexError, TypeError, ValueError) as error:
            raise ValueError(f"a region in stimuli does not fit the grid: {error}") from None
        spans = [range(line, line + 1) if isinstance(line, int) else line for line in lines]
        empty = not all(spans)
        region = None if empty else (_rising(spans[0]), _rising(spans[1]))
    else:
        region = checks.array("a region in stimuli", region)
        if region.dtype != bool or region.shape != shape:
            raise ValueError(f"a region in stimuli must be slices or a boolean mask of {shape}")
        empty = not region.view(np.uint8).max()  # for `any`, CuPy would compile for seconds
    if empty:
        raise ValueError(f"a region in stimuli holds no cell of the {shape} grid")
    return region
