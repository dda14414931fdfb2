"""The log's program round a kernel: upload, kick the velocities, download, drift on the host."""

import dataclasses
import time
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numba
import numpy as np

from study import bench, gpu, nbody
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.gpu.jit import Kernel
from study.nbody import experiment
from study.nbody.experiment import SOFTENING, Cloud

DT = np.float32(0.01)
BLOCK = 256
Layout = Literal["records", "quads"]


class Kicker(NamedTuple):
    """``kick(bodies)`` adds dt × acceleration to the velocities, in a device array.

    As "records" it has the shape (N, 6). As "quads" it is (2, N, 4): positions, then velocities.
    """

    name: str
    kick: Callable[[Any], None]
    layout: Layout
    role: Role


def kicker(name: str, kernel: Kernel, layout: Layout, role: Role = "yours") -> Kicker:
    """Give a thread to each body: ``kernel(bodies, dt)`` or ``kernel(positions, velocities, dt)``.

    The kernel's arrays are flat, with six values to a record or four to a quad.
    """

    def kick(bodies: Any) -> None:
        arrays = [bodies.ravel()] if layout == "records" else [each.ravel() for each in bodies]
        gpu.launch(kernel, gpu.blocks_for(bodies.shape[-2], BLOCK), BLOCK, *arrays, DT)

    return Kicker(name, kick, layout, role)


def _kick_by_solver(bodies: Any) -> None:
    bodies[:, 3:] += DT * nbody.accelerations(bodies[:, :3], softening=SOFTENING)


SOLVER = Kicker("accelerations", _kick_by_solver, "records", "ours")


def vectors(bodies: Any) -> tuple[Any, Any]:
    """Views of the positions and the velocities."""
    if bodies.ndim == 2:
        return bodies[:, :3], bodies[:, 3:]
    return bodies[0, :, :3], bodies[1, :, :3]


def arrange(p: Cloud, layout: Layout) -> np.ndarray:
    bodies = np.zeros((p.n, 6) if layout == "records" else (2, p.n, 4), np.float32)
    x, v = vectors(bodies)
    x[...], v[...] = p.state
    return bodies


@numba.njit
def drift(x: Any, v: Any) -> None:
    for i in range(len(x)):
        for axis in range(3):
            x[i, axis] += v[i, axis] * DT


def kernel_alone(k: Kicker) -> Variant:
    """One launch on bodies at rest that are already on the card."""

    def prepare(case: Case) -> Trial:
        bodies = gpu.to_device(arrange(case.problem, k.layout))
        v, demand = vectors(bodies)[1], case.problem.demand(paired=False)
        return Trial(lambda: k.kick(bodies), lambda: v / DT, lambda: v.fill(0), demand=demand)

    return Variant(k.name, prepare, k.role)


class Replay:
    """One process of the log's script, with a clock on each part of each step."""

    def __init__(self, k: Kicker, steps: int):
        self.k, self.steps = k, steps
        self.seconds: dict[str, list[float]] = {"transfer": [], "kernel": [], "drift": []}

    def prepare(self, case: Case) -> Trial:
        self.start = arrange(case.problem, self.k.layout)
        pair = arrange(Cloud(2), self.k.layout)  # compiles, so that no step's time includes that
        self.k.kick(gpu.to_device(pair))
        drift(*vectors(pair))
        return Trial(
            lambda: self.run(self.steps),
            lambda: (self.first_kicked - vectors(self.start)[1].astype(np.float64)) / DT,
            self.reset,
            slice=(1 / self.steps, lambda: self.run(1)),
        )

    def reset(self) -> None:
        self.bodies = self.start.copy()

    def run(self, steps: int) -> None:
        ticks = np.empty((steps, 5))
        for step in range(steps):
            ticks[step, 0] = time.perf_counter()
            on_card = gpu.to_device(self.bodies)
            ticks[step, 1] = _when_idle()
            self.k.kick(on_card)
            ticks[step, 2] = _when_idle()
            self.bodies = gpu.to_host(on_card)
            ticks[step, 3] = time.perf_counter()
            drift(*vectors(self.bodies))
            ticks[step, 4] = time.perf_counter()
            if step == 0:  # later steps are chaotic, so this is the one to check
                self.first_kicked = vectors(self.bodies.copy())[1]
        if steps == self.steps:
            up, kernel, down, host = np.diff(ticks).T.tolist()
            self.seconds = {"transfer": np.add(up, down).tolist(), "kernel": kernel, "drift": host}


def _when_idle() -> float:
    gpu.synchronize()
    return time.perf_counter()


def measure(run: bench.Run, p: Cloud, steps: int, kickers: Iterable[Kicker]) -> None:
    """Replay one size of the sweep with each kernel, and record where each step's time went."""
    one = experiment.forces(p, "replay")
    case = dataclasses.replace(one, axes={**one.axes, "steps": steps}, work=steps * one.work)
    for k in kickers:
        replay = Replay(k, steps)
        experiment.measure(run, case, [Variant(k.name, replay.prepare, k.role)])
        if not gpu.SIMULATED:
            for part, seconds in replay.seconds.items():
                run.note(case.name, k.name, part, seconds, "s a step", **case.axes)
