"""The GPU back end: chooses a system's units, and gives its forces, energy and steps."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus.mapped import mapped
from study.gpu.bus.parcel import Courier
from study.gpu.bus.transfer import current_queue, finish
from study.gpu.bus.windows import Window, download, room
from study.gpu.device import LIMITS
from study.gpu.replays import Replays
from study.gpu.routes import Route, in_two_steps
from study.nbody import launches, model
from study.nbody.kernels.bodies import Form
from study.nbody.kernels.survey import COLUMNS
from study.nbody.launches import PARTS, Launches, Setting, launches_for
from study.nbody.problem import Problem, explain_fault

VARIANTS = launches.VARIANTS
LARGE = 50_000  # bodies from which asking the card a question is a small part of the job
KEPT_BYTES = 16 << 20
BURST = 8  # steps, an even number
NO_SHIFT = (0.0, 0.0, 0.0)
namespace = gpu.xp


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


def _place() -> tuple[Any, Desk]:
    """What tells this GPU and its limits from others, and the desk for it."""
    index = current_queue()[0]
    return (index, *LIMITS.items()), _desk(index)


def _as_given(card: Any, p: Problem, variant: str | None) -> Launches | None:
    """Launches in the caller's units, which find a fault if those will not do.

    Most systems need no rescaling, and for a small one it is cheaper to try than to ask first.
    """
    n, stored = len(p.positions), p.positions.dtype
    if n >= LARGE or p.softening >= launches.LIMITS[p.real] or p.arrays[-1].dtype != stored:
        return None
    form = Form(p.real, p.masses is not None, stored.type is not p.real)
    return launches_for(Setting(card, n, form, variant, p.softening, p.G, p.common))


def _surveyed(
    p: Problem, x: Array, masses: Array, variant: str | None, *, running: bool = False
) -> tuple[Launches, Array, tuple[float, ...]]:
    """Launches in units that suit the values, the weights, and an origin for a run's state."""
    (card, desk), n, stored = _place(), len(x), x.dtype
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
    plan = launches_for(Setting(card, n, form, variant, p.softening, p.G, unit, length, running))
    if not form.weighted:
        return plan, x, origin
    launches.weighing(plan, masses.dtype)(masses, weights := gpu.xp().empty(n, stored))
    return plan, weights, origin


def _route(
    p: Problem, variant: str | None, like: Sequence[Array], attempt: Callable[..., Any]
) -> Route:
    """Tries ``attempt(plan, x, weights, v)`` in the caller's units, and then in better ones.

    The route takes arrays ``like`` these: the problem's, and then any velocities.
    """
    (card, desk), count = _place(), len(p.arrays)
    as_given, problem_of = _as_given(card, p, variant), p.pattern()
    ready = as_given and all(gpu.is_device_array(a) and a.flags.c_contiguous for a in like)

    def run(arrays: Sequence[Array]) -> Any:
        for each in arrays:
            if not ready or each.data.device_id != card[0]:
                arrays = desk.send(arrays)
                break
        x, masses, v, desk.fault.host[0] = arrays[0], arrays[count - 1], arrays[-1], 0
        if as_given and (found := attempt(as_given, x, masses, v)) is not None:
            return found
        p = problem_of(arrays)
        plan, weights, _ = _surveyed(p, x, masses, variant)
        if (found := attempt(plan, x, weights, v)) is None:
            explain_fault(p, *arrays[count:])
        return found

    return run


def accelerations(p: Problem, variant: str | None) -> Route:
    """Gives them for any arrays that are like the problem's."""
    desk, shape, real = _place()[1], p.positions.shape, p.real
    (reserve, wrap), on_host = in_two_steps(shape, real), not gpu.is_device_array(p.positions)

    def attempt(plan: Launches, x: Array, weights: Array, _: Array) -> Array | None:
        desk.pull(plan, x, weights, memory := reserve())
        out = download(wrap(memory)) if on_host else wrap(memory)
        return None if desk.faulty() else out

    def straight_home(plan: Launches, x: Array, weights: Array, _: Array) -> Array | None:
        desk.pull(plan, x, weights, desk.parts.device)
        return None if desk.faulty() else np.ndarray(shape, real, desk.parts.host).copy()

    fits = on_host and math.prod(shape) * real().itemsize <= desk.parts.host.nbytes
    return _route(p, variant, p.arrays, straight_home if fits else attempt)


