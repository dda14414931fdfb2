"""Carries out stimuli and snapshots as a run reaches them."""

from bisect import bisect_right
from typing import Any

import numpy as np

from study import gpu
from study.gpu import streams
from study.gpu.arrays import Array
from study.gpu.bus import parcel
from study.gpu.bus.windows import moved, upload
from study.stencil.timetable import Timetable

_courier = parcel.Courier()


class Events:
    """A back end's stepper, which follows a timetable. Its snapshots are kept on ``side``."""

    def __init__(self, timetable: Timetable, masks: list[Array], stepper: Any, side: str):
        self.timetable, self.masks, self.stepper = timetable, masks, stepper
        self.now, self.done, self.on_gpu = timetable.first, 0, side == "cuda"
        self.count, tissue = len(timetable.moments), timetable.tissue
        make = (gpu.xp() if self.on_gpu else np).ndarray
        self.frames: Array = make((self.count, *tissue.shape), tissue.dtype) if self.count else None
        self.scripted = stepper.follows_cues and (self.on_gpu or not self.count)
        self.joined = _joined(masks) if self.scripted and masks else ()

    def advance(self, steps: int, last: bool) -> None:
        """As a back end's ``advance``, with the events on the way."""
        stepper, end, timetable = self.stepper, self.now + steps, self.timetable
        chosen = slice(self.done, bisect_right(timetable.steps, end))
        self.done = chosen.stop
        if self.scripted and steps and chosen.start < chosen.stop:
            parts = timetable.cues_for(chosen, self.now), *self.joined
            table, masks, *_ = *_courier.send(parts, [part.dtype for part in parts]), None
            stepper.advance(steps, last, (table, masks, self.frames))
        else:
            for step, event in zip(timetable.steps[chosen], timetable.order[chosen], strict=True):
                if step > self.now:
                    stepper.advance(step - self.now, last and step == end)
                    self.now = step
                self._act(event)
            if end > self.now:
                stepper.advance(end - self.now, last)
        self.now = end

    def _act(self, event: int) -> None:
        if event < self.count:
            e, frame = self.stepper.fields[0], self.frames[event]
            if gpu.is_device_array(e) and gpu.is_device_array(frame):
                streams.transfer(frame, e)
            else:
                frame[...] = moved(e, self.on_gpu)
            return
        (region, value), e = self.timetable.shocks[event - self.count], self.stepper.writable()[0]
        if isinstance(region, tuple):
            e[region] = value
        else:
            mask = self.masks[region] = gpu.like(self.masks[region], e)
            gpu.namespace(e).copyto(e, value, where=mask)


def _joined(masks: list[Array]) -> tuple[Array]:
    """The masks end to end. Unless they can travel with the cues, they go to the GPU now."""
    if len(masks) == 1:
        whole = masks[0]
    elif any(map(gpu.is_device_array, masks)):
        whole = gpu.xp().stack([*map(upload, masks)])
    else:
        whole = np.stack(masks)
    return (whole if parcel.is_small(whole) else upload(whole),)
