"""A job as the benchmarks state it, for the solver, its peers and the reference alike."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from study import gpu
from study.stencil import reference
from study.stencil.model import INSTRUCTIONS, Model, Tissue, start


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """A grid advanced by some steps, which are cut into equal legs.

    Things happen only between legs: first a snapshot, then a stimulus.
    """

    shape: tuple[int, int]
    steps: int
    dx: float
    dtype: str = "float64"
    model: Model = Model()  # noqa: RUF009  (it is frozen)
    legs: int = 1
    snapshots: bool = False  # whether there is one after each leg but the last
    shocks: tuple[int, ...] = ()  # the legs that begin by exciting the region; never leg 0
    region: Any = None

    @property
    def dt(self) -> float:
        return self.model.time_step(self.dx)

    @property
    def gap(self) -> int:
        """The steps in a leg."""
        return self.steps // self.legs

    @property
    def frames(self) -> int:
        return self.snapshots * (self.legs - 1)

    @property
    def updates(self) -> int:
        return self.tissue.cells * self.steps

    @property
    def field_bytes(self) -> int:
        return self.tissue.field_bytes

    @cached_property
    def tissue(self) -> Tissue:
        return Tissue(self.shape, np.dtype(self.dtype), self.model, self.dx, self.dt)

    def start(self, xp: Any = np) -> Any:
        """The log's fields."""
        fields = xp.empty((2, *self.shape), self.dtype)
        start(*fields)
        return fields

    def mask(self, xp: Any = np) -> Any:
        """The region as booleans."""
        mask = xp.zeros(self.shape, bool)
        if self.shocks:
            mask[self.region] = True
        return mask

    def by_numpy(self, e: np.ndarray, r: np.ndarray) -> tuple[Any, ...]:
        """The excitation, the recovery, the snapshots, and the excitation's maximum and norm."""
        frames = []
        for leg in range(self.legs):
            if leg and self.snapshots:
                frames.append(e.copy())
            if leg in self.shocks:
                e[gpu.to_host(self.region) if gpu.is_device_array(self.region) else self.region] = 1
            e, r = reference.advance(e, r, self.gap, self.dx, self.dt, self.model)
        return e, r, np.array(frames), (e.max(), np.sqrt(np.mean(e**2)))

    def demand(self, steps_a_pass: float = 1) -> dict[str, float]:
        """Arithmetic, and memory traffic where the state is too large to stay in the L2 cache."""
        double = self.dtype == "float64"
        needs = {"fp64": INSTRUCTIONS * self.updates} if double else {"fp32": 13 * self.updates}
        if 3 * self.field_bytes > 4 * gpu.current_device().l2:
            return {**needs, "copy": 4 * self.field_bytes * self.steps / steps_a_pass}
        return dict(needs)