def energy(p: Problem, velocities: Array) -> Route:
    """Gives it for any arrays that are like the problem's, followed by velocities like these."""
    desk = _place()[1]

    def attempt(plan: Launches, x: Array, weights: Array, v: Array) -> float | None:
        (launch, count), parts = launches.auditing(plan, v.dtype), desk.parts
        launch(x, weights, v, parts.device, desk.fault.device, 0)
        return None if desk.faulty() else plan.mass * float(np.add.reduce(parts.host[:count]))

    return _route(p, None, (*p.arrays, velocities), attempt)


class Leapfrog:
    """A run's state, and its steps."""

    def __init__(self, p: Problem, velocities: Array, dt: float, variant: str | None):
        desk = _place()[1]
        *sent, v = desk.expose((*p.arrays, velocities))
        x, n, stored = sent[0], len(v), sent[0].dtype.type
        self.plan, self.weights, origin = _surveyed(p, x, sent[-1], variant, running=True)
        self.desk, self.state, self.begun = desk, gpu.xp().ndarray((3, n, 3), stored), 0
        if not self.plan.form.weighted:  # any array will do, and a replay needs the same address
            self.weights = self.state
        self.motion = stored(dt / 2), tuple(map(stored, origin))
        launches.starting(self.plan, v.dtype, self.motion[1])(x, v, self.state, desk.fault.device)
        rate = self.plan.device.fma_rate(p.real().itemsize)
        self.quantum = 1 + int(1e-3 * rate / (n * n + 10**7))  # steps that take a few milliseconds
        self.audits: list[float] = []
        self.pending = self.filled = 0  # audits that have not been read, and their parts

    def advance(self, steps: int, due: int, every: int, frames: Array, row: int) -> None:
        """Take the steps. After ``due`` of them, and ``every`` so many more, fill the next row."""
        state, kind = self.state, (self.plan, frames.shape[1], *self.motion)
        begun, self.begun = self.begun, 1  # whether the state holds accelerations yet
        if resident := launches.staying(*kind):
            arrays = state, frames, self.weights, self.desk.fault.device
            resident(*arrays, begun, steps, due, every, row)
            return
        turn, a = launches.turning(*kind), state[2]
        if launches.stepping(*kind):
            if begun:  # see `leapfrog.stepping` for where the positions go
                turn(state, frames, -1, 0, 1, 0 if steps % 2 else 2 * a.size)
            self._in_one_band(range(begun, steps + 1), (due, every, row), frames, (state, a))
            return
        for step in range(steps + 1):
            if step or not begun:
                self.desk.pull(self.plan, state, self.weights, a)  # it begins with the positions
            turn(state, frames, model.row_at(step, due, every, row), step, steps - step, 0)

    def _in_one_band(self, steps: range, album: Any, frames: Array, places: Any) -> None:
        """Two launches a step. Steps that keep no frame are replayed in bursts."""
        (size, ((meet, _),)), (due, every, _), desk = self.plan.pairs, album, self.desk
        close: Any = launches.stepping(self.plan, frames.shape[1], *self.motion)
        arrays, step, last = (self.weights, desk.room(size)), steps.start, steps[-1]

        def take(row: int, closes: int, left: int) -> None:
            meet(places[left % 2], *arrays)
            close(self.state, frames, *arrays, desk.fault.device, row, closes, left)

        def burst() -> None:
            for left in range(BURST + 1, 1, -1):
                take(-1, 1, left)

        while step <= last:
            kept = due if step <= due else step + (due - step) % every  # the next with a frame
            if step and (last - step) % 2 and step + BURST <= min(kept, last):
                desk.replays.run(burst, close, self.state, *arrays)
                step += BURST
            else:
                take(model.row_at(step, *album), step, last - step)
                step += 1

    def faulty(self) -> bool:
        if not self.begun:  # a run of no steps still refuses bodies that coincide
            self.desk.pull(self.plan, self.state, self.weights, self.state[2])
        return self.desk.faulty()

    def show(self, frames: Array, row: int) -> None:
        turn = launches.turning(self.plan, frames.shape[1], *self.motion)
        turn(self.state, frames, row, 0, 0, 0)

    def audit(self) -> None:
        """Queue the energy. The run waits only when there is no room for its parts."""
        (launch, count), desk = launches.auditing(self.plan, self.state.dtype), self.desk
        if self.filled + count > PARTS.size:
            self.energies()
        parts = desk.parts.device, desk.fault.device, self.filled
        launch(self.state, self.weights, self.state[1], *parts)
        self.pending, self.filled = self.pending + 1, self.filled + count

    def energies(self) -> list[float]:
        if self.pending:
            finish()
            parts = self.desk.parts.host[: self.filled]
            self.audits += (self.plan.mass * parts.reshape(self.pending, -1).sum(axis=1)).tolist()
            self.pending = self.filled = 0
        return self.audits
