"""Checks stimuli and snapshots, and puts them in order."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from study import checks, gpu
from study.gpu.arrays import Array
from study.stencil.kernels import cues
from study.stencil.model import Clock, Tissue

WHOLE = (slice(None), slice(None))
INDICES = (slice, int, np.integer)


class Request(NamedTuple):
    """A call's events, unchecked, and without their masks. Equal ones have the same timetable."""

    kinds: list[type]  # of the numbers. They are compared first, since True and 1.0 equal 1
    times: list[Any]  # of the snapshots
    stimuli: list[tuple[Any, int, Any]]  # a time, which of the regions, and a value
    regions: list[Any]  # an index for each axis, or which of the masks. Pacing repeats one


def request_for(stimuli: Any, snapshots: Any, shape: tuple[int, int]) -> tuple[Request, Any]:
    """And the masks, which are checked on every call, since they may have changed."""
    times, known, masks = _sequence("snapshots", snapshots), {}, list[Array]()
    request = Request([*map(type, times)], times, [], [])
    for each in _sequence("stimuli", stimuli):
        if not isinstance(each, (tuple, list)) or len(each) not in (2, 3):
            raise TypeError(f"stimuli must each be (time, region[, value]), not {each!r}")
        time, region, value = (*each, 1.0)[:3]
        if id(region) not in known:
            known[id(region)] = len(request.regions)
            parts = region if isinstance(region, tuple) else (region,)
            if all(isinstance(part, INDICES) for part in parts):
                request.regions.append(parts)
                for part in parts:
                    if isinstance(part, slice):
                        request.kinds.extend((type(part.start), type(part.stop), type(part.step)))
            else:
                request.regions.append(len(masks))
                masks.append(_mask(region, shape))
        request.kinds.extend((type(time), type(value)))
        request.stimuli.append((time, known[id(region)], value))
    return request, masks


class Timetable:
    """What happens in a run from step ``first`` to ``last``.

    Events are numbered with the snapshots first, which is their order within a step too.
    """

    def __init__(self, request: Request, tissue: Tissue, clock: Clock, first: int, last: int):
        self.request, self.tissue, self.first = request, tissue, first
        self.moments = _moments(request.times, clock, first, last)
        self.times = clock.time_of(np.array(self.moments, int))
        regions = [r if type(r) is int else _slices(r, tissue.shape) for r in request.regions]
        self.shocks: list[tuple[Any, float]] = []  # two slices or a mask's number, and a value
        steps = self.moments.copy()
        for time, which, value in request.stimuli:
            step = clock.step_at(checks.real("a time in stimuli", time, least=0))
            shock = regions[which], checks.real("a value in stimuli", value)
            if first <= step < last:
                steps.append(step)
                self.shocks.append(shock)
        self.hides_start = first in steps[len(self.moments) :]
        self.order, self.steps = sorted(range(len(steps)), key=steps.__getitem__), sorted(steps)

    @cached_property
    def table(self) -> np.ndarray:
        """The events as a kernel reads them. See ``kernels/cues.py``."""
        count, cells = len(self.moments), self.tissue.cells
        table = np.zeros((len(self.steps) + 1, cues.WORDS), np.int64)
        table[:count, cues.FRAME] = range(0, count * cells, cells)
        if self.shocks:
            table[count:-1, cues.FRAME : cues.VALUE] = [_words(r, cells) for r, _ in self.shocks]
            reals = table[count:-1, cues.VALUE :].view(self.tissue.dtype)
            reals[:, 0] = [value for _, value in self.shocks]
        table = table.take([*self.order, -1], axis=0)
        table[:, cues.STEP] = [*(step - self.first for step in self.steps), cues.NEVER]
        return table

    def cues_for(self, chosen: slice, now: int) -> np.ndarray:
        """Some of the table, for a launch that begins at this step."""
        if now == self.first and chosen.stop - chosen.start == len(self.steps):
            return self.table
        some = np.concatenate([self.table[chosen], cues.LAST_CUE])
        some[:-1, cues.STEP] -= now - self.first
        return some


def _words(region: Any, cells: int) -> tuple[int, ...]:
    if type(region) is int:
        return cues.ABSENT, region * cells, 0, 0, 0, 0, 0, 0
    y, x = region
    return cues.ABSENT, cues.ABSENT, y.start, y.stop, y.step, x.start, x.stop, x.step


def _sequence(name: str, value: Any) -> list[Any]:
    try:
        return list(value.tolist() if hasattr(value, "tolist") else value)
    except TypeError:
        raise TypeError(f"{name} must be a sequence, not {value!r}") from None


def _moments(times: list[Any], clock: Clock, first: int, last: int) -> list[int]:
    """The step at which each snapshot is taken."""
    if len(times) < 6 or {*map(type, times)} - {float, int} or not np.isfinite(sum(times)):
        return [clock.step_within("snapshots", t, first, last) for t in times]
    for t in min(times), max(times):  # many plain numbers, of which only the ends need checking
        clock.step_within("snapshots", t, first, last)
    return clock.step_at(np.array(times, float)).tolist()


def _rising(span: range) -> slice:
    """The same indices, as a slice of three small positive numbers."""
    low, high = sorted((span[0], span[-1]))
    return slice(low, high + 1, abs(span.step) if high > low else 1)


def _require_cells(found: Any, shape: tuple[int, int]) -> None:
    if not found:
        raise ValueError(f"a region in stimuli holds no cell of the {shape} grid")


def _slices(parts: tuple[Any, ...], shape: tuple[int, int]) -> tuple[slice, slice]:
    try:
        if len(parts) > 2:
            raise IndexError("too many indices")
        lines = [range(n)[part] for n, part in zip(shape, (*parts, *WHOLE), strict=False)]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"a region in stimuli does not fit the grid: {error}") from None
    spans = [range(line, line + 1) if isinstance(line, int) else line for line in lines]
    _require_cells(all(spans), shape)
    return _rising(spans[0]), _rising(spans[1])


def _mask(region: Any, shape: tuple[int, int]) -> Array:
    mask = checks.array("a region in stimuli", region)
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(f"a region in stimuli must be slices or a boolean mask of {shape}")
    on_gpu = gpu.is_device_array(mask)  # where `any` would compile for seconds
    _require_cells(mask.view(np.uint8).max() if on_gpu else np.count_nonzero(mask), shape)
    return mask
