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
    """One process of the log's script. Each step is a sample, with a clock on each of its parts."""

    def __init__(self, k: Kicker, steps: int):
        self.k, self.steps = k, steps
        self.seconds: dict[str, list[float]] = {"transfer": [], "kernel": [], "drift": []}

    def prepare(self, case: Case) -> Trial:
        self.bodies = arrange(case.problem, self.k.layout)
        pair = arrange(Cloud(2), self.k.layout)  # compiles, so that no step's time includes that
        self.k.kick(gpu.to_device(pair))
        drift(*vectors(pair))

        def first_kick() -> Any:  # later steps are chaotic, so this is the one to check
            return (vectors(self.bodies)[1] - case.problem.state[1].astype(np.float64)) / DT

        return Trial(self.step, first_kick, fewest=self.steps - 1)

    def step(self) -> None:
        began = time.perf_counter()
        on_card, uploaded = gpu.to_device(self.bodies), _when_idle()
        self.k.kick(on_card)
        kicked = _when_idle()
        self.bodies, downloaded = gpu.to_host(on_card), time.perf_counter()
        drift(*vectors(self.bodies))
        self.seconds["drift"].append(time.perf_counter() - downloaded)
        self.seconds["transfer"].append(uploaded - began + downloaded - kicked)
        self.seconds["kernel"].append(kicked - uploaded)


def _when_idle() -> float:
    gpu.synchronize()
    return time.perf_counter()


def measure(run: bench.Run, p: Cloud, steps: int, kickers: Iterable[Kicker]) -> None:
    """Replay one size of the sweep with each kernel. The record's times are those of one step."""
    case = experiment.forces(p, "replay")
    case = dataclasses.replace(case, axes={**case.axes, "steps": steps})
    for k in kickers:
        replay = Replay(k, steps)
        experiment.measure(run, case, [Variant(k.name, replay.prepare, k.role)])
        if not gpu.SIMULATED:
            for part, seconds in replay.seconds.items():
                run.note(case.name, k.name, part, seconds[:steps], "s", **case.axes)
