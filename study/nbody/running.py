"""A run on the GPU: in one launch, in two a step, or else in two a band and one more."""

from typing import Any

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus.transfer import finish
from study.nbody import launches, model
from study.nbody.desk import place, surveyed
from study.nbody.launches import PARTS
from study.nbody.problem import Problem

BURST = 8  # steps, an even number


class Leapfrog:
    """A run's state, and its steps."""

    def __init__(self, p: Problem, velocities: Array, dt: float, variant: str | None):
        desk = place()[1]
        *sent, v = desk.expose((*p.arrays, velocities))
        x, n, stored = sent[0], len(v), sent[0].dtype.type
        self.plan, self.weights, origin = surveyed(p, x, sent[-1], variant, running=True)
        self.desk, self.state, self.begun = desk, gpu.xp().ndarray((3, n, 3), stored), 0
        if not self.plan.form.weighted:  # any array will do, and a replay needs the same address
            self.weights = self.state
        self.motion = stored(dt / 2), tuple(map(stored, origin))
        launches.starting(self.plan, v.dtype, self.motion[1])(x, v, self.state, desk.fault.device)
        if self.plan.one_band:  # the card starts on the first forces while the host prepares
            size, ((self.meet, _),) = self.plan.pairs
            self.sums = desk.room(size)
            self.meet(self.state, self.weights, self.sums)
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
        """Steps that keep no frame are replayed in bursts. Step 0's pairs have already met."""
        (due, every, _), desk, step, last = album, self.desk, steps.start, steps[-1]
        close: Any = launches.stepping(self.plan, frames.shape[1], *self.motion)
        arrays = self.weights, self.sums

        def take(row: int, closes: int, left: int) -> None:
            if closes:
                self.meet(places[left % 2], *arrays)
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
