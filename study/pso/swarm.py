"""A run's whole state, which is what continuing it needs."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu.arrays import Array
from study.gpu.bus import arena
from study.pso.model import BEST, PRESENT, PREVIOUS, State, pitch_of, row_of


@lru_cache(256)
def layout(shape: tuple[int, int, int], pairs: int, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The bytes at which the state's arrays, the box and the seeds end, and the first's spans."""
    swarms, everyone, pitch = shape[0], shape[0] * shape[1], pitch_of(shape[2])
    reals = [3 * everyone * pitch * dtype.itemsize, 2 * everyone * dtype.itemsize]
    sizes = [*reals, 8 * everyone, 4 * swarms, 2 * pairs * pitch * dtype.itemsize, 4 * swarms]
    edges, kinds = arena.edges_of(sizes), (dtype, dtype, np.int32, np.int32)
    parts = zip((0, *edges), sizes, kinds, strict=False)
    return edges, [(slice(start, start + size), kind) for start, size, kind in parts]


@dataclass(eq=False)
class Swarm:
    """The particles of one or more swarms, where the back end keeps them.

    The properties are NumPy copies. With several seeds they have a leading axis of swarms.
    """

    shape: tuple[int, int, int]  # swarms, particles, dimensions
    topology: str
    seeds: np.ndarray = field(repr=False)
    box: Array = field(repr=False)  # the pairs of rows that model.py names
    several: bool = field(repr=False)  # whether seed was a sequence
    iteration: int = -1  # the last one done; 0 evaluates the start
    memory: Any = field(default=None, repr=False)  # bytes, once there is a back end
    history: Any = field(default=None, repr=False)
    objective: str = ""

    @property
    def edges(self) -> tuple[int, ...]:
        return layout(self.shape, len(self.box), self.box.dtype)[0]

    @cached_property
    def state(self) -> State:
        spans = layout(self.shape, len(self.box), self.box.dtype)[1]
        return State(*[self.memory[span].view(kind) for span, kind in spans])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "state"}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        """Also reads 0.1.0: separate arrays, always three pairs of bounds, and wider rows."""
        arrays = stored.pop("state", None)
        vars(self).update(stored)
        if arrays is not None:
            wide, pitch = self.box.shape[1], pitch_of(self.shape[2])
            pairs = self.box[:, :pitch].reshape(3, 2, pitch)
            self.box = pairs[: 1 if (pairs == pairs[0]).all() else 3].copy()
            self.memory = np.zeros(self.edges[-1], np.uint8)
            positions, *others = map(gpu.to_host, arrays)
            positions = positions.reshape(-1, wide)[:, :pitch].ravel()
            for target, values in zip(self.state, [positions, *others], strict=True):
                target[:] = values

    def on(self, backend: str) -> "Swarm":
        """A copy for this back end to advance. A swarm that has not started gets blank memory."""
        if self.memory is None:
            memory = (gpu.xp() if backend == "cuda" else np).empty(self.edges[-1], np.uint8)
        else:
            moved = (gpu.to_device if backend == "cuda" else gpu.to_host)(self.memory)
            memory = moved.copy() if moved is self.memory else moved
        box = self.box if backend == "cuda" else gpu.to_host(self.box)
        fixed = (self.shape, self.topology, self.seeds, box, self.several)
        return Swarm(*fixed, self.iteration, memory, self.history)

    def points(self, rows: Array) -> Array:
        """These rows of the positions, without their padding."""
        table = self.state.positions.reshape(-1, self.box.shape[2])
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
