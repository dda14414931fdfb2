"""A run's whole state, which is what continuing it needs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.pso.model import BEST, PRESENT, PREVIOUS, State, pitch_of, row_of


def layout(shape: tuple[int, int, int], dtype: Any) -> list[tuple[int, Any]]:
    """The length and the type of each of a state's arrays."""
    swarms, everyone, pitch = shape[0], shape[0] * shape[1], pitch_of(shape[2])
    reals = [(3 * everyone * pitch, dtype), (2 * everyone, dtype)]
    return [*reals, (2 * everyone, np.int32), (swarms, np.int32)]


@dataclass(eq=False)
class Swarm:
    """The particles of one or more swarms, where the back end keeps them.

    The properties are NumPy copies. With several seeds they have a leading axis of swarms.
    """

    shape: tuple[int, int, int]  # swarms, particles, dimensions
    topology: str
    seeds: np.ndarray = field(repr=False)
    box: np.ndarray = field(repr=False)  # the rows that model.py names
    several: bool = field(repr=False)  # whether seed was a sequence
    iteration: int = -1  # the last one done; 0 evaluates the start
    state: Any = field(default=None, repr=False)  # a State, once there is a back end
    history: Any = field(default=None, repr=False)
    objective: str = ""

    def on(self, backend: str) -> "Swarm":
        """A copy for this back end to advance. A swarm that has not started gets blank arrays."""
        xp = gpu.xp() if backend == "cuda" else np
        if self.state is None:
            arrays = [xp.empty(*each) for each in layout(self.shape, self.box.dtype)]
        else:
            place = gpu.to_device if backend == "cuda" else gpu.to_host
            arrays = [moved.copy() if (moved := place(a)) is a else moved for a in self.state]
        return replace(self, state=State(*arrays))

    def points(self, rows: Array) -> Array:
        """These rows of the positions, without their padding."""
        table = self.state.positions.reshape(-1, self.box.shape[1])
        return table.take(rows, axis=0)[:, : self.shape[2]]

    def _latest(self, halves: Array) -> np.ndarray:
        return gpu.to_host(halves.reshape(2, -1)[(self.iteration + 1) % 2])

    def _shown(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*self.shape[not self.several : 2], *values.shape[1:])

    def marked(self, which: int, particles: Any = slice(None)) -> np.ndarray:
        """The BEST, PRESENT or PREVIOUS points of some particles, counted through all swarms."""
        marks = self._latest(self.state.marks)
        rows = row_of(np.arange(len(marks)), marks, which)[particles]
        return gpu.to_host(self.points(gpu.like(rows, self.state.marks)))

    @property
    def positions(self) -> np.ndarray:
        return self._shown(self.marked(PRESENT))

    @property
    def velocities(self) -> np.ndarray:
        """Each particle's last step."""
        return self._shown(self.marked(PRESENT) - self.marked(PREVIOUS))

    @property
    def best_positions(self) -> np.ndarray:
        """Each particle's best point so far."""
        return self._shown(self.marked(BEST))

    @property
    def best_values(self) -> np.ndarray:
        return self._shown(self._latest(self.state.values).copy())
