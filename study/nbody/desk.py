"""What every job on the GPU starts from: a thread's kept memory, and units that suit the system."""

import math
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus.mapped import mapped
from study.gpu.bus.parcel import Courier
from study.gpu.bus.transfer import current_queue, finish
from study.gpu.bus.windows import Window, room
from study.gpu.device import LIMITS
from study.gpu.replays import Replays
from study.nbody import launches, model
from study.nbody.kernels.bodies import Form
from study.nbody.kernels.survey import COLUMNS
from study.nbody.launches import PARTS, Launches, Setting
from study.nbody.problem import Problem, explain_fault

LARGE = 50_000  # bodies from which asking the card a question is a small part of the job
KEPT_BYTES = 16 << 20
NO_SHIFT = (0.0, 0.0, 0.0)


class Desk(threading.local):
    """What a thread keeps between calls on one GPU, since allocating takes as long as a small job.

    Kernels write ``fault`` and ``parts`` straight into host memory, so reading them takes no copy.
    """

    def __init__(self, index: int):
        self.fault, self.parts = mapped((1,), np.int32), mapped((PARTS.size,), PARTS.dtype)
        self.memory = gpu.xp().empty(0, np.uint8)
        self.courier, self.replays = Courier(), Replays()
        self.window: Window | None = None

    def send(self, arrays: Sequence[Array]) -> list[Array]:
        """The arrays on the card, until the next are sent. The first holds the positions."""
        if len(arrays[0]) >= LARGE:
            launches.require_room(len(arrays[0]), arrays[0].itemsize)
        if all(map(gpu.is_device_array, arrays)):
            return list(map(gpu.to_device, arrays))
        return self.courier.send(arrays, [each.dtype for each in arrays])

    def expose(self, arrays: Sequence[Array]) -> list[Array]:
        """As ``send``, for kernels that read each value only once or twice, so need no copy."""
        if len(arrays[0]) >= LARGE or any(map(gpu.is_device_array, arrays)):
            return self.send(arrays)
        size = sum(room(each.nbytes) for each in arrays)
        if self.window is None or size > self.window.pinned.host.size:
            self.window = Window(size)
        return self.window.hold(arrays)

    def room(self, size: int) -> Array:
        memory = self.memory
        if size > memory.size:
            memory = gpu.xp().empty(size, np.uint8)
            if size <= KEPT_BYTES:
                self.memory = memory
        return memory

    def pull(self, plan: Launches, x: Array, weights: Array, out: Array) -> None:
        """Queue the accelerations."""
        if not plan.paired:
            plan.direct(x, weights, out, self.fault.device)
            return
        size, bands = plan.pairs
        sums = self.room(size)
        for meet, gather in bands:
            meet(x, weights, sums)
            gather(x, weights, sums, out, self.fault.device)

    def faulty(self) -> bool:
        """Whether any kernel has found a fault since it was cleared. This waits for the GPU."""
        finish()
        return bool(self.fault.host[0])


_desk = cache(Desk)


def place() -> tuple[Any, Desk]:
    """What tells this GPU and its limits from others, and the desk for it."""
    index = current_queue()[0]
    return (index, *LIMITS.items()), _desk(index)


def as_given(card: Any, p: Problem, variant: str | None) -> Launches | None:
    """Launches in the caller's units, which find a fault if those will not do.

    Most systems need no rescaling, and for a small one it is cheaper to try than to ask first.
    """
    n, stored = len(p.positions), p.positions.dtype
    if n >= LARGE or p.softening >= launches.LIMITS[p.real] or p.arrays[-1].dtype != stored:
        return None
    form = Form(p.real, p.masses is not None, stored.type is not p.real)
    return launches.launches_for(Setting(card, n, form, variant, p.softening, p.G, p.common))


def surveyed(
    p: Problem, x: Array, masses: Array, variant: str | None, *, running: bool = False
) -> tuple[Launches, Array, tuple[float, ...]]:
    """Launches in units that suit the values, the weights, and an origin for a run's state."""
    (card, desk), n, stored = place(), len(x), x.dtype
    look, rows = launches.surveying(card, n, stored, None if p.masses is None else masses.dtype)
    look(x, masses, desk.parts.device)
    finish()
    desk.fault.host[0] = 0
    found = desk.parts.host[: rows * COLUMNS].tolist()
    most = [max(found[k::COLUMNS]) for k in range(COLUMNS)] if rows > 1 else found
    if max(most) == math.inf or most[7] > 0:
        explain_fault(p)
    ranges = [(-most[4 + axis], most[axis]) for axis in range(3)]
    lightest, heaviest = (p.common, p.common) if p.masses is None else (-most[7], most[3])
    form = Form(p.real, lightest < heaviest, stored.type is not p.real)
    origin = (
        tuple(model.exact_origin(*each, stored.type) for each in ranges) if running else NO_SHIFT
    )
    starts = [low for low, _ in ranges] if form.two_part else origin
    reach = [max(high - o, o - low) for (low, high), o in zip(ranges, starts, strict=True)]
    length = model.length_factor(max(*reach, p.softening), stored.itemsize)
    unit = model.mass_unit(lightest, heaviest)
    plan = launches.launches_for(
        Setting(card, n, form, variant, p.softening, p.G, unit, length, running)
    )
    if not form.weighted:
        return plan, x, origin
    launches.weighing(plan, masses.dtype)(masses, weights := gpu.xp().empty(n, stored))
    return plan, weights, origin
